"""Get each selected model's result, from the cache or by running it, in the config's order."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from gate.cache import verdicts
from gate.errors import GateError
from gate.model.plan import Model, Plan
from gate.model.result import Finding, ModelResult
from gate.process import artifacts
from gate.process.job import LOG
from gate.process.placement import Placement
from gate.run.placement import Placer, repository_root


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    out: str | None = None
    python: str | None = None
    cache: verdicts.Options | None = None


class Observer(Protocol):
    """Called from several threads."""

    def explain(self, model: str, text: str) -> None: ...

    def working(self, model: str, text: str) -> None: ...

    def finished(self, model: str, log: str) -> None: ...


def run(plan: Plan, models: Sequence[Model], options: Options, observer: Observer) -> list[ModelResult]:
    placer = Placer(plan, options.python)
    out = options.out or None
    # First, as it may build an environment, whose files the cache would take for changed during the run.
    placements = [_placed(placer, model) for model in models]
    cache = None
    if options.cache:
        cache = verdicts.Cache(options.cache, plan.folder, repository_root(plan.folder), out)
    results: dict[str, list[ModelResult]] = {}

    def finished(model: Model, made: Sequence[ModelResult], printed: str) -> None:
        log = None
        if printed and any(result.status != "pass" for result in made):
            if out and os.path.isfile(kept := os.path.join(artifacts.folder_of(out, model.name), LOG)):
                log = kept
            elif cache:
                log = cache.keep_log(model, printed)
        results[model.name] = []
        for result in made:
            if result.status != "pass":
                result = replace(result, log=log)
            results[model.name].append(artifacts.point_into(result, out, model.name))
        observer.finished(model.name, printed)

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
        pool.Pool(plan, cache, out, observer.working, finished).run(tasks, options.jobs)
    if cache:
        cache.close()
    return [result for model in models for result in results[model.name]]


def _placed(placer: Placer, model: Model) -> Placement | Finding:
    try:
        return placer.place(model)
    except GateError as error:
        return Finding("environment", str(error))
