"""The path of one model, from its config entry to its result."""
