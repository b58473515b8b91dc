"""Holds a model that `onnx_gate.check` was given, in the caller's own process."""

from __future__ import annotations

import contextlib
import copy
import inspect
import linecache
import sys
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterator, Mapping

from . import frames, guest, protocol, registry, sample_names, samples, sources, usercode, values
from .source_service import SourceService

MODEL, EXAMPLE = protocol.LIVE_MODEL, protocol.LIVE_EXAMPLE


@dataclass(frozen=True)
class Given:
    model: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    functions: Mapping[str, Callable[..., Any]]  # that were passed as the values of keys, by their references


class LiveService(SourceService):
    def __init__(self, given: Given) -> None:
        self._functions = {MODEL: lambda: given.model, EXAMPLE: lambda: [_sample(given)], **given.functions}

    def start(self, request: protocol.SourceStart) -> None:
        frames.set_project(request["folder"], request["root"], _notebook_cells())
        self.context = sources.Context(request["folder"], values.Store(request["scratch"]), request["seed"])

    def build(self, request: protocol.Build) -> protocol.Description:
        return self._built({**request, "reference": MODEL})

    def start_attempt(self, request: protocol.Attempt) -> None:
        """It would fork, and the caller must have no child that it does not know of."""

    def _find(self, reference: str) -> Any:
        if reference in self._functions:
            return self._functions[reference]
        sys.path.insert(0, self.context.folder)
        return usercode.find(reference, self.context.folder)


@contextlib.contextmanager
def borrowed(given: Given) -> Iterator[Given]:
    """Afterwards the model, the random generators and the working folder are as they were."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(guest.process_kept())
        if "torch" in sys.modules:
            torch = sys.modules["torch"]
            is_a_module = isinstance(given.model, torch.nn.Module)
            model = given.model if is_a_module else torch.nn.Module()
            stack.enter_context(registry.load(".sources.pytorch.state").kept(model))
            if is_a_module:
                given = replace(given, model=_copy_of(model))
                model.eval()  # a hook or a closure in the copy may still lead here
        yield given


def _copy_of(model: Any) -> Any:
    """`kept` does not put parameters back, which a model may write to."""
    try:
        return copy.deepcopy(model)
    except Exception:  # some modules hold locks or non-leaf tensors
        return model


def try_out(given: Given, start: protocol.SourceStart, build: protocol.Build) -> None:
    """Raises what the model raises on its arguments, and Misconfigured for what is no model."""
    service = LiveService(given)
    service.start(start)
    service.build(build)
    sampled = service.samples({"reference": EXAMPLE, "stored": None, "names": [], "declared": []})
    if isinstance(service.source, samples.TakesArguments):
        service.run({"feed": sampled["feeds"][0]})


def _sample(given: Given) -> Any:
    """As a `samples` function would give it."""
    forward = getattr(given.model, "forward", None) if hasattr(given.model, "state_dict") else None
    if forward is None and len(given.args) == 1 and not given.kwargs:
        return given.args[0]
    function = forward or given.model
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a scripted module, or an estimator
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    is_named = len(names) >= len(given.args) and (forward or given.kwargs)
    by_order = dict(zip(names, given.args)) if is_named else sample_names.unnamed(given.args)
    if twice := by_order.keys() & given.kwargs.keys():
        raise TypeError(f"'{min(twice)}' is in both args and kwargs")
    return {**by_order, **given.kwargs}


def _notebook_cells() -> dict[str, str]:
    """IPython keeps their code only in `linecache`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name_of = getattr(getattr(shell, "compile", None), "format_code_name", None)
    names = {path: name_of(path) for path in list(linecache.cache)} if name_of else {}
    return {path: " ".join(name) for path, name in names.items() if name}
