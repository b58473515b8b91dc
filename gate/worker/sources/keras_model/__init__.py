"""Keras. The adapter is in `source`."""
