"""A float32 decoder with random weights through the default exporter: `decoder.py LAYERS TOKENS`.

With 20 layers it has a billion parameters.
"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids):
        return self.model(input_ids, use_cache=False).logits


layers, tokens = map(int, sys.argv[1:])
sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 32, "num_key_value_heads": 4}
torch.manual_seed(0)
model = Logits(LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, vocab_size=32_000, **sizes))).eval()
example = (torch.randint(0, 32_000, (1, tokens)),)
length = torch.export.Dim("length", max=tokens)
torch.onnx.export(model, example, "decoder.onnx", dynamic_shapes=({1: length},), dynamo=True, verbose=False)
