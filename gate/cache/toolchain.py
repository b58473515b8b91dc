"""What judges a model: the gate's code, the interpreters and their packages. None of it depends on where they lie."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Sequence

import gate
from gate.cache.digests import Digests, of_text
from gate.process.interpreters import Interpreter
from gate.worker import registry
from gate.worker.reads import states

PACKAGE = os.path.dirname(os.path.abspath(gate.__file__))
METADATA = (".dist-info", ".egg-info")
# Variables that Python itself, the loader or native code reads, where no hook sees it. The registry adds to them.
COMMON_PREFIXES = ("MKL", "MKLDNN", "DNNL", "ONEDNN", "OPENBLAS", "CUBLAS", "CUDNN", "NVIDIA", "DYLD")
COMMON_VARIABLES = {
    "CUDA_VISIBLE_DEVICES",
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
    "PYTHONOPTIMIZE",
    "PYTHONWARNINGS",
    "PYTHONUTF8",
}
# Lines of a RECORD that tell where and how a package was installed: scripts, bytecode and the installer's notes.
PLACE_BOUND = re.compile(rb"\.\./|[^,]*(\.dist-info/(?!METADATA)|\.pyc,|\.pth,|__editable__)")


def is_site(folder: str) -> bool:
    return folder.endswith(("site-packages", "dist-packages"))


def own_interpreter() -> Interpreter:
    """The judge's, without the cost of a probe."""
    return Interpreter(sys.executable, tuple(sys.version_info[:3]), tuple(filter(is_site, sys.path)), frozenset())


def machine(environment: dict[str, str]) -> str:
    """A digest of the platform, and of the variables that native code reads."""
    prefixes = set(COMMON_PREFIXES).union(*(package.variable_prefixes for package in registry.packages().values()))
    native = tuple(f"{prefix}_" for prefix in prefixes)
    names = sorted(name for name in environment if name in COMMON_VARIABLES or name.startswith(native))
    names = [name for name in names if not name.endswith("_NUM_THREADS")]  # they vary with the number of jobs
    processor = os.uname().machine if hasattr(os, "uname") else environment.get("PROCESSOR_ARCHITECTURE")
    return of_text(repr([sys.platform, processor, [(name, environment[name]) for name in names]]))


def gate_code(digests: Digests) -> str:
    files = [(path[len(PACKAGE) :], digests.of(path, installed=True)) for path in _gate_files()]
    return of_text(repr([gate.__version__, files]))


def is_touched(sites: Sequence[str], since_ns: int) -> bool:
    """Cheaply, whether anything here may have changed. Installing a package writes to its site folder."""
    found = (states.status(path) for path in (*sites, *_gate_files()))
    return any(each is None or each.st_ctime_ns >= since_ns or each.st_mtime_ns >= since_ns for each in found)


@functools.cache
def _gate_files() -> list[str]:
    return sorted(
        os.path.join(top, name) for top, _, names in os.walk(PACKAGE) for name in names if name.endswith((".py", ".js"))
    )


def packages(interpreters: Sequence[Interpreter], root: str, digests: Digests) -> str:
    sites = {folder for interpreter in interpreters for folder in interpreter.search_path if is_site(folder)}
    described = {folder: _site(folder, root, digests) for folder in sites}
    parts: list[object] = []
    for interpreter in interpreters:
        parts.append(interpreter.version)
        for folder in interpreter.search_path:
            if folder in described:
                parts.append(described[folder])
            elif not _is_standard(folder):  # PYTHONPATH or an editable install; its modules are followed one by one
                parts.append(_rootless(folder + os.sep, root))
    return of_text(repr(parts))


def _is_standard(folder: str) -> bool:
    is_archive = re.fullmatch(r"python\d+t?\.zip|lib-dynload|DLLs", os.path.basename(folder))
    return bool(is_archive) or os.path.isfile(os.path.join(folder, "os.py"))


def _site(folder: str, root: str, digests: Digests) -> list[tuple[str, str]]:
    try:
        names = sorted(set(os.listdir(folder)) - {"__pycache__"})
    except OSError:
        return []
    found = []
    for name in names:
        path, content = os.path.join(folder, name), ""
        if name.endswith(".dist-info"):  # a rebuild can keep the version
            content = digests.of(os.path.join(path, "RECORD"), installed=True, essence=_placeless)
        elif name.endswith((".pth", ".egg-link")) or name.startswith("__editable__"):
            with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                content = _rootless(file.read(), root)
        found.append((name, content))
    return found


def _placeless(record: bytes) -> bytes:
    return b"\n".join(sorted(line for line in record.splitlines() if not PLACE_BOUND.match(line)))


def _rootless(text: str, root: str) -> str:
    for form in (os.path.realpath(root), root):
        text = re.sub(rf"(?<![\w./-]){re.escape(form)}(?![\w.-])", "<root>", text)
    return text
