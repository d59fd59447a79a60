"""An operator's mistakes are reported, and cost no data."""

import os
import shutil

import pytest

from harness.files import MIB, digest, write_random
from harness.programs import ASHLAR, DATANODE, refusal, run
from harness.upkeep import replicas, wait_for_leader, wait_for_log, wipe
from harness.waiting import wait_until

DATANODES = ("dn1", "dn2", "dn3")


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(block_size="1M", heartbeat="200ms", trash=0, lease_term="2s")


def replacing(argv, replacements):
    return [replacements.get(str(word), word) for word in argv]


def swap_folders(cluster, names, save_as, load=None):
    """Copy the NameNodes' folders while they are down, and perhaps put other copies in."""
    cluster.kill(*names)
    for name in names:
        shutil.copytree(cluster.path / name, cluster.workspace.path / save_as / name)
        if load:
            shutil.rmtree(cluster.path / name)
            shutil.copytree(cluster.workspace.path / load / name, cluster.path / name)
    for name in names:
        cluster.restart(name)


def wait_until_settled(cluster, halted):
    def settled():
        status = cluster.status()
        return not status["safe_mode"] and status["deletion_halted"] == halted

    wait_until(settled, f"every DataNode has reported, and deletion_halted is {halted}")


def blocks_of(cluster, path):
    return {extent["block"] for extent in cluster.locate(path)}


def test_unmounted_disk_is_named_and_left_alone(cluster, a, workspace):
    second = workspace.path / "second"
    argv = cluster.nodes["dn1"].argv
    cluster.kill("dn1")
    run(*replacing(argv, {str(cluster.path / "dn1"): second}), "--format")
    cluster.nodes["dn1"].argv = [*argv, "--data", second]
    cluster.restart("dn1")
    before = digest(write_random(a / "file", 8 * MIB))
    cluster.wait_until_healthy()

    cluster.kill("dn1")
    second.rename(workspace.path / "unmounted")
    second.mkdir()
    cluster.restart("dn1")
    wait_until(lambda: str(second) in cluster.ashlar("status").stdout, "status names the folder")
    write_random(a / "later", 4 * MIB)
    cluster.wait_until_healthy()
    assert not list(second.iterdir())
    cluster.kill("dn2", "dn3")
    assert digest(cluster.mount("B") / "file") == before


def test_second_datanode_of_one_name_is_refused(cluster, a, workspace):
    before = digest(write_random(a / "file", 3 * MIB))
    changes = {
        str(cluster.path / "dn1"): workspace.path / "twin",
        cluster.address("dn1"): workspace.unused_address(),
    }
    argv = replacing(cluster.nodes["dn1"].argv, changes)
    run(*argv, "--format")
    cluster.nodes["twin"] = workspace.spawn("twin", *argv)
    wait_for_log(cluster, "twin", "another DataNode named dn1")

    assert cluster.status()["datanodes"][0]["address"] == cluster.address("dn1")
    cluster.ashlar("fsck", "--verify")
    assert digest(cluster.mount("B") / "file") == before


@pytest.mark.parametrize("namenodes", [1, 3])
def test_copy_of_a_namenode_does_not_start_beside_it(start_cluster, workspace, namenodes):
    cluster = start_cluster(namenodes=namenodes)
    swap_folders(cluster, ["nn1"], "copy")
    address = cluster.address("nn1")
    changes = {
        str(cluster.path / "nn1"): workspace.path / "copy/nn1",
        address: f"{address.split(':')[0]}:{workspace.unused_address().split(':')[1]}",
    }
    message = refusal(*replacing(cluster.nodes["nn1"].argv, changes))
    assert f"belongs to the NameNode at {address}" in message
    wait_for_leader(cluster, followers=namenodes - 1)


def test_old_datanode_refuses_a_new_cluster(cluster, a, workspace):
    write_random(a / "file", 2 * MIB)
    cluster.kill("dn1")
    before = digest(cluster.path / "dn1")
    new, node = workspace.path / "new", workspace.path / "node"
    run(ASHLAR, "init", new, "--namenode", workspace.unused_address())
    host = cluster.address("dn1").split(":")[0]
    run(ASHLAR, "-c", new, "enroll", node, "--role", "node", "--name", "dn1", "--address", host)
    assert "another cluster" in refusal(DATANODE, "-c", node, "--data", cluster.path / "dn1")
    assert digest(cluster.path / "dn1") == before


def test_wiped_namenode_deletes_nothing_and_the_real_folder_mends_it(cluster, a):
    before = digest(write_random(a / "file", 3 * MIB))
    kept = {f for f in replicas(cluster) if f.stem in blocks_of(cluster, a / "file")}
    swap_folders(cluster, ["nn1"], "real")
    wipe(cluster, "nn1")
    cluster.wait_for_state("live", *DATANODES)
    wait_until_settled(cluster, halted=True)
    assert "newest folders" in cluster.ashlar("status").stdout

    swap_folders(cluster, ["nn1"], "wiped", load="real")
    wait_until_settled(cluster, halted=False)
    assert kept <= replicas(cluster)
    assert digest(cluster.mount("B") / "file") == before


@pytest.mark.parametrize("count", [1, 3])
def test_old_metadata_halts_deletion_until_it_is_accepted(start_cluster, count):
    cluster = start_cluster(namenodes=count, block_size="1M", heartbeat="200ms", trash=0)
    a, names = cluster.mnt, [f"nn{n + 1}" for n in range(count)]
    old = digest(write_random(a / "old", 2 * MIB))
    write_random(a / "doomed", 2 * MIB, seed=1)
    swap_folders(cluster, names, "yesterday")
    for turn in range(3):  # The DataNodes see terms that yesterday's log is far from.
        (a / f"turn{turn}").mkdir()
        swap_folders(cluster, names, f"turn{turn}")
    write_random(a / "new", 2 * MIB, seed=2)
    wait_until_settled(cluster, halted=False)
    lost_inodes = {path.stat().st_ino for path in a.iterdir()}
    garbage = blocks_of(cluster, a / "new") | blocks_of(cluster, a / "doomed")
    kept = {f for f in replicas(cluster) if f.stem in garbage}
    known_blocks = {f.stem for f in replicas(cluster)}

    swap_folders(cluster, names, "today", load="yesterday")
    wait_until_settled(cluster, halted=True)
    inodes = cluster.status()["inodes"]
    (a / "doomed").unlink()
    for mount in (a, cluster.mount("B")):
        fresh = write_random(mount / f"fresh-{mount.name}", 2 * MIB, seed=3)
        assert fresh.stat().st_ino not in lost_inodes
    assert not blocks_of(cluster, fresh) & known_blocks
    swap_folders(cluster, names, "halted")
    wait_until_settled(cluster, halted=True)
    assert cluster.status()["inodes"] == inodes + 2
    assert kept <= replicas(cluster)

    assert "role host" in refusal(ASHLAR, "-c", cluster.enroll("host", "host"), "recover")
    cluster.ashlar("recover")
    shared = set().union(*(blocks_of(cluster, path) for path in a.iterdir()))
    kept = {f for f in kept if f.stem not in shared}
    assert kept
    wait_until(lambda: not kept & replicas(cluster), "the garbage of both histories is deleted")
    swap_folders(cluster, names, "recovered")
    wait_until_settled(cluster, halted=False)
    cluster.wait_until_healthy()
    found = digest(cluster.mount("C"))
    assert found == {"old": old, "fresh-mnt": found["fresh-B"], "fresh-B": digest(fresh)}


def test_truncated_store_is_refused_in_one_line(cluster, a):
    for number in range(50):
        os.setxattr(a, f"user.{number}", bytes(1000))
    cluster.nodes["nn1"].stop()
    store = cluster.path / "nn1/store"
    for size in (store.stat().st_size // 2, 8192):
        os.truncate(store, size)
        (line,) = refusal(*cluster.nodes["nn1"].argv).splitlines()
        assert f"{store.parent} is truncated" in line
        assert store.stat().st_size == size
