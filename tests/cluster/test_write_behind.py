"""A mount with write_behind returns early, and still commits in order."""

import os
import time
from contextlib import suppress

import pytest

from harness.files import digest, random_bytes, write_tree
from harness.programs import run
from harness.waiting import wait_until


def test_changes_arrive_unasked(cluster, a, workspace):
    behind = cluster.mount("behind", "write_behind")
    tree = write_tree(workspace.folder("tree"), 300)
    run("cp", "-a", tree, behind)
    assert digest(behind / "tree") == digest(tree)
    wait_until(lambda: run("rsync", "-acni", tree, a).stdout == "", "the tree is committed")
    run("rm", "-r", behind / "tree")
    wait_until(lambda: os.listdir(a) == [], "its removal is committed")


def test_close_does_not_wait_for_the_namenode_and_fsync_does(start_cluster, workspace):
    cluster = start_cluster(lease_term="60s", client_timeout="5m", io_timeout="5m")
    behind = cluster.mount("behind", "write_behind")
    run("sh", "-ec", "mkdir d; echo 0 >d/first; sync d/first; ls -la d", cwd=behind)

    cluster.pause("nn1")
    run("sh", "-ec", "mkdir d/e; echo 1 >d/e/f; echo 2 >d/g; rm d/g", cwd=behind)
    sync = workspace.spawn("sync", "sync", behind / "d/e/f")
    assert not sync.exits_within(0.5)
    cluster.resume("nn1")
    assert sync.wait() == 0
    assert (cluster.mnt / "d/e/f").read_text() == "1\n"


def test_crash_leaves_a_prefix_of_whole_files(start_cluster):
    cluster = start_cluster(lease_term="1s")
    behind = cluster.mount("behind", "write_behind")
    synced, written = 200, 1000
    (behind / "d").mkdir()
    for i in range(written):
        (behind / f"d/{i}").write_bytes(random_bytes(3000, i))
        if i + 1 == synced:
            run("sync", behind / f"d/{i}")
    cluster.kill("behind")

    found = {int(path.name): path.read_bytes() for path in (cluster.mnt / "d").iterdir()}
    assert len(found) >= synced
    assert sorted(found) == list(range(len(found)))
    last = found.pop(len(found) - 1)
    assert last in (b"", random_bytes(3000, len(found)))
    assert [i for i, data in found.items() if data != random_bytes(3000, i)] == []


def settle(folder):
    """Wait for all that is queued, and take the error of whatever failed."""
    run("sync", folder, status=None)


def test_late_removal_spares_what_another_mount_has_put_there(start_cluster):
    cluster = start_cluster(lease_term="1s")
    behind = cluster.mount("behind", "write_behind")
    run("sh", "-ec", "mkdir d; echo old >d/f; sync d/f", cwd=behind)
    (behind / "d/f").unlink()
    cluster.pause("behind")
    run("sh", "-ec", "echo new >d/g; mv d/g d/f", cwd=cluster.mnt)
    cluster.resume("behind")
    settle(behind / "d")
    assert (cluster.mnt / "d/f").read_text() == "new\n"


def test_file_whose_writes_were_lost_replaces_nothing(start_cluster):
    cluster = start_cluster(datanodes=1, replication=1, min_replication=1, io_timeout="5s")
    behind = cluster.mount("behind", "write_behind")
    run("sh", "-ec", "echo old >f; touch g; sync f g", cwd=behind)
    with suppress(OSError):
        with (behind / "g").open("wb", 0) as file:
            file.write(b"new\n")
            cluster.pause("dn1")
        (behind / "g").rename(behind / "f")
    cluster.resume("dn1")
    settle(behind)
    # On a slow machine, the commit may have come before the pause.
    assert (cluster.mnt / "f").read_text() in ("old\n", "new\n")


def test_original_stays_when_its_copy_is_lost(start_cluster):
    cluster = start_cluster(datanodes=1, replication=1, min_replication=1, io_timeout="5s")
    behind = cluster.mount("behind", "write_behind")
    run("sh", "-ec", "mkdir d; echo only >d/original; sync d/original; ls -la d", cwd=behind)
    with suppress(OSError):
        with (behind / "d/copy").open("wb", 0) as file:
            file.write(b"only\n")
            cluster.pause("dn1")
        time.sleep(1)  # So that the removal is not in the same commit, which would fail whole.
        (behind / "d/original").unlink()
    settle(behind / "d")
    cluster.resume("dn1")
    assert "only\n" in [path.read_text() for path in (cluster.mnt / "d").iterdir()]


@pytest.mark.root
def test_umount_waits_for_what_is_queued(start_cluster, workspace):
    cluster = start_cluster(lease_term="60s", client_timeout="5m", io_timeout="5m")
    behind = cluster.mount("behind", "write_behind")
    run("sh", "-ec", "mkdir d; echo 0 >d/first; sync d/first; ls -la d", cwd=behind)

    cluster.pause("nn1")
    (behind / "d/last").write_text("text")
    umount = workspace.spawn("umount", "umount", behind)
    assert not umount.exits_within(0.5)
    cluster.resume("nn1")
    assert umount.wait() == 0
    assert (cluster.mnt / "d/last").read_text() == "text"
    assert cluster.nodes["behind"].wait() == 0


def test_file_is_removed_although_another_mount_is_writing_it(cluster, a):
    behind = cluster.mount("behind", "write_behind")
    for i in range(5):
        (behind / f"d{i}").mkdir()
        # It is opened elsewhere, since a lookup in the folder would end the lease on that.
        (a / f"log{i}").touch()
        with (a / f"log{i}").open("ab", 0) as log:
            (behind / f"log{i}").rename(behind / f"d{i}/log")
            (behind / f"d{i}/log").unlink()
            log.write(b"text")
            os.fsync(log.fileno())
            run("sync", behind / f"d{i}")
        assert os.listdir(a / f"d{i}") == []
