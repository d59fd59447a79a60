"""Dask on test hosts, whose network leads nowhere else. h1 also leads, and submits."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from harness.jobs import SEARCH_PATH
from harness.programs import BUILD, run

VENV = BUILD / "interop/venv/bin"
PYTHON = VENV / "python"


class Engine:
    """Each host has a worker with one slot."""

    def __init__(self, cluster, names):
        self.cluster = cluster
        self.names = names
        self.head = cluster.hosts.address("h1")
        self.home = cluster.workspace.folder("e")
        self.processes = {}

    def on(self, host):
        """The words that go before a command to run it as the engine's processes are run."""
        return [
            *self.cluster.hosts.on(host),
            "env",
            SEARCH_PATH,
            f"HOME={self.home}",
            f"ASHLAR_CONFIG={self.cluster.identity(host)}",
            f"ASHLAR_PYTHON={PYTHON}",
            *self.SETTINGS,
        ]

    def spawn(self, host, name, *command):
        process = self.cluster.workspace.spawn(f"{host}-{name}", *self.on(host), *command)
        self.processes.setdefault(host, []).append(process)

    def kill_host(self, host):
        """Kill everything that runs in the host's network namespace."""
        network = run(*self.cluster.hosts.on(host), "readlink", "/proc/self/ns/net").stdout.strip()
        for link in Path("/proc").glob("[0-9]*/ns/net"):
            with suppress(OSError):
                if os.readlink(link) == network:
                    os.kill(int(link.parts[2]), signal.SIGKILL)
        for process in [*self.processes[host], self.cluster.nodes[f"{host}-dn"]]:
            process.wait()

    def stop(self):
        """Their children go with the hosts."""
        for processes in self.processes.values():
            for process in processes:
                process.kill()


class Dask(Engine):
    SETTINGS = ()

    def start(self):
        self.address = f"{self.head}:8786"
        self.url = f"dask://{self.address}"
        for host in ["h1", *self.names]:
            own = self.cluster.hosts.address(host)
            options = ["--host", own, "--no-dashboard", "--dashboard-address", f"{own}:0"]
            if not self.processes:
                self.spawn(host, "scheduler", VENV / "dask", "scheduler", *options)
                continue
            options += ["--nthreads", 1, "--no-nanny", "--local-directory", self.home / host]
            self.spawn(host, "worker", VENV / "dask", "worker", self.address, *options)
        client = f"distributed.Client('{self.address}', timeout=120)"
        script = f"import distributed; {client}.wait_for_workers({len(self.names)})"
        run(*self.on("h1"), PYTHON, "-c", script)
