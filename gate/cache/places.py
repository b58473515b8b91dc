"""Turn the absolute paths of one run into names that hold in another clone, without ever meaning another file."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gate.cache.digests import size_in
from gate.cache.facts import Fact, World

OF_PATHS = ("file", "code", "exists", "listing", "link", "import", "download", "branch", "product", "staged")
# On the judge's path where the gate is an editable install; no project reaches it as a neighbour.
GATE_CHECKOUT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
LARGEST_SEARCHED = 1 << 20  # bytes; code and settings, which may spell out a path, are smaller
HOME_VARIABLES = ("HOME", "USERPROFILE")


def tidy(path: str) -> str:
    """`link/..` is not where the link lies, so such a path stays as it is."""
    plain = os.path.normpath(path)
    if ".." in path and os.path.realpath(plain) != os.path.realpath(path):
        return path
    return plain


def _inside(path: str, folder: str) -> str | None:
    """The path from that folder, or None if it lies elsewhere."""
    prefix = os.path.join(folder, "")
    if not (path + os.sep).startswith(prefix):
        return None
    return path[len(prefix) :] or "."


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
        for name in HOME_VARIABLES:
            found.append(Fact("variable", name, world.value(Fact("variable", name), ())))
    # Code that is told where this clone lies would go on reading it from any other clone.
    if _is_in_a_setting(roots, found, world, config) or _is_in_a_file(roots, found, world):
        found.append(Fact("root", "", world.root))
    return list(dict.fromkeys(found))


def _placed(fact: Fact, roots: Sequence[str], search_path: Sequence[str]) -> Iterator[Fact]:
    """What stands for this fact in any clone."""
    if fact.kind not in OF_PATHS:
        yield fact
        return
    for root in roots:
        if inside := _inside(fact.name, root):
            yield replace(fact, name=inside)
            return
    is_above_root = any(_inside(root, fact.name) for root in roots)
    if is_above_root and fact.kind in ("exists", "link"):  # from resolving a path inside the repository
        return
    yield fact
    # A neighbour of the repository may have been reached as ../name, so a clone's neighbour must agree too.
    if fact.kind not in ("download", "branch", "staged") and _is_neighbour(fact, roots[-1], search_path):
        yield replace(fact, name=os.path.relpath(fact.name, roots[-1]))


def _is_neighbour(fact: Fact, root: str, search_path: Sequence[str]) -> bool:
    try:
        common = os.path.commonpath([root, fact.name])
    except ValueError:  # on another drive
        return False
    shares_no_folder = common == os.path.dirname(common)
    is_in_a_cache = (_inside(fact.name, common) or "").startswith(".cache")
    is_the_gate = (fact.kind, fact.name) == ("import", GATE_CHECKOUT)
    is_on_search_path = any(_inside(fact.name, folder) for folder in search_path)
    return not (shares_no_folder or is_in_a_cache or is_the_gate or is_on_search_path)


def _is_in_a_setting(roots: Sequence[str], facts: Sequence[Fact], world: World, config: str) -> bool:
    texts = [config]
    for fact in facts:
        if fact.kind == "link":
            texts.append(fact.value)
        elif fact.kind == "variable" and fact.name not in (*HOME_VARIABLES, "PWD"):
            texts.append(world.environment.get(fact.name, ""))
    return any(root in text for text in texts for root in roots)


def _is_in_a_file(roots: Sequence[str], facts: Sequence[Fact], world: World) -> bool:
    for fact in filter(_is_worth_searching, facts):
        with contextlib.suppress(OSError), open(world.path(fact.name), "rb") as file:
            content = file.read()
            if any(os.fsencode(root) in content for root in roots):
                return True
    return False


def _is_worth_searching(fact: Fact) -> bool:
    if fact.kind not in ("file", "code"):
        return False
    if fact.name.lower().endswith(".onnx"):  # an export names its source lines by absolute path, and nothing opens them
        return False
    size = size_in(fact.value)
    return size is not None and size < LARGEST_SEARCHED
