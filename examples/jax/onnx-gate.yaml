environments:
  jax: {python: "3.11", requirements: [jax==0.10.2, flax==0.12.8, jax2onnx==0.17.1]}
defaults:
  environment: jax
models:
  classifier:
    source: models.py:classifier
    inputs:
      image: {shape: [batch, 8, 8, 3]}
    dims: {batch: [2]}
  thumbnail:  # fails: the export's Resize picks other pixels
    source: models.py:thumbnail
    inputs:
      image: {shape: [4, 12]}
