"""The checks. Each compares the file with the original in one way, and adds observations. None sets a status."""
