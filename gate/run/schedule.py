"""Get each selected model's result, from the cache or by running it, in the config's order."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from gate.cache import verdicts
from gate.errors import GateError
from gate.model.plan import Model, Plan
from gate.model.result import Finding, ModelResult
from gate.process import artifacts
from gate.process.artifacts import OutFolder
from gate.process.index import Index
from gate.process.job import LOG
from gate.process.log import without_sample_data
from gate.process.placement import Placement
from gate.run.placement import Placer, repository_root


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    out: str | None = None
    python: str | None = None
    cache: verdicts.Options | None = None
    guards_tracked_files: bool = False  # that a command rewrites


class Observer(Protocol):
    """Called from several threads."""

    def explain(self, model: str, text: str) -> None: ...

    def working(self, model: str, text: str) -> None: ...

    def finished(self, model: str, results: Sequence[ModelResult], log: str) -> None: ...


def run(plan: Plan, models: Sequence[Model], options: Options, observer: Observer) -> list[ModelResult]:
    if not options.out:
        by_model = _results(plan, models, options, None, observer)
        return [result for model in models for result in by_model[model.name]]
    with contextlib.closing(OutFolder(options.out)) as out:
        for model in models:
            out.admit(model.name)
        out.protect(_named_files(plan))
        by_model = _results(plan, models, options, out, observer)
        results = []
        for model in models:
            first, *rest = by_model[model.name]
            if note := out.deliver(model.name):
                first = replace(first, notes=(*first.notes, note))
            results += [first, *rest]
        return results


def _named_files(plan: Plan) -> Iterator[str]:
    """The sources, exports and samples that the config names, also for models that this run leaves out."""
    for model in (each for shared in plan.models for each in shared.with_entries):
        for pattern in filter(None, (model.source, model.exported, *model.data)):
            for name in (pattern, *glob.glob(pattern, root_dir=plan.folder, recursive=True)):
                yield os.path.join(plan.folder, name)


def _results(
    plan: Plan, models: Sequence[Model], options: Options, out: OutFolder | None, observer: Observer
) -> dict[str, list[ModelResult]]:
    placer = Placer(plan, options.python)
    # First, as it may build an environment, whose files the cache would take for changed during the run.
    placements = [_placed(placer, model) for model in models]
    cache = None
    if options.cache:
        cache = verdicts.Cache(options.cache, plan.folder, repository_root(plan.folder), out)
    results: dict[str, list[ModelResult]] = {}

    def finished(model: Model, made: Sequence[ModelResult], printed: str) -> None:
        log = None
        if printed and out:
            log = out.add_text(model.name, LOG, printed)
        elif printed and cache and any(result.status != "pass" for result in made):
            log = cache.keep_log(model, made, printed)
        results[model.name] = []
        for result in made:
            if result.status != "pass":
                result = replace(result, log=log)
            results[model.name].append(artifacts.point_into(result, out.folder_of(model.name) if out else None))
        if os.environ.get("CI"):  # a job's log is published too
            printed = without_sample_data(model, made, printed)
        observer.finished(model.name, made, printed)

    missed: list[tuple[Model, Placement, int]] = []
    for model, placement in zip(models, placements, strict=True):
        if isinstance(placement, Finding):
            finished(model, [ModelResult(model.name, "error", base=model.base, findings=(placement,))], "")
            continue
        if not cache:
            missed.append((model, placement, 0))
            continue
        found = cache.recall(model, placement)
        if isinstance(found, verdicts.Hit):
            observer.explain(model.name, "cached, as nothing that it read has changed")
            finished(model, found.results, found.log)
        else:
            observer.explain(model.name, f"runs because {found.why}")
            missed.append((model, placement, found.weight_bytes))
    if missed:
        from gate.run import pool  # a run that is all hits does not pay for importing it

        tasks = [pool.Task(*each) for each in missed]
        index = Index.of(repository_root(plan.folder)) if options.guards_tracked_files else None
        pool.Pool(plan, cache, out, index, observer.working, finished).run(tasks, options.jobs)
    if cache:
        cache.close()
    return results


def _placed(placer: Placer, model: Model) -> Placement | Finding:
    try:
        return placer.place(model)
    except GateError as error:
        return Finding("environment", str(error))
