"""The verdict on a file's outputs: as deployed, and, where that fails, whether something excuses it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gate.judge import traits
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference, compare, within_noise
from gate.judge.ops.verdict import Verdict
from gate.judge.runner import RunFailure, Runner
from gate.judge.samples import Sample
from gate.judge.subject import Subject
from gate.worker import values
from gate.worker.values import Ref

RARE, RARE_WHEN_LOSSY, FEW = 0.01, 0.2, 2  # flips by rounding touch few of a tensor's elements


@dataclass(frozen=True)
class Run:
    sample: Sample
    got: Sequence[Ref] = ()  # these two follow `Subject.outputs`
    differences: Sequence[Difference] = ()
    failure: RunFailure | None = None

    @property
    def ok(self) -> bool:
        return not self.failure and all(difference.ok for difference in self.differences)


def run_file(subject: Subject, runner: Runner, samples: Sequence[Sample], path: str, *, optimize: bool) -> list[Run]:
    """The saved file, untouched: cutting it would prevent the fusions that deployment gets."""
    runs: list[Run] = []
    with runner.session(path, optimize=optimize) as session:
        for sample in samples:
            try:
                if runs and runs[0].failure and runs[0].failure.stage == "load":
                    raise runs[0].failure
                got = session(subject.feed(sample))
                if len(got) != len(subject.graph.outputs):
                    raise RunFailure("run", f"it gave {len(got)} outputs of {len(subject.graph.outputs)}")
                runs.append(compared(subject, sample, [got[own] for *_, own in subject.outputs], sample.outputs))
            except RunFailure as failure:
                runs.append(Run(sample, failure=failure))
    return runs


def compared(subject: Subject, sample: Sample, got: Sequence[Ref], want: Sequence[Ref], configured: bool = True) -> Run:
    graph, differences = subject.graph, []
    for (name, theirs, own), ref in zip(subject.outputs, got, strict=True):
        producer = graph.producer.get(graph.outputs[own])
        made_by = None if producer is None else graph.nodes[producer].op_type
        expected = want[theirs] if theirs < len(want) else None
        rule = subject.rules.for_output(name if configured else None, [ref, expected], made_by)
        differences.append(compare(values.load(ref), values.load(expected), rule))
    return Run(sample, got, differences)


class Excuses:
    """Second looks at a failed run, for a sample on which no op has an unexcused failure."""

    def __init__(self, subject: Subject, runner: Runner, sample: Sample, walk: Walk) -> None:
        self.subject, self.runner, self.sample, self.walk = subject, runner, sample, walk
        self.want = [walk.trace.values[tensor] for tensor in walk.trace.outputs]
        self._noise: list[np.ndarray | None] | None = None

    def settle(self, run: Run, verdicts: Sequence[Verdict]) -> tuple[Run, str | None]:
        """The run as it should count, and what excused it."""
        certain = [v for v in verdicts if v.status == "known" or v.cause in ("random", "tie")]
        if certain and (pinned := self.pinned(certain, self.runner)).ok:
            causes = {"known" if verdict.status == "known" else verdict.cause for verdict in certain}
            return pinned, next(cause for cause in ("known", "random", "tie") if cause in causes)
        if (pardoned := self.pardon_rounding(run)).ok:
            return pardoned, "rounding"
        jumping = [verdict for verdict in verdicts if verdict.status == "pass" and self._jumps(verdict)]
        automatic = all(not d.applied or d.applied.kind != "configured" for d in run.differences if not d.ok)
        if jumping and automatic and not run.failure and self._flips_rarely(jumping):
            if (pinned := self.pinned([*certain, *jumping], self.runner)).ok:
                return pinned, "flip"
        return run, None

    def is_right_by_default(self, run: Run) -> bool:
        """Whether only a configured tolerance fails it."""
        if run.failure:
            return False
        return self.pardon_rounding(compared(self.subject, self.sample, run.got, self.want, configured=False)).ok

    def pardon_rounding(self, run: Run) -> Run:
        failed = [difference for difference in run.differences if not difference.ok]
        automatic = all(d.would_pass and d.applied and d.applied.kind == "automatic" for d in failed)
        if not failed or not automatic or self.subject.has_trees:
            return run
        tensors = [self.walk.trace.outputs[theirs] for _, theirs, _ in self.subject.outputs]
        if self._noise is None:
            self._noise = self.subject.noise(self.sample, None, tensors)
        differences = [
            old if old.ok or noise is None else within_noise(values.load(got), self.walk.trace.load(tensor), noise, old)
            for old, got, tensor, noise in zip(run.differences, run.got, tensors, self._noise, strict=True)
        ]
        return replace(run, differences=differences)

    def pinned(self, verdicts: Sequence[Verdict], runner: Runner, *, optimize: bool = True, guard: bool = True) -> Run:
        """The outputs when these ops give the original's values. What goes into them must be right as well."""
        graph, walk = self.subject.graph, self.walk
        pins = {name for verdict in verdicts for name in verdict.region.results}
        guards = [name for verdict in verdicts if guard for name in graph.needs(verdict.region.nodes)]
        guards = [
            name for name in dict.fromkeys(guards) if name in walk.pairs and name in graph.producer and name not in pins
        ]
        outputs = [graph.outputs[own] for *_, own in self.subject.outputs]
        try:
            got = self._run([*outputs, *guards], pins, runner, optimize)
        except RunFailure as failure:
            return Run(self.sample, failure=failure)
        for name in guards:
            rule = self.subject.rules.for_output(None, [got[name], walk.fed[name]])
            if not (difference := compare(values.load(got[name]), values.load(walk.fed[name]), rule)).ok:
                return Run(self.sample, failure=RunFailure("run", f"{name}: {difference.reason}"))
        return self.pardon_rounding(compared(self.subject, self.sample, [got[name] for name in outputs], self.want))

    def _run(self, names: list[str], pins: Collection[str], runner: Runner, optimize: bool) -> dict[str, Ref]:
        graph, fed = self.subject.graph, self.walk.fed
        wanted = [name for name in dict.fromkeys(names) if name not in pins and name in graph.producer]
        nodes = graph.cone(wanted, pins)
        if not all(name in fed for name in [*graph.needs(nodes), *(name for name in names if name not in wanted)]):
            raise RunFailure("run", "a tensor has no value")
        made = runner.run_nodes(graph, nodes, fed, wanted, optimize=optimize, pins=pins) if wanted else []
        return {name: fed.get(name) for name in names} | dict(zip(wanted, made, strict=True))

    def _jumps(self, verdict: Verdict) -> bool:
        graph, walk = self.subject.graph, self.walk
        return any(
            walk.frontier.get(name)
            and traits.jumps(graph.nodes[index], walk.fed.get(name), walk.own.get(graph.writes[index][0]))
            for index in verdict.nodes
            for name in graph.reads[index][:2]
        )

    def _flips_rarely(self, jumping: Sequence[Verdict]) -> bool:
        """Of the first such op that differs in a free run. If none does, a flip is not the cause."""
        names = [name for verdict in jumping for name in verdict.region.results]
        try:
            got = self._run(names, (), self.runner, True)
        except RunFailure:
            return False
        for name in names:
            ours, theirs = values.load(got[name]), values.load(self.walk.fed[name])
            if compare(ours, theirs, self.subject.rules.for_output(None, [got[name]])).ok:
                continue
            if np.shape(ours) != np.shape(theirs):  # a selection that kept one element more or less
                return abs(np.size(ours) - np.size(theirs)) <= max(FEW * np.ndim(ours), RARE * np.size(theirs))
            flipped = np.count_nonzero(~np.isclose(ours.astype(float), theirs.astype(float), 1e-3, 0, equal_nan=True))
            return bool(flipped <= max(FEW, (RARE_WHEN_LOSSY if self.subject.rules.budget else RARE) * ours.size))
        return False
