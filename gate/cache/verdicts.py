"""Recall a model's verdict, or record it."""

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any

from gate import records
from gate.cache import hub, places, toolchain
from gate.cache.dependencies import DependencyRecorder
from gate.cache.digests import Digests, Unsettled, of_text, size_in
from gate.cache.facts import Fact, World, describe
from gate.cache.folder import KEY_LETTERS, SLOT_LETTERS, CacheFolder
from gate.cache.toolchain import Tool
from gate.model.plan import Model
from gate.model.result import ModelResult
from gate.process.artifacts import OutFolder
from gate.process.interpreters import Interpreter
from gate.process.job import OUT
from gate.process.log import without_sample_data
from gate.process.placement import Placement
from gate.worker import redaction, registry

if TYPE_CHECKING:
    from gate.cache.code import Edit

# The files that are kept: exported models with their weights. Reproducers and the rest may hold sample data.
EXPORTED = re.compile(r"(?!(.*[\\/])?repro[\\/]).*[._](onnx|ort|data)", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    folder: str
    most_bytes: int
    enabled: bool = True  # without, the folder only takes the logs of failing models
    keeps_files: bool = True  # the exports, which hold the model's weights


@dataclass(frozen=True)
class Hit:
    results: tuple[ModelResult, ...]
    log: str


@dataclass(frozen=True)
class Miss:
    why: str
    weight_bytes: int = 0  # of its export last time, to plan memory with


class Cache:
    def __init__(self, options: Options, folder: str, root: str, out: OutFolder | None) -> None:
        """`folder` is the config's, `root` the repository's."""
        self.options, self.out, self.store = options, out, CacheFolder(options.folder)
        self.since_ns = time.time_ns()
        self.digests = Digests(self._remembered_digests())
        self.world = World(folder, root, self.digests, self.store.folder)
        self._toolchains: dict[tuple[Tool, ...], dict[str, str]] = {}
        self._has_grown = False

    def recall(self, model: Model, placement: Placement) -> Hit | Miss:
        """On a hit, the model's files have been staged under `out`."""
        if not self.options.enabled:
            return Miss("--no-cache is set")
        if not model.cache:
            return Miss("it has 'cache: false'")
        misses = []
        try:
            setting = self._setting(model, placement)
            for entry in self.store.entries(self._slot(model)):
                found = self._try(model, entry, setting, placement)
                if isinstance(found, Hit):
                    return found
                misses.append(found)
        except (Unsettled, OSError) as error:
            return Miss(str(error))
        if not misses:
            return Miss("no verdict is recorded for it")
        return misses[0]

    def follows(self, model: Model, placement: Placement) -> bool:
        """Whether its run is worth following, after a miss."""
        return self.options.enabled and model.cache and _tools(model, placement) in self._toolchains

    def start_recorder(self, model: Model, placement: Placement, scratch: str) -> DependencyRecorder:
        major, minor, *_ = min(each.version for each in placement.interpreters)
        recorder = DependencyRecorder(model, self.world, _sites(placement), (major, minor), scratch, self.since_ns)
        recorder.start()
        return recorder

    def record(
        self, recorder: DependencyRecorder, placement: Placement, results: Sequence[ModelResult], log: str
    ) -> str | None:
        """Returns why not, where it is not recorded. Without `out`, the exported files are moved here."""
        model, tools = recorder.model, _tools(recorder.model, placement)
        interpreters = (*placement.interpreters, toolchain.own_interpreter())
        try:
            if any(each.status == "error" or not each.python for each in results):  # only the judge names a python
                raise Unsettled("errors, crashes and time-outs never are")
            search_path = [folder for interpreter in interpreters for folder in interpreter.search_path]
            facts = places.portable(recorder.facts(), self.world, search_path, repr(model))
            if toolchain.is_touched([*recorder.sites, *interpreters[-1].search_path], self.since_ns):
                if self._toolchain(tools) != self._toolchains[tools]:
                    raise Unsettled("a package or the gate changed during the run")
            key = [self._setting(model, placement), [astuple(fact) for fact in facts]]
            if any(redaction.redact(text) != text for fact in facts for text in (fact.name, fact.value)):
                raise Unsettled("the name of a file that it reads holds a secret")
            entry = f"{self._slot(model)}-{of_text(json.dumps(key))[:KEY_LETTERS]}"
            self._has_grown = True
            files = self._keep_files(entry, os.path.join(recorder.scratch, OUT))
            has_failed = any(result.status == "fail" for result in results)
            verdict = [records.dump(results), without_sample_data(model, results, log) if has_failed else ""]
            self.store.write(f"{entry}.entry", [[*key, files], verdict])
        except Unsettled as unsettled:
            return str(unsettled)
        except OSError as error:
            return f"cannot write to {self.store.top}: {error.strerror}"
        finally:
            self.digests.forget(recorder.scratch)
        return None

    def keep_log(self, model: Model, results: Sequence[ModelResult], log: str) -> str | None:
        """Returns its path."""
        name = f"{self._slot(model)}.log"
        try:
            self.store.write_bytes(name, without_sample_data(model, results, log).encode())
        except OSError:
            return None
        self._has_grown = True
        return self.store.path(name)

    def close(self) -> None:
        if self.digests.changed and os.path.isdir(self.store.folder):
            with contextlib.suppress(OSError):
                kept = {key: each for key, each in self.digests.worth_keeping().items() if redaction.redact(key) == key}
                self.store.write("digests", [kept])
        if self.options.enabled and not self.options.keeps_files:
            self.store.remove_files()
        if self._has_grown:
            self.store.prune(self.options.most_bytes)

    def _remembered_digests(self) -> dict[str, str]:
        remembered: dict[str, str] = {}
        if self.options.enabled and (documents := self.store.read("digests")):
            remembered = json.loads(documents[0])
        return remembered

    def _slot(self, model: Model) -> str:
        return of_text(repr([os.path.relpath(self.world.folder, self.world.root), model.name]))[:SLOT_LETTERS]

    def _setting(self, model: Model, placement: Placement) -> dict[str, str]:
        """What is known before a run. A miss is explained as "KEY changed"."""
        tools = _tools(model, placement)
        if tools not in self._toolchains:
            self._toolchains[tools] = self._toolchain(tools)
        paths = list(dict.fromkeys(interpreter.path for interpreter in placement.interpreters))
        roles = [(role, paths.index(need.python)) for role, need in placement.needs.items() if role != "judge"]
        return {
            "its config": records.digest(model),
            **self._toolchains[tools],
            "the choice of interpreters": of_text(repr(roles)),
        }

    def _toolchain(self, tools: tuple[Tool, ...]) -> dict[str, str]:
        return {
            "the gate": toolchain.gate_code(self.digests),
            "an interpreter or its packages": toolchain.packages(tools, self.world.root, self.digests),
            "the platform or a variable that native code reads": toolchain.machine(self.world.environment),
        }

    def _try(self, model: Model, entry: str, setting: dict[str, str], placement: Placement) -> Hit | Miss:
        if not (documents := self.store.read(f"{entry}.entry")):
            return Miss("its recorded verdict is damaged")
        recorded, facts, files = json.loads(documents[0])
        weight_bytes = max((size_in(digest) or 0 for digest in files.values()), default=0)
        python = (placement.needs.get("source") or placement.needs["reference"]).python
        if why := next(self._changes(recorded, setting, facts, _sites(placement), python), None):
            return Miss(why, weight_bytes)
        dumped, log = json.loads(documents[1])
        results = tuple(
            replace(records.load(ModelResult, each), cached=True, python=python, seconds=0.0) for each in dumped
        )
        if edits := self._edits(facts):
            from gate.cache import relocation

            if self.out and any(op.repro for result in results for op in result.ops):
                return Miss("the lines that its reproducers name have moved", weight_bytes)
            try:
                results = tuple(relocation.relocated(result, edits, model) for result in results)
            except relocation.Unplaced as unplaced:
                return Miss(str(unplaced), weight_bytes)
        notes = tuple(self._doubts_about_branches(facts))
        results = tuple(replace(result, notes=(*result.notes, *notes)) for result in results)
        if self.out:
            self.out.protect(self.world.path(name) for kind, name, *_ in facts if kind in ("file", "code"))
            needs_files = self.options.keeps_files or any(result.status != "pass" for result in results)
            if not self._restore(entry, files if needs_files else {}, self.out, model):
                return Miss("the cache does not hold all of its files for --out", weight_bytes)
        self.store.touch(f"{entry}.entry")
        self.store.touch(f"{entry}.files")
        return Hit(results, log)

    def _edits(self, facts: list[list[Any]]) -> "dict[str, Edit]":
        """By the name that a report has for the file."""
        edits = {}
        for fact in (Fact(*fields) for fields in facts if fields[0] == "code"):
            if edit := self.world.edit_of(fact):
                path = os.path.realpath(self.world.path(fact.name))
                name = os.path.relpath(path, os.path.realpath(self.world.folder)).replace(os.sep, "/")
                edits[name] = edit
        return edits

    def _doubts_about_branches(self, facts: list[list[Any]]) -> Iterator[str]:
        for fact in (Fact(*fields) for fields in facts if fields[0] == "branch"):
            branch = hub.Branch(self.world.path(fact.name))
            if not self.world.hub_answers.get(branch):
                yield hub.unasked_note(branch, fact.value)

    def _changes(
        self, recorded: dict[str, str], setting: dict[str, str], facts: list[list[Any]], sites: list[str], python: str
    ) -> Iterator[str]:
        yield from (f"{what} changed" for what, value in setting.items() if recorded.get(what) != value)
        for fact in (Fact(*fields) for fields in facts):
            if fact.kind == "branch":
                self.world.ask_hub(fact, python)
            if (now := self.world.value(fact, sites)) != fact.value:
                yield describe(fact, now)

    def _keep_files(self, entry: str, source: str) -> dict[str, str]:
        """Returns their digests, kept or not: a run that needs them and finds them missing runs the model again."""
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(source) for name in names]
        sizes = {os.path.relpath(path, source): os.path.getsize(path) for path in paths}
        if any(redaction.redact(name) != name for name in sizes):
            raise Unsettled("the name of a file that it writes holds a secret")
        if not self.options.keeps_files or sum(sizes.values()) > self.options.most_bytes:
            return {name: f"{size}:" for name, size in sizes.items()}
        files = {name: self.digests.of(os.path.join(source, name)) for name in sizes}
        kept = [name for name in files if EXPORTED.fullmatch(name)]
        if kept and not any(redaction.is_in_file(os.path.join(source, name)) for name in kept):
            transfer = shutil.copyfile if self.out else shutil.move
            with contextlib.suppress(OSError), self.store.staging(f"{entry}.files") as staged:
                for name in kept:
                    os.makedirs(os.path.dirname(os.path.join(staged, name)), exist_ok=True)
                    transfer(os.path.join(source, name), os.path.join(staged, name))
        return files

    def _restore(self, entry: str, files: dict[str, str], out: OutFolder, model: Model) -> bool:
        """Stage each file from the cache, or from where an earlier run has left it under `out`."""
        folders = self.store.path(f"{entry}.files"), out.folder_of(model.name)
        staged = out.stage(model.name)
        try:
            for name, digest in files.items():
                if os.path.isabs(name) or ".." in name.split(os.sep):
                    return False
                copies = (os.path.join(folder, name) for folder in folders)
                intact = next((copy for copy in copies if self.digests.of(copy) == digest), None)
                if intact is None:
                    return False
                os.makedirs(os.path.dirname(os.path.join(staged, name)), exist_ok=True)
                shutil.copyfile(intact, os.path.join(staged, name))
        except (OSError, Unsettled):
            return False
        return True


def _interpreters(placement: Placement) -> list[Interpreter]:
    """By path, as the same one may have been probed for different packages."""
    return list({each.path: each for each in placement.interpreters}.values())


def _tools(model: Model, placement: Placement) -> tuple[Tool, ...]:
    runtimes = [runtime for each in model.with_entries for runtime in each.runtimes]
    is_plain = not any(runtime.provider or runtime.libraries for runtime in runtimes)
    default = registry.DEFAULT_RUNTIME.adapter
    whole = {need.python for need in placement.needs.values() if need.role != "judge" and default not in need.preload}
    return tuple(Tool(each, is_plain and each.path not in whole) for each in _interpreters(placement))


def _sites(placement: Placement) -> list[str]:
    return [folder for each in _interpreters(placement) for folder in each.search_path if toolchain.is_site(folder)]
