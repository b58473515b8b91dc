"""Runs as each of the command's interpreters starts, so it imports no more than it must."""

from __future__ import annotations

import faulthandler
import functools
import gc
import os
import signal
import subprocess
import sys
from typing import Any

from .. import frames, registry, usercode
from ..importing import after_import
from ..reads import hooks, journal
from . import collector, programs, written
from .messages import Settings


def install(settings: Settings, hook: str) -> None:
    frames.set_project(settings["folder"], settings["root"])
    _report_stacks(settings["stack_file"])
    written.watch(settings["events"], settings["scratch"])
    _keep_in_children(hook)
    gc.callbacks.append(collector.SeldomWhileImporting())
    if settings["journal"]:
        _follow_reads(settings)
    for framework in registry.FRAMEWORKS:
        for module, catcher in framework.catchers.items():
            after_import(module, functools.partial(_catch, module, catcher, settings))
        if framework.catchers and framework.watcher:
            after_import(framework.module, functools.partial(_watch, framework.watcher))


def _catch(module: str, catcher: str, settings: Settings) -> None:
    registry.load(catcher).catch(sys.modules[module], settings)


def _watch(watcher: str) -> None:
    registry.load(watcher).watch()


def _report_stacks(stack_file: str) -> None:
    """On a crash, and on the launcher's signal that the time is up."""
    if sys.stderr is not None:
        faulthandler.enable()
    if sys.platform != "win32":
        faulthandler.register(signal.SIGURG, os.open(stack_file, os.O_WRONLY | os.O_APPEND))


def _keep_in_children(hook: str) -> None:
    """Also in one that is given an environment of its own."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        with journal.unobserved():
            env = kwargs.get("env")
            if env is None:
                env = os.environ
            is_hooked = hook in str(env.get("PYTHONPATH", "")).split(os.pathsep)
            if not is_hooked and all(isinstance(part, str) for pair in env.items() for part in pair):
                kwargs["env"] = programs.with_hook(env, hook)
        start(self, *args, **kwargs)

    subprocess.Popen.__init__ = __init__  # type: ignore[method-assign]


def _follow_reads(settings: Settings) -> None:
    journal.follow(settings["journal"])
    hooks.install("source", is_followed=programs.is_followed)
    usercode.make_importable([])
    if os.path.realpath(sys.prefix) != os.path.realpath(settings["prefix"]):
        journal.doubt(f"it runs {sys.executable}, which is not the project's interpreter. Name that under 'python'")
