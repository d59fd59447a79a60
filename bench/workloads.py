"""What is timed. README.md describes each workload."""

import argparse
import os
import random
import signal
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from inputs import MIB, Inputs, file_sum, files_under, tree_sums
from machine import HOSTS, cpu_seconds, output, run, together, warm_memory

SERVERS = ("h1", "h2", "h3")
PAGE = 4096
Figures = dict[str, float]


class WrongDataError(Exception):
    """What was read back is not what was written."""


def expect(ok: bool, what: str) -> None:
    if not ok:
        raise WrongDataError(what)


class Round:
    """One adapter's turn. Each workload copies in whatever it needs and lacks."""

    def __init__(
        self, adapter: Path, store: Path, mnt: Path, src: Inputs, args: argparse.Namespace
    ) -> None:
        self.adapter, self.store, self.mnt, self.src, self.args = adapter, store, mnt, src, args
        self.rng = random.Random(args.seed)
        self.big_bytes: int = args.big_mib * MIB
        self.on_disk: bool = args.store == "disk"
        self.figures: Figures = {}

    def mount(self) -> None:
        run(self.adapter, "mount", self.args.client, self.mnt)
        os.statvfs(self.mnt)  # returns once the client is serving

    def remount(self, evict: bool = False) -> None:
        """Empty the client's caches; with evict, also the disk store's cached file data."""
        run("umount", self.mnt)
        if evict and self.on_disk:
            run("sync", "-f", self.store)
            for path in (f for h in SERVERS for f in files_under(self.store / h) if f.is_file()):
                with path.open("rb") as f:
                    os.posix_fadvise(f.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.mount()

    def cold(self, source: Path) -> Path:
        """Return the stored copy of source, seen through a fresh mount."""
        target = self.mnt / source.name
        if not target.exists():
            run("cp", "-r", source, target)
        self.remount(evict=True)
        return target

    @contextmanager
    def timed(self, row: str, memory: int = 0) -> Iterator[None]:
        if memory:
            if self.on_disk:
                run("sync", "-f", self.store)
            warm_memory(memory)
        cpu, start = cpu_seconds(), time.perf_counter()
        yield
        self.figures[f"{row} s"] = time.perf_counter() - start
        self.figures[f"{row} cpu-s"] = cpu_seconds() - cpu

    def then_sync(self, row: str, *files: Path) -> None:
        """On disk, add a row that also counts getting the data onto the device."""
        if self.on_disk:
            with self.timed(f"{row}+sync"):
                run("sync", *files)
                run("sync", "-f", self.store)
            for unit in ("s", "cpu-s"):
                self.figures[f"{row}+sync {unit}"] += self.figures[f"{row} {unit}"]

    def latencies(self, row: str, step: Callable[[], object]) -> None:
        """Time up to --ops calls of step, stopping early after five seconds."""
        spent: list[float] = []
        deadline = time.perf_counter() + 5
        while len(spent) < self.args.ops and (start := time.perf_counter()) < deadline:
            step()
            spent.append(time.perf_counter() - start)
        spent.sort()
        for p in (50, 99):
            self.figures[f"{row} p{p} ms"] = 1000 * spent[len(spent) * p // 100]

    def stored_bytes(self) -> int:
        return int(output("du", "-scB1", *(self.store / h for h in SERVERS)).split()[-2])

    def close_check(self) -> None:
        """Freeze the cluster as close() returns; count the servers that hold the file's tail."""
        pids = [int(p) for p in output(HOSTS, "pids").split()]

        def signal_all(number: int) -> None:
            for pid in pids:
                if Path(f"/proc/{pid}").exists():
                    os.kill(pid, number)

        copies = []
        for i, size in enumerate([PAGE, 16 * MIB] * 3):
            tail = self.rng.randbytes(32).hex().encode()
            (self.mnt / f"close{i}").write_bytes(self.rng.randbytes(size - len(tail)) + tail)
            try:
                signal_all(signal.SIGSTOP)
                stores = (filter(Path.is_file, files_under(self.store / h)) for h in SERVERS)
                copies.append(sum(any(tail in f.read_bytes() for f in files) for files in stores))
            finally:
                signal_all(signal.SIGCONT)
        self.figures["close-check fewest copies"] = min(copies)

    def floor(self) -> None:
        """What big-write cannot avoid: three local copies, made at the same time."""
        copies = [self.store / f"copy{i}" for i in range(3)]
        with self.timed("big-write", 4 * self.big_bytes):
            together(["cp", "--reflink=never", self.src.big, c] for c in copies)
        self.then_sync("big-write", *copies)

    def big_write(self) -> None:
        target, before = self.mnt / "big", self.stored_bytes()
        with self.timed("big-write", 5 * self.big_bytes):
            run("cp", "--reflink=never", self.src.big, target)
        self.figures["big-write copies"] = (self.stored_bytes() - before) / self.big_bytes
        self.then_sync("big-write", target)
        self.remount()
        expect(file_sum(target) == self.src.big_sum, "big-write checksum")

    def big_read(self) -> None:
        for block in ("1M", "128K"):
            big = self.cold(self.src.big)
            with self.timed(f"big-read-{block}", 3 * self.big_bytes):
                run("dd", f"if={big}", "of=/dev/null", f"bs={block}", "status=none")
            expect(file_sum(big) == self.src.big_sum, "big-read checksum")

    def random_read(self) -> None:
        got: list[tuple[int, bytes]] = []
        offsets = iter(
            [PAGE * self.rng.randrange(self.big_bytes // PAGE) for _ in range(self.args.ops)]
        )
        with self.cold(self.src.big).open("rb", 0) as f, self.src.big.open("rb", 0) as source:
            warm_memory(self.big_bytes)
            self.latencies(
                "random-read",
                lambda: got.append((at := next(offsets), os.pread(f.fileno(), PAGE, at))),
            )
            expect(
                all(data == os.pread(source.fileno(), PAGE, at) for at, data in got),
                "random-read data",
            )

    def append_fsync(self) -> None:
        log, record = self.mnt / "log", self.rng.randbytes(PAGE)
        written: list[int] = []
        with log.open("ab", 0) as f:

            def append() -> None:
                written.append(f.write(record))
                os.fsync(f.fileno())

            self.latencies("append-fsync", append)
        self.remount()
        expect(log.read_bytes() == record * len(written), "append-fsync data")

    def small_write(self) -> None:
        with self.timed("small-write", 1024 * MIB):
            run("cp", "-r", self.src.tree, self.mnt / "tree")
        if "small-read" not in self.args.workloads:  # which checks the same files
            self.remount()
            expect(tree_sums(self.mnt / "tree") == self.src.tree_sums, "small-write checksums")

    def small_read(self) -> None:
        tree, archive = self.cold(self.src.tree), self.mnt.with_name("tree.tar")
        with self.timed("small-read", 512 * MIB):
            # Status 1 only says that a file's times moved; the checksums decide.
            run(
                "sh",
                "-c",
                'tar -C "$0" --warning=no-file-changed -cf - . | cat >"$1"',
                tree,
                archive,
            )
        with tarfile.open(archive) as tar:
            sums = {m.name[2:]: zlib.crc32(f.read()) for m in tar if (f := tar.extractfile(m))}
        expect(sums == self.src.tree_sums, "small-read checksums")

    def walk(self) -> None:
        tree = self.cold(self.src.tree)
        for row, pause in (("walk-cold", 0), ("walk-warm", 3)):
            time.sleep(pause)
            with self.timed(row):
                listing = output("ls", "-lR", tree)
            expect(listing.count(".txt\n") == self.args.files, "walk file count")

    def remove(self) -> None:
        tree = self.cold(self.src.tree)
        with self.timed("remove"):
            run("rm", "-r", tree)
        expect(not tree.exists(), "remove left the tree")

    def parallel_create(self) -> None:
        target, dirs = self.mnt / "parallel", sorted(self.src.tree.iterdir())
        target.mkdir()
        with self.timed("parallel-create", 1024 * MIB):
            together(["cp", "-r", *dirs[i::8], target] for i in range(min(8, len(dirs))))
        self.remount()
        expect(tree_sums(target) == self.src.tree_sums, "parallel-create checksums")


WORKLOADS: dict[str, Callable[[Round], None]] = {
    "close-check": Round.close_check,
    "big-write": Round.big_write,
    "big-read": Round.big_read,
    "random-read": Round.random_read,
    "append-fsync": Round.append_fsync,
    "small-write": Round.small_write,
    "small-read": Round.small_read,
    "walk": Round.walk,
    "remove": Round.remove,
    "parallel-create": Round.parallel_create,
}
