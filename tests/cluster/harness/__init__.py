"""Runs the real programs for the cluster tests. conftest.py turns these parts into fixtures."""
