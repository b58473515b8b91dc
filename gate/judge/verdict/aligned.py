"""A candidate in one runtime, on one sample."""

from dataclasses import dataclass

from gate.judge.align import repair
from gate.judge.align.alignment import Alignment
from gate.judge.align.walk import Ends
from gate.judge.execute.runner import Runner
from gate.judge.execute.unroll import Unrolled
from gate.judge.graph import binding
from gate.judge.inputs.sample import Sample
from gate.judge.lossy import seams
from gate.judge.verdict.candidate import Candidate


@dataclass(frozen=True)
class Aligned:
    candidate: Candidate
    runner: Runner
    sample: Sample
    unrolled: Unrolled  # its graph is the alignment's
    alignment: Alignment


def align(candidate: Candidate, runner: Runner, sample: Sample, unrolled: Unrolled) -> Aligned:
    trace = candidate.baseline.trace(sample)
    if candidate.rules.budget == "int8":
        unrolled = seams.opened(unrolled, trace)
    graph = unrolled.graph
    names = binding.input_names(candidate.graph, sample.feed)
    inputs = {name: trace.inputs[theirs] for name, theirs in names.items() if theirs in trace.inputs}
    outputs = {graph.outputs[each.in_file]: trace.outputs[each.in_original] for each in candidate.outputs}
    ends = Ends(candidate.feed(sample), inputs, outputs)
    alignment = repair.align(graph, trace, runner.run_node, candidate.op_rules, ends)
    return Aligned(candidate, runner, sample, unrolled, alignment)
