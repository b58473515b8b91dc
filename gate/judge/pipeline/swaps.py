"""A file that computes the right things under the wrong names. That is one fault, and no op's."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gate.judge.execute.runner import Run, Runner
from gate.judge.graph import binding
from gate.judge.graph.refs import dtype_of, is_same_kind, shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import compare
from gate.judge.observe import outputs
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import Stage
from gate.worker import values

MOST_PERMUTED = 4  # of more inputs, only the file's own order and exchanges of two are tried
MOST_ORDERS = 50
Exchange = Mapping[str, str]  # each name in a sample, to the name of the array that takes its place


def of_outputs(stage: Stage, outcomes: Sequence[Outcome]) -> str | None:
    """What to say, where each wrong output is right as another of the wrong ones."""
    if any(outcome.failure for outcome in outcomes):
        return None
    places = range(len(stage.outputs))
    wrong = [place for place in places if _mostly([not outcome.differences[place].ok for outcome in outcomes])]
    holds: dict[int, int] = {}
    for place in wrong:
        others = (other for other in wrong if other != place and other not in holds.values())
        other = next((other for other in others if _holds(stage, outcomes, place, other)), None)
        if other is None:
            return None
        holds[place] = other
    if not holds:
        return None
    told = ", ".join(
        f"its '{stage.graph.outputs[stage.outputs[place].in_file]}' holds the original's "
        + _original_name(stage, other)
        for place, other in holds.items()
    )
    advice = "List output_names in the order in which the model returns them, or return them in that order"
    return f"{stage.label} has its outputs swapped: {told}. {advice}"


def _original_name(stage: Stage, place: int) -> str:
    output = stage.outputs[place]
    own = (naming[output.in_original] for naming in stage.own_names if naming)
    return next(filter(None, own), output.name)


def _holds(stage: Stage, outcomes: Sequence[Outcome], place: int, other: int) -> bool:
    output = stage.outputs[other]
    for outcome in outcomes:
        got, want = outcome.got[place], outcome.sample.outputs[output.in_original]
        if not compare(values.load(got), values.load(want), stage.rules.for_output(output.name, [got, want])).ok:
            return False
    return True


def of_inputs(stage: Stage, runner: Runner, outcomes: Sequence[Outcome]) -> str | None:
    """What to say, where the file is right once some of its inputs are given each other's values."""
    if not stage.outputs or outcomes[0].does_not_load or not _mostly([not each.ok for each in outcomes]):
        return None
    first = outcomes[0].sample
    exchanges = [each for each in _exchanges(stage, first) if _fits(stage, _exchanged(first, each))]
    if not exchanges:
        return None
    with runner.session(stage.graph.path, optimize=True) as run:
        found = next((each for each in exchanges if _mends(stage, run, each)), None)
    if found is None and len(exchanges) == 1 and not _fits(stage, first):
        found = exchanges[0]  # the types alone tell, whatever else is wrong
    if found is None or _is_one_ops_fault(stage, first, found):
        return None
    bound = binding.input_names(stage.graph, first.feed)
    told = ", ".join(
        f"its '{ours}' takes the original's {found[theirs]}" for ours, theirs in bound.items() if theirs in found
    )
    advice = "List input_names in the order of the model's parameters, and pass the arguments in that order"
    return f"{stage.label} has its inputs swapped: {told}. {advice}"


def _mostly(failures: Sequence[bool]) -> bool:
    """What fails on few samples may be rounding, which another pairing could escape by chance."""
    return 2 * sum(failures) > len(failures)


def _exchanges(stage: Stage, sample: Sample) -> Iterator[Exchange]:
    names = list(binding.input_names(stage.graph, sample.feed).values())
    orders = [tuple(name for name in sample.feed if name in names)]
    if len(names) <= MOST_PERMUTED:
        orders += itertools.permutations(names)
    else:
        for one, other in itertools.islice(itertools.combinations(names, 2), MOST_ORDERS):
            orders.append(tuple({one: other, other: one}.get(name, name) for name in names))
    for order in dict.fromkeys(orders):
        if exchange := {name: other for name, other in zip(names, order, strict=True) if name != other}:
            yield exchange


def _exchanged(sample: Sample, exchange: Exchange) -> Sample:
    return replace(sample, feed={name: sample.feed[exchange.get(name, name)] for name in sample.feed})


def _fits(stage: Stage, sample: Sample) -> bool:
    """Whether each array is of the kind and shape that the file declares."""
    for name, ref in binding.feed_for(stage.graph, sample.feed, convert=False).items():
        declared = stage.graph.inputs[name]
        dtype, shape = binding.declared_dtype(declared), shape_of(ref)
        if dtype and dtype != dtype_of(ref) and not is_same_kind(dtype, dtype_of(ref)):
            return False
        if shape is None or not declared.tensor_type.HasField("shape"):
            continue
        sizes = [dim.dim_value for dim in declared.tensor_type.shape.dim]
        if len(sizes) != len(shape) or any(0 < fixed != size for fixed, size in zip(sizes, shape, strict=True)):
            return False
    return True


def _mends(stage: Stage, run: Run, exchange: Exchange) -> bool:
    samples = stage.answers.samples
    return all(outputs.run_sample(stage, run, _exchanged(sample, exchange)).ok for sample in samples)


def _is_one_ops_fault(stage: Stage, sample: Sample, exchange: Exchange) -> bool:
    """`b - a` for `a - b`, in a file that lists its inputs as the original does."""
    bound = binding.input_names(stage.graph, sample.feed)
    is_in_order = list(bound.values()) == [name for name in sample.feed if name in bound.values()]
    consumers = stage.graph.consumers
    readers = {node for ours, theirs in bound.items() if theirs in exchange for node in consumers.get(ours, ())}
    return is_in_order and len(readers) == 1
