"""The `onnx-gate` command."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from gate import __version__
from gate.errors import GateError
from gate.report.terminal import plain

COMMANDS = {
    "check": "Gate the config's models.",
    "compare": "Run the same checks on two ONNX files, with no config.",
}


class Terminated(BaseException):
    """A signal, as an exception, so that processes and scratch files are cleaned up on the way out."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="onnx-gate", description="Export models to ONNX and judge each op.")
    parser.add_argument("--version", action="version", version=f"onnx-gate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, about in COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about)
        if words[:1] == [name]:  # a hook should not pay for importing the others
            module = importlib.import_module(f"gate.commands.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _terminate)
    try:
        return int(arguments.run(arguments))
    except Terminated as terminated:
        return _give_up(f"stopped by {terminated}, with no verdict.")
    except GateError as error:
        return _give_up(str(error))
    except Exception as error:
        if os.environ.get("ONNX_GATE_DEBUG"):
            raise
        return _give_up(f"the gate itself failed ({type(error).__name__}: {error}). ONNX_GATE_DEBUG=1 shows where.")


def _terminate(number: int, frame: object) -> None:
    for name in ("SIGINT", "SIGTERM"):  # a second one must not interrupt the clean-up
        signal.signal(getattr(signal, name), lambda *_: None)
    raise Terminated(signal.Signals(number).name)


def _give_up(message: str) -> int:
    print("\n".join(f"onnx-gate: {plain(line)}" for line in message.splitlines()), file=sys.stderr)
    return 2
