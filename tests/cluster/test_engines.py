"""Map jobs on Dask and Ray, with a worker and a DataNode on each of three hosts."""

import os
import re
import signal
from collections import Counter

import pytest

from harness.engines import PYTHON, Dask, Ray
from harness.files import MIB
from harness.hosts import HostCluster
from harness.jobs import WORDCOUNT, counted_by_coreutils, output_lines, processes_with, prose
from harness.programs import ASHLAR, SOURCE, refusal, run
from harness.waiting import wait_until

pytestmark = [pytest.mark.interop, pytest.mark.root, pytest.mark.time_limit(600)]

NAMES = ["h1", "h2", "h3"]
SHARE = 3 * MIB


@pytest.fixture(params=[Dask, Ray], ids=["dask", "ray"])
def start_engine(request, workspace, hosts):
    engines = []

    def start(replication):
        hosts.up(len(NAMES))
        settings = {"block_size": "1M", "heartbeat": "200ms", "replication": replication}
        cluster = HostCluster(workspace, hosts, ["h1"], **settings)
        cluster.start_namenode("h1")
        for host in NAMES:
            cluster.start_datanode(host)
        engines.append(request.param(cluster, NAMES))
        engines[0].start()
        cluster.wait_for_state("live", *NAMES)
        return cluster, engines[0]

    yield start
    for engine in engines:
        engine.stop()


def job(engine, source, output, *options):
    paths = ["--input", source, "--output", output]
    return [*engine.on("h1"), ASHLAR, "map", *paths, "--engine", engine.url, *options]


def check_locality(cluster, engine, mnt, text):
    """The long wait keeps a test machine that stalls from making a holder look busy."""
    said = run(*job(engine, ":/in", ":/lines", "--mapper", "wc -l", "--locality-wait", "1m")).stderr

    def served():
        nodes = cluster.status()["datanodes"]
        counts = [sum(node[f"{side}_read_bytes"] for node in nodes) for side in ("local", "remote")]
        return counts if sum(counts) >= len(text) else None

    local, remote = wait_until(served, "the DataNodes have counted the reads")
    print(f"DataNodes served {local} bytes locally and {remote} remotely; {said}")
    assert local >= 0.95 * (local + remote)
    assert int(re.search(r"(\d+)% read locally", said)[1]) >= 95
    assert sum(map(int, output_lines(mnt / "lines"))) == text.count(b"\n")


def check_example(engine, mnt, text):
    example = SOURCE / f"examples/{engine.url.split(':')[0]}_words.py"
    printed = run(*engine.on("h1"), PYTHON, example, engine.address, mnt / "in").stdout
    for word, times in Counter(text.split()).most_common(3):
        assert f"{times} {word.decode()}\n" in printed


def check_busy_holder_and_interrupt(engine, mnt, workspace):
    """All three blocks lie on one host, and no task ends."""
    seconds = f"1000.{os.getpid()}"
    options = ["--mapper", f"sleep {seconds}", "--locality-wait", "200ms"]
    running = workspace.spawn("job", *job(engine, ":/h2", ":/never", *options))
    wait_until(lambda: len(processes_with(seconds)) == 3, "every host runs a mapper", timeout=150)
    running.send(signal.SIGINT)
    assert running.wait() == -signal.SIGINT
    wait_until(lambda: not processes_with(seconds), "the mappers are gone")
    assert sorted(os.listdir(mnt)) == ["h2", "in", "lines"]


def test_jobs_on_single_replicas(start_engine, workspace):
    cluster, engine = start_engine(replication=1)
    text = prose(len(NAMES) * SHARE)
    mounts = {host: cluster.mount_on(host, f"{host}-mount") for host in NAMES}
    for number, mnt in enumerate(mounts.values()):
        with (mnt / "in").open("ab") as file:
            file.write(text[number * SHARE :][:SHARE])
    (mounts["h2"] / "h2").write_bytes(text[:SHARE])
    held = Counter()
    for extent in cluster.locate(":/in"):
        held[extent["nodes"][0]] += extent["length"]
    assert held == dict.fromkeys(NAMES, SHARE)

    check_locality(cluster, engine, mnt, text)
    check_example(engine, mnt, text)
    said = refusal(*job(engine, ":/h2", ":/never", "--mapper", "echo boom >&2; exit 2"))
    assert "    boom\n" in said
    check_busy_holder_and_interrupt(engine, mnt, workspace)


def test_job_outlives_a_host(start_engine, workspace):
    cluster, engine = start_engine(replication=3)
    text = prose(6 * MIB)
    mnt = cluster.mount_on("h1", "mount")
    (mnt / "in").write_bytes(text)
    # h3 finishes one task and hangs in its second. The others leave it time to.
    hung = workspace.path / "hung"
    mapper = f"""
        tr -s ' ' '\\n'
        if [ "$(hostname)" = h3 ]; then
            mkdir {hung}.not-yet 2>/dev/null || {{ touch {hung}; sleep 1000; }}
        else
            until [ -e {hung} ]; do sleep 0.1; done
        fi"""
    options = ["--engine", engine.url, "--mapper", mapper, "--reducers", 3]
    running = workspace.spawn("job", *engine.on("h1"), WORDCOUNT, ":/in", ":/out", *options)
    wait_until(hung.exists, "h3 is in its second task", timeout=150)

    engine.kill_host("h3")

    assert running.wait(timeout=200) == 0, cluster.log("job")
    assert output_lines(mnt / "out") == counted_by_coreutils(text)
    assert sorted(os.listdir(mnt)) == ["in", "out"]
