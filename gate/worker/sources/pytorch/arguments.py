"""Between the flat arrays that the judge works on, and the arguments that `forward` really takes."""

from __future__ import annotations

import inspect
import sys
from typing import Any, Protocol, Sequence

import numpy as np
import torch

from ... import sample_names
from ...failures import Misconfigured
from ...protocol import Feed
from . import calls, nests

VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
PLAIN = (bool, int, float, str, type(None))
SLOT = np.zeros(())  # stands for a tensor in a nest that is made from names alone


class Binder(Protocol):
    def tensors(self, feed: Feed) -> dict[str, Any]:
        """Fresh ones, under the feed's names."""

    def bind(self, tensors: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and the keywords to call the model with."""


class Arguments:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.constants: dict[str, Any] = {}  # the config's, by place
        self._template: dict[str, Any] = {}  # the first real sample
        self._complex: set[str] = set()  # a feed has these with a last axis of two, as the file does
        every = calls.parameters_of(model)
        self._kinds = {parameter.kind for parameter in every}
        self._parameters = {each.name: each for each in every if each.kind not in VARIADIC}
        self._required = [name for name, each in self._parameters.items() if each.default is each.empty]

    def flatten(self, sample: dict[str, Any], names: Sequence[str], notes: list[str]) -> dict[str, Any]:
        """A sample's tensors by place. `names` are those of the inputs, where the config has them."""
        heads = list(dict.fromkeys(name.partition(".")[0] for name in names))
        if not any(nests.arrays(value, name) for name, value in sample.items()):  # such as a tokenizer's lists
            sample = {name: _from_lists(value) for name, value in sample.items()}
        sample, extra = self._fit(sample, [*heads, *names])
        if extra:
            notes.append(sample_names.left_out(extra))
        for name in names:  # the config says that it is a tensor
            if name in sample and not nests.arrays(sample[name], name):
                sample[name] = np.asarray(sample[name])
        self._template = self._template or sample
        _require_same_constants(self._template, sample)
        flat = {}
        for name, value in sample.items():
            for place, array in nests.arrays(value, name).items():
                flat[place] = _as_tensor(place, array)
                if flat[place].is_complex():
                    self._complex.add(place)
        return flat

    def _fit(self, sample: dict[str, Any], configured: list[str]) -> tuple[dict[str, Any], list[str]]:
        """Under `forward`'s names where it has none, and without what `forward` does not take."""
        if sample_names.is_unnamed(sample) and not sample.keys() & set(configured):
            return self._named(sample, list(dict.fromkeys(name.partition(".")[0] for name in configured)))
        if not self._parameters and inspect.Parameter.VAR_KEYWORD not in self._kinds:
            return dict(sample), []
        heads = {key: key.partition(".")[0] for key in sample}
        has_required = set(self._required) <= {*heads.values(), *self.constants}
        is_by_name = has_required and any(head in self._parameters for head in heads.values())
        if len(set(heads.values())) <= self._most_by_order() and all(map(nests.is_array, sample.values())):
            is_by_name = False  # a name that `forward` lacks still binds by its order
        extra = [key for key in sample if key not in configured and self._is_extra(heads[key], is_by_name)]
        if len(sample) - len(extra) < max(len(self._required) - len(self.constants), 1):
            extra = []
        kept = {key: value for key, value in sample.items() if key not in extra}
        is_one_dict = len(self._required) == 1 and not has_required and len(kept) > self._most_by_order()
        if is_one_dict and not configured:  # as a SentenceTransformer takes its tokenizer's
            return {self._required[0]: kept}, extra
        return kept, extra

    def _named(self, sample: dict[str, Any], configured: list[str]) -> tuple[dict[str, Any], list[str]]:
        names = configured or list(self._parameters)
        if not names or (not configured and inspect.Parameter.VAR_POSITIONAL in self._kinds):
            return dict(sample), []
        return sample_names.fit(sample, names)

    def _is_extra(self, name: str, is_by_name: bool) -> bool:
        if name in self._required:
            return False
        if name in sample_names.LABELS:  # given them, a model of transformers adds its loss
            return True
        if name in self._parameters:
            return False
        if is_by_name:
            return inspect.Parameter.VAR_KEYWORD not in self._kinds
        return name in sample_names.TARGETS

    def _most_by_order(self) -> int:
        if inspect.Parameter.VAR_POSITIONAL in self._kinds:
            return sys.maxsize
        return len(self._parameters)

    def without_labels(self, batch: dict[str, Any]) -> dict[str, Any]:
        """A DataLoader's tuple ends in its labels, which an optional parameter such as a mask would swallow."""
        if not (sample_names.is_unnamed(batch) and self._required):
            return batch
        return dict(list(batch.items())[: len(self._required)])

    def tensors(self, feed: Feed) -> dict[str, Any]:
        made = calls.tensors(feed, self.model)
        for name in self._complex & made.keys():
            made[name] = torch.view_as_complex(made[name])
        return made

    def bind(self, tensors: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return calls.bind(self.model, self.nested(tensors))

    def nested(self, tensors: dict[str, Any]) -> dict[str, Any]:
        named = {}
        for name, template in self._nests(list(tensors)).items():
            named[name] = self._as_annotated(name, nests.filled(template, name, tensors))
        return named

    def is_flat(self, names: list[str]) -> bool:
        """Whether these tensors are all that the model is called with, one for each argument."""
        templates = self._nests(names)
        return list(templates) == names and all(map(nests.is_array, templates.values()))

    def _nests(self, names: list[str]) -> dict[str, Any]:
        """What the model is called with, with any array in the place of each tensor."""
        own = {place for name, value in self._template.items() for place in nests.arrays(value, name)}
        is_plain = all(map(nests.is_array, self._template.values()))
        if own == set(names) and not is_plain:
            return {**self._template, **nests.from_places(self.constants)}
        places = dict.fromkeys(names, SLOT)
        for name, value in self._template.items():
            if not nests.arrays(value, name):
                places[name] = value
        places.update(self.constants)
        if self._are_places(list(places)):
            return nests.from_places(places)
        return places

    def _are_places(self, names: list[str]) -> bool:
        """A dot may also be only a part of a name, as in the tracer's `input.1`."""
        heads = {name.partition(".")[0] for name in names if "." in name}
        if not heads or heads & set(names):
            return False
        spelled = nests.from_places(dict.fromkeys(names, SLOT))
        if any(isinstance(spelled[head], dict) and all(map(str.isdecimal, spelled[head])) for head in heads):
            return False
        return bool(heads & self._parameters.keys()) or len(names) > self._most_by_order()

    def _as_annotated(self, name: str, value: Any) -> Any:
        """The models of transformers take their keys and values only as a Cache."""
        parameter = self._parameters.get(name)
        wants_cache = parameter is not None and "Cache" in str(parameter.annotation) and "transformers" in sys.modules
        if not (wants_cache and isinstance(value, (list, tuple))):
            return value
        layers = [list(layer.values()) if isinstance(layer, dict) else layer for layer in value]
        if any(len(layer) != 2 for layer in layers):
            return value
        cache = sys.modules["transformers"].DynamicCache()
        for number, (keys, values) in enumerate(layers):
            cache.update(keys, values, number)
        return cache


def _from_lists(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return np.asarray(value)
    return value


def _as_tensor(place: str, array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(array).view(np.int16)).view(torch.bfloat16)
    if array.dtype.kind in "OUS":
        raise Misconfigured(f"input '{place}' is not a numeric tensor, and torch takes no other")
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("=")))


def _require_same_constants(first: dict[str, Any], other: dict[str, Any]) -> None:
    def constants(sample: dict[str, Any]) -> dict[str, Any]:
        found = (pair for name, value in sample.items() for pair in nests.leaves(value, name))
        return {place: leaf for place, leaf in found if isinstance(leaf, PLAIN) and not nests.is_array(leaf)}

    ours, theirs = constants(first), constants(other)
    for place in {**ours, **theirs}:
        one, another = (repr(each[place]) if place in each else "no constant" for each in (ours, theirs))
        if one != another:
            raise Misconfigured(
                f"'{place}' is {one} in the first sample and {another} in a later one, and an export freezes it. "
                "Make it an array, or give each value a model of its own"
            )
