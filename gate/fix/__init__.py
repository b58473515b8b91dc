"""Find a change that mends a failed export, and prove it by running the gate on a copy of the project."""
