"""The example arguments of a call of `torch.onnx.export`, flattened as that exporter flattens them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Iterator

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from .. import values
from ..protocol import Feed
from ..sources.pytorch import calls, nests
from .messages import Leaf

NUMBERS = (bool, int, float)
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass
class _Argument:
    name: str
    is_keyword: bool
    items: list[Any]
    places: list[str]  # of the items
    identities: list[int]  # the `id` of each as it was given
    structure: Any
    is_default: bool = False  # the tracer passes it, and the caller did not
    is_traced: bool = True

    @classmethod
    def of(cls, name: str, value: Any, *, is_keyword: bool, **details: bool) -> _Argument:
        """With copies, as the tracer's run may write to its inputs."""
        items, structure = tree_flatten(value)
        copies = [item.detach().clone() if isinstance(item, torch.Tensor) else item for item in items]
        places = [place for place, _ in nests.leaves(value, name)]
        if len(places) != len(items):
            places = [f"{name}.{position}" for position in range(len(items))]
        return cls(name, is_keyword, copies, places, list(map(id, items)), structure, **details)


class Example:
    """Also the `Binder` of the model that was exported."""

    def __init__(self, model: Any, given: dict[str, Any], is_dynamo: bool) -> None:
        self.names: list[str | None] = []  # of each leaf in a feed; the judge chooses them
        self._given, self._is_dynamo = given, is_dynamo
        parameters = calls.parameters_of(model)
        args, kwargs = _arguments(given, is_dynamo)
        self.parameters = [each.name for each in parameters if each.kind not in VARIADIC]
        named = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        named += [f"args.{place}" for place in range(len(named), len(args))]
        self._arguments = [_Argument.of(name, value, is_keyword=False) for name, value in zip(named, args)]
        if is_dynamo:
            self._arguments += [_Argument.of(name, value, is_keyword=True) for name, value in kwargs.items()]
        else:
            self._arguments += _as_traced(parameters[len(args) :], kwargs)

    def follow(self, captured: Any) -> None:
        """Take the order of keywords from the ExportedProgram."""
        if captured is None:
            return
        in_spec = captured.call_spec.in_spec
        keywords = in_spec.child(1) if hasattr(in_spec, "child") else in_spec.children_specs[1]
        order = list(keywords.context)
        self._arguments.sort(key=lambda argument: order.index(argument.name) if argument.name in order else -1)

    def _places(self) -> Iterator[tuple[_Argument, int]]:
        for argument in self._arguments:
            for position, item in enumerate(argument.items):
                if isinstance(item, (torch.Tensor, *NUMBERS)):
                    yield argument, position

    def leaves(self, store: values.Store) -> list[Leaf]:
        input_names = list(self._given.get("input_names") or ())
        found: list[Leaf] = []
        for number, (argument, position) in enumerate(self._places()):
            item = argument.items[position]
            is_number = isinstance(item, NUMBERS)
            name = None
            if input_names and argument.is_traced and not (is_number and self._is_dynamo):
                name = input_names.pop(0)
            place = argument.places[position]
            asked = (self._given.get("dynamic_axes") or {}).get(name or place) or self._shape_asked(argument)
            tensor = torch.tensor(item, dtype=torch.float64) if type(item) is float else torch.as_tensor(item)
            found.append(
                {
                    "place": place,
                    "name": None if self._is_dynamo else name,
                    "value": calls.save(tensor, store),
                    "tensor": argument.identities[position],
                    "is_number": is_number,
                    "may_be_dropped": is_number or not self._is_dynamo,
                    "axes": _axes(asked, name or f"input_{number}", tensor.ndim),
                }
            )
        return found

    def _shape_asked(self, argument: _Argument) -> Any:
        """Its entry in `dynamic_shapes`, where it is one tensor. The file tells the axes of the others."""
        shapes = self._given.get("dynamic_shapes")
        if not shapes or not argument.structure.is_leaf():
            return None
        if isinstance(shapes, Mapping):
            return shapes.get(argument.name)
        if isinstance(shapes, (list, tuple)) and not argument.is_keyword and len(shapes) == len(self._arguments):
            return next(shape for shape, each in zip(shapes, self._arguments) if each is argument)
        return None

    def tensors(self, feed: Feed) -> dict[str, Any]:
        made = {}
        for name, (argument, position) in zip(self.names, self._places()):
            if name is None:
                continue
            example = argument.items[position]
            made[name] = calls.tensor(feed[name])
            if isinstance(example, torch.Tensor):
                made[name] = made[name].to(example.device)
                if example.is_complex():
                    made[name] = torch.view_as_complex(made[name])
        return made

    def bind(self, tensors: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        items = {argument.name: list(argument.items) for argument in self._arguments}
        fed = set()
        for name, (argument, position) in zip(self.names, self._places()):
            if name is None:
                continue
            fed.add(argument.name)
            example = argument.items[position]
            items[argument.name][position] = tensors[name]
            if isinstance(example, NUMBERS):
                with torch._C.DisableTorchFunction():  # or the recorder would take it for a read of the model's
                    items[argument.name][position] = type(example)(tensors[name].item())
        args, kwargs = [], {}
        for argument in self._arguments:
            value = tree_unflatten(items[argument.name], argument.structure)
            if not argument.is_keyword:
                args.append(value)
            elif argument.name in fed or not argument.is_default:
                kwargs[argument.name] = value
        return tuple(args), kwargs


def _arguments(given: dict[str, Any], is_dynamo: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args, kwargs = given.get("args", ()), given.get("kwargs")
    if getattr(given["model"], "example_inputs", None) and type(given["model"]).__name__ == "ExportedProgram":
        args, kwargs = given["model"].example_inputs
    if is_dynamo and isinstance(args, list):
        args = tuple(args)
    if not isinstance(args, tuple):
        args = (args,)
    has_no_keywords = not kwargs if is_dynamo else kwargs is None
    is_bound_already = "model_args" in given or type(given["model"]).__name__ == "ExportedProgram"
    if has_no_keywords and not is_bound_already and args and isinstance(args[-1], dict):  # the older form of keywords
        return args[:-1], dict(args[-1])
    return args, dict(kwargs or {})


def _as_traced(parameters: list[inspect.Parameter], kwargs: dict[str, Any]) -> Iterator[_Argument]:
    """The tracer goes by the signature: it adds defaults, and loses what is meant for `**kwargs`."""
    for parameter in parameters:
        if parameter.name in kwargs:
            yield _Argument.of(parameter.name, kwargs[parameter.name], is_keyword=True)
        elif parameter.default is not parameter.empty:
            yield _Argument.of(parameter.name, parameter.default, is_keyword=True, is_default=True)
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        for name, value in kwargs.items():
            if all(parameter.name != name for parameter in parameters):
                yield _Argument.of(name, value, is_keyword=True, is_traced=False)


def _axes(asked: Any, name: str, rank: int) -> dict[str, str]:
    """Of an entry in `dynamic_axes` or in `dynamic_shapes`. An axis that is left to the exporter is not among them."""
    if isinstance(asked, (list, tuple)) and all(isinstance(axis, int) for axis in asked):
        asked = {axis: f"{name}_{axis}" for axis in asked}
    if isinstance(asked, (list, tuple)):
        asked = dict(enumerate(asked))
    if not isinstance(asked, Mapping) or not rank:
        return {}
    labels = {axis: getattr(size, "__name__", size) for axis, size in asked.items() if isinstance(axis, int)}
    return {str(axis % rank): label for axis, label in labels.items() if isinstance(label, str)}
