"""Losing NameNodes: programs see a delay, and a member that comes back catches up by itself."""

import errno
import os
import shutil
import signal

import pytest

from harness.files import digest, write_tree
from harness.programs import run
from harness.waiting import wait_until

NAMENODES = {"nn1", "nn2", "nn3"}
LARGE_VALUE = b"v" * 60_000
VALUES_PAST_THE_LOG = 2_700  # More than the 128 MiB of log that is kept for a peer.


@pytest.fixture
def trio(start_cluster):
    return start_cluster(namenodes=3, block_size="1M")


def wait_for_leader(cluster, followers=2):
    def leader():
        status = cluster.status()
        roles = [node["role"] for node in status.get("namenodes", [])]
        return roles.count("follower") == followers and status["leader"]

    return wait_until(leader, f"a NameNode leads {followers} others")


def restart_daemon(cluster, name, change_folder):
    cluster.kill(name)
    change_folder(cluster.path / name)
    cluster.restart(name)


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

    def wipe(folder):
        shutil.rmtree(folder)
        run(*trio.nodes[wiped].argv, "--format")

    restart_daemon(trio, wiped, wipe)
    wait_until(lambda: "lost its folder" in trio.log(leader), "the leader notices")
    wait_for_leader(trio)
    assert (trio.mount("B") / "file").read_text() == "kept"


def count_until_refused(path):
    """Set an attribute to ever higher numbers, and return the last one that there was room for."""
    for number in range(VALUES_PAST_THE_LOG):
        try:
            os.setxattr(path, "user.count", LARGE_VALUE + b"%d" % number)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            return number - 1
    return pytest.fail("the disk never filled")


@pytest.mark.root
def test_full_disk_refuses_changes_until_there_is_space(cluster, a, workspace):
    def move_to_a_small_disk(folder):
        old = folder.rename(workspace.path / "old")
        folder.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=64M", "small", folder)
        shutil.copytree(old, folder, dirs_exist_ok=True)

    restart_daemon(cluster, "nn1", move_to_a_small_disk)
    filler = cluster.path / "nn1/filler"
    try:
        (a / "file").write_text("kept")
        run("dd", "if=/dev/zero", f"of={filler}", "bs=64K", status=1)
        last = count_until_refused(a / "file")
        assert (a / "file").read_text() == "kept"

        filler.unlink()
        wait_until(lambda: run("mkdir", a / "after", status=None).returncode == 0, "it has room")
        cluster.restart("nn1")
        b = cluster.mount("B")
        assert os.getxattr(b / "file", "user.count") == LARGE_VALUE + b"%d" % last
        assert (b / "after").is_dir()
    finally:
        run("umount", "--lazy", cluster.path / "nn1")
