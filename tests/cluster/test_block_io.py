"""A client's reads and writes round DataNodes that are silent, gone, full or damaged."""

import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.copying import held_copy
from harness.files import KIB, MIB, digest, random_bytes, write_random, write_tree
from harness.programs import run
from harness.waiting import wait_until

DATANODES = ("dn1", "dn2", "dn3")


@pytest.fixture(params=["admin", "user"])
def mount_reader(request, cluster):
    """An admin is passed the replicas' descriptors, and a user reads over connections."""
    config = None
    if request.param == "user":
        config = cluster.enroll("reader", "user", "--uid", os.getuid(), "--gid", os.getgid())
    return lambda: cluster.mount("B", config=config)


def fails_with(code):
    return pytest.raises(OSError, match=os.strerror(code))


def flip_byte(cluster, node, block, data, offset):
    (replica,) = cluster.replica_files(node, block)
    with replica.open("r+b") as file:
        file.seek(file.read().index(data) + offset)
        file.write(bytes([data[offset] ^ 1]))


@pytest.mark.parametrize("position", range(3))
def test_stream_goes_round_a_silent_node_anywhere_in_its_chain(start_cluster, workspace, position):
    cluster = start_cluster(io_timeout="12s", stale_after="60s")
    data, path = random_bytes(32 * MIB), cluster.mnt / "big"
    with held_copy(workspace, path) as feed:
        feed.write(data[: 4 * MIB])
        cluster.last_extent(":/big", 3 * MIB)
        cluster.pause(DATANODES[position])
        feed.write(data[4 * MIB :])
    cluster.resume(DATANODES[position])
    assert (cluster.mount("B") / "big").read_bytes() == data


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_small_files_go_round_a_failed_node(start_cluster, workspace, fault):
    cluster = start_cluster(io_timeout="12s")
    tree = write_tree(workspace.path / "tree", 100)
    run("cp", "-r", tree, cluster.mnt / "before")
    getattr(cluster, fault)("dn2")
    run("cp", "-r", tree, cluster.mnt / "after")

    cluster.restart("dn2")
    cluster.wait_until_healthy()
    fresh = cluster.mount("B")
    assert digest(fresh / "before") == digest(fresh / "after") == digest(tree)


def test_bytes_sent_to_blocks_that_the_namenode_sealed_are_written_again(start_cluster, workspace):
    cluster = start_cluster(heartbeat="500ms", stale_after="2s")
    data = random_bytes(8 * MIB)
    with held_copy(workspace, cluster.mnt / "big") as feed:
        feed.write(data[: 4 * MIB])
        sealed = cluster.last_extent(":/big", 4 * MIB)["block"]
        (cluster.mnt / "first").write_text("opens the pack")
        cluster.pause("dn1")
        cluster.wait_for_state("stale", "dn1")
        cluster.resume("dn1")
        cluster.wait_for_state("live", "dn1")
        (cluster.mnt / "second").write_text("stored")
        feed.write(data[4 * MIB :])

    fresh = cluster.mount("B")
    assert cluster.locate(":/big")[-1]["block"] != sealed
    assert cluster.locate(":/first")[0]["block"] != cluster.locate(":/second")[0]["block"]
    assert (fresh / "big").read_bytes() == data
    assert (fresh / "second").read_text() == "stored"


def test_write_itself_fails_once_every_datanode_is_gone(start_cluster):
    cluster = start_cluster(io_timeout="6s")
    (cluster.mnt / "first").write_text("opens the pack")
    cluster.kill(*DATANODES)
    with (cluster.mnt / "second").open("wb", buffering=0) as file, fails_with(errno.EIO):
        file.write(b"x")

    cluster.up()
    (cluster.mnt / "third").write_text("stored")
    assert (cluster.mount("B") / "third").read_text() == "stored"


def test_full_cluster_refuses_at_write_and_stores_what_it_accepted(start_cluster):
    cluster = start_cluster(capacity="64M", trash=0, heartbeat="1s")
    data, path = random_bytes(80 * MIB), cluster.mnt / "big"
    with path.open("wb", buffering=0) as file:
        with fails_with(errno.ENOSPC):
            file.writelines(data[at : at + MIB] for at in range(0, len(data), MIB))
        accepted = file.tell()
    assert accepted > 32 * MIB
    assert (cluster.mount("B") / "big").read_bytes() == data[:accepted]

    path.unlink()
    wait_until(
        lambda: all(n["used_bytes"] < 8 * MIB for n in cluster.status()["datanodes"]),
        "the replicas are deleted",
        timeout=120,
    )
    write_random(path, 16 * MIB)


def test_writers_side_by_side_keep_their_bytes_apart(a, b):
    def contents(seed):
        return random_bytes(random.Random(seed).choice([1, 5 * KIB, 300 * KIB, 3 * MIB + 1]), seed)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: (a / str(i)).write_bytes(contents(i)), range(64)))
        assert all(threads.map(lambda i: (b / str(i)).read_bytes() == contents(i), range(64)))


def test_each_chunk_comes_from_a_replica_that_has_it_right(cluster, a, mount_reader):
    data = random_bytes(MIB)
    (a / "file").write_bytes(data)
    (extent,) = cluster.locate(a / "file")
    for i, node in enumerate(DATANODES):
        flip_byte(cluster, node, extent["block"], data, i * 8 * KIB)
    assert (mount_reader() / "file").read_bytes() == data


def test_chunk_damaged_everywhere_is_an_error_that_spares_the_rest(cluster, a, mount_reader):
    data = random_bytes(MIB)
    (a / "file").write_bytes(data)
    (extent,) = cluster.locate(a / "file")
    for node in DATANODES:
        flip_byte(cluster, node, extent["block"], data, MIB - 1)
    with (mount_reader() / "file").open("rb", buffering=0) as file:
        assert file.read(4 * KIB) == data[: 4 * KIB]
        with fails_with(errno.EIO):
            os.pread(file.fileno(), 1, MIB - 1)


def test_reader_goes_round_truncated_replicas(cluster, a, mount_reader):
    expected = digest(write_random(a / "file", 3 * MIB))
    for extent in cluster.locate(a / "file"):
        for node in extent["nodes"][:2]:
            os.truncate(*cluster.replica_files(node, extent["block"]), 100 * KIB)
    assert digest(mount_reader() / "file") == expected


def test_reader_goes_round_silent_nodes(cluster, a, mount_reader):
    expected = digest(write_random(a / "file", 24 * MIB))
    path = mount_reader() / "file"
    cluster.pause("dn1")
    cluster.pause("dn2")
    assert digest(path) == expected
    cluster.resume("dn1")
    cluster.resume("dn2")
