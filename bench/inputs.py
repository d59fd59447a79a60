"""The data that the workloads copy in, and the checksums that verify it."""

import argparse
import math
import os
import random
import zlib
from collections.abc import Iterator
from pathlib import Path

from machine import output

MIB = 1 << 20


def files_under(top: Path) -> Iterator[Path]:
    return (Path(d, name) for d, _, names in os.walk(top) for name in names)


def tree_sums(top: Path) -> dict[str, int]:
    return {str(f.relative_to(top)): zlib.crc32(f.read_bytes()) for f in files_under(top)}


def file_sum(path: Path) -> list[str]:
    return output("cksum", path).split()[:2]


class Inputs:
    """Seeded source data: one incompressible file and a tree of small text files."""

    def __init__(self, top: Path, args: argparse.Namespace) -> None:
        rng = random.Random(args.seed)
        self.big, self.tree = top / "big", top / "tree"
        with self.big.open("wb") as out:
            for _ in range(args.big_mib):
                out.write(rng.randbytes(MIB))
        words = [
            "".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 10))) for _ in range(5000)
        ]
        lines = [" ".join(rng.choices(words, k=10)) + "\n" for _ in range(20000)]
        for i in range(args.files):
            size = min(MIB, math.ceil(rng.lognormvariate(math.log(6144), 1.0)))
            path = self.tree / f"d{i // 50:03}" / f"f{i:05}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(rng.choices(lines, k=size // 30 + 1))[:size])
        self.big_sum, self.tree_sums = file_sum(self.big), tree_sums(self.tree)
