"""Samples that the user gives, as the model's inputs."""

import re
from collections.abc import Mapping

from gate.judge.graph import binding
from gate.judge.graph.refs import Shape, cast, dtype_of, is_float, is_integer, is_same_kind, shape_of
from gate.judge.inputs.sizes import Sizes
from gate.judge.stop import Stop
from gate.model.plan import Input
from gate.worker import values
from gate.worker.pairing import pair_names
from gate.worker.protocol import Axes, Feed, Ref

WITHOUT_TYPES = (".csv", ".tsv")  # a column of whole numbers may be meant as floats


def conform(label: str, feed: Feed, inputs: Mapping[str, Input], store: values.Store, who: str = "'inputs'") -> Feed:
    """The sample under the names, and with the dtypes, that `inputs` gives. `who` has said those. Raises Stop."""
    if not inputs:
        return feed
    paired = pair_names(inputs, feed)
    if paired is None:
        message = f"{label} has {', '.join(feed)}, but {who} names {', '.join(inputs)}"
        if len(feed) == len(inputs):
            message += f". {binding.AMBIGUOUS}"
        raise Stop("build", message, "error")
    for name, spec in inputs.items():
        shape = shape_of(feed[paired[name]]) or ()
        if not fits(shape, spec):
            message = f"in {label}, '{name}' has shape {list(shape)}, but {who} says {list(spec.shape)}"
            raise Stop("build", message, "error")
        have = dtype_of(feed[paired[name]])
        is_untyped = label.lower().endswith(WITHOUT_TYPES) and is_integer(have) and is_float(spec.dtype)
        if not (have == spec.dtype or is_same_kind(have, spec.dtype) or is_untyped):
            raise Stop("build", f"in {label}, '{name}' is {have}, but its dtype under {who} is {spec.dtype}", "error")
    return {name: _as_type(feed[paired[name]], spec.dtype, store) for name, spec in inputs.items()}


def _as_type(ref: Ref, dtype: str, store: values.Store) -> Ref:
    return ref if dtype_of(ref) == dtype else cast(ref, dtype, store)


def in_one_order(given: list[tuple[str, Feed]]) -> list[tuple[str, Feed]]:
    """Names that bind by order must bind alike in every sample."""
    if not given or any(feed.keys() != given[0][1].keys() for _, feed in given):
        return given
    return [(label, {name: feed[name] for name in given[0][1]}) for label, feed in given]


def fits(shape: Shape, spec: Input) -> bool:
    if len(shape) != len(spec.shape):
        return False
    return all(isinstance(axis, str) or axis == size for axis, size in zip(spec.shape, shape, strict=True))


def inputs_of(feeds: list[Feed]) -> dict[str, Input]:
    """Axes that vary are dynamic, and those that vary together are one."""
    if any(feed.keys() != feeds[0].keys() for feed in feeds):
        raise Stop("build", "the samples do not all have the same names", "error")
    axis_names: dict[tuple[int, ...], str] = {}  # by the sizes that an axis has in the samples
    inputs = {}
    for name, ref in feeds[0].items():
        shapes = [shape_of(feed[name]) or () for feed in feeds]
        if len(set(map(len, shapes))) > 1:
            raise Stop("build", f"'{name}' does not have the same rank in all samples", "error")
        shape: list[int | str] = []
        for position, sizes in enumerate(zip(*shapes, strict=True)):
            if len(set(sizes)) == 1:
                shape.append(sizes[0])
            else:
                shape.append(axis_names.setdefault(sizes, f"{_identifier(name)}_{position}"))
        inputs[name] = Input(tuple(shape), dtype_of(ref) or "float32")
    return inputs


def _identifier(name: str) -> str:
    stem = re.sub(r"\W", "_", name)
    return stem if stem.isidentifier() else f"input{stem}"


def sizes_of(feed: Feed, axes: Axes) -> Sizes:
    sizes = {}
    for name, ref in feed.items():
        for axis, size in zip(axes.get(name, ()), shape_of(ref) or (), strict=False):
            if axis:
                sizes[axis] = size
    return sizes
