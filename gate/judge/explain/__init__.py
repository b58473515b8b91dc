"""The layer that broke, the next step and a reproducer. Nothing here changes a verdict."""
