# Needs scikit-learn, skl2onnx and pandas.
models:
  churn:
    source: churn.py:build
    samples: churn.py:customers
    outputs: [label, probabilities]
