"""Run the file with some of its ops pinned: fed the original's results in place of their own."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

from gate.judge.execute.runner import RunFailure, Runner, Session
from gate.judge.execute.trace import Trace
from gate.judge.graph import subgraph
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import compare
from gate.judge.observe import outputs
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.outputs import Outcome
from gate.worker import values
from gate.worker.protocol import Feed, Ref


def results_of(ops: Sequence[ObservedOp]) -> set[str]:
    return {name for op in ops for name in op.region.results}


def recorded_outputs(trace: Trace) -> list[Ref]:
    return [trace.values[tensor] for tensor in trace.outputs]


def as_deployed(aligned: Aligned, pinned: Sequence[ObservedOp]) -> Outcome:
    """The outputs when these ops give the original's values. What goes into them must be right too."""
    return _outcome(aligned, aligned.runner, results_of(pinned), _entering(aligned, pinned), optimize=True)


def unoptimized(aligned: Aligned, pinned: Sequence[ObservedOp]) -> Outcome:
    """The same in the reference runtime, with its optimizer off."""
    return _outcome(aligned, aligned.stage.reference_runtime, results_of(pinned), [], optimize=False)


def tensors(aligned: Aligned, runner: Runner, names: list[str], pins: Collection[str], *, optimize: bool) -> Feed:
    """These tensors, from one run of the graph in which only `pins` are the original's. Raises RunFailure."""
    graph, fed = aligned.alignment.graph, aligned.alignment.fed
    wanted = [name for name in dict.fromkeys(names) if name not in pins and name in graph.producer]
    given = [name for name in names if name not in wanted]
    nodes = graph.cone(wanted, pins)
    if not all(name in fed for name in [*graph.needs(nodes), *given]):
        raise RunFailure("run", "a tensor has no value")
    found = {name: fed[name] for name in given}
    if wanted:
        made = runner.run_nodes(graph, nodes, fed, wanted, optimize=optimize, pins=pins)
        found |= dict(zip(wanted, made, strict=True))
    return found


@contextlib.contextmanager
def screening(aligned: Aligned, pinned: Sequence[ObservedOp]) -> Iterator[Callable[[Sample], bool]]:
    """A function that tells whether the file is right on another sample, with the same ops pinned.

    It costs a recording and a run, and no alignment. It says no where the original takes another path.
    """
    graph, fed = aligned.alignment.graph, aligned.alignment.fed
    pins = results_of(pinned)
    names = [*_output_names(aligned), *_entering(aligned, pinned)]
    wanted = [name for name in dict.fromkeys(names) if name not in pins and name in graph.producer]
    if aligned.unrolled.decisions or not wanted or not aligned.runner.backend.generic:
        yield lambda sample: False
        return
    model = subgraph.of_any_size(graph, wanted, {name: fed.get(name) for name in pins})
    taken = [value.name for value in model.graph.input]
    with aligned.runner.part(graph, model, optimize=True) as session:
        yield lambda sample: _is_right_on(aligned, session, sample, pinned, taken, wanted)


def _is_right_on(
    aligned: Aligned,
    session: Session,
    sample: Sample,
    pinned: Sequence[ObservedOp],
    taken: list[str],
    wanted: list[str],
) -> bool:
    stage, first = aligned.stage, aligned.alignment
    trace = stage.original.record(sample.feed)
    try:
        if [op.source for op in trace.ops] != [op.source for op in first.trace.ops]:
            return False
        entering = _entering(aligned, pinned)
        recorded = {name: first.from_other_run(name, trace) for name in [*results_of(pinned), *entering]}
        known = first.graph.weights | recorded | stage.feed(sample)
        known |= zip(wanted, session.run({name: known[name] for name in taken}), strict=True)
        return _compared(aligned, sample, known, {name: recorded[name] for name in entering}, trace).ok
    except RunFailure:
        return False
    finally:
        for ref in (trace.values[tensor] for tensor in trace.producer):
            if ref not in sample.feed.values():
                values.discard(ref)


def _output_names(aligned: Aligned) -> list[str]:
    return [aligned.alignment.graph.outputs[each.in_file] for each in aligned.stage.outputs]


def _entering(aligned: Aligned, pinned: Sequence[ObservedOp]) -> list[str]:
    """The paired tensors that the file computes and these ops read. Pinning would hide a fault in them."""
    graph, pins = aligned.alignment.graph, results_of(pinned)
    inputs = dict.fromkeys(name for op in pinned for name in graph.needs(op.region.nodes))
    return [name for name in inputs if name in aligned.alignment.pairs and name in graph.producer and name not in pins]


def _outcome(aligned: Aligned, runner: Runner, pins: set[str], entering: list[str], *, optimize: bool) -> Outcome:
    try:
        got = tensors(aligned, runner, [*_output_names(aligned), *entering], pins, optimize=optimize)
    except RunFailure as failure:
        return Outcome(aligned.sample, failure=failure)
    expected = {name: aligned.alignment.fed[name] for name in entering}
    return _compared(aligned, aligned.sample, got, expected, aligned.alignment.trace)


def _compared(aligned: Aligned, sample: Sample, got: Feed, entering: Feed, trace: Trace) -> Outcome:
    stage = aligned.stage
    for name, want in entering.items():
        difference = compare(values.load(got[name]), values.load(want), stage.rules.for_output(None, [got[name], want]))
        if not difference.ok:
            return Outcome(sample, failure=RunFailure("run", f"{name}: {difference.reason}"))
    return outputs.compared(stage, sample, [got[name] for name in _output_names(aligned)], recorded_outputs(trace))
