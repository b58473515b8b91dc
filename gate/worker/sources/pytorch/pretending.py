"""Tell a model that it is being exported, to see whether its own code then computes something else."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Callable, Iterator
from unittest import mock

import torch

from ... import frames
from ...protocol import OpSource

QUESTIONS = {"onnx": ("is_in_onnx_export",), "jit": ("is_tracing",), "compiler": ("is_exporting", "is_compiling")}


@contextlib.contextmanager
def to_export() -> Iterator[list[OpSource]]:
    """Collects the lines of the repository that ask. Any other code gets the true answer."""
    asked: list[OpSource] = []
    own = [module for module in list(sys.modules.values()) if frames.in_repo(_file_of(module))]
    with contextlib.ExitStack() as stack:
        for holder, names in QUESTIONS.items():
            module = getattr(torch, holder, None)
            for name in [each for each in names if hasattr(module, each)]:
                question = getattr(module, name)
                aliases = [(each, key) for each in own for key, value in vars(each).items() if value is question]
                for owner, key in [(module, name), *aliases]:
                    stack.enter_context(mock.patch.object(owner, key, _answering(question, asked)))
        yield asked


def _file_of(module: Any) -> str:
    """Not by getattr, on which a lazy module imports all that it stands for."""
    try:
        return str(object.__getattribute__(module, "__dict__").get("__file__") or "")
    except AttributeError:
        return ""


def _answering(question: Callable[[], bool], asked: list[OpSource]) -> Callable[[], bool]:
    def answer() -> bool:
        caller = sys._getframe(1)
        place = frames.place(caller.f_code.co_filename, caller.f_lineno)
        if place is None:
            return question()
        source = frames.op_at(question.__name__, place)
        if source not in asked:
            asked.append(source)
        return True

    return answer
