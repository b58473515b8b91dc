"""Only on failure: find the op where judging ops alone found none, name the layer that broke, write a reproducer."""
