"""Hand a model's exported files, reproducers and log to the user."""

import contextlib
import os
import shutil
from dataclasses import replace

from gate.errors import GateError
from gate.names import file_name
from gate.report.result import ModelResult

MARKER = ".onnx-gate"  # only a folder that has it is ours to empty


def deliver(result: ModelResult, source: str, out: str | None) -> ModelResult:
    """Move what is in `source` to the model's folder under `out`, and point the result's reproducers there."""
    if out is None:
        return replace(result, ops=tuple(replace(op, repro=None) if op.repro else op for op in result.ops))
    folder = os.path.join(out, file_name(result.name))
    try:
        os.makedirs(folder, exist_ok=True)
        earlier = set(os.listdir(folder))
        if earlier and MARKER not in earlier:
            raise GateError(f"{folder} holds files that the gate did not write. Choose another folder for --out.")
        with open(os.path.join(folder, MARKER), "w"):
            pass
        for name in earlier - {MARKER}:
            _remove(os.path.join(folder, name))
        for name in os.listdir(source) if os.path.isdir(source) else ():
            shutil.move(os.path.join(source, name), os.path.join(folder, name))
    except OSError as error:
        raise GateError(f"cannot write to {folder}: {error.strerror}.") from None
    shown = folder.replace(os.sep, "/")
    return replace(result, ops=tuple(replace(op, repro=f"{shown}/{op.repro}") if op.repro else op for op in result.ops))


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
