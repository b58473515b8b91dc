"""Serve a live model to the gate's judge, which runs in other processes so that a runtime's crash spares this one."""

import _socket
import contextlib
import functools
import importlib
import importlib.util
import io
import json
import secrets
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnx_gate import _arguments
from onnx_gate._result import Result

HERE = Path(__file__).resolve().parent
WORKER = "_onnx_gate_live_worker"
POLL_SECONDS, GREETING_SECONDS = 0.02, 10
_one_at_a_time = threading.Lock()  # the working folder, the streams and the generators are the whole process's


def check(
    model: Any, args: Sequence[Any] | Any = (), kwargs: Mapping[str, Any] | None = None, **model_keys: Any
) -> Result:
    """Export a model to ONNX, or take the file `exported`, and judge it against the model op by op.

    `args` and `kwargs` are one call of the model. They are an example: other values and sizes are tried too.
    `model_keys` are those of a model in onnx-gate.yaml, such as `exported="m.onnx"` or `steps=["fp16"]`.
    Paths are relative to the working folder, and a function may stand in place of `file.py:callable`.

    The model, the random generators and the working folder are left as they were.
    A failed export is a result. A bad argument raises TypeError, ValueError or FileNotFoundError.
    """
    live, protocol = _from_worker("live"), _from_worker("protocol")
    keys, functions = _arguments.config_keys(model_keys, protocol.LIVE)
    given = live.Given(model, _arguments.positional(args), _arguments.keywords(kwargs), functions)
    if not (given.args or given.kwargs):
        raise TypeError("give the model's arguments, as in check(model, (x,))")
    with (
        _one_at_a_time,
        tempfile.TemporaryDirectory(prefix="onnx-gate-") as scratch,
        _output_kept() as log,
        live.borrowed(given) as borrowed,
    ):
        _try_out(borrowed, keys, scratch)
        reply = _judged(borrowed, keys, Path(scratch))
    if "refusal" in reply:
        raise (TypeError if "unknown key" in reply["refusal"] else ValueError)(reply["refusal"])
    report = json.loads(reply["json"])
    return Result(report["status"], report, log.getvalue(), reply["text"], reply["html"])


@functools.cache
def _from_worker(module: str) -> Any:
    """By path, and under a private name: `gate` may well be a module of the project."""
    if WORKER not in sys.modules:
        spec = importlib.util.spec_from_file_location(WORKER, HERE.parent / "gate" / "worker" / "__init__.py")
        assert spec and spec.loader
        sys.modules[WORKER] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[WORKER])
    return importlib.import_module(f"{WORKER}.{module}")


@contextlib.contextmanager
def _output_kept() -> Iterator[io.StringIO]:
    """Under `pytest -W error`, an exporter's warning would otherwise fail the export."""
    log = io.StringIO()
    with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log), warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.showwarning = lambda *details, **_: print(warnings.formatwarning(*details[:4]), file=log)
        yield log


def _try_out(given: Any, keys: dict[str, Any], scratch: str) -> None:
    folder = str(Path.cwd())
    start = {"folder": folder, "root": folder, "scratch": scratch, "seed": 0}
    constants = keys.get("constants") if isinstance(keys.get("constants"), dict) else {}
    build = {"is_file": False, "adapter": keys.get("adapter"), "args": {}, "options": {}, "constants": constants}
    try:
        _from_worker("live").try_out(given, start, build)
    except _from_worker("failures").Misconfigured as error:
        raise TypeError(f"check() cannot take this {type(given.model).__name__}: {error}") from None
    except Exception as error:
        raise ValueError(f"the model does not run on these arguments: {type(error).__name__}: {error}") from error


def _judged(given: Any, keys: dict[str, Any], scratch: Path) -> dict[str, str]:
    request, reply, printed = scratch / "request.json", scratch / "reply.json", scratch / "host.log"
    # Not `socket.socket`, which test suites replace to forbid the network.
    with contextlib.closing(_socket.socket(_socket.AF_INET)) as listener, printed.open("wb") as log:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        listener.settimeout(POLL_SECONDS)
        key = secrets.token_hex(16)
        live = {"port": listener.getsockname()[1], "key": key, "model_type": type(given.model).__name__}
        request.write_text(json.dumps({"keys": keys, "live": live}), "utf-8")
        command = [sys.executable, str(HERE / "_host.py"), str(request), str(reply)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as host:
            try:
                while host.poll() is None:
                    _serve_next(listener, key, given)
            finally:
                host.terminate()
    if not reply.exists():
        raise RuntimeError(f"the gate itself failed:\n{printed.read_text('utf-8', 'replace')}")
    answer: dict[str, str] = json.loads(reply.read_text("utf-8"))
    return answer


def _serve_next(listener: Any, key: str, given: Any) -> None:
    """One judge, if one is waiting. Each variant of a matrix has its own."""
    try:
        descriptor, _ = listener._accept()
    except TimeoutError:
        return
    with (
        contextlib.closing(_socket.socket(fileno=descriptor)) as connection,
        contextlib.suppress(ConnectionError, TimeoutError),
    ):
        connection.settimeout(GREETING_SECONDS)
        if secrets.compare_digest(connection.recv(len(key)), key.encode()):
            connection.settimeout(None)
            connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            _from_worker("guest").serve(connection, _from_worker("live").LiveService(given), Exception)
