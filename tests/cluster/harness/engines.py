"""Dask and Ray on test hosts, whose network leads nowhere else. h1 also leads, and submits."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from harness.jobs import SEARCH_PATH
from harness.programs import BUILD, run
from harness.waiting import wait_until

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


class Ray(Engine):
    SETTINGS = (
        "RAY_USAGE_STATS_ENABLED=0",
        "RAY_AUTH_MODE=disabled",
        "RAY_health_check_period_ms=1000",
    )

    # Ray gives its agents only seconds to choose ports for themselves.
    PORTS = (
        "--dashboard-agent-grpc-port=7001",
        "--dashboard-agent-listen-port=7002",
        "--metrics-export-port=7003",
        "--runtime-env-agent-port=7004",
    )

    def on(self, host):
        """Or the head, though given its address, would look for a route to a public one."""
        return [*super().on(host), f"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER={int(host != 'h1')}"]

    def start(self):
        self.address = f"{self.head}:6379"
        self.url = f"ray://{self.address}"
        # Without this file Ray asks the metadata addresses of clouds which one it runs in.
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        for host in self.names:
            # On a loaded machine a node may give up on its own agent, after a fixed 15 s.
            assert any(self._start_node(host) for _ in range(3)), f"Ray does not start on {host}"

    def _start_node(self, host):
        leads = ["--head", "--port", 6379, "--include-dashboard=false", "--temp-dir", self.home]
        self.spawn(
            host,
            "ray",
            *[VENV / "ray", "start", "--block", "--disable-usage-stats", *self.PORTS],
            *["--num-cpus", 1, "--num-gpus", 0, "--object-store-memory", 80 << 20],
            *["--node-ip-address", self.cluster.hosts.address(host)],
            *(leads if host == "h1" else ["--address", self.address]),
        )
        process = self.processes[host][-1]

        def started():
            return "Ray runtime started" in self.cluster.log(f"{host}-ray")

        wait_until(lambda: started() or not process.alive, f"Ray starts on {host}", timeout=150)
        if not started():
            process.wait()
        return started()
