"""A symbol with its parameters: run it, and write down its ops."""

from __future__ import annotations

import ast
import json
import re
from typing import Any, Iterable

import mxnet as mx

from ... import values
from ...failures import Misconfigured
from ...mxnet_calls import forward, to_mxnet
from ...pairing import pair_names
from ...protocol import DeclaredInput, Feed, Json
from ...recording import Recording
from .. import dynamic_axis_name
from . import watcher

RANDOM = re.compile(r"_random_|_sample_|_shuffle|_npi_(uniform|normal|choice|multinomial)")
VIEWS = {"Reshape", "Flatten", "expand_dims", "squeeze", "_copy", "BlockGrad"}
MOST_NAMES = 8  # in one message
DTYPES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")  # by MXNet's number


class Network:
    def __init__(self, symbol: Any, params: dict[str, Any]) -> None:
        self.symbol, self.variables = symbol, symbol.list_inputs()
        named = {re.sub(r"^(arg|aux):", "", name): value for name, value in params.items()}
        self.params = {name: to_mxnet(named[name]) for name in self.variables if name in named}

    def free(self) -> list[str]:
        """The variables that a sample must fill. A loss layer's label is not read in inference."""
        return [
            name for name in dict.fromkeys(self.variables) if name not in self.params and not name.endswith("_label")
        ]

    def declared_inputs(self) -> dict[str, DeclaredInput]:
        """Nothing, unless every one has a shape. A size of 0 is one that is not known."""
        attributes = self.symbol.attr_dict()
        declared: dict[str, DeclaredInput] = {}
        for name in self.free():
            own = attributes.get(name, {})
            if "__shape__" not in own:
                return {}
            sizes = enumerate(ast.literal_eval(own["__shape__"]))
            shape = [size if size > 0 else dynamic_axis_name(name, axis) for axis, size in sizes]
            declared[name] = {"shape": shape, "dtype": DTYPES[int(own.get("__dtype__", 0))]}
        return declared

    def bind(self, given: Iterable[str]) -> dict[str, str]:
        """Each variable that a sample fills, to the sample's name for it; in the symbol's order."""
        names, free = list(given), self.free()
        # With all free variables named, the sample may also give a label or replace a parameter.
        wanted = free
        if set(free) <= set(names):
            wanted = [name for name in self.variables if name in names]
        paired = pair_names(wanted, names)
        if paired is None:
            missing = [name for name in free if name not in names]
            if len(missing) > MOST_NAMES:
                missing = [*missing[:MOST_NAMES], "..."]
            raise Misconfigured(
                f"the symbol needs {', '.join(missing)}, found neither in its "
                f"parameters nor among the inputs ({', '.join(names) or 'none'})"
            )
        return paired

    def run(self, arrays: dict[str, Any], symbol: Any = None) -> list[Any]:
        known = {**self.params, **{ours: to_mxnet(arrays[theirs]) for ours, theirs in self.bind(arrays).items()}}
        if labels := [name for name in self.variables if name not in known]:
            shapes = self.symbol.infer_shape(**{name: value.shape for name, value in known.items()})[0]
            found = zip(self.symbol.list_arguments(), shapes)
            known.update({name: mx.nd.zeros(shape) for name, shape in found if name in labels})
        if symbol is None:
            symbol = self.symbol
        return forward(symbol, known, fuse=False)

    def record(self, feed: Feed, recording: Recording, store: values.Store) -> None:
        internals = self.symbol.get_internals()
        graph = json.loads(internals.tojson())
        nodes, entries = graph["nodes"], [(node, index) for node, index, *_ in graph["heads"]]
        arrays = self.run({name: values.load(ref) for name, ref in feed.items()}, internals)
        recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
        bound, names, sources = self.bind(feed), exported_names(nodes), watcher.sources(nodes)
        heads = [(node, index) for node, index, *_ in json.loads(self.symbol.tojson())["heads"]]
        tensors: dict[tuple[int, int], int] = {}
        made: dict[int, list[int]] = {}
        for (node, index), label, array in zip(entries, internals.list_outputs(), arrays):
            if nodes[node]["op"] != "null":
                hint = names[node]
                if index or label.endswith("_output0"):  # the exporter numbers the outputs of an op that has several
                    hint += str(index)
                tensors[node, index] = recording.tensor(store.save(array), hint)
                made.setdefault(node, []).append(tensors[node, index])
            elif nodes[node]["name"] in bound:
                tensors[node, index] = recording.inputs[bound[nodes[node]["name"]]]
            elif (node, index) in heads:
                tensors[node, index] = recording.tensor(store.save(array))
        for node, outputs in made.items():
            reads = [(producer, index) for producer, index, *_ in nodes[node]["inputs"]]
            inputs = [tensors[entry] for entry in reads if entry in tensors]
            is_view = nodes[node]["op"] in VIEWS
            recording.op(sources[node], inputs, outputs, random=_is_random(nodes[node]), view=is_view)
        recording.outputs = [tensors[entry] for entry in heads]


def exported_names(nodes: list[Json]) -> list[str]:
    """The exporter renames a node whose name it has met before."""
    names, seen = [], set()
    for index, node in enumerate(nodes):
        name = node["name"]
        if name in seen:
            names.append(f"idx_{index}_{name}")
        else:
            names.append(name)
        seen.add(name)
    return names


def _is_random(node: Json) -> bool:
    if node["op"] == "Dropout":
        return bool(node.get("attrs", {}).get("mode") == "always")
    return bool(RANDOM.match(node["op"]))
