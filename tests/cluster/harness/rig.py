"""A cluster on five hosts whose disks, links and clocks a test can break, and programs to use it.

host       h1   h2   h3   h4   h5
NameNode    x    x    x
DataNode         x    x    x    x
mount       x    x              x
"""

import re
import signal
import sys
import time
from pathlib import Path

from harness import mounts
from harness.disks import Disk
from harness.history import History
from harness.hosts import HostCluster
from harness.network import Network
from harness.subjects import KINDS
from harness.waiting import wait_until
from harness.worker import WORK

NAMENODES = ("h1-nn", "h2-nn", "h3-nn")
DATANODES = ("h2-dn", "h3-dn", "h4-dn", "h5-dn")
MOUNTS = ("h1-mount", "h2-mount", "h5-mount")
NODES = (*NAMENODES, *DATANODES, *MOUNTS)

# Short enough for leases to lapse and repairs to start within a fault of a few seconds.
SETTINGS = {
    "block_size": "2M",
    "heartbeat": "300ms",
    "stale_after": "2s",
    "dead_after": "4s",
    "lease_term": "1s",
    "trash": 0,
}


def host_of(node):
    return node.split("-")[0]


def nodes_on(*hosts):
    return [node for node in NODES if host_of(node) in hosts]


class Rig(HostCluster):
    def __init__(self, workspace, hosts, volatile=False, **settings):
        """With `volatile`, each daemon's folder is on a disk of its own, in `disks`."""
        self.network = Network(hosts, workspace)
        founders = [host_of(node) for node in NAMENODES]
        super().__init__(workspace, self.network, founders, **(SETTINGS | settings))
        self.disks = {name: Disk(workspace, name) for name in NAMENODES + DATANODES if volatile}
        self.history = History()
        self._workers = {}
        for name in NAMENODES:
            self.start_namenode(host_of(name))
        for name in DATANODES:
            self.start_datanode(host_of(name))
        self.wait_for_state("live", *map(host_of, DATANODES))
        for name in MOUNTS:
            # While it is not mounted, a worker gets an error there rather than an empty folder.
            (workspace.folder(name) / WORK).touch()
            self.mount_on(host_of(name), name)

    def mnt(self, host):
        return self.workspace.path / f"{host}-mount"

    def leader(self):
        """The host that last began to lead. It comes from the logs, so no fault can delay it."""
        terms = {
            int(term): host_of(name)
            for name in NAMENODES
            for term in re.findall(r"(?<!longer )leading in term (\d+)", self.log(name))
        }
        return terms[max(terms)]

    def crash(self, *names):
        """Kill these nodes all at once, whatever their disks are doing."""
        for name in names:
            if name in MOUNTS:
                self.history.mount_dies(name)
            self.nodes[name].send(signal.SIGKILL)
        disks = [self.disks[name] for name in names if name in self.disks]
        for disk in disks:
            disk.fail()
        self.kill(*names)
        for disk in disks:
            disk.resume()

    def cut_power(self, names, rng):
        """Returns how many changes the disks lost."""
        self.crash(*names)
        disks = [self.disks[name] for name in names if name in self.disks]
        return sum(disk.lose_unsynced(rng.getrandbits(31)) for disk in disks)

    def revive(self, *names):
        """Start nodes as they were started before. Returns once those that are mounts serve."""
        paths = {name: self.workspace.path / name for name in names if name in MOUNTS}
        for path in paths.values():
            mounts.detach(path)
        for name in names:
            self.restart(name)
        for name, path in paths.items():
            wait_until(lambda path=path: mounts.entry(path), f"{name} is mounted again")
            self.history.mount_is_back(name)

    def start_workers(self, seed):
        (self.mnt("h1") / WORK).mkdir()
        paths = [self.workspace.path / name for name in ("last-mount", *MOUNTS)]
        python = ["env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, "-B"]
        for kind in KINDS:
            folder = self.workspace.folder(kind)
            (folder / "history").touch()
            command = [*python, "-m", "harness.worker", kind, seed, folder, *paths]
            self._workers[folder] = self.workspace.spawn(kind, *command)
        self.wait_for_progress()

    def judge_workers(self):
        """Returns the time since which every worker has had a success."""
        files = [folder / "history" for folder in self._workers]
        for file in files:
            self.history.follow(file)
        return min(self.history.last_success.get(file, 0) for file in files)

    def wait_for_progress(self):
        now = time.monotonic()
        wait_until(lambda: self.judge_workers() > now, "every worker has moved on", timeout=90)

    def finish_workers(self):
        """Have everything read through a new mount, and check that every replica is sound."""
        self.mount_on("h4", "last-mount")
        for folder in self._workers:
            (folder / "stop").touch()
        for worker in self._workers.values():
            assert worker.wait(timeout=120) == 0
        self.judge_workers()
        self.check_replicas()
        assert not self.status()["deletion_halted"]
        return f"{dict(self.history.counts)}, longest step {self.history.longest_wait:.1f} s"

    def check_replicas(self):
        def are_whole():
            return self.ashlar("fsck", "--verify", status=None).returncode == 0

        wait_until(are_whole, "every block has all its replicas", timeout=90)
        # Repair would hide a replica that had confirmed bytes which it then lost.
        for name in NAMENODES:
            complaints = re.findall(".*(?:has only|damaged replica).*", self.log(name))
            assert not complaints, complaints

    def stop(self):
        """Each layer ends before the one under it: mounts, daemons, disks."""
        for name in [name for name in self.nodes if name.endswith("mount")]:
            self.unmount(name)
        for name in DATANODES + NAMENODES:
            assert self.nodes[name].stop() == 0, f"{name} did not end well"
        for disk in self.disks.values():
            disk.remove()
