"""Space comes back unasked, and copies share it."""

import os
import random

from harness.compaction import compacting, disk_bytes
from harness.files import KIB, MIB, digest, random_bytes, write_random
from harness.programs import run
from harness.soak import short_and_long
from harness.waiting import wait_until

UNASKED_SECONDS = 120


@short_and_long("size", (1000, "1M"), (50_000, "128M"))
def test_space_returns_after_nine_in_ten_packed_files_go(start_cluster, size):
    files, block_size = size
    cluster = start_cluster(block_size=block_size, trash=0)
    a, b = cluster.mount("A", "write_behind"), cluster.mount("B")

    def content(i):
        return random_bytes(1 + i * 7919 % (16 * KIB), seed=i)

    for i in range(files):
        (a / str(i)).write_bytes(content(i))
    kept = range(0, files, 10)
    # This also gives B the maps that compaction is about to outdate.
    wait_until(lambda: len(os.listdir(b)) == files, "all are committed")
    full = disk_bytes(cluster)
    for i in set(range(files)) - set(kept):
        (a / str(i)).unlink()

    wait_until(lambda: disk_bytes(cluster) < full / 3, "space is back", UNASKED_SECONDS)
    print(f"{full} bytes before, {disk_bytes(cluster)} after")
    assert sorted(map(int, os.listdir(b))) == list(kept)
    assert [i for i in kept if (b / str(i)).read_bytes() != content(i)] == []
    cluster.ashlar("fsck", "--verify")


@short_and_long("size", 8 * MIB, 10240 * MIB)
def test_copy_takes_no_space_and_leads_its_own_life(start_cluster, size):
    cluster = start_cluster(datanodes=1, trash=0, heartbeat="200ms", lease_term="1s")
    a, b = cluster.mnt, cluster.mount("B")
    original = digest(write_random(a / "first", size))
    used = disk_bytes(cluster)
    run("cp", a / "first", a / "second")
    run("cp", a / "second", a / "third")
    assert disk_bytes(cluster) == used

    with (a / "first").open("r+b") as file:
        os.pwrite(file.fileno(), b"changed", size // 2)
        file.truncate(size // 2 + MIB)
    assert digest(b / "second") == original
    with (b / "first").open("rb") as file:
        assert os.pread(file.fileno(), 7, size // 2) == b"changed"

    inodes = os.statvfs(a).f_files
    run("rm", a / "first", a / "second")
    wait_until(lambda: os.statvfs(a).f_files == inodes - 2, "both are purged")
    assert digest(b / "third") == original
    (a / "third").unlink()
    wait_until(lambda: disk_bytes(cluster) < size / 4, "space is back", UNASKED_SECONDS)


@short_and_long("edits", 2000, 200_000)
def test_file_edited_at_random_keeps_a_bounded_map(start_cluster, edits):
    cluster = start_cluster(block_size="4M", heartbeat="200ms")
    a, b = cluster.mnt, cluster.mount("B")
    rng = random.Random(0)
    model = bytearray(rng.randbytes(8 * MIB))
    (a / "f").write_bytes(model)

    with compacting(cluster):
        with (a / "f").open("r+b") as file:
            for _ in range(edits):
                data = rng.randbytes(rng.randint(1, 8 * KIB))
                offset = rng.randrange(len(model) - len(data))
                os.pwrite(file.fileno(), data, offset)
                model[offset : offset + len(data)] = data
        changed = (b / "f").stat().st_mtime_ns
        cluster.unmount("B")
        most_extents = len(model) // (32 * KIB)
        wait_until(lambda: len(cluster.locate(":/f")) <= most_extents, "the map is short", 90)
        wait_until(lambda: disk_bytes(cluster) < 3 * 3 * len(model), "space is back", 90)

    for mount in (a, cluster.mount("C")):
        assert (mount / "f").read_bytes() == model
        assert (mount / "f").stat().st_mtime_ns == changed
