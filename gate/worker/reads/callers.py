"""On whose behalf something is read: the user's code, a library that it calls, or a framework's own housekeeping."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Final, Iterable, Iterator, Literal

from .. import registry

Owner = Literal["own", "library", "framework", "standard", "gate"]
OWN: Final = "own"
LIBRARY: Final = "library"
FRAMEWORK: Final = "framework"
STANDARD: Final = "standard"
GATE: Final = "gate"
COMMON_LIBRARIES = ("huggingface_hub", "safetensors", "tokenizers", "scipy", "pandas", "joblib", "tqdm")


def _frameworks() -> frozenset[str]:
    names = set(COMMON_LIBRARIES)
    for package in registry.packages().values():
        if not package.has_unknown_readers:
            names.update([package.name, *package.companions])
    return frozenset(names)


FRAMEWORKS = _frameworks()  # their ways of reading are known: through Python, or through one of `native.READERS`


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    forms = (form for folder in folders for form in (os.path.abspath(folder), os.path.realpath(folder)))
    return tuple(dict.fromkeys(os.path.join(form, "") for form in forms))


_HERE = os.path.dirname(os.path.abspath(__file__))
SITES = _prefixes(folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages")))
STDLIB = _prefixes([os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, "DLLs")])
OURS = _prefixes([os.path.dirname(os.path.dirname(_HERE))])
INSTALLATION = _prefixes(
    os.path.join(prefix, part)
    for prefix in (sys.prefix, sys.base_prefix)
    for part in ("bin", "lib", "lib64", "include", "Scripts")
)
SETTLED = SITES + STDLIB + OURS + INSTALLATION  # what is there follows from the versions of the tools


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _owner(frame: FrameType) -> Owner:
    path = frame.f_code.co_filename
    if path.startswith(OURS):
        return GATE
    if module_of(frame).partition(".")[0] in FRAMEWORKS:  # also where it is built from source
        return FRAMEWORK
    if path.startswith(SITES):
        return LIBRARY
    if path.startswith((*STDLIB, "<frozen ")):
        return STANDARD
    return OWN


def stack() -> Iterator[tuple[Owner, FrameType]]:
    """Owners and frames, from the innermost one up to the nearest of the user's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_HERE):
            owner = _owner(frame)
            yield owner, frame
            if owner == OWN:
                return
        frame = frame.f_back


def direct() -> Owner:
    """Who called, looking through the standard library. A thread that runs only that counts as the user's."""
    for owner, frame in stack():
        if owner != STANDARD or frame.f_code.co_name == "<module>":
            return owner
    return OWN


def is_importing() -> bool:
    """Whether a library is being imported. What it then probes tells about the machine, not about the model."""
    return any(owner not in (OWN, GATE) and frame.f_code.co_name == "<module>" for owner, frame in stack())


def in_framework() -> bool:
    return any(owner == FRAMEWORK for owner, _ in stack())
