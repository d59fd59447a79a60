"""Single faults that other filesystems get wrong, each at a moment of the test's choosing."""

import os

import pytest

from harness.copying import held_copy
from harness.files import MIB, digest, random_bytes, write_tree
from harness.programs import refusal
from harness.waiting import wait_until

DATANODES = ("dn1", "dn2", "dn3")


def test_copy_outlives_the_only_namenode(cluster, a, workspace):
    tree = write_tree(workspace.path / "tree", 600)
    copy = workspace.spawn("cp", "cp", "-r", tree, a)
    wait_until((a / "tree").exists, "the copy has begun")
    copy.pause()
    cluster.kill("nn1")
    copy.resume()
    cluster.restart("nn1")
    assert copy.wait(timeout=120) == 0, workspace.log_path("cp").read_text()
    assert digest(cluster.mount("B") / "tree") == digest(tree)


def test_dead_writer_leaves_its_file_to_others(start_cluster):
    cluster = start_cluster(lease_term="2s", client_timeout="1h")
    writer = (cluster.mount("doomed") / "file").open("wb", buffering=0)
    writer.write(b"synced\n")
    os.fsync(writer.fileno())
    cluster.kill("doomed")
    with pytest.raises(OSError, match="not connected"):
        writer.close()

    assert (cluster.mnt / "file").read_text() == "synced\n"
    with (cluster.mnt / "file").open("a") as file:
        file.write("appended\n")
    assert (cluster.mount("B") / "file").read_text() == "synced\nappended\n"


def test_three_datanodes_need_no_spare(cluster, a, workspace):
    data = random_bytes(12 * MIB)
    with held_copy(workspace, a / "file") as feed:
        feed.write(data[: 5 * MIB])
        cluster.last_extent(":/file", 4 * MIB)
        cluster.kill("dn2")
        feed.write(data[5 * MIB :])
    with (a / "file").open("ab") as file:
        file.write(b"more")

    cluster.restart("dn2")
    cluster.wait_until_healthy()
    cluster.ashlar("fsck", "--verify")
    cluster.kill("dn1", "dn3")
    assert (cluster.mount("B") / "file").read_bytes() == data + b"more"


def test_shell_learns_that_every_datanode_has_stopped(start_cluster):
    """A shell ignores the result of close(), so only a failed write() can tell it."""
    cluster = start_cluster(io_timeout="6s", heartbeat="500ms", stale_after="3s")
    (cluster.mnt / "first").write_text("opens the pack")
    for name in DATANODES:
        cluster.pause(name)
    cluster.wait_for_state("stale", *DATANODES)
    assert "Input/output error" in refusal("bash", "-c", 'echo x >"$0"', cluster.mnt / "second")
