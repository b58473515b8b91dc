"""What judges a model: the gate's code, the interpreters and their packages. None of it depends on where they lie."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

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
# The hook, the action and the command line each install the gate apart. So that they can share verdicts, an environment
# that runs none of the user's code counts only by the packages that have a say.
CHECKER = re.compile(r"onnx(_weekly)?-.*\.dist-info")
RUNTIME = re.compile(r"(onnx|onnx_weekly|onnxruntime\w*)-.*\.dist-info")


class Tool(NamedTuple):
    interpreter: Interpreter
    runs_only_onnxruntime: bool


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
    checker = _distributions(own_interpreter(), CHECKER)
    return of_text(repr([gate.__version__, files, list(map(os.path.basename, checker))]))


def is_touched(sites: Sequence[str], since_ns: int) -> bool:
    """Cheaply, whether anything here may have changed. Installing a package writes to its site folder."""
    found = (states.status(path) for path in (*sites, *_gate_files()))
    return any(each is None or each.st_ctime_ns >= since_ns or each.st_mtime_ns >= since_ns for each in found)


@functools.cache
def _gate_files() -> list[str]:
    """Without the launcher, which a wheel installs elsewhere."""
    paths = (os.path.join(top, name) for top, _, names in os.walk(PACKAGE) for name in names)
    return sorted(
        path for path in paths if path.endswith((".py", ".js")) and path != os.path.join(PACKAGE, "launcher.py")
    )


def _distributions(interpreter: Interpreter, pattern: re.Pattern[str]) -> list[str]:
    """The folders of their metadata."""
    sites = dict.fromkeys(filter(is_site, interpreter.search_path))
    return [
        os.path.join(site, name) for site in sites for name in sorted(states.names(site)) if pattern.fullmatch(name)
    ]


def packages(tools: Sequence[Tool], root: str, digests: Digests) -> str:
    whole = [tool.interpreter for tool in tools if not tool.runs_only_onnxruntime]
    sites = {folder for interpreter in whole for folder in interpreter.search_path if is_site(folder)}
    described = {folder: _site(folder, root, digests) for folder in sites}
    parts: list[object] = []
    for interpreter, runs_only_onnxruntime in tools:
        if runs_only_onnxruntime:
            parts.append([_record(folder, digests) for folder in _distributions(interpreter, RUNTIME)])
            continue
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
        if name.endswith(".dist-info"):
            content = _record(path, digests)
        elif name.endswith((".pth", ".egg-link")) or name.startswith("__editable__"):
            with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                content = _rootless(file.read(), root)
        found.append((name, content))
    return found


def _record(metadata: str, digests: Digests) -> str:
    """A rebuild can keep the version."""
    return digests.of(os.path.join(metadata, "RECORD"), installed=True, essence=_placeless)


def _placeless(record: bytes) -> bytes:
    return b"\n".join(sorted(line for line in record.splitlines() if not PLACE_BOUND.match(line)))


def _rootless(text: str, root: str) -> str:
    for form in (os.path.realpath(root), root):
        text = re.sub(rf"(?<![\w./-]){re.escape(form)}(?![\w.-])", "<root>", text)
    return text
