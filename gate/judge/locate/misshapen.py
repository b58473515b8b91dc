"""A wrong shape or dtype is handed on by the ops after it. Where one failed op holds several, find where it starts."""

from dataclasses import replace

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region
from gate.judge.align.trial import trial
from gate.judge.graph.refs import dtype_of, reshaped, shape_of, size_of
from gate.judge.observe import quantized
from gate.judge.observe.comparison import compare_result
from gate.judge.observe.op import Diagnosis, ObservedOp, sources_of
from gate.worker.protocol import Ref

# Both count back from the op's result. Alignment has already searched forward from its inputs.
MOST_TENSORS = 8
MOST_SITES = 12


def trace_back(op: ObservedOp) -> ObservedOp:
    """Leave out of the sources those whose nodes are right, given the original's tensor. The nodes stay one op."""
    alignment, region = op.aligned.alignment, op.region
    trace = alignment.trace
    if not op.verdict.is_failure or len(region.results) != 1:
        return op
    if at_input := _at_an_input(op):
        return at_input
    if op.fault not in ("values", "run") or len(region.ops) < 2 or alignment.fits(region.results[0]):
        return op
    between = [tensor for each in region.ops for tensor in trace.ops[each].outputs if alignment.is_unclaimed(tensor)]
    for tensor in between[-MOST_TENSORS:]:
        site = _misshapen_site(alignment, region, tensor)
        if site is None:
            continue
        leading = [each for each in trace.upstream([tensor], alignment.is_claimed) if each in region.ops]
        start = f"{site} is {_form(alignment.made[site])}, where the original's is {_form(trace.values[tensor])}"
        diagnosis = Diagnosis(preface=f"{start}, and then ")
        return replace(op, blamed=sources_of(trace, leading, failed=True), diagnosis=diagnosis)
    if first := first_reshaped(alignment, region):
        return replace(op, blamed=(trace.ops[first[0]].source,))
    return op


def _at_an_input(op: ObservedOp) -> ObservedOp | None:
    """No op of the original makes a quantized input, so name the first that reads it."""
    alignment, trace = op.aligned.alignment, op.aligned.alignment.trace
    if not quantized.is_quantized(alignment, op.region):
        return None
    for name, tensor in trace.inputs.items():
        if tensor == alignment.pairs[op.region.results[0]].tensor:
            blamed = sources_of(trace, trace.consumers.get(tensor, [])[:1], failed=True)
            return replace(op, blamed=blamed, diagnosis=Diagnosis(preface=f"at the input {name}, "))
    return None


def first_reshaped(alignment: Alignment, region: Region) -> tuple[int, str] | None:
    """Where the result has the right elements in another shape: the earliest op that has too, and the file's tensor."""
    trace, graph = alignment.trace, alignment.graph
    names = [name for index in region.nodes for name in graph.writes[index]]
    names += [name for name in graph.needs(region.nodes) if name in alignment.pairs]  # last: no node has reshaped it

    def counterpart(tensor: int) -> str | None:
        return next((name for name in names if _is_reshaped(alignment, name, tensor)), None)

    found = None
    waiting = [alignment.pairs[region.results[0]].tensor]
    while waiting:
        tensor = waiting.pop()
        if trace.producer.get(tensor) in region.ops and (name := counterpart(tensor)):
            found = trace.producer[tensor], name
            waiting = [each for each in trace.ops[found[0]].inputs if alignment.is_unclaimed(each) and each < tensor]
    return found


def _is_reshaped(alignment: Alignment, name: str, tensor: int) -> bool:
    ours, theirs = alignment.made.get(name) or alignment.fed.get(name), alignment.trace.values[tensor]
    shape = shape_of(theirs)
    if shape is None or shape_of(ours) in (None, shape) or size_of(ours) != size_of(theirs):
        return False
    return alignment.matcher.first_match(reshaped(ours, shape), [tensor], ()) is not None


def _misshapen_site(alignment: Alignment, region: Region, tensor: int) -> str | None:
    """A tensor of the file that has another form than the recorded one, which in its place mends the result."""
    (result,) = region.results
    if shape_of(alignment.trace.values[tensor]) is None:
        return None
    written = [name for index in region.nodes for name in alignment.graph.writes[index]]
    sites = [name for name in written if name not in alignment.pairs and alignment.frontier.get(name)]
    sites = [name for name in sites if shape_of(alignment.made.get(name)) is not None]
    for site in reversed(sites[-MOST_SITES:]):
        if alignment.matcher.fits(alignment.made[site], tensor):
            continue
        tried = trial(alignment, site, tensor, set(region.nodes))
        is_mended = result in tried.made and compare_result(alignment, region, result, tried.made[result]).ok
        tried.discard()
        if is_mended:
            return site
    return None


def _form(ref: Ref) -> str:
    return f"{dtype_of(ref)}{list(shape_of(ref) or ())}"
