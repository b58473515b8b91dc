"""Small, untrained instances of the architectures in transformers, for the census."""

import contextlib
import os

os.environ["HF_HUB_OFFLINE"] = "1"  # some default configs name a backbone on the hub

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

VOCABULARY = 200
MOST_PARAMETERS = 15e6  # a config that stays larger has sizes under names that are not listed here
# Each size of a config that may be made smaller, under its usual names.
SMALL = {
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_key_value_heads "
    "num_experts_per_tok",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads "
    "num_experts num_local_experts n_routed_experts",
    16: "head_dim d_kv",
    64: "hidden_size d_model n_embd dim embedding_size",
    96: "intermediate_size moe_intermediate_size ffn_dim d_ff hidden_dim encoder_ffn_dim decoder_ffn_dim",
    VOCABULARY: "vocab_size",
}


def names() -> list[str]:
    return sorted(MODEL_MAPPING_NAMES)


def small_config(name: str) -> transformers.PretrainedConfig:
    usual = transformers.AutoConfig.for_model(name).to_dict()
    changes = {key: size for size, keys in SMALL.items() for key in keys.split() if type(usual.get(key)) is int}
    for key, value in usual.items():
        if key.endswith("_token_id") and type(value) is int and value >= VOCABULARY:
            changes[key] = 1
    config = transformers.AutoConfig.for_model(name, **changes)
    with contextlib.suppress(AttributeError):
        config.use_cache = False
    return config


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model


class TextModel(FirstOutput):
    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class ImageModel(FirstOutput):
    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=pixel_values)[0]


def build(name: str) -> FirstOutput:
    """The same weights on every call. Raises for an architecture that takes neither text nor images, or is large."""
    config = small_config(name)
    with torch.device("meta"):
        outline = transformers.AutoModel.from_config(config)
    if outline.num_parameters() > MOST_PARAMETERS:
        raise ValueError("too large")
    wrapper = {"input_ids": TextModel, "pixel_values": ImageModel}[outline.main_input_name]
    torch.manual_seed(0)
    return wrapper(transformers.AutoModel.from_config(config)).eval()


def inputs_of(model: FirstOutput) -> dict:
    """As the gate's config has them."""
    if isinstance(model, TextModel):
        ids = {"shape": ["batch", "length"], "dtype": "int64", "range": [0, VOCABULARY - 1]}
        return {"input_ids": ids, "attention_mask": {"shape": ["batch", "length"], "dtype": "int64"}}
    side = getattr(model.model.config, "image_size", 224)
    sides = [side, side] if isinstance(side, int) else list(side)
    return {"pixel_values": {"shape": ["batch", getattr(model.model.config, "num_channels", 3), *sides]}}


def usual_sample(inputs: dict, batch: int, length: int) -> dict[str, torch.Tensor]:
    """Normal pixels, or tokens whose first row is padded on the right."""
    generator = torch.Generator().manual_seed(batch)
    if "pixel_values" in inputs:
        return {"pixel_values": torch.randn(batch, *inputs["pixel_values"]["shape"][1:], generator=generator)}
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, length - 2 :] = 0
    return {"input_ids": torch.randint(3, VOCABULARY, mask.shape, generator=generator), "attention_mask": mask}
