# Needs torch and onnxscript. With no config: onnx-gate run -- python export.py net.onnx
# Add --sum-pooling to the command to see a failure.
models:
  classifier:
    command: python export.py {out}/net.onnx
