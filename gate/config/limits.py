"""Bounds on what a config may ask for, far above real use. docs/config.md lists them."""

CONFIG_BYTES = 1 << 20
NESTING = 32
VALUES = 200_000  # counted after aliases are expanded
MODELS = 5_000  # counted after matrices are expanded
SIZES_PER_AXIS = 256
RANK = 32
SAMPLE_BYTES = 1 << 30  # of one generated sample
