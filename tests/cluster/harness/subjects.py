"""Things that a program changes in a mount, each of which can tell what state it was found in.

A subject's states are numbered from 0, when it does not exist. `written` is the highest that has
been asked for. change() takes a few steps, and yields whenever the filesystem has promised that
all of them so far are durable. observe() returns the number of the state that it finds, or None
for one that no prefix of the changes leads to. It goes by open() alone, since stat() and listings
are allowed to lag.
"""

import errno
import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness.files import KIB, MIB, random_bytes, write_tree


def read_or_nothing(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def copy(*arguments):
    result = subprocess.run(["cp", *arguments], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise OSError(errno.EIO, result.stderr[:500])


class Subject:
    rounds = 12  # How often change() is called.
    watchable = False  # Whether a read in the middle of a change must find one of its states too.

    def __init__(self, name, seed, scratch, folders):
        """`folders` are the one that holds it, as each mount shows it."""
        self.name = name
        self.paths = [folder / name for folder in folders]
        self.seed = seed
        self.rng = random.Random(seed)
        self.scratch = scratch
        self.written = 0

    def remove(self, path):
        path.unlink(missing_ok=True)


class File(Subject):
    """Its changes are edits: (offset, bytes) for a write, and (size, None) for a truncation."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.edits = []
        self.content = bytearray()

    @staticmethod
    def apply(content, offset, data):
        content.extend(bytes(max(0, offset - len(content))))
        if data is None:
            del content[offset:]
        else:
            content[offset : offset + len(data)] = data

    def note(self, offset, data):
        self.edits.append((offset, data))
        self.apply(self.content, offset, data)
        self.written += 1

    def write(self, file, offset):
        sizes = (100, 4 * KIB, 20 * KIB, 200 * KIB, 2 * MIB)
        (limit,) = self.rng.choices(sizes, weights=(12, 12, 8, 3, 1))
        data = self.rng.randbytes(self.rng.randint(8, limit))
        self.note(offset, data)
        while data:
            data = data[file.write(data) :]

    def observe(self, path):
        found = read_or_nothing(path)
        if found == self.content:
            return self.written
        state, content = None, bytearray()
        for number, (offset, data) in enumerate(self.edits):
            begun = content.copy()
            if part := os.path.commonprefix([data or b"", found[offset:]]):  # noqa: RUF071
                self.apply(begun, offset, part)
            if found in (content, begun):
                state = number
            self.apply(content, offset, data)
        return state


class Appends(File):
    watchable = True

    def change(self, path):
        with path.open("ab", buffering=0) as file:
            for _ in range(self.rng.randint(1, 3)):
                self.write(file, len(self.content))
        yield


class SyncedAppends(File):
    rounds = 3

    def change(self, path):
        with path.open("ab", buffering=0) as file:
            for _ in range(4):
                self.write(file, len(self.content))
                os.fsync(file.fileno())
                yield


class Overwrites(File):
    def change(self, path):
        afresh = not self.edits or self.rng.random() < 0.2
        if afresh:
            self.note(0, None)
        with path.open("wb" if afresh else "r+b", buffering=0) as file:
            for _ in range(self.rng.randint(1, 6)):
                offset = self.rng.randint(0, len(self.content) + 8 * KIB)
                if self.rng.random() < 0.15:
                    self.note(offset, None)
                    file.truncate(offset)
                else:
                    self.write(file, file.seek(offset))
                time.sleep(self.rng.random() / 100)
        yield


class LargeCopy(Subject):
    rounds = 1
    watchable = True

    def content(self):
        return random_bytes(MIB + self.seed % (4 * MIB), self.seed)

    def change(self, path):
        source = self.scratch / "large"
        source.write_bytes(self.content())
        self.written = 1
        copy(source, path)
        yield

    def observe(self, path):
        found, content = read_or_nothing(path), self.content()
        return int(found == content) if content.startswith(found) else None


class TreeCopy(Subject):
    rounds = 1

    def change(self, path):
        source = write_tree(self.scratch / "tree", 30, self.seed)
        self.files = {p.relative_to(source): p.read_bytes() for p in source.glob("*/*")}
        self.written = 1
        copy("-r", source, path)
        yield

    def observe(self, path):
        found = {name: read_or_nothing(path / name) for name in self.files}
        if all(self.files[name].startswith(data) for name, data in found.items()):
            return int(found == self.files)
        return None

    def remove(self, path):
        with suppress(FileNotFoundError):
            shutil.rmtree(path)


class Replacements(Subject):
    """A new file is renamed over the old one."""

    watchable = True

    def content(self, state):
        return random_bytes(5 * KIB, self.seed + state) if state else b""

    def change(self, path):
        self.written += 1
        with path.with_suffix(".new").open("xb") as file:
            file.write(self.content(self.written))
        path.with_suffix(".new").rename(path)
        yield

    def observe(self, path):
        found = read_or_nothing(path)
        return next((n for n in range(self.written, -1, -1) if found == self.content(n)), None)


class Renames(Subject):
    """A folder is renamed to ever higher numbers. Each step would fail if it were made twice."""

    rounds = 4

    def change(self, path):
        for _ in range(10):
            self.written += 1
            new = path.with_suffix(f".{self.written}")
            if self.written == 1:
                new.mkdir()
            else:
                path.with_suffix(f".{self.written - 1}").rename(new)
        yield

    def present(self, path):
        for state in range(1, self.written + 1):
            with suppress(FileNotFoundError):
                os.close(os.open(path.with_suffix(f".{state}"), os.O_RDONLY))
                yield state

    def observe(self, path):
        states = list(self.present(path))
        return sum(states) if len(states) <= 1 else None

    def remove(self, path):
        for state in self.present(path):
            path.with_suffix(f".{state}").rmdir()


class SharedLog(Subject):
    """Every mount appends at once. A line may be refused, as when its writer was cut off and
    another took the file over, but one that was accepted must be there once, and whole."""

    rounds = 6

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sent = set()
        self.accepted = set()

    def append(self, path):
        for number in range(4):
            line = f"{path} {self.written} {number}\n"
            self.sent.add(line)
            with suppress(OSError):
                with path.open("a") as file:
                    file.write(line)
                self.accepted.add(line)

    def change(self, _path):
        self.written += 1
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.append, self.paths))
        yield

    def observe(self, path):
        lines = read_or_nothing(path).decode(errors="replace").splitlines(keepends=True)
        if len(lines) > len(set(lines)) or not set(lines) <= self.sent:
            return None
        return self.written if self.accepted <= set(lines) else 0


KINDS = {
    kind.__name__: kind
    for kind in (
        Appends,
        SyncedAppends,
        Overwrites,
        LargeCopy,
        TreeCopy,
        Replacements,
        Renames,
        SharedLog,
    )
}
