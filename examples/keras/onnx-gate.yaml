environments:
  keras: {python: "3.11", requirements: [keras==3.16.0, tensorflow-cpu==2.22.0, tf2onnx==1.17.0]}
defaults:
  environment: keras
models:
  classifier:
    source: models.py:classifier
  projection:  # fails: gelu becomes an Erfc node, which ONNX does not have
    source: models.py:projection
