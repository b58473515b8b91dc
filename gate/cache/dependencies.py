"""Follow one model's journal while it runs, hashing on the other core, and end with the facts of that run."""

import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from gate.cache import hub, places
from gate.cache.digests import Unsettled
from gate.cache.facts import Fact, World
from gate.model.plan import Model, is_callable
from gate.process.job import OUT
from gate.worker.reads import journal, states

POLL_SECONDS = 0.1
# Credentials, locks and the hub client's own notes decide how a download goes, never what it holds.
# pytest's notes on its last run decide nothing about an export.
NO_INPUT = re.compile(
    r"[\\/]huggingface[\\/](token|stored_tokens|\.[\w.]+)$|[\\/](\.locks[\\/]|[._]netrc$)|^/etc/os-release$"
    r"|[\\/](\.pytest_cache|pytest-cache-files-\w+)([\\/]|$)"
)
METADATA = re.compile(r"\.(dist|egg)-info([\\/]|$)")


class DependencyRecorder:
    def __init__(
        self, model: Model, world: World, sites: Sequence[str], python: tuple[int, int], scratch: str, since_ns: int
    ) -> None:
        """`python` is the oldest version that runs its code. `since_ns` is from before any of its processes started."""
        self._python = python
        self.model, self.world, self.sites, self.scratch, self.since_ns = model, world, sites, scratch, since_ns
        self.path = os.path.join(scratch, journal.NAME)
        self._events: dict[tuple[journal.Kind, str], Any] = {}  # the first sight of each thing
        self._own_products: set[str] = set()  # written before they were read
        self._exports: set[str] = set()  # the ONNX files that a command has written, and their data
        self._installed: set[str] = set()
        self._globs: list[Fact] = []
        self._has_watched_files = False  # `watch` then answers for reads that cannot be followed
        self._doubts: list[str] = []
        self._offset = 0
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        try:
            with open(self.path, "x"):
                self._note_declared()
        except OSError as error:
            self._doubts.append(f"what it reads could not be followed ({error})")
        self._thread.start()

    def stop(self) -> None:
        self._over.set()

    def facts(self) -> list[Fact]:
        """Raises Unsettled, and OSError."""
        self.stop()
        self._thread.join()
        self._catch_up(is_over=True)
        if self._doubts:
            raise Unsettled(self._doubts[0])
        if not self._has_watched_files and (unfollowed := self._named("unfollowed")):
            raise Unsettled(f"{unfollowed[0]}. List what that reads under 'watch' to have it cached")
        if any(self.world.value(fact, ()) != fact.value for fact in self._globs):
            raise Unsettled("the files under 'watch', 'samples' or 'cases' changed during the run")
        named = list(self._variables())
        named += self._ages()
        named += [Fact("staged", path) for path in sorted(self._exports)]
        named += places.by_site(self._installed, self.sites)
        valued = [replace(fact, value=self.world.value(fact, self.sites)) for fact in named]
        left = [Fact("product", path, self.world.digests.of(path)) for path in sorted(self._exports)]
        return [*valued, *left, *self._globs, *self._imports(), *self._paths()]

    def _named(self, wanted: journal.Kind) -> list[str]:
        return [name for kind, name in self._events if kind == wanted]

    def _note_declared(self) -> None:
        """The files that the config names count whether or not the run reads them."""
        models = self.model.with_entries
        names = [name for each in models for name in (each.source, each.exported) if name and not is_callable(name)]
        watched = [pattern for each in models for pattern in each.watch]
        samples = [pattern for each in models for pattern in each.data if not is_callable(pattern)]
        for pattern in dict.fromkeys([*watched, *samples]):
            self._globs.append(Fact("glob", pattern, self.world.value(Fact("glob", pattern), ())))
            matched = self.world.matches(pattern)
            names += matched
            if matched and pattern in watched:
                self._has_watched_files = True
        for name in names:
            path = places.tidy(os.path.join(self.world.folder, name))
            self._events["file", path] = states.sighting(states.status(path))

    def _follow(self) -> None:
        hashed: set[str] = set()
        while not self._over.wait(POLL_SECONDS):
            self._catch_up(is_over=False)
            # Hash early, the export too while it is being judged. An error is ignored here, as `facts` meets it again.
            for path in [*self._named("file"), *self._settled_outputs()]:
                if path not in hashed and path not in self._own_products:
                    hashed.add(path)
                    with contextlib.suppress(Unsettled):
                        self.world.digests.of(path)

    def _settled_outputs(self) -> Iterator[str]:
        with contextlib.suppress(OSError), os.scandir(os.path.join(self.scratch, OUT)) as entries:
            yield from (e.path for e in entries if time.time() - e.stat().st_ctime > POLL_SECONDS and e.is_file())

    def _catch_up(self, *, is_over: bool) -> None:
        try:
            with open(self.path, "rb") as file:
                file.seek(self._offset)
                *lines, rest = file.read().split(b"\n")
            is_empty = not (self._offset or lines)
            if is_over and (rest or is_empty):
                raise ValueError("its journal is cut short")
            self._offset += sum(len(line) + 1 for line in lines)
            for line in lines:
                for kind, name, detail in json.loads(line):
                    self._enter(kind, name, detail)
        except Unsettled as unsettled:
            self._doubts.append(str(unsettled))
        except (OSError, ValueError, TypeError) as error:
            self._doubts.append(f"what it reads could not be followed ({error})")

    def _enter(self, kind: journal.Kind, name: str, detail: Any) -> None:
        if kind == "doubt":
            self._doubts.append(name)
        elif kind == "installed":
            if name not in self._installed and not METADATA.search(name):
                self._installed.add(name)
                if self.world.installed_since(name, self.since_ns):
                    raise Unsettled(f"{name} changed during the run")
        elif kind in ("variable", "environment", "mentioned", "unfollowed", "import", "ran", "running", "settled"):
            self._events[kind, name] = None
        else:
            self._enter_path(kind, places.tidy(name), detail)

    def _enter_path(self, kind: journal.Kind, path: str, detail: Any) -> None:
        if path.startswith(os.path.dirname(self.scratch)) or NO_INPUT.search(path):
            return
        if kind == "product":
            self._exports.add(os.path.realpath(path))
            return
        if kind == "wrote" and not {("file", path), ("code", path)} & self._events.keys():
            self._own_products.add(path)
        if kind == "exists" and path in self._own_products:
            return
        self._events.setdefault((kind, path), detail)

    def _is_fresh(self, path: str) -> bool:
        found = states.status(path)
        return bool(found and self.since_ns <= found.st_ctime_ns <= time.time_ns())

    def _variables(self) -> Iterator[Fact]:
        for kind, name in self._events:
            match kind:
                case "variable" | "environment":
                    yield Fact(kind, name)
                case "mentioned" if self._named("environment"):  # a copy of all variables is read unseen
                    yield Fact("variable", name)

    def _ages(self) -> Iterator[Fact]:
        paths = [path for path in self._named("timed") if not self._is_own_product("file", path)]
        if len(paths) < 2:
            return
        if fresh := next(filter(self._is_fresh, paths), None):
            raise self._changed(fresh)
        yield Fact("ages", "", members="\n".join(sorted(places.shown(path, self.world.root) for path in paths)))

    def _imports(self) -> Iterator[Fact]:
        folders: dict[str, list[str]] = {}
        for folder, module in map(os.path.split, self._named("import")):
            folders.setdefault(folder, []).append(module)
        for folder, modules in folders.items():
            fact = Fact("import", folder, members="\n".join(sorted(modules)))
            files = [os.path.join(folder, name) for name in self.world.importable(fact) if not name.endswith("/")]
            for path in files:
                if self._is_fresh(path) and path not in self._own_products:
                    raise self._changed(path)
            yield replace(fact, value=self.world.value(fact, ()))

    def _paths(self) -> Iterator[Fact]:
        transient = tuple(path + os.sep for path in self._named("made") if not os.path.lexists(path))
        seen_at = {key: seen for key, seen in self._events.items() if key[0] not in ("ran", "running", "settled")}
        downloads = hub.Folders(path for _, path in seen_at)
        downloaded = dict.fromkeys(path for _, path in seen_at if downloads.holds(path))
        yield from self._downloads(list(downloaded))
        modules = self._modules()
        for (kind, path), seen in seen_at.items():
            if path in downloaded or (kind in ("exists", "link") and downloads.lie_under(path)):
                continue
            if (path + os.sep).startswith(transient) or self._is_own_product("file" if kind == "code" else kind, path):
                continue
            match kind:
                case "code" if members := modules.get(path):
                    yield replace(self._file(path, *seen), kind="code", members=members)
                case "file" | "code":
                    yield self._file(path, *seen)
                case "exists" | "listing" | "link":
                    if self.world.value(Fact(kind, path), ()) != seen:
                        raise self._changed(path)
                    yield Fact(kind, path, seen)

    def _modules(self) -> dict[str, str | None]:
        """What counts of each file that was run, and that nothing has read as text."""
        ran: dict[str, set[int]] = {}
        for line, _, path in (name.partition(":") for name in self._named("ran")):
            ran.setdefault(places.tidy(path), set()).add(int(line))
        root = os.path.join(os.path.realpath(self.world.root), "")
        # A report has no path for a module outside the repository, by which its lines could be moved.
        as_text = {*self._named("file"), *(path for path in ran if not os.path.realpath(path).startswith(root))}
        if not ran.keys() - as_text or self._named("unfollowed"):  # what cannot be followed may read them too
            return {}
        from gate.cache import code  # a cache hit should not pay for importing it

        own = [path for path in (*self._named("code"), *as_text) if path.endswith(".py")]
        describer = code.Describer(own, [path for path in self._installed if path.endswith(".py")], self._python)
        is_known = set(self._named("running")) <= set(self._named("settled"))
        return {path: describer.members(path, ran[path] if is_known else None) for path in ran.keys() - as_text}

    def _downloads(self, paths: Sequence[str]) -> Iterator[Fact]:
        """The files that were read from the hub's local cache, and the branches that led to them."""
        files = [path for path in paths if hub.is_in("snapshots", path)]
        branches = [hub.Branch(path) for path in paths if hub.is_in("refs", path)]
        for path in files:
            yield Fact("download", path, self.world.digests.of(path))
        for branch in branches:
            commit = branch.local_commit() or states.ABSENT
            snapshot = os.path.join(hub.repository_of(branch.path) or "", "snapshots", commit, "")
            names = [path.removeprefix(snapshot) for path in files if path.startswith(snapshot)]
            # The hub names a branch's commit in its answer about any one of its files.
            file_to_ask_for = min(names, default="").replace(os.sep, "/")
            yield Fact("branch", branch.path, commit, members=file_to_ask_for)

    def _is_own_product(self, kind: journal.Kind, path: str) -> bool:
        """The journal notes the attempt to write. If that failed, the file is still an input."""
        if self._exports and kind in ("file", "exists") and os.path.realpath(path) in self._exports:
            return True
        if path not in self._own_products:
            return False
        return not os.path.lexists(path) or (kind == "file" and self._is_fresh(path))

    def _file(self, path: str, signature: str, was_racy: bool) -> Fact:
        value = self.world.value(Fact("file", path), ())
        if value == states.SPECIAL:
            raise Unsettled(f"it reads from {path}, which is no regular file")
        if was_racy or signature != states.signature(states.status(path)):
            raise self._changed(path)
        return Fact("file", path, value)

    def _changed(self, path: str) -> Unsettled:
        return Unsettled(f"{places.shown(path, self.world.root)} changed during the run")
