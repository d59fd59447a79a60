"""Replicas that rot and disks that fail: reads stay right, and good copies return by themselves."""

import shutil

import pytest

from harness.copying import held_copy
from harness.disks import Disk
from harness.files import KIB, MIB, random_bytes
from harness.hosts import HostCluster
from harness.network import Network
from harness.programs import run
from harness.waiting import wait_until

DATA = random_bytes(MIB)
DATANODES = ("dn1", "dn2", "dn3")
WEEK_SECONDS = 7 * 86400


def store(cluster, mount):
    """Write DATA to a file with a sealed block of its own. Returns the block and its holders."""
    (mount / "file").write_bytes(DATA)
    (extent,) = cluster.locate(":/file")
    return extent["block"], extent["nodes"]


def replicas(folder, block):
    return list(folder.glob(f"*/*{block}.block"))


def rot(folder, block, offset):
    (replica,) = replicas(folder, block)
    with replica.open("r+b") as file:
        file.seek(file.read().index(DATA) + offset)
        file.write(bytes([DATA[offset] ^ 1]))


def wait_for_three_good_copies(top, block):
    def are_back():
        try:
            files = [replica for folder in top.glob("*dn*") for replica in replicas(folder, block)]
            return [DATA in replica.read_bytes() for replica in files] == [True] * 3
        except FileNotFoundError:
            return False

    wait_until(are_back, "there are three good replicas and no other")


def test_wiped_node_and_rotten_replicas_are_all_made_good(start_cluster):
    """No program reads the block. Its repair does, and meets damage wherever it starts."""
    cluster = start_cluster(datanodes=4, block_size="1M")
    block, (wiped, *others) = store(cluster, cluster.mnt)
    for place, node in enumerate(others):
        rot(cluster.path / node, block, place * 4 * KIB)
    cluster.kill(wiped)
    shutil.rmtree(cluster.path / wiped)
    run(*cluster.nodes[wiped].argv, "--format")
    cluster.restart(wiped)

    wait_for_three_good_copies(cluster.path, block)
    assert (cluster.mount("B") / "file").read_bytes() == DATA


def test_verify_finds_damage_that_nobody_has_read(cluster, a):
    block, _ = store(cluster, a)
    rot(cluster.path / "dn2", block, MIB - 1)
    cluster.ashlar("fsck")
    assert "file" in cluster.ashlar("fsck", "--verify", status=1).stdout
    wait_for_three_good_copies(cluster.path, block)
    cluster.wait_until_healthy()
    cluster.ashlar("fsck", "--verify")


def test_replicas_damaged_in_different_chunks_are_pieced_together(cluster, a):
    block, _ = store(cluster, a)
    for place, node in enumerate(DATANODES):
        rot(cluster.path / node, block, place * 4 * KIB)
    assert (cluster.mount("B") / "file").read_bytes() == DATA
    wait_for_three_good_copies(cluster.path, block)


def test_replicas_are_kept_when_none_can_be_mended(cluster, a):
    block, _ = store(cluster, a)
    for node in DATANODES:
        rot(cluster.path / node, block, 0)
    assert "file" in cluster.ashlar("fsck", "--verify", status=1).stdout
    wait_until(lambda: cluster.log("nn1").count("could not copy") >= 2, "repair has failed twice")

    for node in DATANODES:
        (replica,) = replicas(cluster.path / node, block)
        assert DATA[1:] in replica.read_bytes()
    with (cluster.mount("B") / "file").open("rb", buffering=0) as file:
        file.seek(4 * KIB)
        assert file.read() == DATA[4 * KIB :]


def test_returning_node_does_not_displace_a_good_replica_with_a_rotten_one(start_cluster):
    cluster = start_cluster(
        datanodes=4, block_size="1M", heartbeat="300ms", stale_after="2s", dead_after="2s"
    )
    block, (absent, *_) = store(cluster, cluster.mnt)
    cluster.kill(absent)
    rot(cluster.path / absent, block, 0)
    cluster.wait_for_state("dead", absent)
    cluster.wait_until_healthy()
    cluster.restart(absent)
    wait_for_three_good_copies(cluster.path, block)


@pytest.mark.root
def test_scrub_finds_damage_as_the_weeks_pass(workspace, hosts):
    network = Network(hosts, workspace)
    cluster = HostCluster(workspace, network, ["h1"], block_size="1M")
    cluster.start_namenode("h1")
    for host in ("h2", "h3", "h4"):
        cluster.start_datanode(host)
    cluster.wait_for_state("live", "h2", "h3", "h4")
    block, _ = store(cluster, cluster.mount_on("h5", "mount"))
    rot(workspace.path / "h3-dn", block, 100 * KIB)

    weeks = iter(range(1, 1000))

    def is_found():
        network.set_clock("h3", uptime_skew=next(weeks) * WEEK_SECONDS)
        return "damaged replica" in cluster.log("h1-nn")

    wait_until(is_found, "the scrub has found it")
    wait_for_three_good_copies(workspace.path, block)


def test_failed_disk_does_not_stop_its_node(start_cluster, workspace):
    cluster = start_cluster(block_size="1M", capacity="1G")  # Both disks get an equal share.
    disk = Disk(workspace, "disk")
    node = cluster.nodes["dn1"]
    node.stop()
    place = node.argv.index("--data") + 1
    argv = [*node.argv[:place], disk.path, *node.argv[place + 1 :]]
    run(*argv, "--format")
    node.argv += ["--data", disk.path]
    cluster.restart("dn1")
    wait_until(lambda: cluster.log("dn1").count("registered with") >= 2, "it is back")

    data = random_bytes(32 * MIB)
    with held_copy(workspace, cluster.mnt / "large") as feed:
        feed.write(data[: 24 * MIB])
        cluster.last_extent(":/large", 23 * MIB)
        assert replicas(disk.path, "")
        disk.fail()
        feed.write(data[24 * MIB :])

    wait_until(lambda: str(disk.path) in cluster.ashlar("status").stdout, "status names the disk")
    cluster.wait_until_healthy()
    cluster.kill("dn2", "dn3")
    assert (cluster.mount("B") / "large").read_bytes() == data
    cluster.unmount("B")
    cluster.down()
    disk.remove()
