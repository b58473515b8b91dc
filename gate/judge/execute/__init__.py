"""Running things: the original behind `Original`, and the runtimes behind `Backend`."""
