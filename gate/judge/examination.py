"""One file in one runtime: run it, judge its ops, and pursue each failing sample to a cause or an excuse."""

import functools
from dataclasses import dataclass, replace

from gate.judge import outputs, structure
from gate.judge.align.trace import shape_of
from gate.judge.align.walk import Walk
from gate.judge.explain import frozen, together
from gate.judge.ops import judge_ops
from gate.judge.ops.verdict import Verdict
from gate.judge.outputs import Excuses, Run
from gate.judge.policy import Known
from gate.judge.runner import Runner
from gate.judge.samples import Sample
from gate.judge.subject import Subject

# Ops are judged on the first sample and on failing ones; on a few more where a walk costs milliseconds.
CHEAP_NODES, CHEAP_ELEMENTS, CHEAP_SAMPLES = 100, 1 << 20, 3
FAILING_SAMPLES = 3  # with a failed op each; the verdict is settled after the first
MANY_FAILURES = 10  # on one sample; others would only say the same, slowly


@dataclass
class Inspection:
    sample: Sample
    walk: Walk
    verdicts: list[Verdict]

    @property
    def failed(self) -> bool:
        return any(verdict.status == "fail" for verdict in self.verdicts)


class Examination:
    def __init__(self, subject: Subject, runner: Runner, known: Known) -> None:
        self.subject, self.runner, self.known = subject, runner, known
        self.runs: list[Run] = []
        self.inspections: dict[str, Inspection] = {}
        self.excuses: dict[str, str] = {}  # sample to what excused its outputs
        self.invalid: dict[int, str] = {}
        self.refused = False  # the runtime is too old for the file as a whole

    def run_file(self) -> None:
        subject = self.subject
        self.runs = outputs.run_file(subject, self.runner, subject.reference.samples, subject.graph.path, optimize=True)

    def judge(self) -> None:
        failure = self.runs[0].failure
        if failure and structure.version_advice(self.subject.graph, str(failure)):
            self.refused = True  # each node alone would fail in the same words
            return
        first = self.inspect(self.runs[0].sample)
        pursued: list[object] = []
        for place, run in enumerate(self.runs):
            # A sample that looks like one whose fault is found would only find it again.
            looks = [shape_of(ref) for ref in run.sample.feed.values()], [d.ok for d in run.differences]
            if not run.ok and len(pursued) < FAILING_SAMPLES and looks not in pursued:
                self.runs[place] = self._pursue(run)
                if not self.runs[place].ok:
                    pursued.append(looks)
                    failed = sum(verdict.status == "fail" for verdict in self.inspect(run.sample).verdicts)
                    if failed >= MANY_FAILURES or (run.failure and run.failure.stage == "load"):
                        break
        cheap = len(self.subject.graph.nodes) <= CHEAP_NODES and first.walk.trace.elements <= CHEAP_ELEMENTS
        for run in self.runs[:CHEAP_SAMPLES] if cheap and self.runner.generic and not pursued else ():
            self.inspect(run.sample)

    def inspect(self, sample: Sample) -> Inspection:
        if sample.label not in self.inspections:
            subject = self.subject
            subject.bench.progress("ops", f"judging {len(subject.graph.nodes):,} nodes in {self.runner.runtime.id}")
            walk = subject.walk(sample, self.runner)
            noise, loss = (functools.partial(each, sample) for each in (subject.noise, subject.quantization_loss))
            verdicts = judge_ops(walk, noise, loss, self._invalid_nodes)
            inspection = self.inspections[sample.label] = Inspection(sample, walk, verdicts)
            good = next((run.sample for run in self.runs if run.ok and run.sample is not sample), None)
            if good and inspection.failed and not next(run.ok for run in self.runs if run.sample is sample):
                healthy = {i for v in self.inspect(good).verdicts if v.status == "pass" for i in v.nodes}
                inspection.verdicts = frozen.explain(subject, walk, good, sample, verdicts, healthy)
            self._mark_known(inspection)
        return self.inspections[sample.label]

    def _invalid_nodes(self, walk: Walk) -> dict[int, str]:
        if self.subject.complaint and not self.inspections:
            self.invalid = structure.invalid_nodes(self.subject.graph, walk.fed)
        return self.invalid

    def _pursue(self, run: Run) -> Run:
        inspection = self.inspect(run.sample)
        if inspection.failed or not self.subject.outputs:
            return run
        excuses = Excuses(self.subject, self.runner, run.sample, inspection.walk)
        settled, excuse = excuses.settle(run, inspection.verdicts)
        if not excuse and not excuses.is_right_by_default(run):
            self.subject.bench.progress("optimizer", "looking for ops that fail only together")
            located = together.locate(self.subject, self.runner, excuses, inspection.verdicts)
            if located is not inspection.verdicts:
                inspection.verdicts = located
                self._mark_known(inspection)
                if not inspection.failed:
                    settled, excuse = excuses.settle(run, inspection.verdicts)
        if excuse:
            self.excuses[run.sample.label] = excuse
        return settled

    def _mark_known(self, inspection: Inspection) -> None:
        for place, verdict in enumerate(inspection.verdicts):
            nodes = map(self.subject.graph.label, verdict.nodes)
            if verdict.status == "fail" and (why := self.known.reason(nodes, verdict.sources, self.runner.runtime)):
                difference = replace(verdict.difference, reason=f"{verdict.difference.reason} (known: {why})")
                inspection.verdicts[place] = replace(verdict, status="known", difference=difference)

    def verdicts(self) -> list[tuple[Verdict, Inspection]]:
        """One verdict for each node, from the sample on which it did worst, in the order of the graph."""
        found = [(verdict, each) for each in self.inspections.values() for verdict in each.verdicts]
        rank = {"fail": 3, "known": 2, "pass": 1, "unchecked": 0}
        found.sort(key=lambda entry: (rank[entry[0].status], entry[0].difference.severity), reverse=True)
        taken: set[object] = set()
        chosen = []
        for verdict, inspection in found:
            nodes = [index for index in verdict.nodes if index not in taken]
            repeated = verdict.status in ("fail", "known") and not taken.isdisjoint(verdict.nodes or [verdict.sources])
            if not repeated and (nodes or not verdict.nodes):
                taken.update(nodes or [verdict.sources])
                chosen.append((replace(verdict, nodes=nodes), inspection))
        for verdict, inspection in found:  # what only a repeated failure holds is part of that fault, and not judged
            if nodes := [index for index in verdict.nodes if index not in taken]:
                taken.update(nodes)
                difference = replace(verdict.difference, reason="it cannot be told apart from a failed op")
                chosen.append((replace(verdict, status="unchecked", nodes=nodes, difference=difference), inspection))
        return sorted(
            chosen, key=lambda entry: (entry[0].nodes or entry[0].region.nodes)[-1] - (not entry[0].nodes) / 2
        )
