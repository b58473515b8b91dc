"""What a config asks for, and the verdict on it, as frozen values. Imports nothing else of the gate."""
