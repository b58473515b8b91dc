"""Recorded verdicts, each with the facts that it rests on. Imports no numpy, onnx or framework.

A miss costs a run and a stale pass costs the product, so whatever is in doubt is a miss. See docs/cache.md.
"""
