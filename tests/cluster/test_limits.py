"""Each limit in mount.ashlar(8) can be reached, and is refused past that with its errno."""

import errno
import fcntl
import os
import re
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.files import KIB, MIB
from harness.programs import LIBRARY_CLIENT, run
from harness.soak import short_and_long

PIB = 1 << 50
MOUNT_MEMORY_BYTES = 256 * MIB


@contextmanager
def refused(number):
    with pytest.raises(OSError, match=os.strerror(number)):
        yield


def test_name_is_any_255_bytes(a, b):
    every_byte = bytes(byte for byte in range(1, 256) if byte != ord("/"))
    names = {every_byte + b"x", b"\xff" * 255, b"\xff" * 254, b"\x01", b"...", b" ", b"\n"}
    for name in names:
        (a / os.fsdecode(name)).write_bytes(name)
    assert {name: (b / os.fsdecode(name)).read_bytes() for name in os.listdir(bytes(b))} == {
        name: name for name in names
    }
    for call in (os.mkdir, os.stat, (a / " ").rename):
        with refused(errno.ENAMETOOLONG):
            call(a / ("x" * 256))


def test_link_target(a, b):
    (a / "link").symlink_to("x" * 4095)
    assert os.readlink(b / "link") == "x" * 4095
    with refused(errno.ENAMETOOLONG):
        (a / "longer").symlink_to("x" * 4096)


def test_sparse_file_of_a_pebibyte(a, b):
    with (a / "f").open("wb") as file:
        os.pwrite(file.fileno(), b"middle", PIB // 2)
        os.pwrite(file.fileno(), b"end", PIB - 3)
    run("cp", a / "f", a / "copy")

    for name in ("f", "copy"):
        assert (b / name).stat().st_size == PIB
        assert (b / name).stat().st_blocks <= 16
        with (b / name).open("rb") as file:
            assert os.lseek(file.fileno(), 0, os.SEEK_DATA) == PIB // 2
            assert os.pread(file.fileno(), 8, PIB // 2 - 1) == b"\0middle\0"
            assert os.pread(file.fileno(), 8, PIB - 4) == b"\0end"


def test_largest_file(a, b):
    largest = 2**63 - 1
    with (a / "f").open("ab", 0) as file:
        file.truncate(largest - 1)
        file.write(b"x")
        file.seek(0)  # Or Linux itself refuses the offset, with EINVAL.
        with refused(errno.EFBIG):
            file.write(b"y")
    assert (b / "f").stat().st_size == largest


def test_extended_attributes(a, b):
    (a / "f").touch()
    value = bytes(range(256)) * 256
    assert len(value) == 64 * KIB
    with refused(errno.E2BIG):
        os.setxattr(a / "f", "user.large", value + b"x")
    for i in range(4):
        os.setxattr(a / "f", f"user.{i}", value)
    with refused(errno.ENOSPC):
        os.setxattr(a / "f", "user.more", b"x")
    assert [os.getxattr(b / "f", name) for name in os.listxattr(b / "f")] == [value] * 4

    os.removexattr(b / "f", "user.0")
    os.setxattr(a / "f", "user." + "n" * 250, b"x")
    with refused(errno.ERANGE):
        os.setxattr(a / "f", "user." + "n" * 251, b"x")


@pytest.mark.soak
def test_locks_on_one_file(a):
    with (a / "f").open("w") as file:
        for i in range(4096):
            fcntl.lockf(file, fcntl.LOCK_EX, 1, 2 * i)
        with refused(errno.ENOLCK):
            fcntl.lockf(file, fcntl.LOCK_EX, 1, 10_000)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, 0)
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 10_000)


@pytest.mark.soak
def test_links_to_one_file(a):
    (a / "0").touch()
    for i in range(1, 65_000):
        os.link(a / "0", a / str(i))
    with refused(errno.EMLINK):
        os.link(a / "0", a / "more")
    assert (a / "0").stat().st_nlink == 65_000


def peak_memory_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return KIB * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@short_and_long("entries", 10_000, 10_000_000)
def test_huge_folder(cluster, a, entries):
    (a / "d").mkdir()
    began = time.monotonic()
    run(LIBRARY_CLIENT, cluster.conf, "fill", "d", entries, timeout=None)
    print(f"filled in {time.monotonic() - began:.1f} s")
    b = cluster.mount("B")

    began = time.monotonic()
    with os.scandir(b / "d") as listing:
        assert next(listing).name == "00000000"
    print(f"first entry in {time.monotonic() - began:.3f} s")
    assert (b / f"d/{entries // 2:08}").is_file()
    script = f"find -size 0 -printf '%f\\n' | cmp - <(seq -f %08.0f 0 {entries - 1})"
    run("bash", "-c", script, cwd=b / "d", timeout=None)

    peak_bytes = peak_memory_bytes(cluster.nodes["B"])
    print(f"found all in {time.monotonic() - began:.1f} s, with {peak_bytes // MIB} MiB")
    assert peak_bytes < MOUNT_MEMORY_BYTES
