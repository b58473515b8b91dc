"""Pretrained models from the Hugging Face hub."""

import torch
from transformers import AutoModel, AutoModelForCausalLM


def encoder(name: str) -> torch.nn.Module:
    return AutoModel.from_pretrained(name)


def language_model(name: str) -> torch.nn.Module:
    model = AutoModelForCausalLM.from_pretrained(name)
    model.config.use_cache = False
    return model


def speech_encoder(name: str) -> torch.nn.Module:
    return AutoModel.from_pretrained(name).encoder
