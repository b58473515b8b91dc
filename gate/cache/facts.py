"""What a verdict rests on, and whether it still holds."""

import functools
import glob
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gate.cache import hub, toolchain
from gate.cache.digests import Digests, of_text, size_in
from gate.process.index import Index
from gate.process.needs import child_environment
from gate.worker.reads import states

if TYPE_CHECKING:
    from gate.cache.code import Edit

IMPORTABLE = (".py", ".pyc", ".so", ".pyd")
Kind = Literal[
    "file",
    "code",  # a module of the user's; its `members` say what of it counts
    "exists",
    "listing",
    "link",
    "import",
    "glob",
    "variable",
    "environment",
    "installed",
    "root",
    "ages",  # the order in time of its `members`
    "product",  # a file that a command has written, which need not be there
    "staged",  # what git has staged for such a file
    "download",  # a file of one commit on the hub, which need not be on this machine
    "branch",  # on the hub; `members` is a file to ask for
]


@dataclass(frozen=True)
class Fact:
    """`name` is a path (if relative, from the repository's root), a variable, a glob or a site folder's number."""

    kind: Kind
    name: str
    value: str = ""
    members: str = ""  # one a line: the modules looked for in a folder, or the files read in a site folder


class World:
    """The present value of any fact."""

    def __init__(self, folder: str, root: str, digests: Digests, cache_folder: str) -> None:
        self.folder, self.root, self.digests = folder, root, digests
        self.environment = child_environment()
        self._cache_folder = os.path.abspath(cache_folder)
        self._installed: dict[str, str] = {}
        self._fresh: dict[str, bool] = {}
        self._site_values: dict[tuple[str, str], str] = {}
        self._edits: dict[Fact, Edit | None] = {}
        self.hub_answers: dict[hub.Branch, str | None] = {}

    @functools.cached_property
    def _index(self) -> Index:
        return Index.of(self.root)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def value(self, fact: Fact, sites: Sequence[str]) -> str:
        """Raises Unsettled."""
        match fact.kind:
            case "file":
                return self._of_file(fact)
            case "code":
                return fact.value if self.edit_of(fact) else self._of_file(fact)
            case "exists":
                return states.kind(states.status(self.path(fact.name)))
            case "listing":
                return states.listing(self.path(fact.name))
            case "link":
                return states.link(self.path(fact.name))
            case "import":
                return " ".join(self.importable(fact))
            case "glob":
                return of_text("\0".join(self.matches(fact.name)))
            case "variable":
                if fact.name not in self.environment:
                    return states.ABSENT
                return of_text(self.environment[fact.name])  # the value may be a secret
            case "environment":
                variables = [pair for pair in self.environment.items() if not states.PER_RUN.fullmatch(pair[0])]
                return of_text(repr(sorted(variables)))
            case "installed":
                return self._of_site(sites[int(fact.name)], fact.members)
            case "root":
                return self.root
            case "ages":
                return self._order_in_time(fact.members.split("\n"))
            case "download" | "product":
                return self._of_file(fact) if os.path.exists(self.path(fact.name)) else fact.value
            case "staged":
                return self._index.entry(self.path(fact.name)) or states.ABSENT
            case "branch":
                return self._of_branch(fact)
        raise ValueError(fact.kind)

    def edit_of(self, fact: Fact) -> "Edit | None":
        """Of a module that has changed, and in nothing that counts."""
        if fact not in self._edits:
            self._edits[fact] = None
            if self._of_file(fact) != fact.value:
                from gate.cache import code  # a commit that touches no model should not pay for importing it

                self._edits[fact] = code.harmless_edit(self.path(fact.name), fact.members)
        return self._edits[fact]

    def importable(self, fact: Fact) -> Iterator[str]:
        """What an import of any of these modules would find in that folder."""
        folder, modules = self.path(fact.name), set(fact.members.split("\n"))
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            if os.path.isfile(folder):  # an archive
                yield os.path.basename(folder)
            return
        for name in names:
            is_module = name.endswith(IMPORTABLE) and name.partition(".")[0] in modules
            if is_module or name.endswith(toolchain.METADATA):
                yield name
            elif name in modules and os.path.isfile(os.path.join(folder, name, "__init__.py")):
                yield f"{name}/__init__.py"
            elif name in modules and os.path.isdir(os.path.join(folder, name)):  # a namespace package
                yield f"{name}/"

    def matches(self, pattern: str) -> list[str]:
        """The files of a glob, from the config's folder. A folder stands for everything in it."""
        if os.path.exists(os.path.join(self.folder, pattern)):  # no glob, though its name may hold brackets
            waiting = [pattern]
        else:
            waiting = glob.glob(pattern, root_dir=self.folder, recursive=True)
        found, walked = set(), set()
        unwanted = states.NEVER_INPUTS.difference(pattern.split("/"))
        while waiting:
            name = os.path.normpath(waiting.pop())
            path = os.path.normpath(os.path.join(self.folder, name))
            if path.startswith(self._cache_folder + os.sep) or unwanted.intersection(name.split(os.sep)):
                continue
            if not os.path.isdir(path):
                found.add(name)
            elif (real := os.path.realpath(path)) not in walked:
                walked.add(real)
                waiting += [os.path.join(name, inner) for inner in os.listdir(path)]
        return sorted(found)

    def installed(self, path: str) -> str:
        """Looked at once in a run: a framework has thousands of modules, and all models share them."""
        if path not in self._installed:
            self._installed[path] = self.digests.of(path, installed=True)
        return self._installed[path]

    def installed_since(self, path: str, since_ns: int) -> bool:
        """Whether that file was written while this run's processes may have been importing it."""
        if path not in self._fresh:
            self.installed(path)
            found = states.status(path)
            self._fresh[path] = bool(found and since_ns <= found.st_ctime_ns <= time.time_ns())
        return self._fresh[path]

    def _of_file(self, fact: Fact) -> str:
        path = self.path(fact.name)
        found, recorded_size = states.status(path), size_in(fact.value)
        if found and recorded_size is not None and found.st_size != recorded_size:
            return "another size"  # which saves hashing it
        return self.digests.of(path)

    def _order_in_time(self, names: Sequence[str]) -> str:
        """Not the times themselves, which no two clones share."""
        found = {name: status for name in names if (status := states.status(self.path(name)))}
        by_write = sorted(found, key=lambda name: found[name].st_mtime_ns)
        by_change = sorted(found, key=lambda name: found[name].st_ctime_ns)
        return of_text(repr([by_write, by_change]))

    def ask_hub(self, fact: Fact, python: str) -> None:
        """A hook does not wait for the network. In CI the local copy is missing, or as old as a restored cache."""
        branch = hub.Branch(self.path(fact.name))
        if branch not in self.hub_answers and (self.environment.get("CI") or not branch.local_commit()):
            self.hub_answers[branch] = hub.ask(branch, fact.members, python, self.environment)

    def _of_branch(self, fact: Fact) -> str:
        branch = hub.Branch(self.path(fact.name))
        return self.hub_answers.get(branch) or branch.local_commit() or states.ABSENT

    def _of_site(self, site: str, members: str) -> str:
        if (site, members) not in self._site_values:
            digests = (self.installed(f"{site}{os.sep}{name}") for name in members.split("\n"))
            self._site_values[site, members] = of_text(" ".join(digests))
        return self._site_values[site, members]


def describe(fact: Fact, now: str) -> str:
    """How a fact stopped holding."""
    match fact.kind:
        case "file" | "code" | "exists" | "link" | "download" | "product":
            return f"{fact.name} {_change(fact.value, now)}"
        case "staged":
            return f"what is staged for {fact.name} changed"
        case "variable":
            return f"the variable {fact.name} {_change(fact.value, now)}"
        case "import":
            name = min(set(now.split()) ^ set(fact.value.split()), default="")
            path = os.path.normpath(os.path.join(fact.name, name))
            if name in now.split():
                return f"{path} appeared"
            return f"{path} is gone"
        case "listing" | "glob":
            return f"{fact.name} matches other files"
        case "environment":
            return "it reads the whole environment, and that changed"
        case "installed":
            return "a file of an installed package changed"
        case "ages":
            return "it compares the times of files, and their order changed"
        case "branch":
            branch = hub.Branch(fact.name)
            if now == states.ABSENT:
                return f"the hub did not say which commit the branch {branch.name} of {branch.repository} has"
            return f"the branch {branch.name} of {branch.repository} has moved"
        case "root":
            return f"it names the absolute path {fact.value}, and the repository is elsewhere now"


def _change(before: str, now: str) -> str:
    if before == states.ABSENT:
        return "appeared"
    if now == states.ABSENT:
        return "is gone"
    return "changed"
