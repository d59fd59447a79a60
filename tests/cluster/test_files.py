"""Basic file operations, made on one mount and checked on a mount that has cached nothing."""

import errno
import os
import stat

import pytest

from harness.files import KIB, MIB, random_bytes


def error_of(operation, *arguments):
    with pytest.raises(OSError, match="Errno") as caught:
        operation(*arguments)
    return errno.errorcode[caught.value.errno]


def test_sizes_around_chunk_and_block_edges(a, b):
    sizes = [0, 1] + [edge + step for edge in (4 * KIB, MIB, 3 * MIB) for step in (-1, 0, 1)]
    for size in sizes:
        (a / str(size)).write_bytes(random_bytes(size, seed=size))
    for size in sizes:
        for mount in (a, b):
            assert (mount / str(size)).read_bytes() == random_bytes(size, seed=size)
            assert (mount / str(size)).stat().st_size == size


def test_reads_at_any_offset(a, b):
    data = random_bytes(3 * MIB + 100)
    (a / "file").write_bytes(data)
    with (b / "file").open("rb", 0) as file:
        for offset in (3 * MIB + 99, 0, MIB - 1, 4095, 2 * MIB, len(data), len(data) + 1):
            for size in (1, 4097, MIB + 1):
                assert os.pread(file.fileno(), size, offset) == data[offset : offset + size]


def test_writer_reads_what_it_has_not_yet_closed(a):
    data = random_bytes(2 * MIB + 17)
    with (a / "file").open("w+b", 0) as file:
        for end in (10, 5 * KIB, MIB + 3, len(data)):
            file.write(data[file.tell() : end])
            assert os.fstat(file.fileno()).st_size == end
            assert os.pread(file.fileno(), len(data), 0) == data[:end]


def test_append(a, b):
    parts = [random_bytes(size, seed=size) for size in (1, 4 * KIB, 100, MIB, 2 * MIB + 1, 7)]
    for part in parts:
        with (a / "log").open("ab") as log:
            log.write(part)
    assert (b / "log").read_bytes() == b"".join(parts)


def test_truncate(a, b):
    expected = random_bytes(2 * MIB + 500)
    (a / "file").write_bytes(expected)
    for size in (MIB + 1, 3 * MIB, 4 * KIB, 5 * KIB, 0):
        os.truncate(a / "file", size)
        expected = expected[:size].ljust(size, b"\0")
        assert (b / "file").read_bytes() == expected


def test_rewriting_a_file_drops_its_old_tail(a, b):
    (a / "file").write_bytes(random_bytes(2 * MIB))
    (a / "file").write_bytes(b"short")
    assert (b / "file").read_bytes() == b"short"


def test_long_listing_has_each_name_once(a, b):
    names = [f"{i:04}".ljust(255 if i % 7 == 0 else 4, "x") for i in range(2500)]
    names += ["a b", "line\nbreak", "ünï", os.fsdecode(b"\xff\xfe")]
    (a / "many").mkdir()
    for name in names:
        (a / "many" / name).touch()
    assert sorted(os.listdir(b / "many")) == sorted(names)
    assert sorted(os.listdir(a / "many")) == sorted(names)


def test_rename_and_remove(cluster, a):
    (a / "one/inner").mkdir(parents=True)
    (a / "two").mkdir()
    (a / "empty").mkdir()
    for name in ("one/inner/deep", "one/winner", "two/loser", "two/doomed"):
        (a / name).write_text(name)
    (a / "one/winner").rename(a / "two/loser")
    (a / "one/inner").rename(a / "two/moved")
    (a / "two/doomed").unlink()
    (a / "empty").rmdir()

    for mount in (a, cluster.mount("B")):
        found = {str(p.relative_to(mount)): p.is_file() and p.read_text() for p in mount.rglob("*")}
        assert found == {
            "one": False,
            "two": False,
            "two/loser": "one/winner",
            "two/moved": False,
            "two/moved/deep": "one/inner/deep",
        }


def test_mistakes_get_the_usual_errors(a, b):
    (a / "full").mkdir()
    (a / "other").mkdir()
    (a / "full/file").touch()
    assert error_of(os.stat, b / "absent") == "ENOENT"
    assert error_of(os.unlink, b / "absent") == "ENOENT"
    assert error_of(os.mkdir, b / "absent/child") == "ENOENT"
    assert error_of(os.mkdir, b / "full") == "EEXIST"
    assert error_of(os.open, b / "full/file", os.O_CREAT | os.O_EXCL) == "EEXIST"
    assert error_of(os.rmdir, b / "full") == "ENOTEMPTY"
    assert error_of(os.rename, b / "other", b / "full") == "ENOTEMPTY"
    assert error_of(os.rmdir, b / "full/file") == "ENOTDIR"
    assert error_of(os.unlink, b / "other") == "EISDIR"
    assert error_of(os.mkdir, b / ("n" * 256)) == "ENAMETOOLONG"
    assert error_of(os.open, b / ("n" * 256), os.O_CREAT) == "ENAMETOOLONG"


def test_attributes(cluster, a):
    times = (1_000_000_000_123_456_789, 1_100_000_000_987_654_321)
    (a / "file").write_text("text")
    (a / "folder").mkdir()
    for name in ("file", "folder"):
        (a / name).chmod(0o750)
        os.utime(a / name, ns=times)

    b = cluster.mount("B")
    for name, kind in (("file", stat.S_IFREG), ("folder", stat.S_IFDIR)):
        seen = (b / name).stat()
        assert seen.st_mode == kind | 0o750
        assert (seen.st_atime_ns, seen.st_mtime_ns) == times
        assert (seen.st_uid, seen.st_gid) == (os.geteuid(), os.getegid())
        assert seen.st_ino == (a / name).stat().st_ino


def test_statfs_reports_room(a):
    space = os.statvfs(a)
    assert 0 < space.f_bavail <= space.f_bfree <= space.f_blocks
    assert space.f_namemax == 255
