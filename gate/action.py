"""The steps of action.yml: `python -m gate.action prepare|check|publish`."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace

from gate import __version__, cli, records
from gate.errors import GateError
from gate.files import write_atomically
from gate.github import base_commit, transit
from gate.github.comment import WHEN
from gate.github.request import Request
from gate.model.result import EXIT_CODES, Baseline, Finding, ModelResult, Report
from gate.process.secrets import redacted
from gate.report import json_report
from gate.report.summary import failed_ops
from gate.text import one_line


def prepare() -> None:
    home = os.path.join(os.path.abspath(os.environ["RUNNER_TEMP"]), "onnx-gate")
    os.makedirs(home, exist_ok=True)
    request = Request.read(os.environ, home, tempfile.mkdtemp(prefix="results-", dir=home))
    if request.base_branch:
        request = replace(request, base_commit=_base_commit(request))
    os.mkdir(request.out)
    outputs = {"python": os.environ["GATE_PYTHON"], "request": json.dumps(records.dump(request))}
    for name, (path, prefix) in request.cache_scopes().items():
        # A saved cache never changes, so each has a new key, and the newest with the prefix is restored.
        outputs |= {f"{name}-path": path, f"{name}-prefix": prefix, f"{name}-key": prefix + secrets.token_hex(8)}
    if request.finds_baseline:
        kept = os.path.dirname(request.kept_report)
        shutil.rmtree(kept, ignore_errors=True)  # an earlier use in this job may have filled it
        outputs["baseline-path"] = transit.path_of(kept)
        if request.base_commit:
            outputs["base-prefix"] = request.baseline_prefix(request.base_commit)
    _set(outputs)


def _base_commit(request: Request) -> str:
    """A job that merges has no checkout, and takes it from the shards' reports."""
    for path in request.merged_reports:
        with contextlib.suppress(GateError):
            commit = json_report.read(path).base_commit or ""
            return commit if commit.isalnum() else ""
    return base_commit.of_checkout(request.folder, os.environ) or ""


def check(request: Request) -> None:
    """Leaves a report whatever happens, and succeeds: the action fails only after it has published."""
    transit.receive(request.workspace, [request.verdicts, os.path.dirname(request.kept_report)])
    built_before = _built(request)
    report = _with_missing_baseline_noted(_run(request), request)
    report = redacted(replace(report, base_commit=request.base_commit or None, fix=_fix(request, report)))
    text = json_report.render(_relative_to(report, request.out))
    write_atomically(request.report, text)
    outputs = {
        "status": report.status,
        "failed-models": json.dumps([model.name for model in report.models if model.status != "pass"]),
        "report": request.report,
        "out": request.out,
    }
    has_new_verdicts = any(not model.cached and model.status != "error" for model in report.models)
    if request.caches and has_new_verdicts and os.path.isdir(request.verdicts):
        transit.send(request.workspace, request.verdicts)
        outputs["save-verdicts"] = "yes"
    if request.caches and _built(request) - built_before:
        outputs["save-environments"] = "yes"
    if request.finds_baseline and request.own_branch and report.commit and report.models and not report.findings:
        write_atomically(request.kept_report, text)
        transit.send(request.workspace, os.path.dirname(request.kept_report))
        outputs["baseline-key"] = request.baseline_prefix(report.commit) + secrets.token_hex(8)
    _set(outputs)


def publish(request: Request) -> int:
    if os.path.isdir(request.folder):
        os.chdir(request.folder)
    command = ["publish", request.report, f"--comment-id={request.comment_id}"]
    if request.shard:  # the job that merges speaks for all shards
        command += ["--comment=never", "--no-annotations"]
    elif request.comment in WHEN:  # any other value is what the report complains of, so it must still be posted
        command.append(f"--comment={request.comment}")
    return cli.main(command)


def _run(request: Request) -> Report:
    if request.problem:
        return _no_verdict(request.problem)
    code = _gate(request, request.command()).returncode
    try:
        report = json_report.read(request.report)
    except GateError:
        return _no_verdict(f"onnx-gate ended with status {code} and wrote no report. The job's log says why.")
    if code != EXIT_CODES[report.status]:
        return replace(report, findings=_no_verdict(f"onnx-gate ended with status {code}; see the log.").findings)
    return report


def _fix(request: Request, report: Report) -> str | None:
    """The diff. A job that merges may have no checkout, and has the shards' own."""
    failed = [model.base or model.name for model in report.models if failed_ops(model)]
    if request.merge or request.fix.lower() != "true" or not failed:
        return report.fix
    return (
        _gate(request, request.fix_command(list(dict.fromkeys(failed))), subprocess.PIPE).stdout.decode(
            errors="replace"
        )
        or None
    )


def _gate(request: Request, words: list[str], stdout: int | None = None) -> subprocess.CompletedProcess[bytes]:
    # The step's own variables differ from run to run, and are nothing that a model should read.
    variables = {name: value for name, value in os.environ.items() if name not in ("GATE_PYTHON", "GATE_REQUEST")}
    variables["ONNX_GATE_ENVIRONMENTS"] = request.environments
    command = [sys.executable, "-I", "-X", "utf8", "-m", "gate", *words]
    return subprocess.run(command, cwd=request.folder, env=variables, stdout=stdout, check=False)


def _with_missing_baseline_noted(report: Report, request: Request) -> Report:
    if report.baseline or not (report.models and request.finds_baseline and request.base_branch):
        return report
    note = (
        f"nothing was compared: no report of {request.base_branch} was found for commit {request.base_commit[:12]}. "
        "One is kept when this workflow ends on a push of that commit; run this job again after that"
    )
    if not request.base_commit:
        note = (
            f"nothing was compared: the checkout does not show which commit of {request.base_branch} it builds on. "
            "Check out the pull request's merge commit, as actions/checkout does by default, or set fetch-depth: 0"
        )
    print(f"onnx-gate: {one_line(note)}.", file=sys.stderr)
    return replace(report, baseline=Baseline(notes=(note,)))


def _no_verdict(message: str) -> Report:
    print(f"onnx-gate: {one_line(message)}", file=sys.stderr)
    return Report((), (Finding("environment", message),), version=__version__)


def _relative_to(report: Report, out: str) -> Report:
    """A reader finds a reproducer in the uploaded `out` folder, and not on the runner."""

    def shorten(path: str | None) -> str | None:
        return path and path.removeprefix(out.replace(os.sep, "/") + "/")

    def with_short_paths(model: ModelResult) -> ModelResult:
        ops = tuple(replace(op, repro=shorten(op.repro)) for op in model.ops)
        return replace(model, log=shorten(model.log), ops=ops)

    return replace(report, models=tuple(map(with_short_paths, report.models)))


def _built(request: Request) -> set[str]:
    """Every environment has a pyvenv.cfg, which is written anew when it is rebuilt."""
    if not os.path.isdir(request.environments):
        return set()
    names = os.listdir(request.environments)
    paths = (os.path.join(request.environments, name, "pyvenv.cfg") for name in names)
    return {f"{path} {os.path.getmtime(path)}" for path in paths if os.path.isfile(path)}


def _set(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items() if value)


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare()
    else:
        step = {"check": check, "publish": publish}[sys.argv[1]]
        sys.exit(step(records.load(Request, json.loads(os.environ["GATE_REQUEST"]))))
