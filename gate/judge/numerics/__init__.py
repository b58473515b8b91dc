"""Comparing arrays, and the tolerance for it. Pure functions."""
