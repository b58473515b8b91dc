"""Note which ONNX files the command reads and writes, in order. The judge works out what was made from what."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys
from typing import Any

from .. import calibration
from ..importing import after_import
from ..reads import journal
from .messages import MODEL_SUFFIXES, FileEvent

LONGEST_PATH = 1024
_events: list[str] = []  # the path of that file


def watch(events: str, scratch: str) -> None:
    _events.append(events)
    sys.addaudithook(_audit)
    after_import("onnxruntime", _watch_optimizer)
    after_import("onnx.shape_inference", _watch_shape_inference)
    after_import(calibration.MODULE, functools.partial(calibration.watch, functools.partial(_batch_keeper, scratch)))


def note(event: FileEvent, path: Any) -> None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return
    name = os.fsdecode(path)
    if event in ("read", "wrote") and not name.lower().endswith(MODEL_SUFFIXES):
        return
    with journal.unobserved(), contextlib.suppress(OSError, ValueError), open(_events[0], "ab", buffering=0) as file:
        file.write(json.dumps([event, os.path.realpath(name), running_test()]).encode() + b"\n")


def running_test() -> str | None:
    """Under pytest, its id without the file."""
    with journal.unobserved():
        current = os.environ.get("PYTEST_CURRENT_TEST", "")
    return current.partition("::")[2].rpartition(" (")[0] or None


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "open":
        path, _, flags = args
        note("wrote" if flags & (os.O_WRONLY | os.O_RDWR) else "read", path)
    elif event in ("os.rename", "os.link"):
        note("read", args[0])
        note("wrote", args[1])
    elif event == "subprocess.Popen":
        _note_arguments(args[1], args[2])
    elif event == "os.system":
        _note_arguments(args[0], None)


def _note_arguments(words: Any, folder: Any) -> None:
    """Another program may write where they point, which can be outside the repository."""
    if isinstance(words, (str, bytes, os.PathLike)):
        words = [words]
    for word in words:
        if not isinstance(word, (str, bytes, os.PathLike)):
            continue
        for path in paths_in(os.fsdecode(word)):
            note("named", os.path.join(os.fsdecode(folder or ""), path))


def paths_in(word: str) -> list[str]:
    """The parts of an argument that may be a path. It may be a whole line for a shell."""
    parts = dict.fromkeys([word, *re.split(r"[\s=;&|<>'\"]+", word)])
    return [part for part in parts if os.sep in part and len(part) < LONGEST_PATH]


def _watch_optimizer() -> None:
    """onnxruntime reads and writes in native code."""
    session = getattr(sys.modules["onnxruntime"], "InferenceSession", None)
    if session is None:
        return
    start = session.__init__

    @functools.wraps(start)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        given = [*args, *kwargs.values()]
        for value in given:
            if target := getattr(value, "optimized_model_filepath", None):
                if not isinstance(given[0], bytes):
                    note("read", given[0])
                note("wrote", target)

    session.__init__ = __init__


def _watch_shape_inference() -> None:
    """onnxruntime's quantizers read their model through this, in native code."""
    module: Any = sys.modules["onnx.shape_inference"]
    infer = module.infer_shapes_path

    @functools.wraps(infer)
    def infer_shapes_path(model_path: Any, *args: Any, **kwargs: Any) -> Any:
        note("read", model_path)
        return infer(model_path, *args, **kwargs)

    module.infer_shapes_path = infer_shapes_path


def _batch_keeper(scratch: str) -> calibration.Keep:
    """The batches of one calibration share a folder."""
    from ..values import Store  # not before the command has imported numpy itself

    store = Store(scratch)

    def keep(batch: Any) -> None:
        path = store.new_path(".json")
        with open(path, "w", encoding="utf-8") as file:
            json.dump({name: store.save(array) for name, array in batch.items()}, file)
        note("calibrated", path)

    return keep
