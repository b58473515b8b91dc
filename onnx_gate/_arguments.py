"""Check what `check` is given, and turn its keys into those of a config."""

import os
from collections.abc import Callable, Mapping
from typing import Any

NOT_FOR_A_LIVE_MODEL = ("source", "command", "files", "cache", "watch", "environment")
Functions = dict[str, Callable[..., Any]]


def positional(args: object) -> tuple[Any, ...]:
    if isinstance(args, (tuple, list)):
        return tuple(args)
    if hasattr(args, "shape"):
        return (args,)
    hint = "Pass keyword arguments as kwargs=" if isinstance(args, Mapping) else "For one, write (x,)"
    raise TypeError(f"args must be a tuple of the model's arguments, not a {type(args).__name__}. {hint}")


def keywords(kwargs: object) -> dict[str, Any]:
    if kwargs is None:
        return {}
    if not isinstance(kwargs, Mapping) or not all(isinstance(name, str) for name in kwargs):
        raise TypeError(f"kwargs must be a dict of the model's keyword arguments, not a {type(kwargs).__name__}")
    return dict(kwargs)


def config_keys(given: Mapping[str, Any], prefix: str) -> tuple[dict[str, Any], Functions]:
    """As JSON, with a reference that starts with `prefix` in place of each function; and those functions."""
    functions: Functions = {}

    def plain(value: Any, place: str) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item, f"{place}.{key}") for key, item in value.items()}
        if isinstance(value, (list, tuple, range)):
            return [plain(item, place) for item in value]
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if value is None or isinstance(value, (str, bool, int, float)):
            return value
        if hasattr(value, "tolist"):
            return value.tolist()
        if not callable(value) or place.startswith("app."):  # the app runs in a process of its own
            wanted = "file.py:callable" if callable(value) else "text, numbers, lists and dicts, as in a config"
            raise TypeError(f"{place} is a {type(value).__name__}. Give it as {wanted}")
        name = getattr(value, "__name__", "")
        reference = f"{prefix}:{name if name.isidentifier() else place.partition('.')[0]}_{len(functions) + 1}"
        functions[reference] = value
        return reference

    keys = dict(given)
    if refused := [key for key in keys if key in NOT_FOR_A_LIVE_MODEL]:
        raise TypeError(f"'{refused[0]}' is a key for a config file. check() is given the model itself")
    samples = keys.get("samples")
    if not (samples is None or isinstance(samples, (str, os.PathLike)) or callable(samples)):
        keys["samples"] = lambda: samples
    exported = keys.get("exported")
    if isinstance(exported, (str, os.PathLike)) and not os.path.isfile(exported):
        raise FileNotFoundError(f"exported: there is no file {os.fsdecode(exported)}")
    return {key: plain(value, key) for key, value in keys.items()}, functions
