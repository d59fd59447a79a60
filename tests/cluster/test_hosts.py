"""A real cluster on separate hosts in two racks, set up as the README describes."""

import pytest

from harness import mounts
from harness.copying import held_copy
from harness.files import MIB, digest, random_bytes, write_random, write_tree
from harness.hosts import HostCluster
from harness.programs import run

pytestmark = pytest.mark.root

RACKS = {"h1": "east", "h2": "east", "h3": "east", "h4": "west", "h5": "west"}
CLIENT = "h6"


@pytest.fixture
def cluster(workspace, hosts):
    hosts.up(6)
    started = HostCluster(workspace, hosts, ["h1"], block_size="2M", dead_after="15s")
    started.start_namenode("h1")
    for host, rack in RACKS.items():
        started.start_datanode(host, "--rack", rack)
    started.wait_for_state("live", *RACKS)
    return started


def mount_on_client(cluster, name):
    path = cluster.workspace.folder(name)
    config = cluster.enroll(name, "host")
    command = ["mount", "-t", "ashlar", ":/", path, "-o", f"config={config}"]
    with mounts.helper_installed():
        run(*cluster.hosts.on(CLIENT), *command)
    return path


def assert_three_replicas_in_both_racks(extents):
    assert extents
    for extent in extents:
        assert len(set(extent["nodes"])) == 3, extent
        assert {RACKS[node] for node in extent["nodes"]} == {"east", "west"}, extent


def test_copy_outlives_one_host_and_the_data_two_more(cluster, workspace):
    mnt = mount_on_client(cluster, "writer")
    tree = write_tree(workspace.path / "tree", 200)
    run("cp", "-r", tree, mnt)
    data = random_bytes(40 * MIB)

    with held_copy(workspace, mnt / "big") as feed:
        feed.write(data[: 21 * MIB])
        holders = cluster.last_extent(":/big", 21 * MIB)["nodes"]
        assert_three_replicas_in_both_racks(cluster.locate(":/big"))
        cluster.kill(f"{holders[0]}-dn")
        feed.write(data[21 * MIB :])

    cluster.wait_for_state("dead", holders[0])
    cluster.wait_until_healthy()
    extents = cluster.locate(":/big")
    assert_three_replicas_in_both_racks(extents + cluster.locate(":/tree/d000/f00000"))

    cluster.kill(*(f"{host}-dn" for host in extents[0]["nodes"][:2]))
    fresh = mount_on_client(cluster, "reader")
    assert (fresh / "big").read_bytes() == data
    assert digest(fresh / "tree") == digest(tree)


def test_writer_keeps_a_replica_on_its_own_host(cluster):
    datanodes = cluster.status()["datanodes"]
    assert {node["name"]: node["rack"] for node in datanodes} == RACKS

    for host in ("h2", "h5"):
        write_random(cluster.mount_on(host, f"{host}-mount") / host, 24 * MIB)
        extents = cluster.locate(f":/{host}")
        assert_three_replicas_in_both_racks(extents)
        assert all(cluster.hosts.address(host) in extent["hosts"] for extent in extents)


def test_data_survives_the_crash_of_every_host(cluster):
    expected = digest(write_random(cluster.mount_on("h3", "before") / "file", 9 * MIB))
    cluster.kill(*cluster.nodes)
    for name in ("h1-nn", *(f"{host}-dn" for host in RACKS)):
        cluster.restart(name)
    assert digest(mount_on_client(cluster, "after") / "file") == expected
