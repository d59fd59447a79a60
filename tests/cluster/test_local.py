"""`ashlar local up` and `ashlar local down`."""

import os
import shutil

import pytest

from harness import mounts
from harness.cluster import LocalCluster
from harness.files import MIB, digest, write_random
from harness.programs import ASHLAR, BUILD, NOBODY, PROGRAMS, as_user, refusal, run


def pids(cluster):
    return {name: process.pid for name, process in cluster.nodes.items()}


def test_default_cluster(start_cluster):
    cluster = start_cluster()
    assert {"nn1", "dn1", "dn2", "dn3", "mount"} <= set(cluster.nodes)
    for name in cluster.nodes:
        assert (cluster.path / "log" / f"{name}.log").is_file()

    status = cluster.status()
    assert status["leader"] == "nn1"
    assert not status["deletion_halted"]
    assert [(n["name"], n["role"]) for n in status["namenodes"]] == [("nn1", "leader")]
    assert cluster.datanodes("live") == {"dn1", "dn2", "dn3"}
    hosts = {node["address"].split(":")[0] for node in status["datanodes"]}
    assert len(hosts) == 3
    assert all(host.startswith("127.") for host in hosts)


def test_up_again_leaves_a_running_cluster_alone(cluster):
    before = pids(cluster)
    cluster.up()
    assert pids(cluster) == before
    assert len(mounts.fuse_under(cluster.path)) == 1


def test_up_again_starts_only_what_is_down(cluster, a):
    (a / "file").write_text("text")
    before = pids(cluster)
    cluster.kill("dn2", "mount")
    cluster.up()
    assert {name for name, pid in pids(cluster).items() if pid != before[name]} == {"dn2", "mount"}
    assert (a / "file").read_text() == "text"
    assert len(mounts.fuse_under(cluster.path)) == 1


def test_down_keeps_the_data_and_the_settings(cluster, a):
    expected = digest(write_random(a / "old", 2 * MIB))
    cluster.down()
    assert not mounts.entry(a)
    cluster.down()

    cluster.up()
    assert digest(a / "old") == expected
    assert len(cluster.locate(write_random(a / "new", 3 * MIB))) == 3


def test_up_with_more_datanodes_grows_the_cluster(cluster):
    before = pids(cluster)
    cluster.up(datanodes=5)
    assert before.items() <= pids(cluster).items()
    cluster.wait_for_state("live", "dn1", "dn2", "dn3", "dn4", "dn5")

    cluster.down()
    cluster.up()
    assert cluster.nodes["dn5"].alive


def test_too_few_datanodes_lower_the_replication(workspace, fuse):
    cluster = LocalCluster(workspace)
    assert "replication" in cluster.up(datanodes=1)
    (extent,) = cluster.locate(write_random(cluster.mnt / "file", 100))
    assert extent["nodes"] == ["dn1"]
    cluster.ashlar("fsck")


def test_two_clusters_do_not_clash_even_after_a_rest(start_cluster):
    first = start_cluster("first")
    (first.mnt / "name").write_text("first")
    first.down()
    second = start_cluster("second, with a space")
    (second.mnt / "name").write_text("second")
    first.up()
    assert [(c.mnt / "name").read_text() for c in (first, second)] == ["first", "second"]


def test_status_without_a_leader_fails(cluster):
    cluster.kill("nn1")
    cluster.ashlar("status", status=1)
    assert cluster.status()["leader"] is None


def test_down_names_a_folder_that_holds_no_cluster(workspace):
    assert str(workspace.path) in refusal(ASHLAR, "local", "down", workspace.folder("empty"))


@pytest.mark.root
def test_ordinary_user_needs_no_root(workspace, fuse_for_everyone):
    # A copy, since the build folder may lie where only root can go.
    for program in PROGRAMS:
        shutil.copy(program, workspace.folder(program.parent.name))
    os.chown(workspace.folder("home"), NOBODY.pw_uid, NOBODY.pw_gid)
    user = as_user()
    command = (*user, workspace.path / ASHLAR.relative_to(BUILD))
    cluster = LocalCluster(workspace, "home/cluster", command)
    source = write_random(workspace.path / "source", 3 * MIB)
    source.chmod(0o644)

    cluster.up()
    run(*user, "cp", source, cluster.mnt)
    cluster.down()
    assert not mounts.entry(cluster.mnt)
    cluster.up()
    run(*user, "cmp", source, cluster.mnt / "source")
