"""Native readers whose arguments do not name all that they read. A model that calls one needs `watch` to be cached."""

from __future__ import annotations

import functools
import os
import re
from typing import Any, Callable, Dict, Iterator, List

from .. import registry
from . import journal

Observers = Dict[str, Callable[[List[Any]], None]]  # by the reader's name; each takes the arguments of a call


def _observers() -> dict[str, Observers]:
    """By module."""
    found: dict[str, Observers] = {}
    for package in registry.packages().values():
        for readers, observer in ((package.data_readers, _if_given_a_file), (package.blind_readers, _always)):
            for module, names in readers.items():
                found.setdefault(module, {}).update({name: functools.partial(observer, module) for name in names})
    return found


def _always(module: str, arguments: list[Any]) -> None:
    journal.unfollowed(f"{module.partition('.')[0]} reads files in native code")


def _if_given_a_file(module: str, arguments: list[Any]) -> None:
    for text in _texts(arguments):
        path = re.split("[?#]", text)[0]  # XGBoost takes `train.csv?format=csv`
        if os.path.isfile(path) or "://" in path:
            journal.unfollowed(f"{module.partition('.')[0]} reads {path} in native code, and maybe files beside it")


def _texts(arguments: list[Any]) -> Iterator[str]:
    for argument in arguments:
        items = argument.values() if isinstance(argument, dict) else [argument]
        yield from (os.fsdecode(item) for item in items if isinstance(item, (str, os.PathLike)))


OBSERVERS = _observers()
