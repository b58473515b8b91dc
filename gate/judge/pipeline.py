"""The path of one model: capture, then judge the export and the result of each step."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gate.judge import outputs, policy, steps, structure
from gate.judge.bench import Bench, Stop
from gate.judge.capture import Capture, ExportFailed
from gate.judge.examination import Examination
from gate.judge.explain import evidence
from gate.judge.explain.advice import REWRITE, Evidence
from gate.judge.graph import Graph
from gate.judge.ledger import Ledger
from gate.judge.onnx_original import OnnxOriginal
from gate.judge.original import Rejected
from gate.judge.runner import RunFailure, Runner
from gate.judge.samples import Unusable
from gate.judge.subject import Reference, Subject
from gate.judge.tolerance import Rules
from gate.model.plan import Runtime, Step
from gate.model.result import Finding, Op


class Pipeline:
    def __init__(self, bench: Bench, ledger: Ledger) -> None:
        self.bench, self.model, self.ledger = bench, bench.model, ledger
        self.known = policy.Known(self.model.known_failures)
        self.runners = [Runner(bench, runtime, f"runtime:{runtime.id}") for runtime in self.model.runtimes]
        self.plain = next((r for r in self.runners if r.runtime == Runtime()), Runner(bench, Runtime(), "reference"))
        self.step: str | None = None

    def run(self) -> None:
        """Raises Stop."""
        self.bench.progress("environment", "starting")
        for runner in self.runners:
            runner.start()
        self.capture = Capture(self.bench, self.plain)
        try:
            reference = self.capture.reference()
            graph = self.capture.export(reference)
        except Unusable as unusable:
            self._pin_source_failure(unusable)
        except ExportFailed as failed:
            self._enter_export_failure(failed)
        else:
            self._judge_all(reference, graph)
        finally:
            self.bench.versions |= self.capture.versions()
        self.ledger.findings += [Finding("known_failures", message) for message in self.known.stale()]
        least = self.model.policy.min_coverage
        if least is not None and self.ledger.coverage < least:
            message = f"{self.ledger.coverage:.1%} of the nodes were judged, below the min_coverage of {least:.1%}"
            self.ledger.findings.append(Finding("policy", message))

    def _judge_all(self, reference: Reference, graph: Graph) -> None:
        model, tolerance = self.model, self.model.tolerance
        self.bench.versions |= self.capture.versions()
        rules = Rules(tolerance, tolerance.budget, reference.lenient)
        subject = Subject(self.bench, graph, reference, rules, self.plain)
        opset = model.export.options.get("opset_version", model.export.opset)
        self._judge(subject, None if graph is self.capture.source_graph else opset, is_final=not model.steps)
        for step in model.steps:
            if not subject.outputs:
                return
            subject = self._after(step, subject)
            self._judge(subject, step.opset, is_final=step is model.steps[-1])
        self.ledger.findings += [
            Finding("policy", text, step=self.step) for text in policy.breaches(model.policy, subject.graph)
        ]

    def _after(self, step: Step, before: Subject) -> Subject:
        sources = {
            node.name: op.sources[0]
            for op in self.ledger.ops
            if op.sources and op.step == self.step
            for node in op.nodes
        }
        self.step = step.id
        original = OnnxOriginal(before.graph, self.plain, sources)
        names: list[str | None] = [None] * len(before.graph.outputs)
        for name, _, own in before.outputs:
            names[own] = name
        try:
            with original.running() as run:
                samples = [replace(sample, outputs=run(sample.feed)) for sample in before.reference.samples]
        except Rejected as rejected:
            raise Stop("step", f"{step.id} cannot be judged, as the file before it does not run: {rejected}") from None
        graph = steps.apply(self.bench, self.capture.worker, step, before.graph)
        rules = Rules(step.tolerance, steps.budget(step, before.graph, graph))
        return Subject(self.bench, graph, Reference(original, samples, names), rules, self.plain, step.id)

    def _judge(self, subject: Subject, opset: int | None, is_final: bool) -> None:
        stage = "step" if subject.step else "export"
        asked = list(structure.fixed_axes(subject.graph, subject.reference.samples[0].feed, self.capture.sampler.axes))
        if opset and subject.graph.opset != opset:
            asked.append(f"opset {opset} was asked for, but {subject.label} has opset {subject.graph.opset}")
        self.ledger.findings += [Finding(stage, message, step=subject.step) for message in asked]
        # Only the final file is deployed. Those before it need not run anywhere but in the reference.
        examinations = [
            Examination(subject, runner, self.known) for runner in (self.runners if is_final else [self.plain])
        ]
        with ThreadPoolExecutor(1) as pool:  # the runtime loads the file meanwhile
            running = pool.submit(examinations[0].run_file)
            self.bench.progress("checker", f"checking {subject.label}")
            subject.complaint = structure.check(subject.graph)
            self.bench.progress("run", f"running {subject.label}")
            running.result()
        for examination in examinations:
            if not examination.runs:
                self.bench.progress("run", f"running {subject.label} in {examination.runner.runtime.id}")
                examination.run_file()
            examination.judge()
        self.ledger.enter_complaint(subject, examinations)
        for examination in examinations:
            self.ledger.enter(examination, evidence.gather(examination, self.capture))

    def _enter_export_failure(self, failed: ExportFailed) -> None:
        if failed.stop.status == "error" or not failed.sources:
            raise failed.stop
        reason = str(failed.stop).partition("\n")[0]
        why = self.known.reason((), failed.sources, None)
        advice = "Say it with tensor ops that the exporter can capture." if failed.layer == "capture" else REWRITE
        op = Op("known" if why else "fail", (), failed.sources, reason=reason, layer=failed.layer, next_step=advice)
        if why:
            self.ledger.ops.append(replace(op, reason=f"{reason} (known: {why})"))
            self.bench.note("nothing was compared: a known failure stops the export")
        else:
            self.ledger.ops.append(op)
            raise failed.stop

    def _pin_source_failure(self, unusable: Unusable) -> None:
        """Where an ONNX source does not run in the reference, say at which node."""
        graph = self.capture.source_graph
        if graph is None:
            raise unusable.stop
        reference = Reference(self.capture.original, [unusable.sample], list(graph.outputs))
        subject = Subject(self.bench, graph, reference, Rules(self.model.tolerance), self.plain)
        if advice := structure.version_advice(graph, str(unusable.stop)):
            raise Stop("load", f"{subject.label} {advice}")
        examination = Examination(subject, self.plain, self.known)
        subject.complaint = structure.check(graph)
        examination.runs = [outputs.Run(unusable.sample, failure=RunFailure(unusable.stop.stage, unusable.reason))]
        examination.inspect(unusable.sample)
        self.ledger.enter_complaint(subject, [examination])
        self.ledger.enter(examination, Evidence())
