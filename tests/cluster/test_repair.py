"""Losing DataNodes: writes go on, and replicas come back and go away with no command."""

from harness.copying import held_copy
from harness.files import MIB, digest, random_bytes, write_random, write_tree
from harness.programs import run
from harness.waiting import wait_until


def replicas_on_disk(cluster, block):
    return [n for n in cluster.nodes if n.startswith("dn") and cluster.replica_files(n, block)]


def test_copy_outlives_one_datanode_and_the_data_two_more(start_cluster, workspace):
    cluster = start_cluster(datanodes=5, dead_after="15s", block_size="4M")
    tree = write_tree(workspace.path / "tree", 200)
    run("cp", "-r", tree, cluster.mnt)
    data, path = random_bytes(48 * MIB), cluster.mnt / "big"

    with held_copy(workspace, path) as feed:
        feed.write(data[: 21 * MIB])
        victim = cluster.last_extent(":/big", 21 * MIB)["nodes"][0]
        feed.write(data[21 * MIB : 22 * MIB])
        cluster.kill(victim)
        feed.write(data[22 * MIB :])

    cluster.wait_for_state("dead", victim)
    cluster.wait_until_healthy()
    extents = cluster.locate(path)
    assert all(len(set(e["nodes"]) - {victim}) == 3 for e in extents)
    blocks = cluster.status()["blocks"]
    assert (blocks["under_replicated"], blocks["missing"]) == (0, 0)

    cluster.kill(*extents[0]["nodes"][:2])
    fresh = cluster.mount("B")
    assert (fresh / "big").read_bytes() == data
    assert digest(fresh / "tree") == digest(tree)


def test_surplus_replicas_go_when_a_dead_datanode_returns(start_cluster):
    cluster = start_cluster(
        datanodes=4, block_size="1M", heartbeat="1s", stale_after="4s", dead_after="6s"
    )
    path = write_random(cluster.mnt / "file", 4 * MIB)
    extents = cluster.locate(path)
    victim = extents[0]["nodes"][0]
    cluster.kill(victim)
    cluster.wait_for_state("dead", victim)
    cluster.wait_until_healthy()
    assert len(replicas_on_disk(cluster, extents[0]["block"])) == 4

    cluster.restart(victim)
    wait_until(
        lambda: all(len(replicas_on_disk(cluster, e["block"])) == 3 for e in extents),
        "every block is down to three replicas",
    )
    cluster.wait_until_healthy()
    assert digest(cluster.mount("B") / "file") == digest(path)


def test_replicas_of_a_deleted_file_go(start_cluster):
    cluster = start_cluster(block_size="1M", trash=0, heartbeat="1s")
    doomed = write_random(cluster.mnt / "doomed", 3 * MIB)
    kept = write_random(cluster.mnt / "kept", 3 * MIB, seed=1)
    expected, blocks = digest(kept), [e["block"] for e in cluster.locate(doomed)]
    assert all(replicas_on_disk(cluster, block) for block in blocks)

    doomed.unlink()
    wait_until(
        lambda: not any(replicas_on_disk(cluster, block) for block in blocks),
        "the replicas are deleted",
        timeout=120,
    )
    assert digest(cluster.mount("B") / "kept") == expected


def test_fsck_names_a_file_that_has_lost_every_replica(start_cluster):
    cluster = start_cluster(block_size="1M", heartbeat="1s", stale_after="4s", dead_after="6s")
    write_random(cluster.mnt / "casualty", 2 * MIB)
    cluster.ashlar("fsck")
    cluster.kill("dn1", "dn2", "dn3")
    cluster.wait_for_state("dead", "dn1", "dn2", "dn3")

    report = cluster.ashlar("fsck", status=1)
    assert "casualty" in report.stdout + report.stderr
    assert cluster.status()["blocks"]["missing"] >= 2

    cluster.up()
    cluster.wait_until_healthy()
