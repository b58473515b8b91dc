"""What a verdict rests on, and whether it still holds."""

import glob
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gate.cache import toolchain
from gate.cache.digests import Digests, of_text
from gate.process.needs import child_environment
from gate.worker.reads import states

IMPORTABLE = (".py", ".pyc", ".so", ".pyd")
SHELL_VARIABLES = {"_", "PWD", "OLDPWD", "SHLVL"}


@dataclass(frozen=True)
class Fact:
    """`name` is a path (if relative, from the repository's root), a variable, a glob or a site folder's number."""

    kind: str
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

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def value(self, fact: Fact, sites: Sequence[str]) -> str:
        """Raises Unsettled."""
        match fact.kind:
            case "file":
                found = states.status(path := self.path(fact.name))
                if found and fact.value.partition(":")[0].isdecimal():
                    if not fact.value.startswith(f"{found.st_size}:"):  # no need to hash it now
                        return "another size"
                return self.digests.of(path)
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
            case "variable":  # the value may be a secret
                return of_text(self.environment[fact.name]) if fact.name in self.environment else states.ABSENT
            case "environment":
                return of_text(repr(sorted(p for p in self.environment.items() if p[0] not in SHELL_VARIABLES)))
            case "installed":
                return self._of_site(sites[int(fact.name)], fact.members)
            case "root":
                return self.root
        raise ValueError(fact.kind)

    def importable(self, fact: Fact) -> Iterator[str]:
        """What an import of any of these modules would find in that folder."""
        folder, modules = self.path(fact.name), set(fact.members.split("\n"))
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            yield from [os.path.basename(folder)] * os.path.isfile(folder)  # an archive
            return
        for name in names:
            if name.endswith(toolchain.METADATA) or (name.endswith(IMPORTABLE) and name.partition(".")[0] in modules):
                yield name
            elif name in modules and os.path.isdir(os.path.join(folder, name)):
                yield f"{name}/__init__.py" if os.path.isfile(os.path.join(folder, name, "__init__.py")) else f"{name}/"

    def matches(self, pattern: str) -> list[str]:
        """The files of a glob, from the config's folder. A folder stands for everything in it."""
        is_literal = os.path.exists(os.path.join(self.folder, pattern))  # its name may hold brackets
        waiting = [pattern] if is_literal else glob.glob(pattern, root_dir=self.folder, recursive=True)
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

    def _of_site(self, site: str, members: str) -> str:
        if (site, members) not in self._site_values:
            digests = (self.installed(f"{site}{os.sep}{name}") for name in members.split("\n"))
            self._site_values[site, members] = of_text(" ".join(digests))
        return self._site_values[site, members]


def describe(fact: Fact, now: str) -> str:
    """How a fact stopped holding."""
    if fact.kind in ("file", "exists", "link", "variable"):
        what = f"the variable {fact.name}" if fact.kind == "variable" else fact.name
        return (
            f"{what} {'appeared' if fact.value == states.ABSENT else 'is gone' if now == states.ABSENT else 'changed'}"
        )
    if fact.kind == "import":
        name = min(set(now.split()) ^ set(fact.value.split()), default="")
        return f"{os.path.normpath(os.path.join(fact.name, name))} {'appeared' if name in now.split() else 'is gone'}"
    return {
        **dict.fromkeys(("listing", "glob"), f"{fact.name} matches other files"),
        "environment": "it reads the whole environment, and that changed",
        "installed": "a file of an installed package changed",
        "root": f"it names the absolute path {fact.value}, and the repository is elsewhere now",
    }[fact.kind]
