"""Inputs and outputs of map jobs."""

import os
import random
import subprocess
from pathlib import Path

from harness.process import command_line
from harness.programs import ASHLAR, SOURCE

WORDCOUNT = SOURCE / "examples/wordcount"
# For the examples, which call `ashlar` by name.
SEARCH_PATH = f"PATH={ASHLAR.parent}:{os.environ['PATH']}"


def prose(size, seed=0):
    """Exactly that many bytes of lines of words, a few of them common and most rare."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(1, 5)).hex().encode() for _ in range(3000)]
    words += [b"1", b"1.0", b"01", "ñandú".encode()]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    lines = [b" ".join(rng.choices(words, weights, k=rng.randint(0, 14))) for _ in range(2000)]
    return b"\n".join(rng.choices(lines, k=size // 30 + 9))[: size - 1] + b"\n"


def counted_by_coreutils(text):
    """The lines that a word count of the text must have, sorted."""
    script = "tr -s '[:space:]' '\\n' | sort | uniq -c"
    environment = {**os.environ, "LC_ALL": "C"}
    counts = subprocess.check_output(["sh", "-c", script], input=text, env=environment)
    rows = (line.split() for line in counts.splitlines())
    return sorted(b"%s\t%s" % (row[1], row[0]) for row in rows if len(row) == 2)


def parts(folder):
    """The contents of a finished job's parts, in order."""
    marker, *names = sorted(os.listdir(folder))
    assert marker == "_SUCCESS"
    assert names == [f"part-{number:05}" for number in range(len(names))]
    return [(folder / name).read_bytes() for name in names]


def output_lines(folder):
    return sorted(b"".join(parts(folder)).splitlines())


def processes_with(word):
    """The processes that have this as one of their arguments."""
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if word in command_line(pid)]
