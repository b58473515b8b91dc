"""One module for each command, with `configure(parser)` and `run(arguments)`, which returns the exit status."""
