"""The fault suite: seeded kills, pauses, partitions and clock jumps under busy programs."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from harness.network import HOSTS, both_ways
from harness.rig import DATANODES, MOUNTS, NAMENODES, NODES, Rig, nodes_on
from harness.soak import seeded_runs

pytestmark = pytest.mark.root

# Longer than every timeout of the rig but io_timeout, so no program may see an error.
LONGEST_FAULT_SECONDS = 6
DAY_SECONDS = 86400


def choose_host(rig, rng):
    return rng.choice([rig.leader(), rng.choice(HOSTS)])


def choose_nodes(rig, rng):
    return rng.choice(
        [
            [f"{rig.leader()}-nn"],
            nodes_on(choose_host(rig, rng)),
            rng.sample(NAMENODES, 2),
            rng.sample(DATANODES, rng.randint(1, 3)),
            [rng.choice(MOUNTS)],
            rng.sample(NODES, 3),
        ]
    )


@contextmanager
def kill(rig, rng):
    names = choose_nodes(rig, rng)
    rig.crash(*names)
    yield names
    rig.revive(*names)


@contextmanager
def pause(rig, rng):
    names = choose_nodes(rig, rng)
    for name in names:
        rig.pause(name)
    yield names
    for name in names:
        rig.resume(name)


@contextmanager
def vanish(rig, rng):
    """A host dies without a word, so its peers are left with connections that lead nowhere."""
    host = choose_host(rig, rng)
    rig.network.drop(both_ways([host]))
    rig.crash(*nodes_on(host))
    yield host
    rig.network.heal()
    rig.revive(*nodes_on(host))


@contextmanager
def dropping(rig, links):
    rig.network.drop(links)
    yield " ".join(f"{sender}>{receiver}" for sender, receiver in links)
    rig.network.heal()


def split(rig, rng):
    return dropping(rig, both_ways(sorted({rig.leader(), rng.choice(HOSTS)})))


def isolate(rig, rng):
    return dropping(rig, both_ways([choose_host(rig, rng)]))


def one_way(rig, rng):
    host, end = choose_host(rig, rng), rng.randrange(2)
    return dropping(rig, [link for link in both_ways([host]) if link[end] == host])


def partial(rig, rng):
    return dropping(rig, rng.sample([(a, b) for a in HOSTS for b in HOSTS if a != b], 4))


@contextmanager
def jump_clock(rig, rng):
    """The clock stays wrong afterwards."""
    host = choose_host(rig, rng)
    skew = rng.choice([-1, 1]) * rng.choice([0, 30, 3600, DAY_SECONDS])
    rig.network.set_clock(host, skew)
    yield f"{host} {skew:+} s"


OF_LINKS = (split, isolate, one_way, partial)
OF_NODES = (kill, pause)
# Those in one row strike together, and end in the opposite order.
ROUNDS = [
    *([fault] for fault in (*OF_LINKS, *OF_NODES, *OF_NODES, vanish)),
    *([first, second] for first, second in zip(OF_NODES * 2, OF_LINKS, strict=True)),
    [jump_clock, kill],
    [jump_clock, isolate],
    [jump_clock],
]


@seeded_runs("seconds", short=15, long=300, runs=6)
def test_programs_notice_nothing_but_delay(workspace, hosts, seconds, seed):
    rng = random.Random(seed)
    rig = Rig(workspace, hosts)
    rig.start_workers(seed)
    counts = Counter()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with ExitStack() as faults:
            for fault in rng.choice(ROUNDS):
                print(time.strftime("%T"), fault.__name__, faults.enter_context(fault(rig, rng)))
                counts[fault.__name__] += 1
            time.sleep(LONGEST_FAULT_SECONDS * rng.random())
        print(time.strftime("%T"), "healed")
        rig.wait_for_progress()
    print(f"{dict(counts)};", rig.finish_workers())
    rig.stop()
