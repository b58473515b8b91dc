"""The rows that a model of tables calls for: each category and gap, and each leaf and threshold of its trees."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.graph import binding, op_kinds
from gate.judge.graph.load import UNREADABLE, Graph
from gate.judge.graph.refs import is_float, is_integer
from gate.judge.inputs import kinds
from gate.judge.inputs.recipes import Recipe, is_free
from gate.judge.inputs.sampler import Sampler
from gate.judge.search import trees
from gate.judge.search.trees import Cell, Limits
from gate.worker import values
from gate.worker.protocol import Column

ENOUGH_ROWS = 64  # to tell a rounded threshold from a wrong comparison
NARROWEST = 1e-5  # of a leaf, relative to its bounds; rounding decides who reaches a narrower one
SAMPLES_OF_A_KIND = 12  # where the number of rows is fixed
ROWS_WITH_A_GAP = 32  # in each column; the rest of the row decides whether a tree asks for it
Row = dict[Cell, Any]  # the other cells may hold anything
T = TypeVar("T")


class Tables:
    def __init__(self, sampler: Sampler, graphs: Sequence[Graph], most_rows: int) -> None:
        """`graphs` are the file, and the original if it is one."""
        self.left_out: list[str] = []
        self._sampler = sampler
        self._graphs = [graph for graph in graphs if any(map(op_kinds.is_tree, graph.nodes))]
        self._most_rows = most_rows
        self._generator = np.random.default_rng(sampler.seed)
        self._pools: dict[Cell, np.ndarray | None] = {}
        self._columns: dict[Cell, Column] = {}
        for name, spec in sampler.open_inputs.items():
            if isinstance(spec.kind, kinds.Table):
                self._columns |= {(name, position): column for position, column in spec.kind.columns.items()}

    def recipes(self) -> Iterator[Recipe]:
        yield from self._of_columns()
        if self._graphs:
            yield from self._of_trees()

    def _of_columns(self) -> Iterator[Recipe]:
        categories = {cell: column["values"] for cell, column in self._columns.items() if "values" in column}
        yield from self._as_recipes("each category", self._side_by_side(categories))
        texts = {cell: self._texts(column["words"]) for cell, column in self._columns.items() if "words" in column}
        yield from self._as_recipes("each word of the vocabulary", self._side_by_side(texts))
        rare: list[Row] = [{cell: each} for cell, column in self._columns.items() for each in column.get("rare", ())]
        yield from self._as_recipes("an unseen category", self._some(rare))
        gaps: list[Row] = [{cell: math.nan} for cell in self._columns if self._allows(cell, math.nan)]
        yield from self._as_recipes("rows with a gap", (gaps * ROWS_WITH_A_GAP)[: max(self._most_rows // 4, len(gaps))])

    def _side_by_side(self, columns: Mapping[Cell, Sequence[Any]]) -> list[Row]:
        """Rows that hold each value of each column."""
        count = max(map(len, columns.values()), default=0)
        return self._some([{cell: own[at % len(own)] for cell, own in columns.items()} for at in range(count)])

    def _texts(self, words: Sequence[str]) -> list[str]:
        starts = range(0, len(words), kinds.WORDS_IN_A_TEXT)
        return [kinds.text_of(words[start : start + kinds.WORDS_IN_A_TEXT], self._generator) for start in starts]

    def _of_trees(self) -> Iterator[Recipe]:
        try:
            found = [trees.of(graph, self._tables_in(graph)) for graph in self._graphs]
        except UNREADABLE:  # the runtime says what is wrong with it
            return
        leaves = {tuple(way.items()): way for each in found for way in each.leaves}
        yield from self._as_recipes(
            "a row for each leaf", [self._row(way) for way in self._some(list(leaves.values()))]
        )
        splits = {(tuple(way.items()), split): (way, split) for each in found for way, split in each.splits}
        rows: dict[str, list[Row | None]] = {kind: [] for kind in ("beside", "round", "on", "0", "NaN", "member")}
        for way, split in self._some([each for each in splits.values() if each[1].column]):
            assert split.column
            numbers = [("0", 0.0), ("NaN", math.nan)]
            if split.column.is_exact and split.members:
                numbers += [("member", member) for member in split.members]
            elif split.column.is_exact and math.isfinite(split.threshold):
                numbers += [("beside", number) for number in trees.beside(split.threshold)]
                numbers.append(("round" if trees.is_round(split.threshold) else "on", split.threshold))
            for kind, number in numbers:
                rows[kind].append(self._row_with(way, split.column.cell, number))
        yield from self._as_recipes("rows at each threshold", rows["round"] + rows["beside"])
        yield from self._as_recipes("rows with each category of each split", self._some(rows["member"]))
        yield from self._as_recipes("rows with 0 at each split", rows["0"])
        yield from self._as_recipes("rows with NaN at each split", rows["NaN"])
        if len(rows["on"]) >= ENOUGH_ROWS:
            yield from self._as_recipes("rows on each threshold", rows["on"], thresholds.ROWS_ON_THRESHOLDS)

    def _tables_in(self, graph: Graph) -> dict[str, list[Cell]]:
        tables = {}
        for ours, theirs in binding.input_names(graph, self._sampler.inputs).items():
            spec = self._sampler.inputs[theirs]
            is_numeric = is_float(spec.dtype) or is_integer(spec.dtype)
            if is_numeric and len(spec.shape) == 2 and isinstance(spec.shape[1], int):
                tables[ours] = [(theirs, position) for position in range(spec.shape[1])]
        return tables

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
        spec = self._sampler.inputs[cell[0]]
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
        spec = self._sampler.inputs[cell[0]]
        if math.isnan(number) and cell[0] in self._sampler.open_inputs and self._sampler.domain.fitted_on is not None:
            return is_float(spec.dtype) and not spec.range and self._columns.get(cell, {}).get("takes_nan", False)
        if (pool := self._pool(cell)) is not None:
            return bool(np.isin(number, pool) or (math.isnan(number) and np.isnan(pool).any()))
        if is_integer(spec.dtype) and not float(number).is_integer():
            return False
        return not spec.range or spec.range[0] <= number <= spec.range[1]

    def _pool(self, cell: Cell) -> np.ndarray | None:
        """The values that a cell may have, where the domain lists them."""
        if cell not in self._pools:
            name = cell[0]
            spec = self._sampler.inputs[name]
            self._pools[cell] = None
            if name not in self._sampler.open_inputs or not is_free(spec):
                seen = [values.load(sample.feed[name])[:, cell[1]] for sample in self._sampler.samples]
                self._pools[cell] = np.unique(np.concatenate([*seen, spec.values or ()]).astype(np.float64))
            elif "values" in self._columns.get(cell, {}):
                self._pools[cell] = np.array(self._columns[cell]["values"], np.float64)
        return self._pools[cell]

    def _as_recipes(self, about: str, found: Sequence[Row | None], least_share: float = 0.0) -> Iterator[Recipe]:
        rows = [row for row in found if row]
        if not rows:
            return
        first = self._sampler.accepted[0]
        recipe = Recipe(first, about=about, is_table=True, least_share=least_share)
        axis = self._sampler.inputs[next(iter(rows[0]))[0]].shape[0]
        if isinstance(axis, str) and axis in self._sampler.choices.free:
            yield from self._with_rows(replace(recipe, sizes=first | {axis: len(rows)}), rows)
            return
        count = max(1, first[axis] if isinstance(axis, str) else axis)
        if len(rows) > count * SAMPLES_OF_A_KIND:
            self.left_out.append(f"most of the {about.removeprefix('a ')}, as a sample has only {count}")
        if least_share and count < ENOUGH_ROWS:
            return
        for start in range(0, min(len(rows), count * SAMPLES_OF_A_KIND), count):
            yield from self._with_rows(recipe, rows[start : start + count])

    def _with_rows(self, recipe: Recipe, rows: Sequence[Row]) -> Iterator[Recipe]:
        """Plain rows with these cells set. Nothing where that many rows are out of the domain."""
        plain = self._sampler.following(recipe)
        if plain is None:
            return
        arrays = {name: np.array(values.load(ref)) for name, ref in plain.items() if self._sampler.inputs[name].shape}
        for position, row in enumerate(rows):
            for (name, column), value in row.items():
                kinds.as_rows(arrays[name])[position, column] = value
        yield replace(recipe, arrays=arrays)
