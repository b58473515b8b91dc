"""Run the gate on the copy, with some changes made."""

import contextlib
import difflib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gate.config import load
from gate.errors import GateError
from gate.fix import change
from gate.fix.change import Change
from gate.fix.files import Files
from gate.fix.mirror import Mirror
from gate.model.plan import Export, Model, Plan
from gate.model.result import ModelResult, Source

Judge = Callable[[Plan, Sequence[Model]], Sequence[ModelResult]]
ADDED = 0  # in place of a line that the unchanged file lacks


class Unfit(Exception):
    """The changes cannot be tried."""


@dataclass(frozen=True)
class Trials:
    plan: Plan  # of the repository, with every interpreter named by its full path
    config: str | None  # its name among the files
    files: Files
    mirror: Mirror
    judge: Judge

    def run(self, changes: Sequence[Change], names: Sequence[str], *, as_twin: bool) -> list[ModelResult]:
        """The results of those models, with their lines as in the unchanged files. Raises Unfit."""
        texts = change.applied(changes, self.files.texts, as_twin=as_twin)
        self.mirror.set_files(self.files.encoded(texts))
        plan = replace(self.plan, folder=self.mirror.path_of(self.plan.folder), models=self._models(texts))
        with _imported_first(self.mirror.import_roots()):
            results = self.judge(plan, [model for model in plan.models if model.name in names])
        lines = {name: _unchanged_lines(self.files.texts[name], text) for name, text in texts.items()}
        return [_moved_back(result, lines) for result in results]

    def _models(self, texts: Mapping[str, str]) -> tuple[Model, ...]:
        """Raises Unfit unless the new config differs in nothing but `export` keys."""
        if not self.config or self.config not in texts:
            return self.plan.models
        try:
            models = load.load(self.mirror.path_of(os.path.join(self.plan.folder, self.config))).models
        except GateError as error:
            raise Unfit(str(error)) from None
        if list(map(_without_export, models)) != list(map(_without_export, self.plan.models)):
            raise Unfit("it would change more of the config than an `export` key")
        return models


def _without_export(model: Model) -> Model:
    return replace(model, export=Export(call=model.export.call))


@contextlib.contextmanager
def _imported_first(folders: Sequence[str]) -> Iterator[None]:
    before = os.environ.get("PYTHONPATH")
    if folders:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, before]))
    try:
        yield
    finally:
        os.environ.pop("PYTHONPATH", None)
        os.environ.update({} if before is None else {"PYTHONPATH": before})


def _unchanged_lines(old: str, new: str) -> dict[int, int]:
    """For each line of the new text, the line that it was, or the first of those that it replaces."""
    lines = {}
    matcher = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines(), autojunk=False)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        for offset in range(new_end - new_start):
            keeps_count = end - start == new_end - new_start
            lines[new_start + offset + 1] = ADDED if kind == "insert" else start + 1 + offset * keeps_count
    return lines


def _moved_back(result: ModelResult, lines: Mapping[str, Mapping[int, int]]) -> ModelResult:
    def moved(source: Source) -> Source:
        if not source.file or source.file not in lines or source.line is None:
            return source
        return replace(source, line=lines[source.file].get(source.line, ADDED))

    ops = tuple(replace(op, sources=tuple(map(moved, op.sources))) for op in result.ops)
    return replace(result, ops=ops, exported_at=result.exported_at and moved(result.exported_at))
