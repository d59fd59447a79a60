"""Random file operations, to be made alike on a local folder and on a mount.

Each chooser draws an operation from the seed and the local folder alone, so a seed always gives
the same ones. An operation is a function of a Side, and what it returns or raises must be equal.
"""

import ctypes
import errno
import hashlib
import mmap
import os
import stat
from pathlib import Path

from harness.files import KIB, MIB

NAMES = "abcdef"
MAX_FILE_BYTES = 3 * MIB
MAX_DEPTH = 3
HANDLES = 4
CHOSEN_TIMES_END_NS = 10**18
AT_FDCWD = -100
RENAME_FLAGS = (0, 0, 1, 2)  # Also RENAME_NOREPLACE and RENAME_EXCHANGE.
KEEP_SIZE_AND_PUNCH_HOLE = 3

libc = ctypes.CDLL(None, use_errno=True)


def check_call(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def rename(source, target, flags):
    check_call(libc.renameat2(AT_FDCWD, bytes(source), AT_FDCWD, bytes(target), flags))


def punch(file, offset, length):
    place = ctypes.c_int64(offset), ctypes.c_int64(length)
    check_call(libc.fallocate64(file.fileno(), KEEP_SIZE_AND_PUNCH_HOLE, *place))


def summary(data):
    return len(data), hashlib.sha1(data).hexdigest()


def describe(path):
    """What must be alike of an inode, short of its bytes. A time that nobody chose is just None."""
    found = path.lstat()
    if stat.S_ISLNK(found.st_mode):
        return found.st_nlink, os.readlink(path)
    return (
        stat.filemode(found.st_mode),
        (found.st_nlink, found.st_size) if stat.S_ISREG(found.st_mode) else None,
        found.st_mtime_ns if found.st_mtime_ns < CHOSEN_TIMES_END_NS else None,
        {name: os.getxattr(path, name) for name in os.listxattr(path) if name.startswith("user.")},
    )


def walk(top):
    """Everything below top, in order, without following links."""
    for entry in sorted(os.scandir(top), key=lambda entry: entry.name):
        yield Path(entry.path)
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path)


def snapshot(top):
    return {
        str(path.relative_to(top)): (
            describe(path),
            summary(path.read_bytes()) if stat.S_ISREG(path.lstat().st_mode) else None,
        )
        for path in walk(top)
    }


class Side:
    """A folder as one host sees it, with the files that stay open there between operations."""

    def __init__(self, top):
        self.top = top
        self.handles = {}

    def outcome(self, operation):
        try:
            return operation(self)
        except OSError as error:
            return errno.errorcode[error.errno]

    def close(self):
        while self.handles:
            self.handles.popitem()[1].close()


class Chooser:
    """Its choose_* methods return a line for the log, and the operation."""

    def __init__(self, rng, model):
        self.rng = rng
        self.model = model

    def choose(self):
        """Also returns whether the operation must be right at once, or may take a moment."""
        at_once = {
            self.choose_edit: 30,
            self.choose_read: 20,
            self.choose_copy: 6,
            self.choose_mapped_write: 3,
            self.choose_truncate: 3,
            self.choose_mkdir: 4,
            self.choose_remove: 10,
            self.choose_rename: 10,
            self.choose_link: 3,
            self.choose_symlink: 1,
            self.choose_attribute: 8,
            self.choose_hold: 3,
            self.choose_held_write: 5,
        }
        soon = {self.choose_stat: 8, self.choose_list: 5, self.choose_held_read: 5}
        weights = at_once | soon
        (method,) = self.rng.choices(list(weights), list(weights.values()))
        return *method(), method in at_once

    def existing(self, is_wanted=None):
        """Mostly a path that exists and passes the test, and sometimes any path at all."""
        paths = [
            p.relative_to(self.model) for p in walk(self.model) if not is_wanted or is_wanted(p)
        ]
        return self.rng.choice(paths) if paths and self.rng.random() < 0.9 else self.anywhere()

    def anywhere(self):
        folders = [p.relative_to(self.model) for p in walk(self.model) if os.path.isdir(p)]
        shallow = [path for path in folders if len(path.parts) < MAX_DEPTH]
        return self.rng.choice([Path(), *shallow]) / self.rng.choice(NAMES)

    def file(self):
        return self.existing(os.path.isfile)

    def size(self):
        return self.rng.randint(1, self.rng.choice([64, 9 * KIB, 9 * KIB, 99 * KIB, 1500 * KIB]))

    def offset(self):
        near_an_edge = self.rng.randint(1, 2) * MIB + self.rng.randint(-9, 9)
        return self.rng.choice([0, self.size(), self.size(), self.size(), near_an_edge])

    def change(self):
        """One change to an open file."""
        offset, size = self.offset(), self.size()
        kind = self.rng.choices(["write", "scatter", "truncate", "punch", "time"], [9, 2, 2, 2, 1])[
            0
        ]
        data = self.rng.randbytes(size)

        def make(file):
            if kind == "write":
                os.pwrite(file.fileno(), data, offset)
            elif kind == "scatter":
                for start in reversed(range(0, min(size, 16 * KIB), 500)):
                    os.pwrite(file.fileno(), data[start : start + 500], offset + start)
            elif kind == "truncate":
                file.truncate(offset)
            elif kind == "punch":
                # Filesystems differ on the time after a hole that is past the end.
                os.pwrite(file.fileno(), b"!", offset)
                punch(file, offset, size)
            else:
                os.utime(file.fileno(), ns=(offset, size))

        return f"{kind}({offset}, {size})", make

    def choose_edit(self):
        mode = self.rng.choice(["r+b", "r+b", "r+b", "wb", "w+b", "xb", "ab"])
        path = self.anywhere() if mode in ("w+b", "xb") else self.file()
        changes = [self.change() for _ in range(self.rng.randint(0, 3))]

        def edit(side):
            with (side.top / path).open(mode, 0) as file:
                for _, make in changes:
                    make(file)
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    file.truncate(MIB)
                return summary(file.read()) if file.readable() else None

        return f"edit {path} {mode} {[text for text, _ in changes]}", edit

    def choose_read(self):
        path = self.file()
        return f"read {path}", lambda side: summary((side.top / path).read_bytes())

    def choose_copy(self):
        source, target = self.file(), self.file()
        start, offset, size = self.offset(), self.offset(), self.size()

        def copy(side):
            with (side.top / source).open("rb") as old, (side.top / target).open("r+b") as new:
                done = 0
                while count := os.copy_file_range(
                    old.fileno(), new.fileno(), size - done, start + done, offset + done
                ):
                    done += count
                # Filesystems differ on the time after a copy of nothing.
                os.utime(new.fileno())
                return done

        return f"copy {size} from {source} at {start} to {target} at {offset}", copy

    def choose_mapped_write(self):
        path, offset, data = self.file(), self.offset(), self.rng.randbytes(self.size())

        def write(side):
            with (side.top / path).open("r+b") as file:
                file.truncate(max(os.fstat(file.fileno()).st_size, offset + len(data)))
                with mmap.mmap(file.fileno(), 0) as mapping:
                    mapping[offset : offset + len(data)] = data
                    mapping.flush()
                    return summary(mapping[:])

        return f"map {path} and write {len(data)} at {offset}", write

    def choose_truncate(self):
        path, size = self.file(), self.size()
        return f"truncate {path} {size}", lambda side: os.truncate(side.top / path, size)

    def choose_mkdir(self):
        path = self.anywhere()
        return f"mkdir {path}", lambda side: (side.top / path).mkdir()

    def choose_remove(self):
        path, remove = self.existing(), self.rng.choice([os.unlink, os.unlink, os.rmdir])
        return f"{remove.__name__} {path}", lambda side: remove(side.top / path)

    def choose_rename(self):
        old, new, flags = self.existing(), self.anywhere(), self.rng.choice(RENAME_FLAGS)

        def move(side):
            # A held file may pin a folder to a place that it has left: see mount.ashlar(8).
            for path in (old, new):
                os.path.lexists(side.top / path)
            rename(side.top / old, side.top / new, flags)

        return f"rename {old} {new} {flags}", move

    def choose_link(self):
        old, new = self.file(), self.anywhere()
        return f"link {old} {new}", lambda side: os.link(side.top / old, side.top / new)

    def choose_symlink(self):
        path, target = self.anywhere(), self.rng.choice(NAMES)
        return f"symlink {path} {target}", lambda side: (side.top / path).symlink_to(target)

    def choose_attribute(self):
        path, number = self.existing(), self.rng.randrange(CHOSEN_TIMES_END_NS)
        name = f"user.{self.rng.choice('xy')}"
        call, *arguments = self.rng.choice(
            [
                (os.chmod, 0o700 | number & 0o77),
                (os.setxattr, name, b"%d" % number, number % 3),
                (os.removexattr, name),
                (os.utime, (0, number // 10**9)),
            ]
        )
        return f"{call.__name__} {path} {arguments}", lambda side: call(side.top / path, *arguments)

    def choose_hold(self):
        path, slot = self.file(), self.rng.randrange(HANDLES)

        def hold(side):
            file = (side.top / path).open("r+b", 0)
            if slot in side.handles:
                side.handles[slot].close()
            side.handles[slot] = file

        return f"hold {path} as {slot}", hold

    def choose_held_write(self):
        slot, (text, make) = self.rng.randrange(HANDLES), self.change()

        def write(side):
            if file := side.handles.get(slot):
                make(file)
                os.fsync(file.fileno())

        return f"through {slot}: {text}", write

    def choose_held_read(self):
        slot = self.rng.randrange(HANDLES)

        def read(side):
            file = side.handles.get(slot)
            return file and summary(os.pread(file.fileno(), 2 * MAX_FILE_BYTES, 0))

        return f"through {slot}: read", read

    def choose_stat(self):
        path = self.existing()
        return f"stat {path}", lambda side: describe(side.top / path)

    def choose_list(self):
        path = self.anywhere().parent
        return f"list {path}", lambda side: sorted(os.listdir(side.top / path))
