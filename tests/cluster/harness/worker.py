"""A program that keeps changing subjects of one kind, and records what it is told.

    python3 -m harness.worker KIND SEED FOLDER LAST_MOUNT MOUNT...

It changes a subject through one mount, and reads it through another meanwhile and right afterwards.
It judges nothing: harness.history does, from FOLDER/history. Once FOLDER/stop exists, it reads what
it has left through LAST_MOUNT, and ends.
"""

import itertools
import json
import random
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.subjects import KINDS

# A subject is read once more, and removed, when there are so many newer ones.
KEPT_SUBJECTS = 6
MEAN_PAUSE_SECONDS = 0.15
WORK = "work"
END = object()


class Worker:
    def __init__(self, seed, folder, mounts):
        self.rng = random.Random(seed)
        self.folder = folder
        self.mounts = mounts

    def record(self, what, subject, mount, start, **more):
        event = {"what": what, "subject": subject.name, "written": subject.written}
        event |= {"mount": mount.name, "start": start, "end": time.monotonic(), **more}
        with (self.folder / "history").open("a") as history:
            history.write(json.dumps(event) + "\n")

    def insist(self, what, subject, action, mounts):
        """Try one mount after another until the action succeeds, and record its result."""
        while True:
            mount, start = random.choice(mounts), time.monotonic()
            try:
                result = action(mount / WORK / subject.name)
            except OSError as error:
                self.record("failed", subject, mount, start, error=f"{what}: {error}")
                time.sleep(0.1)
            else:
                return self.record(what, subject, mount, start, found=result)

    @contextmanager
    def watching(self, subject, mounts):
        done = threading.Event()

        def watch():
            while subject.watchable and not done.wait(random.random() / 25):
                self.insist("watched", subject, subject.observe, mounts)

        with ThreadPoolExecutor() as threads:
            watcher = threads.submit(watch)
            try:
                yield
            finally:
                done.set()
                watcher.result()

    def change(self, subject):
        """Returns whether the subject's state is still known."""
        mount, start = self.rng.choice(self.mounts), time.monotonic()
        others = [other for other in self.mounts if other != mount]
        try:
            steps = subject.change(mount / WORK / subject.name)
            while True:
                with self.watching(subject, others):
                    if next(steps, END) is END:
                        return True
                self.record("changed", subject, mount, start)
                self.insist("read", subject, subject.observe, others)
        except OSError as error:
            self.record("failed", subject, mount, start, error=f"change: {error}")
            # The last request of a dead mount may land in the middle of the first look.
            self.insist("glanced", subject, subject.observe, others)
            self.insist("read", subject, subject.observe, others)
            return False

    def run(self, kind, last_mount):
        kept = deque()
        for number in itertools.takewhile(self.is_wanted, itertools.count()):
            name, folders = f"{self.folder.name}-{number}", [mount / WORK for mount in self.mounts]
            subject = kind(name, self.rng.getrandbits(32), self.folder, folders)
            kept.append(subject)
            for _ in range(subject.rounds):
                time.sleep(2 * MEAN_PAUSE_SECONDS * self.rng.random())
                if not self.change(subject):
                    break
            if len(kept) > KEPT_SUBJECTS:
                oldest = kept.popleft()
                self.insist("read", oldest, oldest.observe, self.mounts)
                self.insist("removed", oldest, oldest.remove, self.mounts)
        for subject in kept:
            self.insist("read", subject, subject.observe, [last_mount])

    def is_wanted(self, _number):
        return not (self.folder / "stop").exists()


def main(kind, seed, *paths):
    folder, last_mount, *mounts = map(Path, paths)
    Worker(f"{kind} {seed}", folder, mounts).run(KINDS[kind], last_mount)


if __name__ == "__main__":
    main(*sys.argv[1:])
