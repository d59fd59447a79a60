"""Full disks: `write` says so, deleting still works, and service resumes by itself."""

import errno
import os
import shutil
from functools import partial

import pytest

from harness.files import KIB, MIB, digest, random_bytes, write_random, write_tree
from harness.programs import refusal, run
from harness.upkeep import roles, wait_for_leader
from harness.waiting import together, wait_until

DATANODES = ("dn1", "dn2", "dn3")
LARGE_VALUE = b"v" * 60_000


@pytest.fixture
def shrink(workspace):
    """Moves a daemon's folder to a small disk, and returns a path on it for fill()."""
    disks = []

    def move(cluster, name):
        folder = cluster.path / name
        cluster.kill(name)
        old = folder.rename(workspace.path / f"{name}.old")
        folder.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=64M", "small", folder)
        disks.append(folder)
        shutil.copytree(old, folder, dirs_exist_ok=True)
        cluster.restart(name)
        return folder / "filler"

    yield move
    for disk in disks:
        run("umount", "--lazy", disk)


def fill(filler):
    run("dd", "if=/dev/zero", f"of={filler}", "bs=64K", status=1)


def has_room(action):
    try:
        action()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        return False
    return True


def write_until_full(path, data, piece=256 * KIB):
    """Returns how much was accepted. An error from close() fails the test."""
    with path.open("wb", buffering=0) as file:
        pieces = (data[at : at + piece] for at in range(0, len(data), piece))
        assert not has_room(partial(file.writelines, pieces))
        return file.tell()


def add_metadata(path):
    path.touch()
    os.setxattr(path, "user.filler", LARGE_VALUE)


def fill_metadata(folder):
    """Returns how many files were made whole."""
    return next(n for n in range(2000) if not has_room(partial(add_metadata, folder / str(n))))


def test_cluster_at_its_capacity_empties_its_trash_for_new_writes(start_cluster, workspace):
    cluster = start_cluster(capacity="64M", heartbeat="1s")
    a, source = cluster.mnt, write_random(workspace.path / "source", 80 * MIB)
    older = digest(write_random(a / "older", 5 * MIB))
    assert "error writing" in (message := refusal("cp", source, a / "big"))
    assert "No space left" in message
    assert (a / "big").stat().st_size > 40 * MIB

    (a / "big").unlink()
    after = digest(write_random(a / "after", 32 * MIB, seed=1))
    assert digest(cluster.mount("B")) == {"older": older, "after": after}


def test_writers_are_not_promised_the_same_room(start_cluster):
    cluster = start_cluster(capacity="64M")
    data = random_bytes(64 * MIB)
    paths = [
        mount / f"{mount.name}{n}" for mount in (cluster.mnt, cluster.mount("B")) for n in "12"
    ]
    accepted = together(*(partial(write_until_full, path, data) for path in paths))
    assert sum(accepted) > 40 * MIB
    c = cluster.mount("C")
    for path, size in zip(paths, accepted, strict=True):
        assert (c / path.name).read_bytes() == data[:size]


@pytest.mark.root
def test_datanodes_whose_disks_something_else_fills(start_cluster, shrink, workspace):
    cluster = start_cluster(block_size="1M", heartbeat="200ms", trash=0)
    a, tree = cluster.mnt, write_tree(workspace.path / "tree", 200)
    fillers = [shrink(cluster, name) for name in DATANODES]
    run("cp", "-r", tree, a)
    cluster.wait_until_healthy()
    for filler in fillers:
        fill(filler)
    wait_until(lambda: os.statvfs(a).f_bavail == 0, "the cluster knows that it is full")
    assert write_until_full(cluster.mount("B") / "refused", bytes(MIB)) == 0

    # Packs that are mostly dead call for compaction, which has no room either.
    for top in (tree, a / "tree"):
        for name in ("d000", "d001", "d002"):
            shutil.rmtree(top / name)
    cluster.restart("dn1")
    cluster.ashlar("fsck", "--verify", status=None)
    assert digest(cluster.mount("C") / "tree") == digest(tree)

    for filler in fillers:
        filler.unlink()
    wait_until(lambda: has_room(partial(write_random, a / "after", 8 * MIB)), "there is room")
    cluster.wait_until_healthy()
    cluster.ashlar("fsck", "--verify")
    assert not any(node["problems"] for node in cluster.status()["datanodes"])
    assert digest(cluster.mount("D") / "tree") == digest(tree)


@pytest.mark.root
def test_namenode_on_a_full_disk_deletes_and_resumes(cluster, a, shrink):
    filler = shrink(cluster, "nn1")
    (a / "file").write_text("kept")
    (a / "many").mkdir()
    fill(filler)
    leaderships = cluster.log("nn1").count("leading in term")
    with (a / "file").open("ab", buffering=0) as file:
        count = fill_metadata(a / "many")
        assert not has_room(partial(file.write, b"refused"))
    assert "is full" in cluster.ashlar("status").stdout

    # Twice as much log as the disk has room for, so checkpoints must go on.
    b = cluster.mount("B")
    for _ in range(300):
        has_room(partial(os.setxattr, b / "many/0", "user.filler", LARGE_VALUE))
    (b / "many/0").rename(b / "many/first")
    assert cluster.log("nn1").count("leading in term") == leaderships

    cluster.restart("nn1")
    assert os.getxattr(cluster.mount("C") / f"many/{count - 1}", "user.filler") == LARGE_VALUE
    assert not has_room((a / "refused").mkdir)
    filler.unlink()
    wait_until(lambda: has_room((a / "after").mkdir), "there is room")
    assert (b / "file").read_text() == "kept"


@pytest.mark.root
def test_deleting_makes_room_on_a_disk_that_the_metadata_filled(cluster, a, shrink):
    shrink(cluster, "nn1")
    (a / "many").mkdir()
    assert fill_metadata(a / "many") > 200
    shutil.rmtree(a / "many")
    wait_until(lambda: has_room(partial((a / "after").write_text, "stored")), "there is room")
    cluster.restart("nn1")
    assert (cluster.mount("B") / "after").read_text() == "stored"


@pytest.mark.root
def test_leader_with_a_full_disk_hands_over(start_cluster, shrink):
    cluster = start_cluster(namenodes=3)
    filler = shrink(cluster, "nn1")
    cluster.ashlar("namenode", "transfer", "nn1")
    fill(filler)
    for number in range(300):
        path = cluster.mnt / str(number)
        wait_until(partial(has_room, partial(add_metadata, path)), "a leader has room")
    assert roles(cluster)["nn1"] != "leader"

    filler.unlink()
    wait_for_leader(cluster)
    cluster.ashlar("namenode", "transfer", "nn1")
    assert len(list(cluster.mount("B").iterdir())) == 300
