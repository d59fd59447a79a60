"""Random operations from two mounts, against a local folder, while compaction runs.

A failure prints its seed and its last operations. ASHLAR_SEED=N makes the same ones again.
"""

import os
import random
import shutil
from collections import deque
from contextlib import ExitStack, closing

import pytest

from harness.compaction import compacting
from harness.model import Chooser, Side, snapshot
from harness.soak import short_and_long
from harness.waiting import wait_until

SWITCH_CHANCE = 0.3
REMEMBERED_OPERATIONS = 60


def sync_folder(path):
    """With write_behind, this commits all that the mount has put off."""
    folder = os.open(path, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def play(rng, steps, model, mounts, write_behind, history):
    chooser = Chooser(rng, model)
    with ExitStack() as stack:
        pairs = [
            [stack.enter_context(closing(Side(top))) for top in (model, mount)] for mount in mounts
        ]
        turn = 0
        for step in range(steps):
            if rng.random() < SWITCH_CHANCE:
                if write_behind:
                    sync_folder(mounts[turn])
                turn = 1 - turn
            text, operation, at_once = chooser.choose()
            local, mounted = pairs[turn]
            expected = local.outcome(operation)
            history.append(f"{step} {'AB'[turn]}: {text} -> {expected}")
            if not at_once:
                wait_until(lambda: mounted.outcome(operation) == expected, text, 10)  # noqa: B023
            else:
                assert mounted.outcome(operation) == expected, history[-1]
    sync_folder(mounts[turn])


@pytest.mark.parametrize("options", [(), ("write_behind",)], ids=["plain", "write_behind"])
@short_and_long("steps", 600, 10_000)
def test_two_mounts_act_as_one_local_folder(start_cluster, workspace, options, steps):
    seed = int(os.environ.get("ASHLAR_SEED", random.randrange(1 << 32)))
    cluster = start_cluster(block_size="1M", trash=0, heartbeat="200ms")
    model = workspace.folder("model")
    (cluster.mnt / "top").mkdir()
    a, b = (cluster.mount(name, *options) for name in "AB")
    # It shares a block with what follows, which dies, so it moves if compaction works.
    (a / "witness").write_text("text")
    sync_folder(a)
    before = cluster.locate(a / "witness")[0]["block"]

    history = deque(maxlen=REMEMBERED_OPERATIONS)
    try:
        with compacting(cluster):
            play(random.Random(seed), steps, model, [a / "top", b / "top"], bool(options), history)
        for mount in (a, b, cluster.mount("fresh")):
            assert snapshot(mount / "top") == snapshot(model)
    finally:
        print(*history, f"To make these again, set ASHLAR_SEED={seed}", sep="\n")

    cluster.unmount("A")
    shutil.rmtree(b / "top")
    with compacting(cluster):
        wait_until(lambda: cluster.locate(":/witness")[0]["block"] != before, "the witness moves")
    assert (b / "witness").read_text() == "text"
