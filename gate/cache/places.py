"""Turn the absolute paths of one run into names that hold in another clone, without ever meaning another file."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gate.cache.facts import Fact, World

OF_PATHS = ("file", "exists", "listing", "link", "import")
# On the judge's path where the gate is an editable install; no project reaches it as a neighbour.
GATE_CHECKOUT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
LARGEST_TEXT = 1 << 20


def tidy(path: str) -> str:
    """`link/..` is not where the link lies, so such a path stays as it is."""
    plain = os.path.normpath(path)
    return plain if ".." not in path or os.path.realpath(plain) == os.path.realpath(path) else path


def _inside(path: str, folder: str) -> str | None:
    prefix = os.path.join(folder, "")
    return (path[len(prefix) :] or ".") if (path + os.sep).startswith(prefix) else None


def shown(path: str, root: str) -> str:
    return _inside(path, root) or _inside(path, os.path.realpath(root)) or path


def by_site(paths: Iterable[str], sites: Sequence[str]) -> list[Fact]:
    """One fact for all the files read in each site folder."""
    left, found = set(paths), []
    for number, site in enumerate(sites):
        names = set()
        for prefix in {os.path.join(site, ""), os.path.join(os.path.realpath(site), "")}:
            inside = {path for path in left if path.startswith(prefix)}
            names |= {path[len(prefix) :] for path in inside}
            left -= inside
        if names:
            found.append(Fact("installed", str(number), members="\n".join(sorted(names))))
    return found + [Fact("file", path) for path in sorted(left)]


def portable(facts: Sequence[Fact], world: World, search_path: Sequence[str], config: str) -> list[Fact]:
    """`config` is the model's, as text."""
    roots = list(dict.fromkeys([world.root, os.path.realpath(world.root)]))
    found = [placed for fact in facts for placed in _placed(fact, roots, search_path)]
    home = os.path.expanduser("~")
    if any(fact.kind in OF_PATHS and _inside(fact.name, home) for fact in found):  # another home has other files
        found += [Fact("variable", n, world.value(Fact("variable", n), ())) for n in ("HOME", "USERPROFILE")]
    # Code that is told where this clone lies would go on reading it from any other clone.
    if any(root in text for text in _texts(found, world, config) for root in roots):
        found.append(Fact("root", "", world.root))
    return list(dict.fromkeys(found))


def _placed(fact: Fact, roots: Sequence[str], search_path: Sequence[str]) -> Iterator[Fact]:
    if fact.kind not in OF_PATHS:
        yield fact
    elif inside := next(filter(None, (_inside(fact.name, root) for root in roots)), None):
        yield replace(fact, name=inside)
    elif fact.kind not in ("exists", "link") or not any(_inside(root, fact.name) for root in roots):
        yield fact
        # A neighbour of the repository may have been reached as ../name, so a clone's neighbour must agree too.
        with contextlib.suppress(ValueError):  # on another drive
            common = os.path.commonpath([roots[-1], fact.name])
            is_far = common == os.path.dirname(common) or (_inside(fact.name, common) or "").startswith(".cache")
            is_far |= (fact.kind, fact.name) == ("import", GATE_CHECKOUT)
            if not is_far and not any(_inside(fact.name, folder) for folder in search_path):
                yield replace(fact, name=os.path.relpath(fact.name, roots[-1]))


def _texts(facts: Sequence[Fact], world: World, config: str) -> Iterator[str]:
    yield config
    for fact in facts:
        if fact.kind == "link":
            yield fact.value
        elif fact.kind == "variable" and fact.name not in ("HOME", "USERPROFILE", "PWD"):
            yield world.environment.get(fact.name, "")
        elif fact.kind == "file" and ":" in fact.value and int(fact.value.partition(":")[0]) < LARGEST_TEXT:
            # An exported file is not text, and names its source lines by absolute path.
            with contextlib.suppress(OSError, UnicodeError), open(world.path(fact.name), encoding="utf-8") as file:
                yield "" if fact.name.endswith(".onnx") else file.read()
