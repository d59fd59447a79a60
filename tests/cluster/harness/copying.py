"""A `cp` that the test holds in mid-file, so that a fault is sure to strike during it."""

import os
from contextlib import contextmanager


@contextmanager
def held_copy(workspace, target):
    """Yield an open pipe that `cp` copies to target. On leaving, `cp` must finish and succeed."""
    pipe = workspace.path / f"{target.name}.pipe"
    os.mkfifo(pipe)
    copy = workspace.spawn("cp", "cp", pipe, target)
    with pipe.open("wb") as feed:
        yield feed
    assert copy.wait(timeout=120) == 0, workspace.log_path("cp").read_text()
