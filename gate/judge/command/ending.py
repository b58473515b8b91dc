"""How a command has ended, and the exports in it that raised."""

import os
import re
from collections.abc import Sequence

from gate.judge.command.files import File, stem_of
from gate.judge.execute.trace import source_from
from gate.judge.explain import advice
from gate.judge.observe import refused
from gate.judge.pipeline import refusal
from gate.judge.stop import Stop
from gate.process import stacks
from gate.process.child import signal_name
from gate.process.job import Job
from gate.worker import frames, registry
from gate.worker.command.messages import Caught
from gate.worker.protocol import Error

LAST_LINES = 6
LONGEST_LINE = 300
NO_STDIN = (
    "The command waits for an answer on stdin, and the gate gives it none. Give it a flag that skips the question"
)


def failure(status: int, printed: str, errors: Sequence[Error]) -> Stop:
    """For a command that did not exit with 0. `errors` are those of its exporters."""
    how = f"the command exited with status {status}"
    if status < 0:
        how = f"the command was killed by {signal_name(-status)}"
    if dump := stacks.last_crash(printed):
        return Stop("export", how + stacks.trail(stacks.own_frames(dump)))
    if problem := _unusable_package(printed):
        advice = "Install a version that works there, or name the right interpreter under 'python' in the config"
        return Stop("environment", f"{how}: {problem}. {advice}.", "error")
    if errors and errors[-1]["message"].partition(":")[0] in printed:
        return _refused(errors[-1], how)
    _, raised, trace = printed.rpartition("Traceback (most recent call last):")
    lines = [line[:LONGEST_LINE] for line in re.split(r"[\r\n]+", printed) if line.strip()]
    if not (raised and (message := re.search(r"(?m)^\S.{0,600}", trace))):
        return Stop("export", "\n  ".join([how, *lines[-LAST_LINES:]]))
    places = filter(None, (frames.place(*frame) for frame in frames.in_text(trace)))
    if message[0].startswith("EOFError: EOF when reading a line"):
        return Stop("export", f"{how}. {NO_STDIN}{stacks.trail(places)}", "error")
    return Stop("export", f"{how}: {message[0]}{stacks.trail(places)}")


def unmended(job: Job, visits: Sequence[Caught], files: Sequence[File]) -> list[Stop]:
    """One for each export that raised, and whose file no later call has written."""
    stops = {}
    for place, caught in enumerate(visits):
        if "error" not in caught:
            continue
        later = [each for each in visits[place + 1 :] if "error" not in each]
        target = caught.get("target")
        is_skipped = bool(target and job.model.for_file([stem_of(target), os.path.basename(target)]).skip)
        if not is_skipped and not _is_made_later(job, caught, later, files):
            how = f"the command goes on without {os.path.basename(target) if target else 'its ' + caught['model_type']}"
            stops[target or caught["model"]] = _refused(caught["error"], how)
    return list(stops.values())


def _is_made_later(job: Job, failed: Caught, later: Sequence[Caught], files: Sequence[File]) -> bool:
    target = failed.get("target")
    if target and any(each.get("target") == target for each in later):
        return True
    if target and any(file.shipped == target and (not file.caught or file.caught in later) for file in files):
        return True
    temporary = os.path.dirname(job.scratch)
    is_nameless = not target or (target.startswith(temporary) and not target.startswith(job.scratch))
    return is_nameless and any(each["model"] == failed["model"] for each in later)


def _unusable_package(printed: str) -> str | None:
    """Where the last traceback shows that a framework or an exporter is missing, or cannot be imported."""
    _, raised, trace = printed.rpartition("Traceback (most recent call last):")
    error = re.search(r"(?m)^\S.{0,600}", trace)
    if not (raised and error):
        return None
    for name, package in registry.packages().items():
        if error[0].strip() == f"ModuleNotFoundError: No module named '{name}'":
            return f"the package {package.installed_as} is not installed"
        if re.search(rf'-packages[\\/]{name}[\\/]__init__\.py", line \d+, in <module>', trace):
            return f"the package {package.installed_as} cannot be imported: {error[0]}"
    return None


def _refused(error: Error, how: str) -> Stop:
    reason = error["message"]
    message = f"{how}, as the export fails: {reason}{stacks.trail(error['frames'])}"
    if error["kind"] != "model":
        return Stop("environment", message, "error")
    if not error["sources"]:
        return Stop("export", message)
    next_step = advice.for_refused_export(error["layer"], reason) or advice.REWRITE
    op = refused.as_op(tuple(map(source_from, error["sources"])), reason, error["layer"], next_step)
    return Stop("export", message, ops=(refusal.with_higher_opset(op),))
