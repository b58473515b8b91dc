defaults:
  source: models.py:network
  adapter: adapter.py:Chain
models:
  gentle:
    args: {slope: 0.01}
  steep:  # fails at models.py:7
    args: {slope: 0.2}
