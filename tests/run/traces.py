"""What a run leaves behind: processes, temporary files, and changes to the project."""

import contextlib
import time

import psutil

FORK_MODES = {"fork": {"ONNX_GATE_NO_FORK": ""}, "no-fork": {"ONNX_GATE_NO_FORK": "1"}}


class Traces:
    """Give `env` to the gate. Every process that it starts inherits the mark."""

    def __init__(self, project):
        self.project = project
        self.temporary = project.folder.parent / f"{project.folder.name}-tmp"
        self.temporary.mkdir()
        self.env = {"TMPDIR": str(self.temporary), "MARK_OF_THIS_TEST": str(self.temporary)}

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("MARK_OF_THIS_TEST") == str(self.temporary):
                    found.append(process)
        return found

    def left(self):
        """A killed process takes a moment to go. One that stays is ended here, so that no test leaks it."""
        eventually(lambda: not self.processes(), 20)
        names = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                names.append(" ".join(process.cmdline()))
                process.kill()
        return names + [str(path) for path in self.temporary.iterdir()]

    def tree(self):
        """All but the gate's own cache."""
        paths = (path for path in self.project.folder.rglob("*") if ".onnx-gate-cache" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met
