"""Power cuts: the daemons die, and their disks lose or tear whatever was not synced."""

import random
import time

import pytest

from harness.disks import Disk
from harness.files import KIB, MIB, digest, random_bytes, write_random, write_tree
from harness.network import HOSTS
from harness.programs import run
from harness.rig import NAMENODES, NODES, Rig, nodes_on
from harness.soak import seeded_runs

pytestmark = pytest.mark.root

SECTOR = 512


@pytest.fixture
def rig(workspace, hosts):
    return Rig(workspace, hosts, volatile=True)


def test_disk_keeps_what_was_synced_and_may_lose_or_tear_the_rest(workspace, fuse):
    disk = Disk(workspace, "disk")
    old, new = b"o" * 8 * KIB, b"n" * 8 * KIB
    sectors, names = set(), set()
    for seed in range(30):
        folder = disk.path / str(seed)
        folder.mkdir()
        for name in ("file", "renamed", "deleted"):
            (folder / name).write_bytes(old)
        run("sync", disk.path, folder, *folder.iterdir())
        with (folder / "file").open("r+b") as file:
            file.write(new)
        (folder / "created").touch()
        run("sync", folder / "created")
        (folder / "renamed").rename(folder / "moved")
        (folder / "deleted").unlink()

        disk.lose_unsynced(seed)
        found = (folder / "file").read_bytes()
        assert len(found) == len(old)
        sectors.add(frozenset(found[at : at + SECTOR] for at in range(0, len(found), SECTOR)))
        names.add(" ".join(sorted(path.name for path in folder.iterdir())))

    assert {frozenset([old[:SECTOR]]), frozenset([old[:SECTOR], new[:SECTOR]])} <= sectors
    assert "deleted file renamed" in names
    assert all(("moved" in listing) != ("renamed" in listing) for listing in names)
    disk.remove()


def test_what_was_acknowledged_is_on_every_disk(rig, workspace):
    source = write_tree(workspace.path / "source", 60)
    write_random(source / "large", 5 * MIB + 1)
    run("cp", "-r", source, rig.mnt("h1"))
    (rig.mnt("h1") / "source").rename(rig.mnt("h1") / "renamed")
    synced = (rig.mnt("h5") / "open").open("wb", buffering=0)
    synced.write(random_bytes(KIB))
    run("sync", synced.name)

    rig.cut_power(NODES, random.Random(0))
    with pytest.raises(OSError, match="not connected"):
        synced.close()
    rig.revive(*NODES)
    assert digest(rig.mnt("h2") / "renamed") == digest(source)
    assert (rig.mnt("h2") / "open").read_bytes() == random_bytes(KIB)
    rig.check_replicas()
    rig.stop()


def choose_victims(rig, rng):
    return rng.choice(
        [
            NODES,
            NODES,
            list(rig.disks),
            NAMENODES,
            nodes_on(rig.leader()),
            nodes_on(rng.choice(HOSTS)),
            nodes_on(*rng.sample(HOSTS, 2)),
            [rng.choice(list(rig.disks))],
        ]
    )


def stall_disks(rig, names, rng):
    """Stop each disk at a step of its own, so that the cut finds writes and syncs under way."""
    for name in names:
        if name in rig.disks:
            rig.disks[name].stall(after=rng.randrange(8))
    time.sleep(rng.random() / 4)


@seeded_runs("cuts", short=5, long=50, runs=10)
def test_programs_lose_nothing_to_power_cuts(rig, cuts, seed):
    rng = random.Random(seed)
    rig.start_workers(seed)
    lost = 0
    for _ in range(cuts):
        victims = choose_victims(rig, rng)
        if rng.random() < 0.2:
            # A daemon that starts after a mere kill finds bytes that are not yet on its disk.
            daemons = [name for name in victims if name in rig.disks]
            stall_disks(rig, daemons, rng)
            rig.crash(*daemons)
            rig.revive(*daemons)
            time.sleep(2 * rng.random())
        stall_disks(rig, victims, rng)
        print(time.strftime("%T"), "power cut:", *victims)
        lost += rig.cut_power(victims, rng)
        rig.revive(*victims)
        rig.wait_for_progress()
    print(f"{cuts} cuts lost or tore {lost} unsynced changes;", rig.finish_workers())
    rig.stop()
