"""`ashlar splits`, and the parts of the Python package that need no engine."""

import gzip
import json
import os

import pytest

import ashlar
from ashlar.placement import Placement, Task, Worker
from harness.files import MIB, random_bytes
from harness.jobs import parts, prose
from harness.programs import ASHLAR, run
from harness.waiting import wait_until

X, Y = (Worker(name, frozenset([name]), slots=1) for name in "xy")


def test_splits_follow_blocks(start_cluster):
    cluster = start_cluster(block_size="4M", replication=1)
    path = cluster.mnt / "file"
    path.write_bytes(random_bytes(8 * MIB + 5))
    expected = [
        {"path": ":/file", **{key: extent[key] for key in ("offset", "length", "hosts")}}
        for extent in cluster.locate(path)
    ]
    assert len(expected) == 3
    with path.open("r+b") as file:
        file.seek(2 * MIB)
        file.write(b"an overwrite cuts no split")

    assert json.loads(cluster.ashlar("splits", "--json", ":/file").stdout) == expected
    assert cluster.ashlar("splits", ":/").stdout.count(":/file\n") == 3


def test_python_splits_hold_the_lines_that_mappers_get(a):
    files = {
        os.fsdecode(b"a\xff\n"): prose(2 * MIB + 9),
        "b": b"x" * (MIB - 1) + b"\nstarts the block\n" + b"y" * (2 * MIB),
        "c.gz": gzip.compress(random_bytes(2 * MIB), 1),
    }
    (a / "in").mkdir()
    for name, data in files.items():
        (a / "in" / name).write_bytes(data)
    run(ASHLAR, "map", "--input", a / "in", "--output", a / "out", "--mapper", "cat")

    splits = ashlar.splits(a / "in", program=ASHLAR)

    assert [b"".join(split.lines()) for split in splits] == parts(a / "out")
    assert all(len(split.hosts) == 3 for split in splits)
    whole = ashlar.splits(":/in", whole_files=True, config=a.parent / "conf", program=ASHLAR)
    assert {split.path: split.length for split in whole} == {
        f":/in/{name}": len(data) for name, data in files.items()
    }
    with pytest.raises(ashlar.Error, match="missing: No such file"):
        ashlar.splits(a / "missing", program=ASHLAR)


def test_datanodes_count_reads_through_descriptors_and_sockets(start_cluster):
    cluster = start_cluster(block_size="1M", heartbeat="200ms")
    (cluster.mnt / "in").write_bytes(random_bytes(2 * MIB))
    cluster.mnt.chmod(0o777)
    untrusted = cluster.enroll("user", "user", "--uid", 7, "--gid", 7)
    (cluster.mnt / "in").chmod(0o644)

    def served():
        nodes = cluster.status()["datanodes"]
        return [sum(node[f"{side}_read_bytes"] for node in nodes) for side in ("local", "remote")]

    for number, conf in enumerate([cluster.conf, untrusted], 1):
        job = ["--input", ":/in", "--output", f":/{number}", "--mapper", "wc", "--whole-files"]
        run(ASHLAR, "-c", conf, "map", *job)
        wait_until(lambda n=number: served() == [n * 2 * MIB, 0], "the reads are counted")


def placement_of(**hosts):
    placement = Placement(locality_wait=3)
    for number, names in hosts.items():
        placement.add(Task(number, 0, "", frozenset(names)))
    return placement


def assigned(placement, workers, now):
    return {task.number: worker.name for task, worker in placement.assign(workers, now)}


def test_task_waits_for_its_holder_only_so_long():
    placement = placement_of(a="y", b="y", c="y", d="y")
    assert assigned(placement, [X, Y], 0) == {"a": "y"}
    placement.finish(Y)
    assert assigned(placement, [X, Y], 2.9) == {"b": "y"}
    assert assigned(placement, [X, Y], 3) == {"c": "x"}
    placement.finish(X)
    placement.finish(Y)
    assert assigned(placement, [X, Y], 3.1) == {"d": "y"}


def test_task_without_a_live_holder_runs_anywhere_at_once():
    assert assigned(placement_of(a="z", b="x"), [X, Y], 0) == {"b": "x", "a": "y"}


def test_retry_goes_first():
    placement = placement_of(a="x", b="x")
    placement.add(Task("again", 1, "", frozenset("xy")))
    assert assigned(placement, [X], 0) == {"again": "x"}
