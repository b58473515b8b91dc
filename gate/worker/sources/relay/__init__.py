"""TVM's Relay. The adapter is in `source`."""
