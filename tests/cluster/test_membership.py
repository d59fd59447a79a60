"""Adding and removing NameNodes while the cluster serves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from harness.programs import ASHLAR, refusal
from harness.upkeep import roles, start_namenode, wait_for_leader, wait_for_log, wipe
from harness.waiting import wait_until


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(block_size="1M", heartbeat="500ms")


def add(cluster, *names):
    for name in names:
        cluster.ashlar("namenode", "add", start_namenode(cluster, name))


@contextmanager
def appending(path):
    """Append numbered lines throughout; each must then be there once."""
    stop = Event()

    def append():
        count = 0
        while not stop.wait(0.02):
            with path.open("a") as file:
                file.write(f"{count}\n")
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        appended = pool.submit(append)
        try:
            yield
        finally:
            stop.set()
    assert path.read_text().split() == [str(n) for n in range(appended.result())]


def test_one_grows_to_five_and_outlives_two(cluster, a):
    with appending(a / "log"):
        add(cluster, "nn2", "nn3")
        cluster.ashlar("namenode", "transfer", "nn3")
        assert cluster.status()["leader"] == "nn3"
        add(cluster, "nn4", "nn5")
        wait_for_leader(cluster, followers=4)
        cluster.kill("nn1", "nn3")
        wait_for_leader(cluster)
        (a / "after").mkdir()
    assert [roles(cluster)[name] for name in ("nn1", "nn3")] == ["unreachable"] * 2
    cluster.ashlar("namenode", "remove", "nn1")
    assert set(roles(cluster)) == {"nn2", "nn3", "nn4", "nn5"}


def test_everybody_follows_when_no_original_namenode_is_left(cluster, a):
    settings = (cluster.conf / "ashlar.conf").read_text()
    host = cluster.enroll("host", "host")
    b = cluster.mount("B", config=host)
    with appending(a / "log"):
        add(cluster, "nn2", "nn3")
        assert "namenodes = " in cluster.ashlar("namenode", "remove", "nn1").stdout
        cluster.kill("nn1")
        (b / "after").write_text("text")
    assert set(roles(cluster)) == {"nn2", "nn3"}

    # Nor does a restart, or a folder that is enrolled now, need the setting to be changed.
    cluster.unmount("B")
    for name in ("nn2", "nn3", "dn1", "dn2", "dn3"):
        cluster.restart(name)
    for name, config in (("C", host), ("D", cluster.enroll("late", "host"))):
        assert (cluster.mount(name, config=config) / "after").read_text() == "text"
    assert (cluster.conf / "ashlar.conf").read_text() == settings


def test_first_namenode_that_loses_its_folder_does_not_found_a_second_cluster(cluster, a):
    (a / "file").write_text("kept")
    add(cluster, "nn2", "nn3")
    saved = cluster.path / "identities/nn1/namenodes"
    wait_until(lambda: "nn3" in saved.read_text(), "nn1 has saved the list")
    wipe(cluster, "nn1")
    wait_until(lambda: "lost its folder" in cluster.log("nn2") + cluster.log("nn3"), "it is seen")
    wait_for_leader(cluster)
    assert (cluster.mount("B") / "file").read_text() == "kept"
    assert not cluster.status()["deletion_halted"]


def test_wiped_member_does_not_help_a_stale_one_to_lead(start_cluster):
    cluster = start_cluster(namenodes=3)
    leader = wait_for_leader(cluster)
    stale, wiped = set(roles(cluster)) - {leader}
    cluster.kill(stale)
    (cluster.mnt / "file").write_text("on two disks")
    cluster.kill(leader)
    wipe(cluster, wiped)
    cluster.restart(stale)
    wait_for_log(cluster, wiped, "in no group yet")

    # Looking for a leader lasts several elections.
    status = cluster.status()
    assert {n["name"]: n["role"] for n in status["namenodes"]}[leader] == "unreachable"
    assert status["leader"] is None
    assert {"safe_mode", "deletion_halted", "datanodes", "gateways"} <= set(status)
    assert set(status["blocks"]) == {"total", "under_replicated", "missing"}

    cluster.restart(leader)
    wait_for_leader(cluster)
    assert (cluster.mount("B") / "file").read_text() == "on two disks"


def test_new_leader_names_a_member_that_it_never_reached(start_cluster):
    cluster = start_cluster(namenodes=3)
    leader = wait_for_leader(cluster)
    down, other = set(roles(cluster)) - {leader}
    (cluster.mnt / "later").mkdir()
    cluster.kill(leader, down, other)
    for name in (leader, other):
        cluster.restart(name)
    wait_for_leader(cluster, followers=1)
    assert roles(cluster)[down] == "unreachable"


def test_changes_that_cannot_be_made_say_why(cluster, workspace):
    def refused(*words, conf=cluster.conf, status=1):
        return refusal(ASHLAR, "-c", conf, "namenode", *words, status=status)

    nobody = workspace.unused_address()
    cluster.ashlar("namenode", "add", cluster.address("nn1"))
    assert "role host" in refused("add", nobody, conf=cluster.enroll("host", "host"))
    assert "only NameNode" in refused("remove", "nn1")
    assert "nn1 at" in refused("transfer", "nn7")
    assert "format and start it" in refused("add", nobody, "--timeout", "300ms")
    assert "nn1:x" in refused("add", "nn1:x", status=2)
    assert roles(cluster) == {"nn1": "leader"}


def test_namenode_with_a_cluster_of_its_own_is_not_added(cluster, workspace):
    address = start_namenode(cluster, "nn2")
    cluster.kill("nn2")
    conf = workspace.path / "nn2.conf"
    (conf / "namenodes").unlink()
    (conf / "ashlar.conf").write_text(f"namenodes = {address}\n")
    wipe(cluster, "nn2")
    wait_for_log(cluster, "nn2", "leading")

    cluster.ashlar("namenode", "add", address, "--timeout", "500ms", status=1)
    wait_for_log(cluster, "nn2", "another group")
    assert roles(cluster) == {"nn1": "leader"}
