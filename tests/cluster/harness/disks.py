"""Disks that stall, fail and lose power. tests/faults/disk.c serves them."""

import fcntl
import os

from harness import mounts
from harness.programs import BUILD
from harness.waiting import wait_until

STALL, FAIL, CUT, RESUME = (ord("D") << 8 | number for number in range(1, 5))


class Disk:
    """An empty disk, mounted on the workspace's folder of that name."""

    def __init__(self, workspace, name):
        self.path = workspace.folder(name)
        program = BUILD / "tests/faults/volatile-disk"
        self._server = workspace.spawn(f"{name}-disk", program, self.path)
        wait_until(lambda: mounts.entry(self.path), f"{name} is mounted")

    def _send(self, command, argument=0):
        root = os.open(self.path, os.O_RDONLY)
        try:
            return fcntl.ioctl(root, command, argument)
        finally:
            os.close(root)

    def stall(self, after=0):
        """Make so many more changes, syncs included, and leave the rest waiting."""
        self._send(STALL, after)

    def fail(self):
        """Answer EIO from now on. Not even SIGKILL ends a wait for a stalled disk before this."""
        self._send(FAIL)

    def lose_unsynced(self, seed):
        """Returns how many changes were lost or torn."""
        return self._send(CUT, seed)

    def resume(self):
        self._send(RESUME)

    def remove(self):
        mounts.detach(self.path)
        assert self._server.wait() == 0
