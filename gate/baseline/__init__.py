"""What changed since an earlier report, and whether `stable_interface` allows it."""
