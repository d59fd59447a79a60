"""`ashlar splits` as Python objects."""

import base64
import gzip
import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Error(OSError):
    """The `ashlar` program failed. The message is its own."""


@dataclass(frozen=True)
class Split:
    """About a block of a file, and the hosts that hold it."""

    path: str
    offset: int
    length: int
    hosts: tuple[str, ...]

    def lines(self) -> Iterator[bytes]:
        """The lines that `ashlar map` gives this split's mapper. The path must be in a mount."""
        if self.path.endswith(".gz"):
            with gzip.open(self.path) as unpacked:
                yield from unpacked
            return
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            position = self.offset + (len(file.readline()) if self.offset else 0)
            while position <= self.offset + self.length and (line := file.readline()):
                position += len(line)
                yield line


def splits(
    path: AnyPath,
    *,
    whole_files: bool = False,
    config: AnyPath | None = None,
    program: AnyPath = "ashlar",
) -> list[Split]:
    """The splits of a file or a folder, named by a path in a mount or as ":/like/this"."""
    command = [program, "splits", "--json"]
    if whole_files:
        command.append("--whole-files")
    if config is not None:
        command += ["--config", config]
    result = subprocess.run([*command, "--", path], capture_output=True, check=False)
    if result.returncode != 0:
        raise Error(result.stderr.decode(errors="replace").strip())
    return [
        Split(
            os.fsdecode(
                base64.b64decode(row["path_base64"])
                if "path_base64" in row
                else row["path"].encode()
            ),
            row["offset"],
            row["length"],
            tuple(row["hosts"]),
        )
        for row in json.loads(result.stdout)
    ]
