"""Export models to ONNX and judge each op. The public surface is the `onnx-gate` command."""

__version__ = "1.1.0"
