"""The program that `ashlar map` starts to reach Dask or Ray.

Arguments: the engine's URL, the `ashlar` program, its configuration folder, and the locality wait
in milliseconds. cli/map/engine_python.c gives the lines that it reads and prints.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from functools import cache
from queue import Empty, SimpleQueue
from typing import Protocol, TextIO

from ashlar.placement import Placement, Task, Worker
from ashlar.worker import Installation

TICK_SECONDS = 0.1
CENSUS_SECONDS = 1
NO_WORKERS_SECONDS = 60

# A new task, a worker with its task's answer, or the end of the input.
Event = Task | tuple[Worker, str] | None


class Engine(Protocol):
    def workers(self) -> Iterator[tuple[str, str, int]]:
        """The name, host and number of slots of each live worker."""

    def run(self, worker: str, installation: Installation, task: str) -> str:
        """Run a task, on that worker if it can. Called from many threads at once."""

    def close(self) -> None: ...


def connect(url: str, locality_wait: float) -> Engine:
    """Imports only the engine that is asked for, since the other may not be installed."""
    scheme, address = url.split("://")
    if scheme == "dask":
        from ashlar.dask_engine import Dask

        return Dask(address)
    from ashlar.ray_engine import Ray

    return Ray(address, locality_wait)


@cache
def addresses_of(host: str) -> frozenset[str]:
    """A DataNode may go by a name and its worker by an address, or the other way round."""
    try:
        return frozenset(str(found[4][0]) for found in socket.getaddrinfo(host, None))
    except OSError:
        return frozenset([host])


class Dispatcher:
    def __init__(self, engine: Engine, installation: Installation, locality_wait: float) -> None:
        self._engine = engine
        self._installation = installation
        self._placement = Placement(locality_wait)
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._workers: list[Worker] = []
        self._census_due = 0.0
        self._last_staffed = time.monotonic()

    def serve(self, requests: TextIO, answers: TextIO) -> None:
        threading.Thread(target=self._read, args=(requests,), daemon=True).start()
        while self._take_events(answers):
            now = time.monotonic()
            if now >= self._census_due:
                self._take_census(now)
            for assignment in self._placement.assign(self._workers, now):
                threading.Thread(target=self._run, args=assignment, daemon=True).start()

    def _read(self, requests: TextIO) -> None:
        for line in requests:
            number, failures, text, hosts = line.rstrip("\n").split(" ")
            known = (addresses_of(host) for host in hosts.split(",") if host)
            self._events.put(Task(number, int(failures), text, frozenset[str]().union(*known)))
        self._events.put(None)

    def _run(self, task: Task, worker: Worker) -> None:
        try:
            answer = f"done {self._engine.run(worker.name, self._installation, task.text)}"
        except Exception as error:
            answer = f"lost {' '.join(str(error).split()) or type(error).__name__}"
        self._events.put((worker, f"{task.number} {answer}"))

    def _take_events(self, answers: TextIO) -> bool:
        """Wait a moment for events, and take all that have come. False at the end."""
        try:
            event = self._events.get(timeout=TICK_SECONDS)
            while event is not None:
                if isinstance(event, Task):
                    self._placement.add(event)
                else:
                    self._placement.finish(event[0])
                    print(event[1], file=answers, flush=True)
                event = self._events.get_nowait()
        except Empty:
            return True
        return False

    def _take_census(self, now: float) -> None:
        self._census_due = now + CENSUS_SECONDS
        self._workers = [
            Worker(name, addresses_of(host), slots)
            for name, host, slots in self._engine.workers()
            if slots > 0
        ]
        if self._workers:
            self._last_staffed = now
        elif now - self._last_staffed > NO_WORKERS_SECONDS:
            raise TimeoutError(f"it has had no workers for {NO_WORKERS_SECONDS} s")


def main(url: str, program: str, config: str, locality_wait_ms: str) -> None:
    # The engines print to standard output, where only answers may go.
    answers = os.fdopen(os.dup(1), "w", errors="replace")
    os.dup2(2, 1)
    locality_wait = int(locality_wait_ms) / 1000
    try:
        engine = connect(url, locality_wait)
        Dispatcher(engine, Installation(program, config), locality_wait).serve(sys.stdin, answers)
        engine.close()
    except Exception as error:
        print(f"{url}: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # Threads may be waiting on the engine, or on standard input.


if __name__ == "__main__":
    main(*sys.argv[1:])
