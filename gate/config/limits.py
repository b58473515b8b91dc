"""Bounds on what a config may ask for, far above real use. docs/config.md lists them."""

CONFIG_BYTES = 1 << 20
NESTING = 32
VALUES = 200_000  # counted after aliases are expanded
PLAN_VALUES = 1_000_000  # of all models together, after defaults and matrices are applied
TEXT_PER_VALUE = 64  # characters; longer text counts as several values
MODELS = 5_000  # counted after matrices are expanded
MATRIX_KEYS = 32
SIZES_PER_AXIS = 256
RANK = 32
