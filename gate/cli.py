"""The `onnx-gate` command."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from gate import __version__, streams
from gate.errors import GateError, disk_full
from gate.text import one_line

COMMANDS = {
    "run": "Run an export command as it is, and gate each file that it writes. Needs no config.",
    "check": "Gate the config's models.",
    "fix": "Print a change that mends the failures, once the gate has passed with it.",
    "accept": "Record today's failed ops, so that only new ones fail.",
    "compare": "Run the same checks on two ONNX files, with no config.",
    "init": "Write a config, the hook entry and a workflow. Overwrites nothing.",
    "merge": "Join the JSON reports of all shards into one verdict.",
    "publish": "Post a JSON report to GitHub: job summary, annotations and the pull request comment.",
}


class Terminated(BaseException):
    """A signal, as an exception, so that processes and scratch files are cleaned up on the way out."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
    stdout = streams.prepare()
    try:
        with signals_as_exceptions():
            arguments = _parse(list(argv))
            status = int(arguments.run(arguments))
            sys.stdout.flush()
    except Terminated as terminated:
        return _give_up(f"stopped by {terminated}, with no verdict.")
    except GateError as error:
        return _give_up(str(error))
    except Exception as error:
        if os.environ.get("ONNX_GATE_DEBUG"):
            raise
        own_fault = f"the gate itself failed ({type(error).__name__}: {error}). ONNX_GATE_DEBUG=1 shows where."
        return _give_up(disk_full(error) or own_fault)
    if stdout and stdout.failure:
        return _give_up(f"cannot write to standard output: {stdout.failure.strerror}.")
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="onnx-gate", description="Export models to ONNX and judge each op.")
    parser.add_argument("--version", action="version", version=f"onnx-gate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, about in COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about)
        if words[:1] == [name]:  # a hook should not pay for importing the others
            module = importlib.import_module(f"gate.commands.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)


@contextlib.contextmanager
def signals_as_exceptions() -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    received = []

    def terminate(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not interrupt the clean-up
            raise Terminated(signal.Signals(number).name)

    earlier = {number: signal.signal(number, terminate) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_IGN if received else handler)  # nor the exit that follows


def _give_up(message: str) -> int:
    print("\n".join(f"onnx-gate: {one_line(line)}" for line in message.splitlines()), file=sys.stderr)
    return 2
