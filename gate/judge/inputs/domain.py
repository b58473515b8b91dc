"""What is said of a model's inputs, by the config, the source and an exporter's call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gate.judge.graph.refs import is_float, is_integer, shape_of
from gate.judge.inputs import real, sizes
from gate.judge.inputs.sizes import Bound, Sizes
from gate.judge.stop import Stop
from gate.model import axes as arithmetic
from gate.model.plan import Input
from gate.worker import values
from gate.worker.protocol import Column, Feed


@dataclass(frozen=True)
class Domain:
    configured: Mapping[str, Input]
    declared: Mapping[str, Input]  # by the source or the file
    dims: Mapping[str, tuple[int, ...]]
    given: Sequence[tuple[str, Feed]]  # the real samples, with their labels
    example: Feed | None = None  # of an exporter's call: one point of the domain
    settings: frozenset[str] = frozenset()  # the inputs that are Python numbers in that call, and stay as they are
    bounds: Mapping[str, Bound] = field(default_factory=dict)  # by axis
    fitted_on: Sequence[Column] | None = None  # for a model of tables
    image_size: Sequence[int] = ()

    def inputs(self, given: Sequence[Feed]) -> dict[str, Input]:
        """`given` are the real samples, under the names of the config."""
        configured, declared = self.configured, sizes.untied(self.declared, self.dims)
        if configured:
            only_adds_detail = configured.keys() <= declared.keys() and not given
            return {**declared, **configured} if only_adds_detail else dict(configured)
        if not given or (self.dims and declared.keys() == given[0].keys()):  # `dims` names the declared axes
            return dict(declared)
        return real.inputs_of(list(given))

    def require_operands(self, choices: sizes.Choices) -> None:
        """Raises Stop for an axis such as `past + length` that names one which no input has."""
        for name, spec in self.configured.items():
            for axis in filter(None, sizes.axes_of(spec)):
                unknown = [operand for operand in arithmetic.operands(axis) if operand not in choices.axes]
                if unknown and axis not in self.dims:
                    message = f"'{name}' has the axis '{axis}', but no input has an axis '{unknown[0]}'"
                    raise Stop("build", message, "error")

    def natural_sizes(self, inputs: Mapping[str, Input]) -> Sizes:
        """Of the last two axes of an image, where the model says what it was made for."""
        found: Sizes = {}
        for spec in inputs.values():
            if len(spec.shape) >= 4:
                pairs = zip(spec.shape[-2:], self.image_size, strict=False)
                found |= {axis: size for axis, size in pairs if isinstance(axis, str)}
        return found

    def columns(self, inputs: Mapping[str, Input]) -> dict[str, dict[int, Column]]:
        """For each input, what the model tells of its columns."""
        cells = []
        for name, spec in inputs.items():
            widths = [axis for axis in spec.shape[1:] if isinstance(axis, int)]
            if not spec.shape or len(widths) < len(spec.shape) - 1:
                return {}
            cells += [(name, position) for position in range(math.prod(widths))]
        found: dict[str, dict[int, Column]] = {}
        for column in self.fitted_on or ():
            if (column.get("name"), 0) in cells:
                name, position = column["name"], 0
            elif column["position"] < len(cells):
                name, position = cells[column["position"]]
            else:
                continue
            if _fits(column, inputs[name]):
                found.setdefault(name, {})[position] = column
        return found


def _fits(column: Column, spec: Input) -> bool:
    """Whether the input can hold that column's values, and the config leaves them open."""
    is_text = "words" in column or isinstance(next(iter(column.get("values", ())), None), str)
    is_numeric = is_float(spec.dtype) or is_integer(spec.dtype)
    has_the_type = spec.dtype == "string" if is_text else is_numeric
    return has_the_type and spec.value is None and not spec.values


def contains(inputs: Mapping[str, Input], feed: Feed) -> bool:
    """Whether the sample is within what the config says of each input."""
    for name, spec in inputs.items():
        if not real.fits(shape_of(feed[name]) or (), spec):
            return False
        array = values.load(feed[name])
        if spec.range and not ((array >= spec.range[0]) & (array <= spec.range[1])).all():
            return False
        if spec.values and not np.isin(array, spec.values).all():
            return False
        if spec.value is not None and not (array.reshape(-1) == np.reshape(spec.value, -1)).all():
            return False
    return True
