"""From an alignment to a verdict on each op, and on the outputs."""
