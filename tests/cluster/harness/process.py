"""A handle on one background process."""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path

EXIT_TIMEOUT = 45


def command_line(pid):
    """The arguments of a process; none if it has exited."""
    try:
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
    except (FileNotFoundError, ProcessLookupError):
        return []


class Process:
    """Holds a pidfd, so a signal never reaches a stranger that was given the same number.

    `wanted` is true until the test ends the process or waits for its end. A process that is
    gone while still wanted has crashed, and fails the test.
    """

    def __init__(self, name, pid, argv, child=None):
        self.name = name
        self.pid = pid
        self.argv = argv
        self.wanted = True
        self._child = child
        self._pidfd = os.pidfd_open(pid)

    def exits_within(self, seconds):
        poll = select.poll()
        poll.register(self._pidfd, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    @property
    def alive(self):
        return not self.exits_within(0)

    def send(self, number):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._pidfd, number)

    def pause(self):
        self.send(signal.SIGSTOP)

    def resume(self):
        self.send(signal.SIGCONT)

    def wait(self, timeout=EXIT_TIMEOUT):
        """Wait for the end. Returns the exit status, or None if another process is the parent."""
        self.wanted = False
        assert self.exits_within(timeout), f"{self.name} still runs after {timeout} s"
        return self._child.wait() if self._child else None

    def kill(self):
        self.send(signal.SIGKILL)
        self.wait()

    def stop(self):
        self.send(signal.SIGTERM)
        return self.wait()

    def close(self):
        os.close(self._pidfd)
