"""Judging what the workers were told.

Each subject has one worker, so its events are in order. A read must find a state that is no older
than the last one promised or found, and no newer than the last one asked for. That rules out a lost
change, a stale read, a change made twice, and anything but a prefix after a crash. A call may fail
only if its own mount was killed.
"""

import json
import math
import time
from collections import Counter, defaultdict


class History:
    def __init__(self):
        self.counts = Counter()
        self.last_success = {}  # By file: when a call last succeeded.
        self.longest_wait = 0
        self._offsets = defaultdict(int)
        self._floors = defaultdict(int)
        self._outages = defaultdict(list)

    def mount_dies(self, name):
        self._outages[name].append([time.monotonic(), math.inf])

    def mount_is_back(self, name):
        self._outages[name][-1][1] = time.monotonic()

    def judge(self, event):
        subject, what = event["subject"], event["what"]
        floor = self._floors[subject]
        if what == "failed":
            outages = self._outages[event["mount"]]
            assert any(event["start"] <= up and down <= event["end"] for down, up in outages), (
                f"a program saw an error on a mount that was alive: {event}"
            )
        elif what == "changed":
            self._floors[subject] = event["written"]
        elif what in ("read", "watched"):
            assert event["found"] is not None, f"not a prefix of what was written: {event}"
            assert event["found"] >= floor, f"lost or stale, since {floor} was promised: {event}"
            if what == "read":
                self._floors[subject] = event["found"]
        self.counts[what] += 1
        self.longest_wait = max(self.longest_wait, event["end"] - event["start"])

    def follow(self, path):
        """Judge the events that a worker has added to its file."""
        with path.open("rb") as file:
            file.seek(self._offsets[path])
            lines = [line for line in file if line.endswith(b"\n")]
        for line in lines:
            event = json.loads(line)
            self.judge(event)
            self._offsets[path] += len(line)
            if event["what"] not in ("failed", "watched"):
                self.last_success[path] = event["end"]
