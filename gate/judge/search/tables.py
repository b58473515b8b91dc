"""The rows that the trees of a file call for, as samples within the domain."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.graph import op_kinds
from gate.judge.graph.load import UNREADABLE, Graph
from gate.judge.graph.refs import is_float, is_integer
from gate.judge.inputs.recipes import Recipe, is_free
from gate.judge.inputs.sampler import Sampler
from gate.judge.search import trees
from gate.judge.search.trees import Cell, Limits, Row
from gate.worker import values

ENOUGH_ROWS = 64  # to tell a rounded threshold from a wrong comparison
NARROWEST = 1e-5  # of a leaf, relative to its bounds; rounding decides who reaches a narrower one
SAMPLES_OF_A_KIND = 12  # where the number of rows is fixed
T = TypeVar("T")


class Tables:
    def __init__(
        self, sampler: Sampler, graph: Graph, names: Mapping[str, str], most_rows: int, *, knows_nan: bool
    ) -> None:
        """`names` has the sample's names for the graph's inputs. `knows_nan`: the original is made for it."""
        self._knows_nan = knows_nan
        self.left_out: list[str] = []
        self._sampler = sampler
        self._graph = graph
        self._names = names
        self._most_rows = most_rows
        self._generator = np.random.default_rng(sampler.seed)
        self._pools: dict[Cell, np.ndarray | None] = {}
        self._widths: dict[str, int] = {}
        for name, theirs in names.items():
            spec = sampler.inputs[theirs]
            is_numeric = is_float(spec.dtype) or is_integer(spec.dtype)
            if is_numeric and len(spec.shape) == 2 and isinstance(spec.shape[1], int):
                self._widths[name] = spec.shape[1]

    def recipes(self) -> Iterator[Recipe]:
        if not any(map(op_kinds.is_tree, self._graph.nodes)):
            return
        try:
            found = trees.of(self._graph, self._widths)
        except UNREADABLE:  # the runtime says what is wrong with it
            return
        yield from self._as_recipes("a row for each leaf", [self._row(way) for way in self._some(found.leaves)])
        splits = [(way, split) for way, split in found.splits if split.column and math.isfinite(split.threshold)]
        rows: dict[str, list[Row | None]] = {kind: [] for kind in ("beside", "round", "on", "0", "NaN")}
        for way, split in self._some(splits):
            assert split.column
            numbers = [("0", 0.0), ("NaN", math.nan)]
            if split.column.is_exact:
                numbers += [("beside", number) for number in trees.beside(split.threshold)]
                numbers.append(("round" if trees.is_round(split.threshold) else "on", split.threshold))
            for kind, number in numbers:
                rows[kind].append(self._row_with(way, split.column.cell, number))
        yield from self._as_recipes("rows at each threshold", rows["round"] + rows["beside"])
        yield from self._as_recipes("rows with 0 at each split", rows["0"])
        is_unusual = not (self._knows_nan or self._sampler.has_real or trees.route_nan(self._graph))
        for recipe in self._as_recipes("rows with NaN at each split", rows["NaN"]):
            yield replace(recipe, is_unusual=is_unusual)
        if len(rows["on"]) >= ENOUGH_ROWS:
            yield from self._as_recipes("rows on each threshold", rows["on"], thresholds.ROWS_ON_THRESHOLDS)

    def _some(self, items: list[T]) -> list[T]:
        if len(items) <= self._most_rows:
            return items
        self.left_out.append(f"all but {self._most_rows:,} of {len(items):,} leaves or splits")
        return [items[position] for position in self._generator.choice(len(items), self._most_rows, replace=False)]

    def _row(self, way: Mapping[Cell, Limits]) -> Row | None:
        """None where the domain has no such row."""
        row = {}
        for cell, limits in way.items():
            number = self._number(cell, limits)
            if number is None:
                return None
            row[cell] = number
        return row

    def _row_with(self, way: Mapping[Cell, Limits], cell: Cell, number: float) -> Row | None:
        row = self._row({each: limits for each, limits in way.items() if each != cell})
        if row is None or not self._allows(cell, number):
            return None
        return row | {cell: number}

    def _number(self, cell: Cell, limits: Limits) -> float | None:
        spec = self._sampler.inputs[self._names[cell[0]]]
        if (pool := self._pool(cell)) is not None:
            fitting = pool == limits.equal if limits.equal is not None else (pool > limits.low) & (pool < limits.high)
            return float(self._generator.choice(pool[fitting])) if fitting.any() else None
        if spec.range:
            limits = limits._replace(low=max(limits.low, spec.range[0]), high=min(limits.high, spec.range[1]))
        number = trees.inside(limits)
        if is_integer(spec.dtype):
            number = round(number)
        is_wide = limits.equal is not None or limits.high - limits.low > NARROWEST * abs(number)
        return number if is_wide and self._allows(cell, number) else None

    def _allows(self, cell: Cell, number: float) -> bool:
        spec = self._sampler.inputs[self._names[cell[0]]]
        if (pool := self._pool(cell)) is not None:
            return bool(np.isin(number, pool) or (math.isnan(number) and np.isnan(pool).any()))
        if is_integer(spec.dtype) and not float(number).is_integer():
            return False
        return not spec.range or spec.range[0] <= number <= spec.range[1]

    def _pool(self, cell: Cell) -> np.ndarray | None:
        """The values that a cell may have, where the domain lists them."""
        if cell not in self._pools:
            name = self._names[cell[0]]
            spec = self._sampler.inputs[name]
            self._pools[cell] = None
            if name not in self._sampler.open_inputs or not is_free(name, spec):
                seen = [values.load(sample.feed[name])[:, cell[1]] for sample in self._sampler.samples]
                self._pools[cell] = np.unique(np.concatenate([*seen, spec.values or ()]).astype(np.float64))
        return self._pools[cell]

    def _as_recipes(self, about: str, found: Sequence[Row | None], least_share: float = 0.0) -> Iterator[Recipe]:
        rows = [row for row in found if row]
        if not rows:
            return
        first = self._sampler.accepted[0]
        recipe = Recipe(first, about=about, is_table=True, least_share=least_share)
        axis = self._sampler.inputs[self._names[next(iter(self._widths))]].shape[0]
        if isinstance(axis, str) and axis in self._sampler.choices.free:
            yield replace(recipe, sizes=first | {axis: len(rows)}, arrays=self._arrays(rows))
            return
        count = max(1, first[axis] if isinstance(axis, str) else axis)
        if len(rows) > count * SAMPLES_OF_A_KIND:
            self.left_out.append(f"most of the {about.removeprefix('a ')}, as a sample has only {count}")
        if least_share and count < ENOUGH_ROWS:
            return
        for start in range(0, min(len(rows), count * SAMPLES_OF_A_KIND), count):
            yield replace(recipe, arrays=self._arrays(rows[start : start + count]))

    def _arrays(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        arrays = {}
        for name, width in self._widths.items():
            plain = values.load(self._sampler.samples[0].feed[self._names[name]])
            arrays[name] = np.resize(plain, (len(rows), width))
        for position, row in enumerate(rows):
            for (name, column), number in row.items():
                arrays[name][position, column] = number
        return {self._names[name]: array for name, array in arrays.items()}
