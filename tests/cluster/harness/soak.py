"""Tests that come in two sizes: a short one for every run, and a long one for `make soak`."""

import os

import pytest


def short_and_long(name, short, long):
    """Run a test with each value of the named argument."""
    return pytest.mark.parametrize(name, [short, pytest.param(long, marks=pytest.mark.soak)])


def seeds(count):
    """So many seeds in a row, starting at $ASHLAR_SEED."""
    first = int(os.environ.get("ASHLAR_SEED", "1"))
    return range(first, first + count)


def seeded_runs(name, short, long, runs):
    """Run a test once with the short value, and for `make soak` many times with the long one."""
    soak = [pytest.param(long, seed, marks=pytest.mark.soak) for seed in seeds(runs)]
    return pytest.mark.parametrize((name, "seed"), [(short, *seeds(1)), *soak])
