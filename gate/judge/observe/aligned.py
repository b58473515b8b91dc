"""A stage's file in one runtime, aligned with the original's run on one sample."""

import functools
from dataclasses import dataclass, replace

from gate.judge.align import repair
from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region, regions
from gate.judge.align.walk import Ends
from gate.judge.execute.runner import Runner
from gate.judge.execute.unroll import Unrolled
from gate.judge.graph import binding
from gate.judge.inputs.sample import Sample
from gate.judge.lossy import seams
from gate.judge.observe import variation
from gate.judge.observe.stage import Stage
from gate.judge.observe.variation import Variation


@dataclass(frozen=True, eq=False)
class Aligned:
    stage: Stage
    runner: Runner
    sample: Sample
    unrolled: Unrolled  # its graph is the alignment's
    alignment: Alignment
    ordinary: Alignment  # that of the first plain sample, which shows how large each tensor usually is

    @functools.cached_property
    def variation(self) -> Variation:
        return variation.of(self.alignment, self.sample.fixed)

    @functools.cached_property
    def regions(self) -> list[Region]:
        return regions(self.alignment)

    @functools.cached_property
    def region_making(self) -> dict[str, Region]:
        """By the name of a paired tensor."""
        return {name: region for region in self.regions for name in region.results}

    @functools.cached_property
    def regions_holding(self) -> dict[int, list[Region]]:
        """By node."""
        found: dict[int, list[Region]] = {}
        for region in self.regions:
            for index in region.nodes:
                found.setdefault(index, []).append(region)
        return found


def align(
    stage: Stage,
    runner: Runner,
    sample: Sample,
    unrolled: Unrolled,
    ordinary: Alignment | None = None,
    *,
    hides_padding: bool = True,
) -> Aligned:
    trace = stage.answers.trace(sample)
    if stage.rules.budget == "int8":
        unrolled = seams.opened(unrolled, trace)
    graph = unrolled.graph
    names = binding.input_names(stage.graph, sample.feed)
    inputs = {name: trace.inputs[theirs] for name, theirs in names.items() if theirs in trace.inputs}
    outputs = {graph.outputs[each.in_file]: trace.outputs[each.in_original] for each in stage.outputs}
    rules = replace(
        stage.op_rules, is_extreme=sample.origin == "search", hidings=stage.hidings(sample) if hides_padding else ()
    )
    alignment = repair.align(graph, trace, runner.run_node, rules, Ends(stage.feed(sample), inputs, outputs))
    return Aligned(stage, runner, sample, unrolled, alignment, ordinary or alignment)
