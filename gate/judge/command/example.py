"""From the arguments of an exporter's call, and the file that it wrote, to a domain of inputs."""

import itertools
import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

import onnx

from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import cast, dtype_of, is_same_kind, shape_of
from gate.judge.inputs import real
from gate.judge.inputs.sizes import Bound, axes_of
from gate.judge.stop import Stop
from gate.model import axes as arithmetic
from gate.model.plan import Input
from gate.worker.command.messages import AxisBound, Leaf
from gate.worker.protocol import Feed

MOST_PAIRINGS = 64


def feed_names(leaves: Sequence[Leaf], graph: Graph) -> list[str | None]:
    """For each leaf its input in the file. A tensor that the file lacks keeps a name, to be varied like the others."""
    paired = {number: leaf["name"] for number, leaf in enumerate(leaves) if leaf["name"] in graph.inputs}
    left = [name for name in graph.inputs if name not in paired.values()]
    # The tracer renames an input that is also an output, so a leaf whose name is missing may still be there.
    free = [number for number in range(len(leaves)) if number not in paired]
    paired |= _only_pairing(leaves, free, left, graph)
    names: list[str | None] = []
    for number, leaf in enumerate(leaves):
        name = paired.get(number)
        if name is None and not leaf["is_number"]:
            name = leaf["name"] or leaf["place"]
            while name in graph.inputs or name in names:
                name += "_"
        names.append(name)
    return names


def _only_pairing(leaves: Sequence[Leaf], free: list[int], inputs: list[str], graph: Graph) -> dict[int, str]:
    if len(free) == len(inputs):
        return dict(zip(free, inputs, strict=True))
    found = list(itertools.islice(_pairings(leaves, free, inputs, graph), MOST_PAIRINGS))

    def hints(pairing: dict[int, str]) -> int:
        return sum(_is_named_after(name, number, leaves[number]) for number, name in pairing.items())

    most = max(map(hints, found), default=0)
    best = [pairing for pairing in found if hints(pairing) == most]
    if len(best) == 1:
        return best[0]
    places = ", ".join(leaves[number]["place"] for number in free) or "nothing else"
    message = f"the file's inputs {', '.join(inputs)} cannot be paired with the example, which has {places}"
    raise Stop("export", f"{message}. Give input_names for all arguments, and export with the weights", "error")


def _pairings(leaves: Sequence[Leaf], free: list[int], inputs: list[str], graph: Graph) -> Iterator[dict[int, str]]:
    """Exporters drop inputs, and keep the order of the rest."""
    if len(free) < len(inputs):
        return
    if not free:
        yield {}
        return
    number, *rest = free
    if inputs and fits(leaves[number], graph.inputs[inputs[0]]):
        for pairing in _pairings(leaves, rest, inputs[1:], graph):
            yield {number: inputs[0], **pairing}
    if leaves[number]["may_be_dropped"]:
        yield from _pairings(leaves, rest, inputs, graph)


def fits(leaf: Leaf, declared: onnx.TypeProto) -> bool:
    dtype, have = binding.declared_dtype(declared) or "", dtype_of(leaf["value"])
    if dtype != have and not is_same_kind(dtype, have):
        return False
    sizes = [dim.dim_value for dim in declared.tensor_type.shape.dim]
    if leaf["is_number"]:
        return math.prod(sizes) == 1
    shape = shape_of(leaf["value"]) or ()
    return len(sizes) == len(shape) and all(fixed in (0, size) for fixed, size in zip(sizes, shape, strict=True))


def _is_named_after(name: str, number: int, leaf: Leaf) -> bool:
    """The tracer calls an input `x.1` after its variable, or `onnx::Add_2` after its position."""
    return name.partition(".")[0] == leaf["place"] or bool(re.fullmatch(rf"(\w+::\w+_)?{number}", name))


def feed(leaves: Sequence[Leaf], names: Sequence[str | None], graph: Graph, *, lenient: bool) -> Feed:
    """Python's numbers, and a table's columns, take the width that the file has for them."""
    made = {}
    for leaf, name in zip(leaves, names, strict=True):
        if name is None:
            continue
        made[name] = leaf["value"]
        if name in graph.inputs and (lenient or leaf["is_number"]):
            dtype = binding.declared_dtype(graph.inputs[name]) or ""
            if is_same_kind(dtype, dtype_of(leaf["value"])):
                made[name] = cast(leaf["value"], dtype, graph.store)
    return made


def inputs(leaves: Sequence[Leaf], names: Sequence[str | None], example: Feed, graph: Graph) -> dict[str, Input]:
    """An axis is dynamic where the file or the call says so. The file knows best which of them are one."""
    labels = {name: _labels(leaf, name, graph) for leaf, name in zip(leaves, names, strict=True) if name}
    shapes = {name: shape_of(ref) or () for name, ref in example.items()}
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        for position, label in labels[name].items():
            sizes.setdefault(label, shape[position])
    found = {}
    for name, shape in shapes.items():
        axes = [_axis(labels[name].get(position), size, sizes) for position, size in enumerate(shape)]
        found[name] = Input(tuple(axes), dtype_of(example[name]))
    return found


def with_sums(inputs: Mapping[str, Input], example: Feed, dims: Container[str]) -> dict[str, Input]:
    """A mask over a cache and the new tokens is as long as both, though the call gives its length a name of its own."""
    sizes = real.sizes_of(example, {name: axes_of(spec) for name, spec in inputs.items()})
    found = dict(inputs)
    for name, spec in inputs.items():
        own = spec.shape[-1] if len(spec.shape) > 1 and "mask" in name.lower() else None
        others = {axis for other, each in inputs.items() if other != name for axis in each.shape[1:]}
        if not (isinstance(own, str) and own.isidentifier()) or own in others or own in dims:
            continue
        parts = [axis for axis in sizes if axis in others and axis.isidentifier()]
        sums = [pair for pair in itertools.combinations(parts, 2) if sizes[pair[0]] + sizes[pair[1]] == sizes[own]]
        if len(sums) == 1:
            found[name] = replace(spec, shape=(*spec.shape[:-1], " + ".join(sums[0])))
    return found


def _labels(leaf: Leaf, name: str, graph: Graph) -> dict[int, str]:
    labels = {int(position): label for position, label in leaf["axes"].items()}
    if name not in graph.inputs:
        return labels
    dims = graph.inputs[name].tensor_type.shape.dim
    for position, dim in enumerate(dims[: len(shape_of(leaf["value"]) or ())]):
        if dim.dim_param:
            labels[position] = dim.dim_param
        elif not dim.HasField("dim_value"):
            labels.setdefault(position, "batch" if position == 0 else f"{name}_{position}")
    return labels


def _axis(label: str | None, size: int, sizes: Mapping[str, int]) -> int | str:
    """People give one name to axes of different sizes, and write anything as a name."""
    if label is None:
        return size
    if sizes[label] == size and (label.isidentifier() or _derived_size(label, sizes) == size):
        return label
    name = re.sub(r"\W+", "_", label).strip("_")
    if not name.isidentifier():
        name = f"axis_{name}"
    return f"{name}_{size}"


def _derived_size(label: str, sizes: Mapping[str, int]) -> int | None:
    """The value of a label such as `past + length` or `2*height`; None for any other."""
    operands = arithmetic.operands(label)
    if not operands or not sizes.keys() >= set(operands):
        return None
    try:
        return arithmetic.size(label, sizes)
    except ZeroDivisionError:
        return None


def bounds(
    asked: Sequence[Mapping[str, AxisBound]],
    leaves: Sequence[Leaf],
    names: Sequence[str | None],
    inputs: Mapping[str, Input],
) -> dict[str, Bound]:
    """By axis. Past the bounds that the call gives one, the file need not be right."""
    tensors = [(leaf, name) for leaf, name in zip(leaves, names, strict=True) if not leaf["is_number"]]
    found = {}
    for (leaf, name), own in zip(tensors, asked, strict=True) if len(asked) == len(tensors) else ():
        for position, bound in own.items():
            if name and isinstance(axis := inputs[name].shape[int(position)], str):
                found[axis] = Bound((shape_of(leaf["value"]) or ())[int(position)], **bound)
    return found


def with_config(
    inputs: Mapping[str, Input], configured: Mapping[str, Input], aliases: Mapping[str, str]
) -> dict[str, Input]:
    """With what `inputs` in the config says of them, under their names or under these `aliases`. Raises Stop."""
    merged = dict(inputs)
    for written, spec in configured.items():
        name = written if written in inputs else aliases.get(written, "")
        if name not in inputs:  # it may be for another of the command's files
            continue
        own = inputs[name]
        shape = own.shape if "shape" in spec.unsaid else spec.shape
        if len(shape) != len(own.shape) or ("dtype" not in spec.unsaid and spec.dtype != own.dtype):
            message = f"inputs.{written} does not fit the export, where it is {own.dtype} {list(own.shape)}"
            raise Stop("build", message, "error")
        merged[name] = replace(spec, shape=shape, dtype=own.dtype)
    return merged
