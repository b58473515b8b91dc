# Needs torch and onnxscript. `classifier` passes; `sum-pooling` fails on purpose, at net.py:17.
defaults:
  source: net.py:build
  inputs:
    image: {shape: [batch, 3, 32, 32]}
  outputs: [logits]

models:
  classifier: {}

  sum-pooling:
    args: {divisor: 1}
