"""Whether the domain can reach values that were made up for one op."""

import numpy as np

from gate.judge.decide.observation import Reach
from gate.judge.execute.original import Given
from gate.judge.graph import binding, intervals, op_kinds
from gate.judge.graph.intervals import Interval
from gate.judge.graph.refs import dtype_of, is_float
from gate.judge.inputs import kinds
from gate.judge.inputs.sampler import Sampler
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.replay import Replay
from gate.worker import values


class OpDomain:
    """What the inputs of one op can be."""

    def __init__(self, again: Replay) -> None:
        self._again = again
        aligned = again.aligned
        graph, sampler = aligned.alignment.graph, aligned.stage.sampler
        names = binding.input_names(aligned.stage.graph, aligned.sample.feed)
        self._intervals = {name: interval_of(aligned, name) for name in again.given}
        self._open = graph.made_from(ours for ours, theirs in names.items() if theirs in open_floats(sampler))

    def clipped(self, given: Given) -> Given:
        """The values, moved into the bounds that the domain provably keeps. Those within them stay the same objects."""
        store = self._again.aligned.alignment.graph.store
        found = dict(given)
        for name, tensor in self._again.given.items():
            array = values.load(found.get(tensor))
            if array is None or array.dtype.kind == "O":
                continue
            numbers = array.astype(np.float64)
            low, high, _ = self._intervals[name]
            if ((numbers < low) | (numbers > high)).any():
                found[tensor] = store.save(np.clip(numbers, low, high).astype(array.dtype))
        return found

    @property
    def reach(self) -> Reach:
        """For values within those bounds.

        A function of single floats that follow from unbounded inputs is taken to meet them all, unless something on
        their way ties them down. Of any other op it is not known: its inputs may depend on each other.
        """
        aligned, region = self._again.aligned, self._again.region
        if len(self._intervals) != 1 or not _is_elementwise(aligned, region.nodes):
            return "unknown"
        ((name, interval),) = self._intervals.items()
        is_free = is_float(dtype_of(aligned.alignment.fed[name])) and name in self._open and interval.is_filled
        return "reachable" if is_free else "unknown"


def _is_elementwise(aligned: Aligned, nodes: list[int]) -> bool:
    graph = aligned.alignment.graph
    types = [graph.nodes[index].op_type for index in aligned.variation.computing_nodes(nodes)]
    return all(op_type in op_kinds.ELEMENTWISE for op_type in types)


def interval_of(aligned: Aligned, name: str) -> Interval:
    """The bounds within which the domain provably keeps a tensor."""
    names = binding.input_names(aligned.stage.graph, aligned.sample.feed)
    inputs = {ours: _of_input(aligned.stage.sampler, theirs) for ours, theirs in names.items()}
    return intervals.of(aligned.alignment.graph, name, aligned.alignment.fed, inputs)


def _of_input(sampler: Sampler, name: str) -> Interval:
    spec = sampler.inputs.get(name)
    if spec is None or spec.dtype == "string":
        return intervals.ANYTHING
    if name in sampler.open_inputs:
        listed = spec.value if spec.value is not None else spec.values or spec.range
        if isinstance(spec.kind, (kinds.Padding, kinds.Flags)):
            listed = (0, 1)
        return Interval(is_filled=True) if listed is None else intervals.around(np.array(listed))
    arrays = [values.load(sample.feed[name]) for sample in sampler.samples]
    if not sampler.has_real or not all(isinstance(array, np.ndarray) for array in arrays):
        return intervals.ANYTHING
    return intervals.hull([intervals.around(array) for array in arrays])


def open_floats(sampler: Sampler) -> list[str]:
    """The float inputs that nothing bounds."""
    inputs = sampler.open_inputs.items()
    floats = {name: spec for name, spec in inputs if is_float(spec.dtype) and name not in sampler.fixed}
    return [name for name, spec in floats.items() if spec.kind.patterns and not (spec.range or spec.values)]


def reachable_rows(sampler: Sampler, name: str | None, rows: np.ndarray) -> np.ndarray:
    """Of a table that the input `name` indexes. None is an index that the model computes, a position or an expert."""
    if name is None:
        return rows if sampler.open_axes or open_floats(sampler) else rows[:0]
    spec = sampler.inputs[name]
    if sampler.has_real or name in sampler.fixed:
        seen = np.concatenate([values.load(sample.feed[name]).reshape(-1) for sample in sampler.samples])
        return rows[np.isin(rows, seen)]
    if spec.values:
        return rows[np.isin(rows, spec.values)]
    if spec.range:
        return rows[(rows >= spec.range[0]) & (rows <= spec.range[1])]
    return rows
