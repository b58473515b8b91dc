"""Compare an app's Python path with its ONNX path, and find where they start to differ."""
