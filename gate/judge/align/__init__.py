"""Pair an export's tensors with the original's, by value, running one node at a time.

`walk` runs the nodes and pairs what matches. `repair` finds the pairs that do not match, which are the faults, and
returns an `Alignment`. `regions` cuts the graph at all pairs into the ops that are judged.
"""
