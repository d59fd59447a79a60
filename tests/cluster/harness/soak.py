"""Tests that come in two sizes: a short one for every run, and a long one for `make soak`."""

import pytest


def short_and_long(name, short, long):
    """Run a test with each value of the named argument."""
    return pytest.mark.parametrize(name, [short, pytest.param(long, marks=pytest.mark.soak)])
