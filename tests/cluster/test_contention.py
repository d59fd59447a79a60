"""Two mounts that want the same things at once, and a mount that sleeps through its lease."""

import fcntl
import itertools
import os
import struct
import time
from contextlib import suppress
from functools import partial

import pytest

from harness.programs import run
from harness.soak import short_and_long
from harness.waiting import together, wait_until

SLOT = struct.Struct("<Q")


def repeat(seconds, step):
    """Returns how many steps there was time for."""
    deadline = time.monotonic() + seconds
    count = 0
    while time.monotonic() < deadline or count == 0:
        count += 1
        step(count)
    return count


def append(top, mark, i):
    with (top / "file.log").open("a") as file:
        file.write(f"{mark} {i}\n")


def overwrite_own_slot(top, mark, i):
    """The two slots share a page and a chunk, and no lock guards them."""
    offset = SLOT.size * "ab".index(mark)
    with (top / "file.slots").open("r+b", 0) as file:
        assert os.pread(file.fileno(), SLOT.size, offset) == SLOT.pack(i - 1)
        os.pwrite(file.fileno(), SLOT.pack(i), offset)


def count_under_a_lock(top, mark, i):
    with (top / "file.counter").open("r+b", 0) as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        (value,) = SLOT.unpack(os.pread(file.fileno(), SLOT.size, 0))
        os.pwrite(file.fileno(), SLOT.pack(value + 1), 0)


def churn_names(top, mark, i):
    """Leaves one name in ten behind."""
    (top / f"new-{mark}").write_text(f"{mark}{i}")
    os.link(top / f"new-{mark}", top / f"kept-{mark}{i}")
    (top / f"new-{mark}").rename(top / "file.last")
    assert (top / "file.last").read_text()[0] in "ab"
    if i % 10 != 0:
        (top / f"kept-{mark}{i}").unlink()


def take_turns_by_name(top, mark, i):
    with suppress(FileExistsError):
        (top / "turn").mkdir()
        (top / "turn/holder").write_text(mark)
        assert os.listdir(top / "turn") == ["holder"]
        assert (top / "turn/holder").read_text() == mark
        (top / "turn/holder").unlink()
        (top / "turn").rmdir()


def list_folder(top, mark, i):
    names = os.listdir(top)
    assert len(set(names)) == len(names)
    assert sum(name.startswith("file.") for name in names) == 4
    time.sleep(len(names) / 10_000)


@short_and_long("seconds", 4, 600)
def test_two_mounts_hammer_one_folder(start_cluster, seconds):
    cluster = start_cluster(block_size="1M", trash=0)
    tops = {"a": cluster.mnt, "b": cluster.mount("B")}
    for name, text in (("log", b""), ("slots", bytes(16)), ("counter", bytes(8)), ("last", b"a")):
        (cluster.mnt / f"file.{name}").write_bytes(text)
    steps = (
        append,
        overwrite_own_slot,
        count_under_a_lock,
        churn_names,
        take_turns_by_name,
        list_folder,
    )
    jobs = list(itertools.product(steps, tops))

    counts = together(
        *(partial(repeat, seconds, partial(step, tops[mark], mark)) for step, mark in jobs)
    )
    done = dict(zip(jobs, counts, strict=True))
    print({f"{step.__name__} {mark}": count for (step, mark), count in done.items()})

    kept = [f"{mark}{i}" for mark in tops for i in range(10, done[churn_names, mark] + 1, 10)]
    for top in (*tops.values(), cluster.mount("fresh")):
        lines = (top / "file.log").read_text().splitlines()
        slots = dict(zip(tops, SLOT.iter_unpack((top / "file.slots").read_bytes()), strict=True))
        for mark in tops:
            expected = [f"{mark} {i + 1}" for i in range(done[append, mark])]
            assert [line for line in lines if line[0] == mark] == expected
            assert slots[mark] == (done[overwrite_own_slot, mark],)
        total = sum(done[count_under_a_lock, mark] for mark in tops)
        assert (top / "file.counter").read_bytes() == SLOT.pack(total)
        found = {path.name: path.read_text() for path in top.glob("kept-*")}
        assert found == {f"kept-{text}": text for text in kept}


@pytest.mark.parametrize("client_timeout", ["60s", "3s"], ids=["lapsed", "expired"])
def test_paused_mount_does_not_overwrite_what_another_has_closed(start_cluster, client_timeout):
    cluster = start_cluster(
        lease_term="1s", io_timeout=client_timeout, client_timeout=client_timeout
    )
    a, b = cluster.mount("A"), cluster.mnt
    (a / "d").mkdir()
    flags = {"changed": 0, "emptied": os.O_TRUNC, "appended": os.O_APPEND, "created": os.O_CREAT}
    for name in list(flags)[:-1]:
        (a / "d" / name).write_text("first")
    files = {name: os.open(a / "d" / name, os.O_WRONLY | flag) for name, flag in flags.items()}
    for file in files.values():
        os.write(file, b"from the sleeper")
    cluster.pause("A")

    # On a slow machine, A may have committed before it was paused.
    stored = {
        name
        for name in flags
        if (b / "d" / name).exists() and "sleeper" in (b / "d" / name).read_text()
    }
    for name in flags:
        (b / "d" / name).write_text("from B")
    if client_timeout == "3s":
        time.sleep(4)
    cluster.resume("A")

    for name, file in files.items():
        if name in stored:
            os.close(file)
        else:
            with pytest.raises(OSError, match="Input/output error"):
                os.close(file)
    for mount in (a, b):
        assert {(mount / "d" / name).read_text() for name in flags} == {"from B"}
    (a / "d/changed").write_text("A works again")
    assert (b / "d/changed").read_text() == "A works again"


def test_paused_mount_keeps_writes_that_nobody_contested(start_cluster):
    cluster = start_cluster(lease_term="1s")
    a, b = cluster.mount("A"), cluster.mnt
    (a / "d").mkdir()
    with (a / "d/mine").open("wb", 0) as file:
        file.write(b"before ")
        cluster.pause("A")
        (b / "d/other").write_text("returns once A's lease has lapsed")
        cluster.resume("A")
        file.write(b"after")
    assert (b / "d/mine").read_text() == "before after"


def test_open_file_shows_what_changed_during_a_pause(start_cluster):
    cluster = start_cluster(lease_term="1s")
    a, b = cluster.mount("A"), cluster.mnt
    (b / "f").write_bytes(b"old")
    with (a / "f").open("rb", 0) as file:
        assert os.pread(file.fileno(), 3, 0) == b"old"
        cluster.pause("A")
        (b / "other").write_text("returns once A's lease has lapsed")
        (b / "f").write_bytes(b"new")
        cluster.resume("A")
        wait_until(lambda: os.pread(file.fileno(), 3, 0) == b"new", "A sees the change", 20)


def test_interrupted_change_stays_ahead_of_later_ones(start_cluster, workspace):
    cluster = start_cluster(lease_term="60s", client_timeout="5m", io_timeout="5m")
    a, b = cluster.mnt, cluster.mount("B")
    for name in ("first", "second", "f"):
        (a / name).write_text(name)
    (b / "first").write_text("B holds its lease")
    cluster.pause("B")
    run("timeout", "3", "mv", a / "first", a / "f", status=124)
    later = workspace.spawn("later", "mv", a / "second", a / "f")
    assert not later.exits_within(1)
    cluster.resume("B")
    assert later.wait() == 0
    assert (b / "f").read_text() == "second"


def test_paused_mount_does_not_remove_what_another_has_closed(start_cluster):
    cluster = start_cluster(lease_term="1s")
    a, b = cluster.mount("A", "write_behind"), cluster.mnt
    names = ("rewritten", "replaced")
    (a / "d").mkdir()
    for name in names:
        (a / "d" / name).write_text("old")
    run("sync", a / "d")
    for name in names:
        (a / "d" / name).unlink()
    cluster.pause("A")

    (b / "d/rewritten").write_text("from B")
    (b / "d/new").write_text("from B")
    (b / "d/new").rename(b / "d/replaced")
    cluster.resume("A")
    run("sync", a / "d", status=None)  # It fails, unless A committed before it was paused.
    for mount in (a, b):
        assert [(mount / "d" / name).read_text() for name in names] == ["from B"] * 2
