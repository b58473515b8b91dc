# The first model passes. The second has a fault on purpose, which the gate pins to one op.
defaults:
  source: models.py:classifier

models:
  half-precision:
    steps: [fp16]

  accelerator:
    steps:
      - call: models.py:for_accelerator
