"""The script that every child process starts with: `python boot.py SETTINGS_JSON`."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import importlib.util
import json
import os
import sys
import tempfile

HERE = os.path.dirname(os.path.abspath(__file__))


def load_package(name: str, folder: str) -> None:
    """By path: the host's site-packages must not leak in, and a user's `gate.py` must not shadow it."""
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def leave_no_files() -> None:
    """The user's code runs in their repository, which must look the same afterwards."""
    tempfile.tempdir = os.environ.get("TMPDIR")  # when it is full, Python would fall back to the current folder
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # for the interpreters that the user's code starts
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def main() -> None:
    gc.disable()  # importing a framework makes millions of objects and no garbage
    faulthandler.enable()
    leave_no_files()
    settings = json.loads(sys.argv.pop())
    if settings["role"] == "judge":
        load_package("gate", os.path.dirname(HERE))
        worker, services = "gate.worker", "gate.judge"
    else:
        worker = services = "_onnx_gate_worker"
        load_package(worker, HERE)
    importlib.import_module(f"{worker}.startup").start(settings, services)


if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(HERE)]
    main()
