"""Commands and readings on the machine that runs the benchmark."""

import mmap
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOSTS = HERE / "hosts"


def limited(argv: Iterable[object]) -> list[str]:
    """Add a time limit. (The one in subprocess polls, which blurs timings by up to 50 ms.)"""
    return ["timeout", "--foreground", "-k5", "170", *map(str, argv)]


def run(*argv: object) -> None:
    subprocess.run(limited(argv), check=True, stdout=sys.stderr)


def output(*argv: object) -> str:
    return subprocess.check_output(limited(argv), text=True)


def together(commands: Iterable[list[str | Path]]) -> None:
    children = [subprocess.Popen(limited(c)) for c in commands]
    statuses = [child.wait() for child in children]
    if any(statuses):
        raise subprocess.SubprocessError("a parallel command failed")


def cpu_seconds() -> float:
    """Busy time of the whole machine: user, nice, system, irq and softirq."""
    ticks = Path("/proc/stat").read_text().split()
    return sum(int(ticks[i]) for i in (1, 2, 3, 6, 7)) / os.sysconf("SC_CLK_TCK")


def warm_memory(size: int) -> None:
    """Touch and free memory: in a VM the first touch of a page is slow."""
    mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
