"""Decide in which interpreter each part of a model runs."""

import functools
import os
import sys

from gate.errors import GateError
from gate.model.plan import Model, Plan, Runtime
from gate.process import interpreters
from gate.process.interpreters import Interpreter
from gate.process.job import for_entry
from gate.process.needs import Need, Role
from gate.process.placement import Placement
from gate.run import imports
from gate.text import one_line
from gate.worker import registry


def repository_root(folder: str) -> str:
    """Outside git, the config's folder stands in, or the workspace of a job that was checked out as an archive."""
    candidate = folder
    while not os.path.exists(os.path.join(candidate, ".git")):
        if os.path.dirname(candidate) == candidate:
            workspace = os.environ.get("GITHUB_WORKSPACE", "").rstrip(os.sep)
            if workspace and folder.startswith(workspace + os.sep):
                return workspace
            return folder
        candidate = os.path.dirname(candidate)
    return candidate


class Placer:
    def __init__(self, plan: Plan, python: str | None = None) -> None:
        """`python` overrides the config's key."""
        self.plan, self.python = plan, python or plan.python
        self._scans: dict[tuple[object, ...], imports.Imports] = {}
        self._environments: dict[str, Interpreter | GateError] = {}

    def place(self, model: Model) -> Placement:
        """Raises GateError where an interpreter cannot be had."""
        used: list[Interpreter] = []
        needs = self._needs(model, used)
        for entry in model.files:
            for name, need in self._needs(entry.model, used).items():
                if need != needs.get(name):
                    needs[for_entry(entry.pattern, name)] = need
        return Placement(needs, tuple(dict.fromkeys(used)))

    def _needs(self, model: Model, used: list[Interpreter]) -> dict[str, Need]:
        """Adds their interpreters to `used`."""

        def need(interpreter: Interpreter, role: Role, preload: tuple[str, ...], paths: tuple[str, ...] = ()) -> Need:
            used.append(interpreter)
            return Need(interpreter.path, role, preload, paths)

        def runtime_need(runtime: Runtime, *also: str) -> Need:
            preload = (".runtime_service", registry.runtime(runtime.name).adapter)
            return need(self._of_runtime(runtime, model, set(also)), "runtime", preload)

        needs = {}
        paths = imports.search_paths(self.plan.folder)
        if model.command:  # a worker starts it, and others hold the user's code once it has ended
            needs["source"] = need(self._of_source(model), "source", (".command.launcher",), paths)
        elif self._needs_a_worker(model):  # first: the slowest to start
            needs["source"] = need(self._of_source(model), "source", self._scan(model).preload, paths)
        # A command is started first, and the rest of the judge is imported while it runs.
        needs["judge"] = Need(sys.executable, "judge", (".service",) if model.command else (".service", ".routes"))
        needs["reference"] = runtime_need(Runtime())
        needs |= {f"runtime:{runtime.id}": runtime_need(runtime) for runtime in model.runtimes}
        if any(not step.call for step in model.steps):
            needs["steps"] = runtime_need(Runtime(), "onnx")
        return needs

    @functools.cached_property
    def project(self) -> Interpreter:
        # From all models, so that --model and --shard do not change the choice.
        models = [each for model in self.plan.models for each in model.with_entries if not each.environment]
        packages = frozenset({registry.NUMPY.name}).union(*(self._scan(model).packages for model in models))
        runtimes = {runtime.name for model in models for runtime in model.runtimes if not runtime.environment}
        packages |= {kind.package.name for kind in map(registry.runtime, runtimes) if not kind.is_built_in}
        folder, root = self.plan.folder, repository_root(self.plan.folder)
        if self.python:
            return interpreters.named(self.python, folder, packages, root)
        return interpreters.of_project(folder, root, packages)

    def environment(self, name: str) -> Interpreter:
        """Builds it if need be. A build that fails is not tried again for the next model."""
        if name not in self._environments:
            try:
                self._environments[name] = self._provide(name)
            except GateError as error:
                self._environments[name] = GateError(f"the environment '{name}' is not available: {error}")
        found = self._environments[name]
        if isinstance(found, GateError):
            raise found.with_traceback(None)
        return found

    def _provide(self, name: str) -> Interpreter:
        def say(text: str) -> None:
            print(one_line(f"environment {name}: {text}"), file=sys.stderr, flush=True)

        wanted = self.plan.environments[name]
        if wanted.requirements is None:
            return interpreters.named(wanted.python or sys.executable, self.plan.folder)
        from gate.run.environments import store  # a cache hit without one should not pay for its imports

        return store.provide(wanted.python, wanted.requirements, self.plan.folder, say)

    def _needs_a_worker(self, model: Model) -> bool:
        """For the user's code. A live model is held by the process that has made it."""
        if model.live:
            return bool(model.app)
        has_user_code = imports.references(model) or imports.sample_readers(model, self.plan.folder)
        return bool(has_user_code) or not model.source.lower().endswith(".onnx")

    def _of_source(self, model: Model) -> Interpreter:
        if model.environment:
            return self.environment(model.environment)
        return self.project

    def _of_runtime(self, runtime: Runtime, model: Model, also: set[str]) -> Interpreter:
        """`also` are packages that it needs besides its own."""
        if runtime.environment:
            return self.environment(runtime.environment)
        kind = registry.runtime(runtime.name)
        package = kind.package.name
        if kind.is_built_in:
            if {package, *also} <= self.project.packages:
                return self.project
            return interpreters.own()
        if model.environment and package not in self.project.packages:  # a round trip through one framework
            return self.environment(model.environment)
        return self.project

    def _scan(self, model: Model) -> imports.Imports:
        references, implied = imports.references(model), imports.implied(model)
        implied |= imports.sample_readers(model, self.plan.folder)
        key = (implied, *references)
        if key not in self._scans:
            self._scans[key] = imports.scan(references, self.plan.folder, implied)
        return self._scans[key]
