"""Losing NameNodes: programs see a delay, and a member that comes back catches up by itself."""

import errno
import fcntl
import os
import signal
from contextlib import suppress

import pytest

from harness.files import digest, write_tree
from harness.programs import run
from harness.upkeep import wait_for_leader, wait_for_log, wipe
from harness.waiting import wait_until

NAMENODES = {"nn1", "nn2", "nn3"}
LARGE_VALUE = b"v" * 60_000
VALUES_PAST_THE_LOG = 2_700  # More than the 128 MiB of log that is kept for a peer.


@pytest.fixture
def trio(start_cluster):
    return start_cluster(namenodes=3, block_size="1M")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_copy_outlives_three_leaders(trio, workspace, fault):
    tree = write_tree(workspace.path / "tree", 200)
    for turn in range(3):
        leader = wait_for_leader(trio)
        target = trio.mnt / f"copy{turn}"
        copy = workspace.spawn(f"cp{turn}", "cp", "-r", tree, target)
        wait_until(target.exists, "the copy has begun")
        trio.nodes[leader].send(fault)
        assert copy.wait(timeout=120) == 0, workspace.log_path(f"cp{turn}").read_text()
        if fault == signal.SIGSTOP:
            trio.resume(leader)
        else:
            trio.nodes[leader].wait()
            trio.restart(leader)

    assert digest(trio.mount("B")) == {f"copy{turn}": digest(tree) for turn in range(3)}


def test_minority_has_no_leader_until_a_second_member_returns(trio):
    (trio.mnt / "file").write_text("kept")
    followers = NAMENODES - {wait_for_leader(trio)}
    trio.kill(*followers)
    wait_until(lambda: trio.status()["leader"] is None, "the lone NameNode steps down")

    trio.restart(min(followers))
    (trio.mnt / "folder").mkdir()
    assert (trio.mount("B") / "file").read_text() == "kept"


def test_member_far_behind_is_sent_the_store(trio, workspace):
    leader = wait_for_leader(trio)
    behind, other = NAMENODES - {leader}
    trio.kill(behind)
    tree = write_tree(workspace.path / "tree", 100)
    run("cp", "-r", tree, trio.mnt)
    for _ in range(VALUES_PAST_THE_LOG):
        os.setxattr(trio.mnt / "tree", "user.filler", LARGE_VALUE)
    # A member checkpoints as it stops, which lets it drop the old part of its log.
    for name in (other, leader):
        trio.nodes[name].stop()
    for name in (other, leader, behind):
        trio.restart(name)
    wait_until(lambda: "installed a copy of the store" in trio.log(behind), "it has the store")

    # Of the two that then run, only it has the last change, so it must be the one to lead.
    wait_for_leader(trio)
    trio.kill(other)
    (trio.mnt / "tree/last").mkdir()
    trio.kill(leader)
    trio.restart(other)
    assert wait_for_leader(trio, followers=1) == behind
    assert digest(trio.mount("B") / "tree") == {**digest(tree), "last": {}}


def test_wiped_member_joins_again(trio):
    (trio.mnt / "file").write_text("kept")
    leader = wait_for_leader(trio)
    wiped = min(NAMENODES - {leader})
    wipe(trio, wiped)
    wait_until(lambda: any("lost its folder" in trio.log(n) for n in NAMENODES), "it is noticed")
    wait_for_leader(trio)
    assert (trio.mount("B") / "file").read_text() == "kept"


def test_lock_survives_a_failover(trio):
    b = trio.mount("B")
    with (trio.mnt / "file").open("w") as held, (b / "file").open() as rival:
        fcntl.flock(held, fcntl.LOCK_EX)
        trio.kill(wait_for_leader(trio))
        with pytest.raises(BlockingIOError):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held.write("still mine")
    assert (b / "file").read_text() == "still mine"


def test_silent_client_is_expired_and_carries_on_with_no_remount(start_cluster):
    cluster = start_cluster(lease_term="2s", client_timeout="8s")
    a, b = cluster.mnt, cluster.mount("B")
    held = os.open(b / "file", os.O_RDWR | os.O_CREAT)
    fcntl.flock(held, fcntl.LOCK_EX)
    os.write(held, b"synced")
    os.fsync(held)
    cluster.pause("B")
    wait_for_log(cluster, "nn1", "expiring a client")
    with (a / "file").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(", then taken over")

    cluster.resume("B")
    wait_for_log(cluster, "B", "locks are gone")
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        os.write(held, b"under a lost lock")
    with suppress(OSError):
        os.close(held)
    (b / "new").write_text("stored")
    assert (b / "file").read_text() == "synced, then taken over"
    assert (a / "new").read_text() == "stored"
