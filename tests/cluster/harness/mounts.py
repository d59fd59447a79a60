"""The mount table, and getting rid of FUSE mounts whatever state they are in.

Nothing here looks inside a mount, since a mount that hangs would hang its caller too.
"""

import ctypes
import os
import re
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from harness.programs import MOUNT, run

CONNECTIONS = Path("/sys/fs/fuse/connections")
CLONE_NEWNS = 0x20000


class Entry(NamedTuple):
    path: Path
    fstype: str
    source: str
    options: set[str]
    connection: str


def table():
    def unescape(field):
        return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)

    entries = []
    for line in os.fsdecode(Path("/proc/thread-self/mountinfo").read_bytes()).splitlines():
        mount, filesystem = line.split(" - ")
        _, _, device, _, path, options, *_ = mount.split(" ")
        fstype, source, more_options = filesystem.split(" ")
        every_option = set(f"{options},{more_options}".split(","))
        minor = device.split(":")[1]
        entries.append(Entry(Path(unescape(path)), fstype, unescape(source), every_option, minor))
    return entries


def entry(path):
    """What is mounted on path, or None."""
    return next((found for found in reversed(table()) if found.path == path), None)


def fuse_under(top):
    """The FUSE mounts below top, the latest first."""
    return [
        found
        for found in reversed(table())
        if found.fstype.split(".")[0] == "fuse" and found.path.is_relative_to(top)
    ]


def unmount(path):
    run("fusermount3", "-u", path)


def detach(path):
    run("fusermount3", "-uz", path, status=None)


def abort(found):
    """Fail every request on a mount, which frees callers that not even SIGKILL can end."""
    with suppress(FileNotFoundError):
        (CONNECTIONS / found.connection / "abort").write_text("1")


def enter_private_namespace():
    """Keep this process's mounts from the rest of the machine. Returns whether that is allowed."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        return False
    run("mount", "--make-rprivate", "/")
    # The copies of other people's mounts would keep their servers running after they unmount.
    for found in fuse_under("/"):
        detach(found.path)
    if not entry(CONNECTIONS):
        run("mount", "-t", "fusectl", "fusectl", CONNECTIONS)
    return True


@contextmanager
def bound(source, target):
    """Put source in target's place. Only for use in the private namespace."""
    run("mount", "--bind", source, target)
    try:
        yield
    finally:
        run("umount", "--lazy", target)


@contextmanager
def helper_installed():
    """Let mount(8), which looks only in /sbin, find the mount.ashlar under test."""
    with tempfile.TemporaryDirectory(prefix="ashlar-sbin-") as sbin:
        Path(sbin, MOUNT.name).symlink_to(MOUNT)
        with bound(sbin, "/sbin"):
            yield
