"""How files are laid out in blocks, with the default settings, and that they survive a crash."""

import json
import os

from harness.files import MIB, digest, write_random, write_tree
from harness.programs import run

EVERY_DATANODE = ["dn1", "dn2", "dn3"]


def crash_and_restart(cluster):
    cluster.kill(*cluster.nodes)
    cluster.up()


def test_large_file_is_cut_at_the_block_size_and_survives_a_crash(start_cluster, workspace):
    cluster = start_cluster()
    source, copy = write_random(workspace.path / "big", 300 * MIB), cluster.mnt / "big"
    run("cp", source, copy)

    extents = cluster.locate(copy)
    assert [(e["offset"], e["length"]) for e in extents] == [
        (0, 128 * MIB),
        (128 * MIB, 128 * MIB),
        (256 * MIB, 44 * MIB),
    ]
    assert len({e["block"] for e in extents}) == 3
    for extent in extents:
        assert sorted(extent["nodes"]) == EVERY_DATANODE
        for node in EVERY_DATANODE:
            (replica,) = cluster.replica_files(node, extent["block"])
            assert replica.stat().st_size >= extent["length"]

    crash_and_restart(cluster)
    assert digest(copy) == digest(source)
    cluster.wait_until_healthy()


def test_small_files_share_blocks_and_survive_a_crash(start_cluster, workspace):
    cluster = start_cluster()
    source, copy = write_tree(workspace.path / "tree", 5000), cluster.mnt / "tree"
    run("cp", "-r", source, copy)
    assert 1 <= cluster.status()["blocks"]["total"] <= 10

    crash_and_restart(cluster)
    assert digest(copy) == digest(source)
    cluster.wait_until_healthy()


def test_every_way_to_locate_a_file_agrees(cluster, a):
    path = write_random(a / "file", 2 * MIB + 5)
    extents = cluster.locate(path)
    assert [e["length"] for e in extents] == [MIB, MIB, 5]
    assert all(isinstance(e["block"], str) and len(e["hosts"]) == 3 for e in extents)

    def outline(found):
        return [(e["offset"], e["length"], e["block"], sorted(e["nodes"])) for e in found]

    assert outline(cluster.locate(":/file")) == outline(extents)
    assert outline(json.loads(os.getxattr(path, "user.ashlar.locations"))) == outline(extents)
    assert "user.ashlar.locations" not in os.listxattr(path)


def test_replication_setting_decides_the_number_of_copies(start_cluster):
    cluster = start_cluster(block_size="1M", replication=2)
    extents = cluster.locate(write_random(cluster.mnt / "file", 3 * MIB))
    assert [len(set(e["nodes"])) for e in extents] == [2, 2, 2]
