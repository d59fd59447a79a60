"""Fixtures for tests that go through the real daemons and real mounts.

    cluster                 a local cluster with three DataNodes and 1 MiB blocks
    start_cluster(...)      a local cluster with other counts or settings
    a, b                    two mounts of `cluster`
    hosts                   network namespaces, after hosts.up(N)
    workspace               a scratch folder, and background processes

A test also fails if a daemon ends unasked, if any log holds a crash or a sanitizer report, or
if it outlasts its time limit. ASHLAR_BUILD names the build folder; the default is build/.
"""

import os
import stat
import sys
import threading
import traceback
from contextlib import contextmanager

import pytest

from harness import mounts
from harness.cluster import LocalCluster
from harness.hosts import Hosts
from harness.programs import run
from harness.workspace import Workspace

TIME_LIMIT_SECONDS = 240
SOAK_TIME_LIMIT_SECONDS = 3600
SANITIZER_OPTIONS = ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
WORKSPACE = pytest.StashKey[Workspace]()
FAILED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--keep", action="store_true", help="keep the folders of failed tests")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and WORKSPACE in item.stash:
        item.stash[FAILED] = True
        report.sections.extend(item.stash[WORKSPACE].log_tails().items())


@pytest.fixture(scope="session")
def private_mounts():
    """Whether the tests are root in a mount namespace of their own."""
    return os.geteuid() == 0 and mounts.enter_private_namespace()


@contextmanager
def watchdog(space, seconds, faults):
    """A thread, not an alarm: a signal does not wake a test that is stuck inside a mount."""
    test_thread = threading.get_ident()

    def expire():
        stack = traceback.format_stack(sys._current_frames()[test_thread], limit=6)
        faults.append(f"not finished after {seconds} s, at:\n{''.join(stack)}")
        space.abort()

    timer = threading.Timer(seconds, expire)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@pytest.fixture(autouse=True)
def workspace(request, private_mounts, monkeypatch):
    test = request.node
    if test.get_closest_marker("root") and not private_mounts:
        pytest.skip("needs root, with the right to mount")
    space = test.stash[WORKSPACE] = Workspace()
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.delenv("ASHLAR_CONFIG", raising=False)
    for name in SANITIZER_OPTIONS:
        # To a file, since a mount in the background has no standard error.
        monkeypatch.setenv(name, f"log_path={space.reports}/report", prepend=":")

    faults = []
    limit = test.get_closest_marker("time_limit")
    usual = SOAK_TIME_LIMIT_SECONDS if test.get_closest_marker("soak") else TIME_LIMIT_SECONDS
    try:
        with watchdog(space, limit.args[0] if limit else usual, faults):
            yield space
            if FAILED not in test.stash:
                faults += space.shut_down()
    finally:
        space.release()
    faults += space.crashes()
    if faults and FAILED not in test.stash:
        faults += [f"--- {name}\n{tail}" for name, tail in space.log_tails().items()]
    if request.config.getoption("keep") and (faults or FAILED in test.stash):
        faults.append(f"kept {space.path}")
    else:
        space.remove()
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture
def fuse(private_mounts):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs access to /dev/fuse")
    if os.geteuid() == 0 and not private_mounts:
        pytest.skip("needs the right to mount")


@pytest.fixture
def fuse_for_everyone(workspace, fuse):
    """/dev/fuse with the mode that udev gives it, since a machine without udev leaves it 0600."""
    devices = workspace.folder("dev")
    run("mount", "-t", "tmpfs", "tmpfs", devices)
    try:
        os.mknod(devices / "fuse", stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
        (devices / "fuse").chmod(0o666)
        with mounts.bound(devices / "fuse", "/dev/fuse"):
            yield
    finally:
        run("umount", "--lazy", devices)


@pytest.fixture
def start_cluster(workspace, fuse):
    def start(name="cluster", **options):
        started = LocalCluster(workspace, name)
        started.up(**options)
        return started

    return start


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(block_size="1M")


@pytest.fixture
def a(cluster):
    return cluster.mnt


@pytest.fixture
def b(cluster):
    return cluster.mount("B")


@pytest.fixture
def hosts(workspace, fuse, private_mounts):
    if not private_mounts:
        pytest.skip("needs root, for network namespaces")
    network = Hosts()
    try:
        yield network
        # Before the hosts go, which would kill the daemons and hide their leaks.
        faults = workspace.shut_down()
        assert not faults
    finally:
        workspace.abort()
        network.down()
