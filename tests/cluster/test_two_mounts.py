"""What one mount sees of another's changes, with no pause between them."""

import errno
import fcntl
import os
import struct
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from harness.files import MIB, random_bytes
from harness.programs import run
from harness.waiting import together, wait_until


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def is_in_a_request(thread_id):
    return Path(f"/proc/{thread_id}/wchan").read_text() == "request_wait_answer"


def test_rewrite_at_the_same_size(a, b):
    for i in range(200):
        (a / "f").write_text(f"{i:04}")
        assert (b / "f").read_text() == f"{i:04}"


def test_rewrite_with_the_same_size_and_time(a, b):
    for text in ("old", "new"):
        (a / "f").write_text(text)
        os.utime(a / "f", (1000, 1000))
        assert (b / "f").read_text() == text


def test_size_follows_an_append(a, b):
    for length in range(1, 200):
        append(a / "f", "x")
        assert (b / "f").read_text() == "x" * length
    assert run("wc", "-c", b / "f").stdout.split()[0] == "199"


def test_size_learnt_from_a_listing_follows_too(a, b):
    for i in range(50):
        (a / f"f{i}").write_text("short")
        together(lambda: os.listdir(b), lambda i=i: append(a / f"f{i}", " and long"))
        assert (b / f"f{i}").read_text() == "short and long"


def test_alternating_appends(a, b):
    lines = [f"{i}\n" for i in range(1000)]
    with (a / "log").open("ab", 0) as on_a, (b / "log").open("ab", 0) as on_b:
        for i, line in enumerate(lines):
            (on_a, on_b)[i % 2].write(line.encode())
    assert (a / "log").read_text() == (b / "log").read_text() == "".join(lines)


def test_parallel_appends(a, b):
    def write(mount, mark):
        for i in range(500):
            append(mount / "log", f"{mark}{i}\n")

    together(lambda: write(a, "a"), lambda: write(b, "b"))
    lines = (a / "log").read_text().split()
    assert len(lines) == 1000
    for mark in "ab":
        assert [line for line in lines if line[0] == mark] == [f"{mark}{i}" for i in range(500)]


def test_file_replaced_in_a_loop_is_never_missing_empty_or_old(a, b):
    rounds = 500
    latest = 0
    (a / "f").write_text("0")
    finished = threading.Event()

    def replace():
        nonlocal latest
        try:
            for i in range(1, rounds + 1):
                (a / "new").write_text(str(i))
                (a / "new").rename(a / "f")
                latest = i
        finally:
            finished.set()

    def read():
        while not finished.is_set():
            at_least = latest
            assert int((b / "f").read_text()) >= at_least

    def keep_the_folder_locked():
        while not finished.is_set():
            (b / "other").mkdir()
            (b / "other").rmdir()

    together(replace, read, read, keep_the_folder_locked)
    assert (b / "f").read_text() == str(rounds)


def test_cached_name_does_not_reach_the_renamed_file(a, b):
    (a / "f").write_text("0")
    for i in range(100):
        assert (b / "f").read_text() == str(i)
        (a / "f").rename(a / "f.old")
        (a / "f").write_text(str(i + 1))
    assert (b / "f.old").read_text() == "99"


def test_names_are_fresh_while_their_folder_is_locked(start_cluster):
    cluster = start_cluster(lease_term="60s", io_timeout="5m", client_timeout="5m")
    a, b, c = cluster.mnt, cluster.mount("B"), cluster.mount("C")
    on_a, on_b = a / "far/top", b / "far/top"  # Beyond what C's lease on the root covers.
    for name, text in (("d/deep/f", "old"), ("next/deep/f", "new"), ("next/deep/extra", "extra")):
        (on_a / name).parent.mkdir(parents=True, exist_ok=True)
        (on_a / name).write_text(text)
    (a / "shared").touch()
    (c / "shared").stat()
    assert (on_b / "d/deep/f").read_text() == "old"

    # B's link holds the kernel's lock on `top` for as long as it waits for C.
    cluster.pause("C")
    stuck = cluster.workspace.spawn("ln", "ln", b / "shared", on_b / "link")
    assert not stuck.exits_within(1)
    (on_a / "d").rename(on_a / "d.old")
    (on_a / "next").rename(on_a / "d")
    assert stuck.alive
    with ThreadPoolExecutor() as pool:
        reads = [pool.submit((on_b / "d/deep" / name).read_text) for name in ("f", "extra")]
        wait(reads, timeout=1)  # A wrong answer comes at once; a right one may need the lock.
        cluster.resume("C")
        assert [read.result() for read in reads] == ["new", "extra"]
    assert stuck.wait() == 0


def test_working_directory_survives_a_rename_elsewhere(a, b):
    (a / "old").mkdir()
    script = f"cd {b}/old && mv {a}/old {a}/new && echo text >f && ls {b}/new && env pwd -P"
    assert run("sh", "-c", script).stdout == f"f\n{b}/new\n"


def test_removed_file_stays_readable_while_open(start_cluster):
    cluster = start_cluster(block_size="1M", trash=0, heartbeat="200ms", lease_term="1s")
    a, b = cluster.mnt, cluster.mount("B")
    data = random_bytes(8 * MIB)
    (a / "f").write_bytes(data)
    (a / "witness").write_bytes(data)
    blocks = cluster.status()["blocks"]["total"]
    with (b / "f").open("rb") as file:
        (a / "f").unlink()
        (a / "witness").unlink()
        wait_until(lambda: cluster.status()["blocks"]["total"] < blocks, "the witness is purged")
        assert not (b / "f").exists()
        assert file.read() == data


def test_open_file_follows_an_overwrite(a, b):
    (a / "f").write_text("old")
    with (b / "f").open("rb") as file:
        assert os.pread(file.fileno(), 10, 0) == b"old"
        with (a / "f").open("r+") as writer:
            writer.write("new")
        wait_until(lambda: os.pread(file.fileno(), 10, 0) == b"new", "B reads the new text")


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_counter_under_a_lock(a, b, lock):
    def count(mount):
        with (mount / "counter").open("r+b") as file:
            for _ in range(100):
                lock(file, fcntl.LOCK_EX)
                value = int(os.pread(file.fileno(), 10, 0))
                os.pwrite(file.fileno(), b"%04d" % (value + 1), 0)
                lock(file, fcntl.LOCK_UN)

    (a / "counter").write_text("0000")
    together(lambda: count(a), lambda: count(b))
    assert (a / "counter").read_text() == "0200"


def test_closing_any_descriptor_ends_a_process_lock(a, b):
    with (a / "f").open("w") as held, (b / "f").open("w") as wanted:
        fcntl.lockf(held, fcntl.LOCK_EX)
        with pytest.raises(BlockingIOError):
            fcntl.lockf(wanted, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (a / "f").read_text()
        fcntl.lockf(wanted, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_description_lock_ends_with_its_handle(a, b):
    def ask(file, command):
        wanted = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 10, 5, 0)
        kind, _, start, length, _ = struct.unpack("hhqqi4x", fcntl.fcntl(file, command, wanted))
        return kind, start, length

    with (b / "f").open("w") as watcher:
        with (a / "f").open("w") as held:
            ask(held, fcntl.F_OFD_SETLK)
            assert ask(watcher, fcntl.F_OFD_GETLK) == (fcntl.F_WRLCK, 10, 5)
        wait_until(lambda: ask(watcher, fcntl.F_OFD_GETLK)[0] == fcntl.F_UNLCK, "it is unlocked")


def test_wait_for_a_lock_can_be_interrupted(a, b):
    with (a / "f").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        run("flock", "--timeout", "0.2", "--conflict-exit-code", "9", b / "f", "true", status=9)
    run("flock", b / "f", "true")


def test_hundreds_of_lock_waiters_leave_the_mount_working(a):
    waiters = []

    def share():
        with (a / "f").open() as file:
            waiters.append(threading.get_native_id())
            fcntl.flock(file, fcntl.LOCK_SH)

    with ThreadPoolExecutor(300) as pool, (a / "f").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        waits = [pool.submit(share) for _ in range(300)]
        wait_until(lambda: sum(map(is_in_a_request, waiters)) == 300, "all are waiting")
        (a / "other").write_text("text")
    assert [done.result() for done in waits] == [None] * 300


def test_both_mounts_change_one_folder(a, b):
    def churn(mount, mark):
        for i in range(150):
            append(mount / f"shared{i}", mark)
            (mount / f"new-{mark}").write_text(mark)
            (mount / f"new-{mark}").rename(mount / "last")
            assert (mount / "last").read_text() in ("a", "b")

    together(lambda: churn(a, "a"), lambda: churn(b, "b"))
    assert sorted(os.listdir(a)) == sorted(["last", *(f"shared{i}" for i in range(150))])
    assert {"".join(sorted(path.read_text())) for path in b.glob("shared*")} == {"ab"}


def test_mount_of_a_folder(cluster, a):
    (a / "top/sub").mkdir(parents=True)
    sub = cluster.mount("sub", source=":/top/sub")
    assert os.listdir(sub) == []
    (a / "top/sub/f").write_text("text")
    (a / "top/sub").chmod(0o750)
    (sub / "f").rename(sub / "g")

    assert (a / "top/sub/g").read_text() == "text"
    assert sub.stat().st_mode & 0o777 == 0o750
    assert os.getxattr(sub, "user.ashlar.path") == b"/top/sub"
    assert os.getxattr(sub, "user.ashlar.config") == bytes(cluster.conf)
    assert os.listxattr(sub) == []


def test_read_only_mount(cluster, a):
    (a / "f").write_text("text")
    read_only = cluster.mount("read-only", "ro")
    assert (read_only / "f").read_text() == "text"
    with pytest.raises(OSError, match=os.strerror(errno.EROFS)):
        (read_only / "f").unlink()


def test_write_behind_commits_at_unmount(cluster, a):
    behind = cluster.mount("behind", "write_behind")
    (behind / "d").mkdir()
    for i in range(100):
        (behind / "d" / str(i)).write_text(str(i))
    cluster.unmount("behind")
    assert [(a / "d" / str(i)).read_text() for i in range(100)] == [str(i) for i in range(100)]
