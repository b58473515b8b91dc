"""Private environments for the frameworks and runtimes that a config asks for."""
