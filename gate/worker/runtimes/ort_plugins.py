"""Execution providers that come as a library of their own, which onnxruntime must be told of."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import importlib
import importlib.util
import re
from typing import Any

import onnxruntime

from ..failures import Unavailable
from . import Settings

PACKAGES = ("onnxruntime_ep_{}", "onnxruntime_{}")  # how the packages of plugins are named
ENTRY_POINT = "CreateEpFactories"

_devices: list[Any] = []  # those of the registered plugins


def register(settings: Settings) -> Settings:
    """Register the plugin among `libraries`, or else the provider's own package. Returns the settings without it."""
    plugins = [path for path in settings.libraries if _is_a_plugin(path)]
    custom_ops = tuple(path for path in settings.libraries if path not in plugins)
    name = re.sub("(?i)ExecutionProvider$", "", settings.provider or "CPU")
    is_built_in = f"{name}ExecutionProvider".lower() in map(str.lower, onnxruntime.get_available_providers())
    if not is_built_in:
        for path in plugins[:1] or _installed(name):
            _register(f"{name}ExecutionProvider", path)
    return dataclasses.replace(settings, libraries=custom_ops)


def _register(provider: str, path: str) -> None:
    """Some plugins take the name that they are registered under, and others have their own."""
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise Unavailable(f"onnxruntime {onnxruntime.__version__} takes no plugins, which need 1.23 or newer")
    before = {device.ep_name for device in onnxruntime.get_ep_devices()}
    try:
        onnxruntime.register_execution_provider_library(provider, path)
    except Exception as error:
        raise Unavailable(f"onnxruntime cannot load the plugin {path}: {error}") from None
    _devices.extend(device for device in onnxruntime.get_ep_devices() if device.ep_name not in before)
    if not _devices:
        raise Unavailable(f"the plugin {path} finds no device for {provider} on this machine")


def providers() -> list[str]:
    return [device.ep_name for device in _devices]


def devices_of(provider: str) -> list[Any]:
    """Empty for a provider that is built in."""
    return [device for device in _devices if device.ep_name == provider]


def _is_a_plugin(path: str) -> bool:
    with contextlib.suppress(OSError):  # loading it as custom ops will say what is wrong
        return hasattr(ctypes.CDLL(path), ENTRY_POINT)
    return False


def _installed(name: str) -> list[str]:
    """The library of the package that is named after the provider, if there is one."""
    for package in (pattern.format(name.lower()) for pattern in PACKAGES):
        if package.isidentifier() and importlib.util.find_spec(package):
            return [importlib.import_module(package).get_library_path()]
    return []
