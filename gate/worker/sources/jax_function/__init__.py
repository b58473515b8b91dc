"""JAX and Flax. The adapter is in `source`."""
