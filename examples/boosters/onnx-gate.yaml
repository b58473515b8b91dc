environments:
  boosters:
    python: "3.11"
    requirements: [xgboost-cpu==3.2.0, lightgbm==4.7.0, onnxmltools==1.16.0, skl2onnx==1.20.0, scikit-learn==1.9.1, pandas]
defaults:
  environment: boosters
models:
  price-band:
    source: models.py:price_band
  rent:  # fails: onnxmltools drops the linear models in the leaves
    source: models.py:rent
