# Needs torch, onnxscript and pillow. It passes. Remove `/ 255` from infer.py to see an app fail.
models:
  colours:
    source: vision.py:build
    inputs:
      image: {shape: [batch, 3, 32, 32]}
    outputs: [logits]
    app:
      original: vision.py:predict
      shipped: infer.py:classify
      cases: pictures.py:validation
