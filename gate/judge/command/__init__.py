"""The verdicts on a repository's own export command: one for each file."""
