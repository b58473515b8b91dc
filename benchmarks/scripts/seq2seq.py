"""The encoder and the decoder of whisper-tiny through the tracer, each with an int8 copy."""

import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import WhisperForConditionalGeneration


class Decoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.layers, self.head = model.model.decoder, model.proj_out

    def forward(self, tokens, audio):
        hidden = self.layers.embed_tokens(tokens) + self.layers.embed_positions.weight[: tokens.shape[1]]
        future = torch.full((tokens.shape[1], tokens.shape[1]), -1e9).triu(1)
        for layer in self.layers.layers:
            hidden = layer(hidden, attention_mask=future[None, None], encoder_hidden_states=audio, use_cache=False)
        return self.head(self.layers.layer_norm(hidden))


model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny", attn_implementation="eager").eval()
torch.manual_seed(0)
features = torch.randn(1, 80, 3000)
torch.onnx.export(model.model.encoder, features, "encoder.onnx", input_names=["features"], dynamo=False)
example = (torch.randint(0, 50_000, (1, 8)), torch.randn(1, 1500, 384))
axes = {"tokens": {1: "length"}}
names = {"input_names": ["tokens", "audio"], "output_names": ["logits"]}
torch.onnx.export(Decoder(model).eval(), example, "decoder.onnx", dynamic_axes=axes, dynamo=False, **names)
for name in ("encoder", "decoder"):
    quantize_dynamic(f"{name}.onnx", f"{name}_int8.onnx", op_types_to_quantize=["MatMul"])
