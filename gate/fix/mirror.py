"""A scratch copy of the repository, in which changes are tried. What is large or no code is linked into it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping

from gate.errors import GateError
from gate.worker.command.messages import MODEL_SUFFIXES
from gate.worker.reads.states import DEFAULT_CACHE

LARGEST_COPY = 8 << 20  # bytes, of a file that is no ONNX model
MOST_DATA_FILES = 1000  # a folder with more entries, and neither code nor models among them, is a data set
LINKED_WHOLE = (".git", "node_modules")
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
LEFT_OUT = ("__pycache__", DEFAULT_CACHE)


class Mirror:
    def __init__(self, original: str, root: str) -> None:
        self.original, self.root = original, root
        self._changed: set[str] = set()

    def path_of(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, os.path.relpath(os.path.realpath(path), self.original)))

    def set_files(self, contents: Mapping[str, bytes]) -> None:
        """By their paths from the root. Every other file is as in the repository again."""
        for name in self._changed | contents.keys():
            path = os.path.join(self.root, name)
            if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
                raise GateError(f"{name} cannot be changed in a copy, as its folder is taken for data or a package's.")
            os.unlink(path)
            shutil.copy(os.path.join(self.original, name), path)
            if name in contents:
                os.chmod(path, os.stat(path).st_mode | 0o200)
                with open(path, "wb") as file:
                    file.write(contents[name])
        self._changed = set(contents)

    def import_roots(self) -> list[str]:
        """The folders from which the changed code is imported. An editable install would lead to the repository."""
        roots = []
        for name in sorted(name for name in self._changed if name.endswith(".py")):
            folder = os.path.dirname(os.path.join(self.root, name))
            while os.path.isfile(os.path.join(folder, "__init__.py")):
                folder = os.path.dirname(folder)
            roots.append(folder)
        return list(dict.fromkeys(roots))


@contextlib.contextmanager
def of(root: str) -> Iterator[Mirror]:
    """Raises GateError."""
    root = os.path.realpath(root)
    with tempfile.TemporaryDirectory(prefix="onnx-gate-fix-") as scratch:
        mirror = Mirror(root, os.path.join(os.path.realpath(scratch), os.path.basename(root) or "root"))
        try:
            _fill(mirror, root)
        except OSError as error:
            raise GateError(f"cannot copy {error.filename} to try a fix there: {error.strerror}.") from None
        yield mirror


def _fill(mirror: Mirror, folder: str) -> None:
    target = mirror.path_of(folder)
    os.mkdir(target)
    for entry in list(os.scandir(folder)):
        copy = os.path.join(target, entry.name)
        if entry.name in LEFT_OUT or entry.path == os.path.dirname(mirror.root):
            continue
        if entry.is_symlink():
            real = os.path.realpath(entry.path)
            os.symlink(mirror.path_of(real) if real.startswith(os.path.join(mirror.original, "")) else real, copy)
        elif not os.access(entry.path, os.R_OK) or _is_linked(entry):
            os.symlink(entry.path, copy, target_is_directory=entry.is_dir())
        elif entry.is_dir():
            _fill(mirror, entry.path)
        else:
            shutil.copy2(entry.path, copy)


def _is_linked(entry: os.DirEntry[str]) -> bool:
    """A command may overwrite a model, which must not reach the repository."""
    if not entry.is_dir():
        return not entry.is_file() or (entry.stat().st_size > LARGEST_COPY and not _is_a_model(entry.name))
    names = os.listdir(entry.path)
    is_data = len(names) > MOST_DATA_FILES and not any(name.endswith(".py") or _is_a_model(name) for name in names)
    return entry.name in LINKED_WHOLE or is_data or any(mark in names for mark in ENVIRONMENT_MARKS)


def _is_a_model(name: str) -> bool:
    """Or the file of a model's weights, such as `model.onnx.data`."""
    return any(suffix in name.lower() for suffix in MODEL_SUFFIXES)
