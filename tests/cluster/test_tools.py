"""Ordinary programs, and the calls they rely on, on one mount and checked from another."""

import ctypes
import fcntl
import mmap
import os
import stat
import time

import pytest

from harness.files import KIB, MIB, digest, random_bytes, write_random, write_tree
from harness.programs import NOBODY, as_user, refusal, run

YEAR_2001_NS = 1_000_000_000_123_456_789


def test_copied_time_is_not_undone_by_a_late_commit(a, b, workspace):
    source = write_random(workspace.path / "source", 3 * MIB)
    os.utime(source, ns=(YEAR_2001_NS, YEAR_2001_NS))
    archive = workspace.path / "archive.tar"
    run("tar", "--format=posix", "-C", workspace.path, "-cf", archive, "source")
    run("cp", "-p", source, a / "copy")
    run("tar", "-C", a, "-xpf", archive)

    copies = [mount / name for mount in (a, b) for name in ("copy", "source")]
    assert {path.stat().st_mtime_ns for path in copies} == {YEAR_2001_NS}
    time.sleep(5)  # Longer than any commit is put off.
    assert {path.stat().st_mtime_ns for path in copies} == {YEAR_2001_NS}
    assert {digest(path) for path in copies} == {digest(source)}


def test_rsync_keeps_everything(a, b, workspace):
    tree = write_tree(workspace.folder("tree"), 120)
    os.link(tree / "d000/f00000", tree / "hard")
    (tree / "soft").symlink_to("d001/f00050")
    os.mkfifo(tree / "fifo")
    os.setxattr(tree / "d000/f00001", "user.colour", b"green")
    run("setfacl", "-m", "u:nobody:r", tree / "d000/f00002")
    run("setfacl", "-d", "-m", "u:nobody:rx", tree / "d001")
    (tree / "d000/f00001").chmod(0o444)

    run("rsync", "-aHAX", f"{tree}/", a / "tree")
    assert run("rsync", "-aHAXcni", "--delete", f"{tree}/", b / "tree").stdout == ""


def test_holes_are_copied_as_holes(a, b, workspace):
    source = workspace.path / "sparse"
    with source.open("wb") as file:
        file.seek(8 * MIB)
        file.write(random_bytes(64 * KIB))
        file.truncate(20 * MIB)
    run("cp", source, a / "copy")

    assert digest(b / "copy") == digest(source)
    assert (b / "copy").stat().st_blocks * 512 == 64 * KIB
    with (b / "copy").open("rb") as file:
        assert os.lseek(file.fileno(), 0, os.SEEK_DATA) == 8 * MIB
        assert os.lseek(file.fileno(), 8 * MIB, os.SEEK_HOLE) == 8 * MIB + 64 * KIB


def test_every_close_of_a_shared_descriptor_commits(a, b):
    script = f"""for i in $(seq 1000); do
        {{ echo a; sh -c 'echo b'; echo c$i; }} >{a}/f; cat {b}/f
    done"""
    assert run("sh", "-ec", script).stdout == "".join(f"a\nb\nc{i + 1}\n" for i in range(1000))


@pytest.mark.root
def test_copy_into_a_foreign_folder_is_refused(a, b):
    (a / "mine").mkdir()
    assert "Permission denied" in refusal(*as_user(), "cp", "/etc/passwd", a / "mine")
    (a / "mine/f").write_text("text")
    assert os.listdir(b / "mine") == ["f"]


@pytest.mark.root
def test_setting_an_acl_clears_set_group_id_for_a_non_member(a):
    for name, groups, kept in (("member", [4242], stat.S_ISGID), ("outsider", [], 0)):
        (a / name).touch()
        os.chown(a / name, NOBODY.pw_uid, 4242)
        (a / name).chmod(0o2755)
        run(*as_user(groups=groups), "setfacl", "-m", "u:root:r", a / name)
        assert (a / name).stat().st_mode & stat.S_ISGID == kept


def test_copy_within_the_mount_shares_blocks(cluster, a, b):
    write_random(a / "source", 3 * MIB)
    run("cp", a / "source", a / "copy")
    assert cluster.locate(a / "copy") == cluster.locate(a / "source")
    assert digest(b / "copy") == digest(a / "source")


def test_shared_mapping(a, b):
    with (a / "f").open("w+b") as file:
        file.truncate(2 * MIB)
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping[MIB - 2 : MIB + 2] = b"text"
            mapping.flush()
            assert (b / "f").read_bytes() == bytes(MIB - 2) + b"text" + bytes(MIB - 2)


def test_reader_sees_writes_through_other_handles(a):
    (a / "f").write_text("0123")
    with (a / "f").open("rb") as reader:
        expected = b"0123"
        for flags, result in ((0, b"ab23"), (os.O_APPEND, b"ab23ab")):
            assert os.pread(reader.fileno(), 10, 0) == expected
            writer = os.open(a / "f", os.O_WRONLY | flags)
            os.write(writer, b"ab")
            expected = result
            assert os.pread(reader.fileno(), 10, 0) == expected
            os.close(writer)


def test_append_flag_set_after_the_open(a, b):
    (a / "f").write_text("1")
    with (a / "f").open("r+b", 0) as file:
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        with (b / "f").open("a") as other:
            other.write("2")
        file.write(b"3")
    assert (b / "f").read_text() == "123"


def test_read_of_more_pieces_than_one_reply_takes(a, b):
    with (a / "f").open("wb", 0) as file:
        for i in range(3000):
            os.pwrite(file.fileno(), b"x", 2 * i + 1)
    assert (b / "f").read_bytes() == b"\0x" * 3000


def test_listing_while_removing_misses_nothing(a):
    for i in range(600):
        (a / f"f{i}").touch()
    for entry in os.scandir(a):
        os.unlink(entry.path)
    assert os.listdir(a) == []


def test_seekdir_and_rewinddir(a):
    libc = ctypes.CDLL(None)
    libc.opendir.restype = libc.readdir64.restype = ctypes.c_void_p
    libc.telldir.restype = ctypes.c_long
    name_offset = 19  # In struct dirent64.

    def read_name():
        entry = libc.readdir64(stream)
        return ctypes.string_at(entry + name_offset).decode() if entry else None

    names = [f"f{i:03}" for i in range(300)]
    for name in names:
        (a / name).touch()
    stream = ctypes.c_void_p(libc.opendir(bytes(a)))
    assert [read_name() for _ in range(102)] == [".", "..", *names[:100]]
    position = ctypes.c_long(libc.telldir(stream))
    assert list(iter(read_name, None)) == names[100:]

    (a / names[0]).unlink()
    libc.seekdir(stream, position)
    assert read_name() == names[100]
    libc.rewinddir(stream)
    assert list(iter(read_name, None)) == [".", "..", *names[1:]]
    libc.closedir(stream)
