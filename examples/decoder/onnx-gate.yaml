# Needs torch and onnxscript. It passes. Change how generate.py counts `positions` to see the call named.
models:
  decoder:
    source: decoder.py:build
    inputs:
      tokens: {shape: [1, length], dtype: int64}
      positions: {shape: [1, length], dtype: int64}
      keys: {shape: [1, past, 32]}
      values: {shape: [1, past, 32]}
    outputs: [logits, new_keys, new_values]
    app:
      original: decoder.py:generate
      shipped: generate.py:generate
      cases: decoder.py:prompts
