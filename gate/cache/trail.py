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

from gate.cache import places
from gate.cache.digests import Unsettled
from gate.cache.facts import Fact, World
from gate.model.plan import Model, is_callable
from gate.process.job import OUT
from gate.worker.reads import journal, states

POLL_SECONDS = 0.1
# Credentials, locks and the hub client's own notes decide how a download goes, never what it holds.
NO_INPUT = re.compile(
    r"[\\/]huggingface[\\/](token|stored_tokens|\.[\w.]+)$|[\\/](\.locks[\\/]|[._]netrc$)|^/etc/os-release$"
)
METADATA = re.compile(r"\.(dist|egg)-info([\\/]|$)")


class Trail:
    def __init__(self, model: Model, world: World, sites: Sequence[str], scratch: str, since_ns: int) -> None:
        """`since_ns` is from before any process of this run started."""
        self.model, self.world, self.sites, self.scratch, self.since_ns = model, world, sites, scratch, since_ns
        self.path = os.path.join(scratch, journal.NAME)
        self._events: dict[tuple[str, str], Any] = {}  # the first sight of each thing
        self._own_products: set[str] = set()  # written before they were read
        self._installed: set[str] = set()
        self._globs: list[Fact] = []
        self._vouched = False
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
        if not self._vouched and (unfollowed := self._named("unfollowed")):
            raise Unsettled(f"{unfollowed[0]}. List what that reads under 'watch' to have it cached")
        if any(self.world.value(fact, ()) != fact.value for fact in self._globs):
            raise Unsettled("the files under 'watch' or 'samples' changed during the run")
        named = [Fact(kind, name) for kind, name in self._events if kind in ("variable", "environment")]
        named += places.by_site(self._installed, self.sites)
        valued = [replace(fact, value=self.world.value(fact, self.sites)) for fact in named]
        return [*valued, *self._globs, *self._imports(), *self._paths()]

    def _named(self, wanted: str) -> list[str]:
        return [name for kind, name in self._events if kind == wanted]

    def _note_declared(self) -> None:
        model = self.model
        names = [name for name in (model.source, model.exported) if name and not is_callable(name)]
        for pattern in (*model.watch, *([model.samples] if model.samples and not is_callable(model.samples) else [])):
            self._globs.append(Fact("glob", pattern, self.world.value(Fact("glob", pattern), ())))
            names += (matched := self.world.matches(pattern))
            self._vouched |= bool(matched) and pattern in model.watch
        for path in (places.tidy(os.path.join(self.world.folder, name)) for name in names):
            found = states.status(path)
            self._events["file", path] = [states.signature(found), found and states.is_racy(found, time.time_ns())]

    def _follow(self) -> None:
        hashed: set[str] = set()
        while not self._over.wait(POLL_SECONDS):
            self._catch_up(is_over=False)
            # The export too, which lies finished while it is judged. Trouble shows again in `facts`.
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
            if is_over and (rest or not (self._offset or lines)):
                raise ValueError("its journal is cut short")
            self._offset += sum(len(line) + 1 for line in lines)
            for line in lines:
                for kind, name, detail in json.loads(line):
                    self._enter(kind, name, detail)
        except Unsettled as unsettled:
            self._doubts.append(str(unsettled))
        except (OSError, ValueError, TypeError) as error:
            self._doubts.append(f"what it reads could not be followed ({error})")

    def _enter(self, kind: str, name: str, detail: Any) -> None:
        if kind == "doubt":
            self._doubts.append(name)
        elif kind == "installed":
            if name not in self._installed and not METADATA.search(name):
                self._installed.add(name)
                if self.world.installed_since(name, self.since_ns):
                    raise Unsettled(f"{name} changed during the run")
        elif kind in ("variable", "environment", "unfollowed", "import"):
            self._events[kind, name] = None
        elif not (path := places.tidy(name)).startswith(os.path.dirname(self.scratch)) and not NO_INPUT.search(path):
            if kind == "wrote" and ("file", path) not in self._events:
                self._own_products.add(path)
            if kind != "exists" or path not in self._own_products:
                self._events.setdefault((kind, path), detail)

    def _is_fresh(self, path: str) -> bool:
        found = states.status(path)
        return bool(found and self.since_ns <= found.st_ctime_ns <= time.time_ns())

    def _imports(self) -> Iterator[Fact]:
        folders: dict[str, list[str]] = {}
        for folder, module in map(os.path.split, self._named("import")):
            folders.setdefault(folder, []).append(module)
        for folder, modules in folders.items():
            fact = Fact("import", folder, members="\n".join(sorted(modules)))
            for path in (os.path.join(folder, name) for name in self.world.importable(fact) if name[-1] != "/"):
                if self._is_fresh(path) and path not in self._own_products:
                    raise Unsettled(f"{places.shown(path, self.world.root)} changed during the run")
            yield replace(fact, value=self.world.value(fact, ()))

    def _paths(self) -> Iterator[Fact]:
        transient = tuple(path + os.sep for path in self._named("made") if not os.path.lexists(path))
        for (kind, path), seen in self._events.items():
            if kind not in ("file", "exists", "listing", "link") or (path + os.sep).startswith(transient):
                continue
            if path in self._own_products:  # unless opening it for writing failed
                if not os.path.lexists(path) or (kind == "file" and self._is_fresh(path)):
                    continue
            value = self.world.value(Fact(kind, path), ())
            if kind == "file" and value == states.SPECIAL:
                raise Unsettled(f"it reads from {path}, which is no regular file")
            signature, was_racy = seen if kind == "file" else (None, False)
            if was_racy or (signature != states.signature(states.status(path)) if kind == "file" else seen != value):
                raise Unsettled(f"{places.shown(path, self.world.root)} changed during the run")
            yield Fact(kind, path, value)
