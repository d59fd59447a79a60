"""Partitions of a chosen shape, at a chosen moment."""

import pytest

from harness.copying import held_copy
from harness.files import MIB, digest, random_bytes, write_tree
from harness.hosts import HostCluster
from harness.network import Network, both_ways
from harness.programs import run
from harness.rig import Rig
from harness.waiting import wait_until

pytestmark = pytest.mark.root


def test_client_goes_round_a_datanode_that_only_the_namenode_can_reach(workspace, hosts):
    network = Network(hosts, workspace)
    cluster = HostCluster(workspace, network, ["h1"], block_size="2M", io_timeout="18s")
    cluster.start_namenode("h1")
    for host in ("h2", "h3", "h4"):
        cluster.start_datanode(host)
    cluster.wait_for_state("live", "h2", "h3", "h4")
    writer, reader = cluster.mount_on("h5", "writer"), cluster.mount_on("h5", "reader")
    data, tree = random_bytes(16 * MIB), write_tree(workspace.path / "tree", 50)

    with held_copy(workspace, writer / "large") as feed:
        feed.write(data[: 8 * MIB])
        cluster.last_extent(":/large", 7 * MIB)
        network.drop(both_ways(["h3"], ["h2", "h4", "h5"]))
        feed.write(data[8 * MIB :])
    run("cp", "-r", tree, writer)
    assert (reader / "large").read_bytes() == data
    assert digest(reader / "tree") == digest(tree)
    assert "h3" in cluster.datanodes("live")

    network.heal()
    cluster.wait_until_healthy()


def test_leader_that_is_cut_off_serves_nothing_old(workspace, hosts):
    # A lease that outlasts an election, so that the old leader's clients could still be caching.
    rig = Rig(workspace, hosts, lease_term="4s")
    old = rig.leader()
    beside = rig.mount_on(old, "beside-mount")
    (rig.mnt("h5") / "cached").write_text("old")
    (rig.mnt("h5") / "unseen").write_text("old")
    assert (beside / "cached").read_text() == "old"

    rig.network.drop(both_ways([old]))
    for name in ("cached", "unseen"):
        (rig.mnt("h5") / name).write_text("new")
    readers = [workspace.spawn(name, "cat", beside / name) for name in ("cached", "unseen")]
    writer = workspace.spawn("mkdir", "mkdir", beside / "folder")
    rig.admin_host = old
    assert rig.status()["leader"] is None
    assert all(program.alive for program in (*readers, writer))

    rig.network.heal()
    assert [program.wait() for program in (*readers, writer)] == [0, 0, 0]
    assert [rig.log(reader.name) for reader in readers] == ["new", "new"]
    assert (rig.mnt("h5") / "folder").is_dir()
    rig.stop()


def test_change_whose_reply_is_lost_with_its_leader_is_made_once(workspace, hosts):
    rig = Rig(workspace, hosts, lease_term="30s")
    here, there = rig.mnt("h5"), rig.mnt("h1")
    (here / "log").write_text("old")
    # The reply waits for the paused mount to give up what it has cached.
    assert (rig.mnt("h2") / "log").read_text() == "old"
    rig.pause("h2-mount")
    rotation = workspace.spawn("mv", "mv", here / "log", here / "log.1")
    wait_until(lambda: rig.ashlar("locate", ":/log.1", status=None).returncode == 0, "it is made")
    rig.crash(f"{rig.leader()}-nn")
    assert rotation.alive
    rig.resume("h2-mount")

    assert rotation.wait() == 0, rig.log("mv")
    assert digest(there).keys() == {"log.1"}
