"""Hand each model's exported files, reproducers and log to the user, under `--out`.

A model's folder has a manifest of the files that the gate put there, with their digests.
Only such a file is ever replaced or removed, and only while it is unchanged and no model of the run has read it.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gate.errors import GateError
from gate.model.result import ModelResult, Op
from gate.names import file_name

MANIFEST = ".onnx-gate"
WITNESS = "witness.npz"  # the failing input


class OutFolder:
    """New files wait in a staging folder until the run has ended, as only then is it known what the run has read."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.has_earlier_files = False
        self._read: set[str] = set()
        self._staged: dict[str, str] = {}  # by model
        self._lock = threading.Lock()

    def folder_of(self, model: str) -> str:
        return os.path.join(self.path, file_name(model))

    def admit(self, model: str) -> None:
        """Refuse a folder that is someone else's. Raises GateError."""
        folder = self.folder_of(model)
        with _writing(folder):
            earlier = os.listdir(folder) if os.path.exists(folder) else []
        if earlier and MANIFEST not in earlier:
            raise GateError(f"{folder} holds files that the gate did not write. Choose another folder for --out.")
        self.has_earlier_files |= bool(earlier)

    def protect(self, paths: Iterable[str]) -> None:
        """Keep these files, and whatever is in these folders, as the run reads them."""
        with self._lock:
            self._read.update(map(os.path.realpath, paths))

    def stage(self, model: str) -> str:
        """An empty folder, whose files `deliver` will put in the place of the model's earlier ones."""
        with _writing(self.path), self._lock:
            os.makedirs(self.path, exist_ok=True)
            if model in self._staged:
                remove(self._staged[model])
            self._staged[model] = tempfile.mkdtemp(prefix=".onnx-gate-", dir=self.path)
            return self._staged[model]

    def take(self, model: str, source: str) -> None:
        """Stage the files of that folder by moving them."""
        staged = self.stage(model)
        with _writing(self.folder_of(model)):
            for name in os.listdir(source) if os.path.isdir(source) else ():
                shutil.move(os.path.join(source, name), os.path.join(staged, name))

    def add_text(self, model: str, name: str, text: str) -> str | None:
        """Stage one more file, if the model has any. Returns the path that it will have."""
        if model not in self._staged:
            return None
        folder = self.folder_of(model)
        with _writing(folder), open(os.path.join(self._staged[model], name), "w", encoding="utf-8") as file:
            file.write(text)
        return os.path.join(folder, name)

    def deliver(self, model: str) -> str | None:
        """Move the staged files into the model's folder. Returns a note for the user, if any. Raises GateError."""
        if model not in self._staged:
            return None
        folder, staged = self.folder_of(model), self._staged[model]
        with _writing(folder):
            os.makedirs(folder, exist_ok=True)
            new = {name: _digest(os.path.join(staged, name)) for name in _files_in(staged)}
            own = self._own_files(folder, new)
            targets = {name: self._target(folder, name, digest, own) for name, digest in new.items()}
            for name in own:
                _remove_with_empty_parents(folder, name)
            written = {target: new[name] for name, target in targets.items() if target}
            with open(os.path.join(folder, MANIFEST), "w", encoding="utf-8") as file:
                json.dump(written, file, indent=1)
            for name, target in targets.items():
                if target:
                    os.makedirs(os.path.dirname(os.path.join(folder, target)), exist_ok=True)
                    shutil.move(os.path.join(staged, name), os.path.join(folder, target))
        if targets.get(WITNESS) in (None, WITNESS):
            return None
        return f"the failing input is {targets[WITNESS]} under --out, as the {WITNESS} there is yours"

    def close(self) -> None:
        for staged in self._staged.values():
            shutil.rmtree(staged, ignore_errors=True)

    def _own_files(self, folder: str, new: dict[str, str]) -> set[str]:
        """The files in a model's folder that may go."""
        listed = _manifest(folder)
        own = set()
        for name in _files_in(folder):
            path = os.path.join(folder, name)
            if os.path.islink(path) or self._is_read(path):
                continue
            if listed is None:  # version 1.0 listed nothing, so only the name of a new file shows an old one
                is_own = name in new
            else:
                is_own = name in listed and listed[name] == _digest(path)
            if is_own:
                own.add(name)
        return own

    def _is_read(self, path: str) -> bool:
        real = os.path.realpath(path)
        return real in self._read or any(real.startswith(read + os.sep) for read in self._read)

    def _target(self, folder: str, name: str, digest: str, own: set[str]) -> str | None:
        """The name under which a new file is kept. None where the user has a file of that very content there."""
        target, number = name, 1
        while target not in own and os.path.lexists(path := os.path.join(folder, target)):
            if os.path.isfile(path) and _digest(path) == digest:
                return None
            if name != WITNESS:  # under another name, the old file would pass for this run's
                why = "the run reads it" if self._is_read(path) else "it is not as the gate left it"
                raise GateError(f"{path} cannot be replaced, as {why}. Move it, or choose another folder for --out.")
            number += 1
            target = WITNESS.replace(".", f"-{number}.")
        return target


def point_into(result: ModelResult, folder: str | None) -> ModelResult:
    """The judge names reproducers from the model's folder. Without such a folder there are none."""

    def pointed(op: Op) -> Op:
        if not op.repro:
            return op
        if not folder:
            return replace(op, repro=None)
        return replace(op, repro=f"{folder.replace(os.sep, '/')}/{op.repro}")

    return replace(result, ops=tuple(map(pointed, result.ops)))


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def _files_in(folder: str) -> list[str]:
    paths = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return [os.path.relpath(path, folder) for path in paths if os.path.isfile(path)]


def _manifest(folder: str) -> dict[str, str] | None:
    """Digests by name; None where the manifest is empty."""
    try:
        with open(os.path.join(folder, MANIFEST), "rb") as file:
            text = file.read()
        return dict(json.loads(text)) if text else None
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _remove_with_empty_parents(folder: str, name: str) -> None:
    os.unlink(os.path.join(folder, name))
    while (name := os.path.dirname(name)) and not os.listdir(os.path.join(folder, name)):
        os.rmdir(os.path.join(folder, name))


@contextlib.contextmanager
def _writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GateError(f"cannot write to {folder}: {error.strerror}.") from None
