"""MXNet. The adapter is in `source`."""
