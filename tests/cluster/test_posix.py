"""The less common parts of POSIX, made on one mount and seen from another."""

import errno
import fcntl
import mmap
import os
import socket
import stat

import pytest

from harness.files import KIB, MIB, random_bytes
from harness.model import punch, rename
from harness.programs import NOBODY, as_user, refusal, run
from harness.waiting import wait_until

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2


def data_ranges(path):
    ranges = []
    with path.open("rb") as file:
        end = 0
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return ranges
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            ranges.append((start, end))


def test_punched_hole(a, b):
    data = random_bytes(3 * MIB)
    (a / "f").write_bytes(data)
    assert (b / "f").read_bytes() == data
    with (a / "f").open("r+b") as file:
        punch(file, 4 * KIB, 2 * MIB)
        os.posix_fallocate(file.fileno(), 0, 4 * MIB)

    for mount in (a, b):
        expected = data[: 4 * KIB] + bytes(2 * MIB) + data[2 * MIB + 4 * KIB :] + bytes(MIB)
        assert (mount / "f").read_bytes() == expected
        assert data_ranges(mount / "f") == [(0, 4 * KIB), (2 * MIB + 4 * KIB, 3 * MIB)]
        assert (mount / "f").stat().st_blocks * 512 == MIB


def test_overwrites_in_a_sparse_file_leave_its_blocks_true(a):
    with (a / "f").open("wb", 0) as file:
        file.truncate(100 * MIB)
        for _ in range(10):
            os.pwrite(file.fileno(), bytes(64 * KIB), 0)
            assert os.fstat(file.fileno()).st_blocks > 0
    assert (a / "f").stat().st_blocks * 512 == 64 * KIB


def test_rename_flags(a, b):
    (a / "file").write_text("text")
    (a / "folder").mkdir()
    (a / "folder/inner").touch()
    assert (b / "file").is_file()
    with pytest.raises(FileExistsError):
        rename(a / "file", a / "folder/inner", RENAME_NOREPLACE)
    rename(a / "file", a / "folder", RENAME_EXCHANGE)
    assert (b / "folder").read_text() == "text"
    assert os.listdir(b / "file") == ["inner"]


@pytest.mark.root
def test_special_files_owners_and_times(a, b):
    os.mkfifo(a / "fifo")
    os.mknod(a / "character", stat.S_IFCHR, os.makedev(4095, 1048575))
    os.mknod(a / "block", stat.S_IFBLK, os.makedev(8, 1))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(a / "socket"))
    times = (-(10**18) + 1, 9 * 10**18 + 999_999_999)
    kinds = {"fifo": "p", "character": "c", "block": "b", "socket": "s"}
    for name, kind in kinds.items():
        os.chown(a / name, 2**32 - 2, 77)
        os.chmod(a / name, 0o7751)
        os.utime(a / name, ns=times)
        found = (b / name).stat()
        assert stat.filemode(found.st_mode) == f"{kind}rwsr-s--t"
        assert (found.st_uid, found.st_gid) == (2**32 - 2, 77)
        assert (found.st_atime_ns, found.st_mtime_ns) == times
    assert (b / "character").stat().st_rdev == os.makedev(4095, 1048575)


@pytest.mark.root
def test_writing_drops_set_id_bits_and_folders_pass_on_their_group(a, b):
    (a / "d").mkdir()
    os.chown(a / "d", 0, 77)
    (a / "d").chmod(0o2777)
    run(*as_user(), "mkdir", a / "d/sub")
    assert ((b / "d/sub").stat().st_gid, (b / "d/sub").stat().st_mode) == (77, 0o42755)

    for script in ("echo >>$0", "echo 1<>$0", ": >$0", "truncate -s1 $0", "fallocate -l9 $0"):
        (a / "f").touch()
        (a / "f").chmod(0o6777)
        run(*as_user(), "sh", "-ec", script, a / "f")
        assert [stat.S_IMODE((top / "f").stat().st_mode) for top in (a, b)] == [0o777] * 2, script


@pytest.mark.root
def test_acls_are_inherited_and_enforced(a, b, workspace):
    script = f"""umask 077; mkdir d; setfacl -m u:{NOBODY.pw_uid}:rx,d:u:{NOBODY.pw_uid}:rwx d
        mkdir d/sub; echo text >d/sub/f; echo text >d/masked; chmod g-rw d/masked"""
    local = workspace.folder("local")
    for top in (a, local):
        run("sh", "-ec", script, cwd=top)
    for name in ("d", "d/sub", "d/sub/f", "d/masked"):
        assert run("getfacl", name, cwd=b).stdout == run("getfacl", name, cwd=local).stdout

    run(*as_user(), "sh", "-ec", "echo more >>$0", b / "d/sub/f")
    assert "Permission denied" in refusal(*as_user(), "cat", b / "d/masked")
    run("setfacl", "-x", f"u:{NOBODY.pw_uid}", a / "d/sub/f")
    assert "Permission denied" in refusal(*as_user(), "cat", b / "d/sub/f")


@pytest.mark.parametrize("remover", [0, 1], ids=["here", "elsewhere"])
def test_unlinked_file_lives_until_it_is_closed(start_cluster, remover):
    cluster = start_cluster(block_size="1M", trash=0, heartbeat="200ms", lease_term="1s")
    a, b = cluster.mnt, cluster.mount("B")
    data = random_bytes(2 * MIB)
    inodes = os.statvfs(a).f_files
    (a / "d").mkdir()
    with (a / "d/f").open("w+b", 0) as file:
        file.write(data)
        (a / "witness").touch()
        run("rm", "-r", "d", "witness", cwd=(a, b)[remover])
        wait_until(lambda: os.statvfs(a).f_files == inodes + 1, "the rest is purged")

        file.write(b"more")
        os.fsync(file.fileno())
        os.fchmod(file.fileno(), 0o600)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 3 * MIB, 0) == data + b"more"
        assert os.fstat(file.fileno()).st_nlink == 0
    wait_until(lambda: os.statvfs(a).f_files == inodes, "the file is purged")


def test_range_locks_across_mounts(a, b):
    def is_free(kind, start):
        try:
            fcntl.lockf(second, kind | fcntl.LOCK_NB, 1, start)
        except BlockingIOError:
            return False
        fcntl.lockf(second, fcntl.LOCK_UN, 1, start)
        return True

    with (a / "f").open("w+") as first, (b / "f").open("r+") as second:
        fcntl.lockf(first, fcntl.LOCK_EX, 4, 1)
        fcntl.lockf(first, fcntl.LOCK_SH, 1, 2)
        fcntl.lockf(first, fcntl.LOCK_UN, 1, 3)
        assert [i for i in range(6) if is_free(fcntl.LOCK_EX, i)] == [0, 3, 5]
        assert [i for i in range(6) if is_free(fcntl.LOCK_SH, i)] == [0, 2, 3, 5]
        fcntl.flock(second, fcntl.LOCK_SH | fcntl.LOCK_NB)
        with pytest.raises(BlockingIOError):
            fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_locks_outlast_a_namenode_and_end_with_their_mount(start_cluster):
    cluster = start_cluster(lease_term="1s", io_timeout="10s", client_timeout="10s")
    a, b = cluster.mnt, cluster.mount("B")
    held = os.open(b / "f", os.O_CREAT | os.O_RDWR)
    fcntl.flock(held, fcntl.LOCK_EX)
    cluster.restart("nn1")
    run("flock", "--nonblock", "--conflict-exit-code", "9", a / "f", "true", status=9)
    cluster.kill("B")
    with pytest.raises(OSError, match="not connected"):
        os.close(held)
    run("flock", a / "f", "true")


def test_write_is_not_undone_by_a_page_changed_through_a_mapping(a, b):
    (a / "f").write_bytes(b"....")
    with (a / "f").open("r+b") as file, mmap.mmap(file.fileno(), 4) as mapped:
        writer = os.open(a / "f", os.O_WRONLY)
        mapped[0:1] = b"m"
        os.pwrite(writer, b"w", 3)
        os.close(writer)
        mapped.flush()
    assert (b / "f").read_bytes() == b"m..w"


def test_file_with_an_extent_for_each_byte(a, b):
    size = 64 * KIB
    (a / "f").write_bytes(b"x")
    with (a / "f").open("r+b") as file:
        fd, done = file.fileno(), 1
        while done < size:
            done += os.copy_file_range(fd, fd, min(done, size - done), 0, done)
    # Direct, or the kernel would hide a failure by trying again a page at a time.
    with open(os.open(b / "f", os.O_RDONLY | os.O_DIRECT), "rb", 0) as file:
        assert file.read(size) == b"x" * size


def test_folder_is_moved_by_each_mount_in_turn(a, b):
    """Linux cannot correct a folder's cached place in the middle of a rename."""
    for i in range(5):
        (a / str(i)).mkdir()
    (a / "0/job/inner").mkdir(parents=True)
    for i in range(4):
        here = (a, b)[i % 2]
        (here / f"{i}/job").rename(here / f"{i + 1}/job")
        assert os.listdir(here / f"{i + 1}/job") == ["inner"]
