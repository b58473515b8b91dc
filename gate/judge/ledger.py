"""Turn examinations into the report's findings, outputs and ops."""

from dataclasses import replace

from gate.judge import structure
from gate.judge.bench import Bench
from gate.judge.compare import Difference
from gate.judge.examination import Examination
from gate.judge.explain import repro
from gate.judge.explain.advice import Evidence, advise
from gate.judge.subject import Subject
from gate.model.result import Finding, Op, Output

EXCUSES = {
    "rounding": "the outputs differ by no more than rounding moves the original's own",
    "tie": "the outputs differ only in the choice among tied scores, or in an order that is undefined",
    "random": "the model draws random numbers; given the original's, its outputs are right",
    "flip": "rounding tips a few values over a threshold; given the original's, the outputs are right",
    "known": "the outputs are right only with the original's values in place of the known failures",
}
COARSE_OP_NODES = 200
RANKED = 3


class Ledger:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.findings: list[Finding] = []
        self.outputs: list[Output] = []
        self.ops: list[Op] = []

    @property
    def coverage(self) -> float:
        total = sum(len(op.nodes) for op in self.ops)
        if not total:  # a graph may hand its input straight back
            return float(any(output.status == "pass" for output in self.outputs))
        return sum(len(op.nodes) for op in self.ops if op.status != "unchecked") / total

    def enter(self, examination: Examination, evidence: Evidence) -> None:
        self._enter_runs(examination)
        self._enter_outputs(examination)
        self._enter_ops(examination, evidence)

    def enter_complaint(self, subject: Subject, examinations: list[Examination]) -> None:
        """The checker's; known failures excuse it if they hold every node that it rejects."""
        known = {
            i
            for each in examinations
            for verdict, _ in each.verdicts()
            if verdict.status == "known"
            for i in verdict.nodes
        }
        invalid = {index for each in examinations for index in each.invalid}
        if subject.complaint and not (invalid and invalid <= known):
            message = f"onnx.checker rejects {subject.label}: {subject.complaint}"
            self.findings.append(Finding("checker", message, step=subject.step))

    def _find(self, examination: Examination, stage: str, message: str, sample: str | None = None) -> None:
        self.findings.append(Finding(stage, message, examination.runner.runtime.id, examination.subject.step, sample))

    def _enter_runs(self, examination: Examination) -> None:
        subject = examination.subject
        for excuse in dict.fromkeys(examination.excuses.values()):
            self.bench.note(EXCUSES[excuse] + (f" (after {subject.step})" if subject.step else ""))
        run = next((run for run in examination.runs if run.failure), None)
        if run and (failure := run.failure):
            on = f" on {run.sample.label}" if failure.stage == "run" else ""
            problem = f"does not {failure.stage} in {examination.runner.runtime.id}{on}: {failure}"
            advice = structure.version_advice(subject.graph, str(failure))
            self._find(
                examination, failure.stage, f"{subject.label} {advice or problem}", run.sample.label if on else None
            )
        if not subject.outputs:
            counts = f"{len(subject.graph.outputs)} outputs, where the original has {len(subject.reference.kept)}"
            self._find(examination, "outputs", f"{subject.label} has {counts}. Drop some with null under 'outputs'")

    def _enter_outputs(self, examination: Examination) -> None:
        runs = [run for run in examination.runs if not run.failure]
        for place, (name, *_) in enumerate(examination.subject.outputs):
            sample, worst = None, Difference(False, "it could not be computed")
            if runs:
                run = max(runs, key=lambda run: run.differences[place].severity)
                sample, worst = run.sample.label, run.differences[place]
            if runs and all(run.differences[place].vacuous for run in runs):
                why = (
                    "is all NaN in the original too, which shows nothing. Give the inputs a 'range', or real 'samples'"
                )
                worst = Difference(False, why)
            if runs and not worst.ok:
                how = f"differs by {worst.max_abs_error:.3g}" if worst.max_abs_error else "is wrong"
                self._find(examination, "outputs", f"{name} {how} on {sample}: {worst.reason}", sample)
            where = {"runtime": examination.runner.runtime.id, "step": examination.subject.step, "sample": sample}
            status = "pass" if worst.ok and len(runs) == len(examination.runs) else "fail"
            reason = worst.reason or (None if status == "pass" else "it could not be computed on every sample")
            self.outputs.append(
                Output(name, status, worst.max_abs_error, worst.ratio, worst.applied, worst.would_pass, reason, **where)
            )

    def _enter_ops(self, examination: Examination, evidence: Evidence) -> None:
        subject, runner, ops = examination.subject, examination.runner, []
        versions = {**self.bench.versions, runner.runtime.name: runner.used.version or "unknown"}
        if examination.refused:
            nodes = tuple(map(subject.graph.label, range(len(subject.graph.nodes))))
            reason = "the runtime is too old for the file"
            ops.append(Op("unchecked", nodes, reason=reason, runtime=runner.runtime.id, step=subject.step))
        for verdict, inspection in examination.verdicts():
            found = verdict.difference
            op = Op(
                verdict.status,
                tuple(map(subject.graph.label, verdict.nodes)),
                verdict.sources,
                *(found.max_abs_error, found.ratio, found.applied, found.would_pass, found.reason),
                runtime=runner.runtime.id,
                step=subject.step,
                sample=inspection.sample.label,
            )
            if verdict.status in ("fail", "known"):
                layer, next_step = advise(subject, runner.runtime.name, verdict, evidence)
                op = replace(op, layer=layer, next_step=next_step)
                op = replace(op, repro=repro.write(self.bench.out, inspection.walk, verdict, op, versions))
            elif verdict.cause == "tie":
                self.bench.note(f"{_title(op)} differs only among tied scores, or in an order that is undefined")
            elif verdict.status == "pass" and len(op.nodes) > COARSE_OP_NODES:
                self.bench.note(
                    f"{len(op.nodes):,} nodes could be judged only as one op, ending in {op.nodes[-1].name}"
                )
            ops.append(op)
        self.ops += ops
        self._summarise(examination, ops)

    def _summarise(self, examination: Examination, ops: list[Op]) -> None:
        failed = [op for op in ops if op.status == "fail"]
        for stage in ("ops", "optimizer"):
            if some := [op for op in failed if (op.layer or "").endswith("optimizer") == (stage == "optimizer")]:
                others = f", and {len(some) - 1} more" if len(some) > 1 else ""
                self._find(examination, stage, f"{_title(some[0])} fails{others}: {some[0].reason}", some[0].sample)
        lossy = [op for op in ops if op.tolerance and op.tolerance.kind == "int8" and op.error_ratio]
        lossy.sort(key=lambda op: -(op.error_ratio or 0))
        if lossy:
            ranking = ", ".join(f"{_title(op)} at {op.error_ratio:.0%}" for op in lossy[:RANKED])
            self.bench.note(f"the ops that int8 costs most, by share of their budget: {ranking}")


def _title(op: Op) -> str:
    source = op.sources[0] if op.sources else None
    what = f"{op.nodes[-1].op_type} {op.nodes[-1].name}" if op.nodes else source.op if source else "an op"
    return f"{what} ({source.file}:{source.line})" if source and source.file else what
