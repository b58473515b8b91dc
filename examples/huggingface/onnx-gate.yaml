# Needs torch, onnxscript and transformers. The first run downloads about 700 MB of weights.
models:
  resnet-50:
    source: models.py:encoder
    args: {name: microsoft/resnet-50}
    inputs:
      pixel_values: {shape: [batch, 3, 224, 224]}
    outputs: [features, pooled]

  minilm:
    source: models.py:encoder
    args: {name: sentence-transformers/all-MiniLM-L6-v2}
    inputs:
      input_ids: {shape: [batch, length], dtype: int64, range: [1000, 20000]}
      attention_mask: {shape: [batch, length], dtype: int64}
    outputs: [hidden, pooled]

  distilgpt2:
    source: models.py:language_model
    args: {name: distilbert/distilgpt2}
    inputs:
      input_ids: {shape: [batch, length], dtype: int64, range: [1000, 20000]}
    outputs: [logits]

  whisper-encoder:
    source: models.py:speech_encoder
    args: {name: openai/whisper-tiny}
    inputs:
      input_features: {shape: [batch, 80, 3000]}
    outputs: [hidden]
