"""One stage of a model's path: a file, the original that it is judged against, the domain and the rules."""

import functools
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Original
from gate.judge.execute.runner import Runner
from gate.judge.graph import binding, op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.output_pairs import Naming, pair_outputs
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sampler import Sampler
from gate.judge.numerics.masks import Hiding
from gate.judge.numerics.scale import scale
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe import padding
from gate.judge.observe.answers import Answers
from gate.worker import values
from gate.worker.protocol import Feed

Maker = Literal["export", "step", "command"]  # the exporter, a step of the config, or a command after its export


class PairedOutput(NamedTuple):
    name: str
    in_original: int  # its position
    in_file: int


@dataclass(frozen=True)
class Stage:
    graph: Graph
    label: str  # the user's own file by name, or what it is
    answers: Answers
    sampler: Sampler  # the domain
    rules: Rules
    reference_runtime: Runner  # onnxruntime, to run the file without optimizations
    step: str | None = None
    own_names: tuple[Naming, ...] = ()  # of the original's outputs, by which the file's are paired
    maker: Maker = "export"

    @property
    def original(self) -> Original:
        return self.answers.original

    @functools.cached_property
    def outputs(self) -> list[PairedOutput]:
        """Empty if the file has another number of them than the original. Raises Stop."""
        names = self.answers.names
        paired = pair_outputs(names, self.own_names, self.graph.outputs)
        return [PairedOutput(names[theirs] or "", theirs, ours) for theirs, ours in paired.items()]

    @functools.cached_property
    def op_rules(self) -> Rules:
        masks = self.rules.tolerance.masks
        in_file = {self.graph.outputs[each.in_file]: masks[each.name] for each in self.outputs if each.name in masks}
        return replace(self.rules, masks_in_file=in_file)

    @functools.cached_property
    def output_scales(self) -> dict[str, float]:
        """Over all samples, for the outputs of so few values that those of one sample may be small by chance."""
        scales = {}
        for output in self.outputs:
            refs = [sample.outputs[output.in_original] for sample in self.answers.samples if sample.outputs]
            few = [ref for ref in refs if is_float(dtype_of(ref)) and size_of(ref) < thresholds.FEW_VALUES]
            if few:
                scales[output.name] = scale(np.concatenate([values.load(ref).reshape(-1) for ref in few]))
        return scales

    @functools.cached_property
    def has_trees(self) -> bool:
        return any(map(op_kinds.is_tree, self.graph.nodes))

    def hidings(self, sample: Sample) -> tuple[Hiding, ...]:
        return padding.of(self.sampler.masks, sample.feed)

    @property
    def typical_samples(self) -> list[Sample]:
        """For figures of quality: without those that the gate has padded on the left."""
        given = len(self.sampler.given)
        drawn = [each for each in self.answers.every[given:] if not any(left for _, left in self.hidings(each))]
        return self.answers.every[:given] + drawn or self.answers.every

    def feed(self, sample: Sample) -> Feed:
        convert = self.rules.lenient or bool(self.rules.budget) or isinstance(self.answers.original, OnnxOriginal)
        return binding.feed_for(self.graph, sample.feed, convert=convert)
