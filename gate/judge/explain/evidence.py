"""Try a failing sample in other ways, to learn which layer broke."""

import contextlib

from gate.judge import outputs
from gate.judge.capture import Capture, ExportFailed
from gate.judge.examination import Examination
from gate.judge.explain.advice import Evidence
from gate.judge.runner import Runner


def gather(examination: Examination, capture: Capture) -> Evidence:
    subject, export = examination.subject, capture.model.export
    sample = next((run.sample for run in examination.runs if not run.ok), None)
    causes = {verdict.cause for verdict, _ in examination.verdicts() if verdict.status == "fail"}
    if sample is None or not subject.outputs or not causes - {"fusion", "path"}:
        return Evidence()

    def passes(runner: Runner, path: str) -> bool:
        return outputs.run_file(subject, runner, [sample], path, optimize=True)[0].ok

    if examination.runner is not subject.plain and passes(subject.plain, subject.graph.path):
        return Evidence(right_in_onnxruntime=True)
    if subject.step or not capture.exports or export.call:
        return Evidence()
    captured = subject.reference.original.ask("run_captured", feed=sample.feed)
    if captured is None:
        return Evidence()
    if len(captured) == len(subject.outputs) and not outputs.compared(subject, sample, captured, sample.outputs).ok:
        return Evidence(wrong_when_captured=True)
    if export.options.get("optimize", True):
        subject.bench.progress("optimizer", "exporting again without the optimizer")
        path = subject.bench.store.new_path(".onnx")
        with contextlib.suppress(ExportFailed):
            capture.export_to(path, subject.reference, {"optimize": False})
            return Evidence(right_unoptimized=passes(examination.runner, path))
    return Evidence()
