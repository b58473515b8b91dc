"""What a process reads, written down as it happens. The host makes a model's cache key of it (gate/cache).

`hooks.install` comes before any import that matters, so a fork server's imports count for each of its children.
"""
