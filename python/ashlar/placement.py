"""Which worker to ask the engine for. No I/O.

Neither engine can be told "one of these hosts, unless that means a long wait". So tasks are held
back here until a worker has a free slot. It gets a task whose data it holds, or one that no live
worker holds. Only after idling for the locality wait does it take one from a busy holder.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Worker:
    name: str
    addresses: frozenset[str]
    slots: int


@dataclass(frozen=True)
class Task:
    number: str
    failures: int
    text: str
    addresses: frozenset[str]


class Placement:
    def __init__(self, locality_wait: float) -> None:
        self._locality_wait = locality_wait
        self._waiting: dict[frozenset[str], deque[Task]] = {}
        self._running: Counter[str] = Counter()
        self._idle_since: dict[str, float] = {}

    def add(self, task: Task) -> None:
        """A retry goes first, so that a job that is going to fail does so early."""
        queue = self._waiting.setdefault(task.addresses, deque())
        (queue.appendleft if task.failures else queue.append)(task)

    def finish(self, worker: Worker) -> None:
        self._running[worker.name] -= 1

    def assign(self, workers: Sequence[Worker], now: float) -> Iterator[tuple[Task, Worker]]:
        """The tasks to start now. Workers take turns, the least busy first."""
        alive = frozenset[str]().union(*(worker.addresses for worker in workers))
        for stealing in (False, True):
            free = deque(sorted(workers, key=lambda worker: self._running[worker.name]))
            while free and self._waiting:
                worker = free.popleft()
                if self._running[worker.name] >= worker.slots:
                    continue
                choices = self._stealable(worker, now) if stealing else self._own(worker, alive)
                if choices:
                    self._running[worker.name] += 1
                    free.append(worker)
                    yield self._take(choices), worker
        if not self._waiting:
            self._idle_since.clear()

    def _own(self, worker: Worker, alive: frozenset[str]) -> list[frozenset[str]]:
        held = [hosts for hosts in self._waiting if hosts & worker.addresses]
        if held:
            self._idle_since.pop(worker.name, None)
        return held or [hosts for hosts in self._waiting if not hosts & alive]

    def _stealable(self, worker: Worker, now: float) -> list[frozenset[str]]:
        idle = now - self._idle_since.setdefault(worker.name, now)
        return list(self._waiting) if idle >= self._locality_wait else []

    def _take(self, choices: list[frozenset[str]]) -> Task:
        waiting = self._waiting
        hosts = max(choices, key=lambda hosts: (waiting[hosts][0].failures, len(waiting[hosts])))
        task = waiting[hosts].popleft()
        if not waiting[hosts]:
            del waiting[hosts]
        return task
