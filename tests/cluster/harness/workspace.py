"""One test's folder, with every process and mount in it, and the duty to leave none behind."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from harness import mounts
from harness.process import EXIT_TIMEOUT, Process, command_line
from harness.programs import CRASH, MOUNT

LOG_TAIL_LINES = 60


class Workspace:
    def __init__(self):
        # Not pytest's tmp_path, which ordinary users cannot enter.
        self.path = Path(tempfile.mkdtemp(prefix="ashlar-test-")).resolve()
        self.path.chmod(0o755)
        self.reports = self.folder("sanitizer", mode=0o1777)
        self.log_folders = [self.reports, self.folder("log")]
        self.processes = []

    def folder(self, name, mode=0o755):
        path = self.path / name
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(mode)
        return path

    def unused_address(self):
        """A loopback HOST:PORT on which nothing listens, on an address that no other test takes."""
        host = socket.inet_ntoa((127 << 24 | 1 << 23 | os.getpid()).to_bytes(4))
        with socket.create_server((host, 0)) as probe:
            return f"{host}:{probe.getsockname()[1]}"

    def log_path(self, name):
        return self.path / "log" / f"{name}.log"

    def spawn(self, name, *argv, log=None):
        """Start a command in the background. The test must wait() for one that is to end."""
        words = [str(word) for word in argv]
        with (log or self.log_path(name)).open("ab") as out:
            child = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=out, start_new_session=True
            )
        self.processes.append(Process(name, child.pid, words, child))
        return self.processes[-1]

    def adopt(self, name, pid):
        """Take charge of a process that one of the test's commands left running."""
        for known in self.processes:
            if known.pid == pid and known.alive:
                return known
        self.processes.append(Process(name, pid, command_line(pid)))
        return self.processes[-1]

    def daemons(self):
        """Every Ashlar program that runs on a path in this workspace, however it was started."""
        found = []
        for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
            program, *arguments = command_line(pid) or [""]
            name = Path(program).name
            if name.startswith(("ashlar", MOUNT.name)) and str(self.path) in " ".join(arguments):
                with suppress(ProcessLookupError):
                    found.append(self.adopt(name, pid))
        return found

    def abort(self):
        """End everything at once. Safe to call from another thread while the test hangs."""
        for found in mounts.fuse_under(self.path):
            mounts.abort(found)
        self.daemons()
        for process in self.processes:
            process.wanted = False
            process.send(signal.SIGKILL)

    def shut_down(self):
        """End everything as an operator would, so that leaks are reported. Returns the faults."""
        faults = [f"{p.name} ended by itself" for p in self.processes if p.wanted and not p.alive]
        self.daemons()
        running = [process for process in self.processes if process.alive]
        for process in running:
            process.resume()
        for found in mounts.fuse_under(self.path):
            mounts.detach(found.path)
        # Mounts end first, and unasked: they may still have something to tell the servers.
        for process in running:
            if any(Path(word).name == MOUNT.name for word in process.argv):
                process.exits_within(EXIT_TIMEOUT)
        for process in running:
            process.send(signal.SIGTERM)
        return faults + [
            f"{p.name} ignored SIGTERM" for p in running if not p.exits_within(EXIT_TIMEOUT)
        ]

    def logs(self):
        paths = (path for folder in self.log_folders for path in sorted(folder.glob("*")))
        return {str(p.relative_to(self.path)): p.read_text(errors="replace") for p in paths}

    def log_tails(self):
        return {
            name: "\n".join(text.splitlines()[-LOG_TAIL_LINES:])
            for name, text in self.logs().items()
            if text
        }

    def crashes(self):
        return [
            f"{name}: {text[found.start() :][:8000]}"
            for name, text in self.logs().items()
            if (found := CRASH.search(text))
        ]

    def release(self):
        self.abort()
        for found in mounts.fuse_under(self.path):
            mounts.detach(found.path)
        for process in self.processes:
            process.wait()
            process.close()

    def remove(self):
        shutil.rmtree(self.path)
