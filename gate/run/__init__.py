"""Which models run, in which interpreter and in what order. Imports no numpy, onnx or framework."""
