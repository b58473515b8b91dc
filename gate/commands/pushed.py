"""A pre-push hook must judge the commit that is pushed, which need not be the one that is checked out."""

import contextlib
import glob
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gate.cache import toolchain
from gate.errors import GateError
from gate.model.result import Report
from gate.process import interpreters
from gate.process.needs import child_environment

SUBMODULE = "160000"  # its mode in a tree
SWITCH = "Check that commit out, and push again."


@dataclass(frozen=True)
class Pushed:
    root: str  # of the checkout
    commit: str


def find(root: str, reference: str) -> Pushed | None:
    """None where the checkout's files are that commit's, and where the push is of another repository."""
    try:
        commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}").strip()
    except (GateError, OSError):  # as when a hook runs tests that run the gate
        return None
    if not _git(root, "diff", "--name-only", commit, "--"):
        return None
    return Pushed(root, commit)


def holds(pushed: Pushed, path: str) -> bool:
    """Whether a copy would have that file of the checkout: the commit has it, or git does not track it."""
    name = os.path.relpath(path, pushed.root)
    return bool(_git(pushed.root, "ls-tree", pushed.commit, "--", name)) or not _git(pushed.root, "ls-files", name)


@contextlib.contextmanager
def copy_of(pushed: Pushed) -> Iterator[str]:
    """The root of a scratch clone at that commit. What git does not track, such as weights, is linked into it."""
    root = pushed.root
    print(f"onnx-gate: judging {pushed.commit[:12]}, which is pushed and not checked out.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="onnx-gate-") as scratch:
        copy = os.path.join(os.path.realpath(scratch), os.path.basename(root))
        _git(root, "clone", "--quiet", "--shared", "--no-checkout", ".", copy)
        _git(copy, "update-ref", "--no-deref", "HEAD", pushed.commit)
        # By the user's own repository, whose filters know where Git LFS keeps its files.
        index = os.path.join(copy, ".git", "index")
        _git(root, "read-tree", pushed.commit, GIT_INDEX_FILE=index)
        _git(root, f"--work-tree={copy}", "checkout-index", "--all", "--index", GIT_INDEX_FILE=index)
        untracked = _git(root, "ls-files", "-z", "--others", "--directory").split("\0")
        for name in filter(None, [*_submodules(pushed, copy), *untracked]):
            _link(os.path.join(root, name.rstrip("/")), os.path.join(copy, name.rstrip("/")))
        yield copy


def _submodules(pushed: Pushed, copy: str) -> Iterator[str]:
    """Those that are checked out at the pushed commit's version. The others stay empty."""
    changed = _git(pushed.root, "diff", "--name-only", "-z", pushed.commit, "--").split("\0")
    for entry in _git(copy, "ls-files", "-z", "--stage").split("\0"):
        name = entry.partition("\t")[2]
        if entry.startswith(SUBMODULE) and name not in changed:
            os.rmdir(os.path.join(copy, name))
            yield name


def _link(source: str, target: str) -> None:
    if os.path.lexists(target) or not os.path.isdir(os.path.dirname(target)):
        return
    try:
        os.symlink(source, target, target_is_directory=os.path.isdir(source))
    except OSError as error:  # Windows allows it only in developer mode
        raise GateError(f"the pushed commit cannot be judged in a copy: {error.strerror}. {SWITCH}") from None


def refuse_imports_from_checkout(pushed: Pushed, report: Report) -> None:
    """An editable install leads back to the checkout, so its code was judged and not the pushed commit's."""
    inside = os.path.join(os.path.realpath(pushed.root), "")
    for python in dict.fromkeys(model.python for model in report.models if model.python):
        for folder in _code_folders(python):
            if os.path.join(os.path.realpath(folder), "").startswith(inside) and _differs(pushed, folder):
                raise GateError(
                    f"the pushed commit cannot be judged, as its interpreter imports from {folder}. {SWITCH}"
                )


def _code_folders(python: str) -> Iterator[str]:
    interpreter = interpreters.probe(python)
    if interpreter is None:
        return
    for folder in interpreter.search_path:
        yield folder
        if not toolchain.is_site(folder):
            continue
        for path in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "direct_url.json")):
            with open(path, "rb") as file:
                origin = json.load(file)
            if origin.get("dir_info", {}).get("editable"):
                yield url2pathname(urlsplit(origin["url"]).path)


def _differs(pushed: Pushed, folder: str) -> bool:
    return bool(_git(pushed.root, "diff", "--name-only", pushed.commit, "--", os.path.realpath(folder)))


def _git(folder: str, *words: str, **variables: str) -> str:
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.splitIndex=false", *words]
    done = subprocess.run(command, cwd=folder, env=child_environment() | variables, capture_output=True, check=False)
    if done.returncode:
        raise GateError(f"the pushed commit cannot be read: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
