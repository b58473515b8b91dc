"""PyTorch. The adapter is in `source`."""
