"""An app's two functions in a process of their own, which may keep a session from one case to the next."""

import os
from collections.abc import Iterable
from typing import Literal

from gate.judge.execute.processes import Workers
from gate.judge.stop import Stop
from gate.model import sample_files
from gate.model.plan import App, is_callable
from gate.process.child import Raised
from gate.process.job import Job
from gate.worker import protocol, values
from gate.worker.protocol import AppRun, Feed, FileUnderTest

SIDES: tuple[Literal["inputs", "outputs"], ...] = ("inputs", "outputs")


class AppProcess:
    """Every method raises Stop."""

    def __init__(self, app: App, job: Job, workers: Workers, private: list[Feed]) -> None:
        """Values that a message may quote are added to `private`."""
        self._app, self._private = app, private
        request: protocol.AppStart = {
            "folder": job.folder,
            "root": job.root,
            "scratch": job.tensors,
            "seed": job.model.seed,
            "original": app.original,
            "shipped": app.shipped,
            "cases": _cases(app, job.folder),
        }
        self.worker = workers.start("source")
        started = self.worker.insist(protocol.APP_START, request, "app", "starting the app")
        self.cases, self.takes_path = started["cases"], started["takes_path"]

    def original(self, case: int) -> AppRun:
        run = self.worker.insist(protocol.RUN_ORIGINAL, case, "app", f"{self._app.original} on case {case + 1}")
        if error := self._with_privacy(run)["error"]:
            raise self.worker.stop_for(Raised(error), "app", f"{self._app.original} fails on case {case + 1}")
        return run

    def shipped(self, case: int, file: FileUnderTest, pins: Iterable[Feed] = ()) -> AppRun:
        """An exception of the app's own is in the reply."""
        request: protocol.RunShipped = {"case": case, "file": file, "pins": list(pins)}
        doing = f"{self._app.shipped} on case {case + 1}"
        run = self._with_privacy(self.worker.insist(protocol.RUN_SHIPPED, request, "app", doing))
        if run["error"] and run["error"]["kind"] != "model":
            raise self.worker.stop_for(Raised(run["error"]), "app", doing)
        return run

    def close(self) -> None:
        self.worker.close()

    def _with_privacy(self, run: AppRun) -> AppRun:
        """An exception's text may quote the case, or what the model was given."""
        if run["error"]:
            self._private += [run["case"], *(call[side] for call in run["calls"][-1:] for side in SIDES)]
        return run


def discard(run: AppRun, kept: Iterable[Feed] = ()) -> None:
    """Free its tensors, but for those of these feeds, and those that its error may quote."""
    if run["error"]:
        return
    spared = list(map(id, kept))
    for feed in (run["case"], run["result"], *(call[side] for call in run["calls"] for side in SIDES)):
        if id(feed) not in spared:
            for ref in feed.values():
                values.discard(ref)


def _cases(app: App, folder: str) -> str | list[str]:
    for reference in filter(is_callable, (app.original, app.shipped, app.cases)):
        file = reference.rpartition(":")[0]
        if file.endswith(".py") and not os.path.isfile(os.path.join(folder, file)):
            raise Stop("app", f"there is no file {file}. Paths are relative to the config", "error")
    if is_callable(app.cases):
        return app.cases
    if not (paths := sample_files.matching(app.cases, folder)):
        raise Stop("app", f"no file matches the cases '{app.cases}'. Paths are relative to the config", "error")
    return paths
