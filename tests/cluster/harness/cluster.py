"""Clusters as a test sees them: nodes by name, mounts, and what the CLI says about them."""

import json
import signal

from harness import mounts
from harness.programs import ASHLAR, MOUNT, run, set_options
from harness.waiting import wait_until


class Cluster:
    """`conf` holds the admin identity, and `nodes` maps names to processes."""

    def __init__(self, workspace, conf):
        self.workspace = workspace
        self.conf = conf
        self.nodes = {}

    def ashlar(self, *arguments, **options):
        return run(ASHLAR, "-c", self.conf, *arguments, **options)

    def status(self):
        """`ashlar status`, also when there is no leader."""
        result = self.ashlar("status", "--json", status=None)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def locate(self, path):
        return json.loads(self.ashlar("locate", "--json", path).stdout)

    def last_extent(self, path, size):
        """Wait until the cluster has that much of a file being written, and say where it ends."""

        def committed():
            result = self.ashlar("locate", "--json", path, status=None)
            extents = json.loads(result.stdout) if result.returncode == 0 else []
            return [e for e in extents if e["offset"] + e["length"] >= size]

        return wait_until(committed, f"{size} bytes of {path} are committed")[-1]

    def datanodes(self, state):
        return {n["name"] for n in self.status().get("datanodes", []) if n["state"] == state}

    def wait_for_state(self, state, *names):
        wait_until(lambda: set(names) <= self.datanodes(state), f"{names} are {state}")

    def wait_until_healthy(self, timeout=90):
        """Wait until every block has all its replicas."""
        wait_until(lambda: self.ashlar("fsck", status=None).returncode == 0, "fsck passes", timeout)

    def enroll(self, name, role, *arguments):
        out = self.workspace.path / f"{name}.conf"
        self.ashlar("enroll", out, "--role", role, "--name", name, *arguments)
        return out

    def mount(self, name, *options, source=":/", config=None, prefix=()):
        """Mount on a new folder, and return it. The mount's process is the node of that name."""
        path = self.workspace.path / name
        path.mkdir(exist_ok=True)
        joined = ",".join([f"config={config or self.conf}", *options])
        process = self.workspace.spawn(name, *prefix, MOUNT, source, path, "-f", "-o", joined)
        self.nodes[name] = process
        wait_until(lambda: mounts.entry(path) or not process.alive, f"{name} is mounted")
        assert process.alive, self.workspace.log_path(name).read_text()
        return path

    def unmount(self, name):
        mounts.unmount(self.workspace.path / name)
        assert self.nodes[name].wait() == 0

    def log_path(self, name):
        return self.workspace.log_path(name)

    def log(self, name):
        return self.log_path(name).read_text(errors="replace")

    def kill(self, *names):
        """SIGKILL all of them before waiting for any, so that none can react to another's end."""
        for name in names:
            self.nodes[name].send(signal.SIGKILL)
        for name in names:
            self.nodes[name].wait()

    def pause(self, name):
        self.nodes[name].pause()

    def resume(self, name):
        self.nodes[name].resume()

    def restart(self, name):
        """Start one daemon again as it was started before, killing it first if it runs."""
        self.kill(name)
        argv = self.nodes[name].argv
        self.nodes[name] = self.workspace.spawn(name, *argv, log=self.log_path(name))


class LocalCluster(Cluster):
    """A cluster of `ashlar local`. Its nodes are nn1, dn1, ... and mount, which serves `mnt`."""

    def __init__(self, workspace, name="cluster", command=(ASHLAR,)):
        self.path = workspace.path / name
        self.mnt = self.path / "mnt"
        self.command = command
        super().__init__(workspace, self.path / "conf")
        workspace.log_folders.append(self.path / "log")

    def up(self, namenodes=None, datanodes=None, **settings):
        """Make the cluster, or start whatever is down. Returns what the command printed."""
        arguments = set_options(settings)
        for option, count in (("--namenodes", namenodes), ("--datanodes", datanodes)):
            if count is not None:
                arguments += [option, count]
        result = run(*self.command, "local", "up", self.path, *arguments)
        for pid_file in (self.path / "run").glob("*.pid"):
            name = pid_file.stem
            self.nodes[name] = self.workspace.adopt(name, int(pid_file.read_text()))
        return result.stdout + result.stderr

    def down(self):
        run(*self.command, "local", "down", self.path)
        for process in self.nodes.values():
            process.wait()

    def address(self, name):
        """The HOST:PORT that a daemon listens on."""
        argv = self.nodes[name].argv
        return argv[argv.index("--listen") + 1]

    def log_path(self, name):
        own = self.path / "log" / f"{name}.log"
        return own if own.exists() else super().log_path(name)

    def restart(self, name):
        super().restart(name)
        (self.path / "run" / f"{name}.pid").write_text(f"{self.nodes[name].pid}\n")

    def replica_files(self, node, block):
        return [path for path in (self.path / node).rglob(f"*{block}*") if path.is_file()]
