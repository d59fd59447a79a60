"""Polling with a deadline. Deadlines are generous: they end a failing test, and time nothing."""

import time
from concurrent.futures import ThreadPoolExecutor


def wait_until(condition, what, timeout=60):
    """Return the first true value of condition(), or fail the test, naming what never came."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain until {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.5)
    return value


def together(*jobs):
    """Run each job in a thread of its own, and return their results."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
