"""Copied to a folder on the command's PYTHONPATH, so that each of its interpreters imports it as it starts."""

import importlib
import importlib.util
import json
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
WORKER = "_onnx_gate_worker"
OLDEST = (3, 8)


def install() -> None:
    with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as file:
        settings = json.load(file)
    spec = importlib.util.spec_from_file_location(WORKER, os.path.join(settings["worker"], "__init__.py"))
    assert spec and spec.loader
    sys.modules[WORKER] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[WORKER])
    importlib.import_module(WORKER + ".command.hook").install(settings, HERE)


def hand_over() -> None:
    """To the sitecustomize that this one hides."""
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    try:
        if sys.version_info >= OLDEST and WORKER not in sys.modules:
            install()
    finally:
        hand_over()
