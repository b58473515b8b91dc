"""Hand a model's exported files, reproducers and log to the user."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace

from gate.errors import GateError
from gate.model.result import ModelResult, Op
from gate.names import file_name

MARKER = ".onnx-gate"  # only a folder that has it is ours to empty


def folder_of(out: str, model: str) -> str:
    return os.path.join(out, file_name(model))


def empty_folder(out: str, model: str) -> str:
    """The model's folder under `out`, without what an earlier run left there."""
    folder = folder_of(out, model)
    with _writing(folder):
        os.makedirs(folder, exist_ok=True)
        earlier = set(os.listdir(folder))
        if earlier and MARKER not in earlier:
            raise GateError(f"{folder} holds files that the gate did not write. Choose another folder for --out.")
        with open(os.path.join(folder, MARKER), "w"):
            pass
        for name in earlier - {MARKER}:
            remove(os.path.join(folder, name))
    return folder


def move(source: str, folder: str) -> None:
    if not os.path.isdir(source):
        return
    with _writing(folder):
        for name in os.listdir(source):
            shutil.move(os.path.join(source, name), os.path.join(folder, name))


def point_into(result: ModelResult, out: str | None, model: str) -> ModelResult:
    """The judge names reproducers from the model's folder. Without `out` there are none."""
    folder = out and folder_of(out, model).replace(os.sep, "/")

    def pointed(op: Op) -> Op:
        if not op.repro:
            return op
        if not folder:
            return replace(op, repro=None)
        return replace(op, repro=f"{folder}/{op.repro}")

    return replace(result, ops=tuple(map(pointed, result.ops)))


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


@contextlib.contextmanager
def _writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GateError(f"cannot write to {folder}: {error.strerror}.") from None
