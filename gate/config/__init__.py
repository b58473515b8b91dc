"""Config text to a validated, immutable plan."""
