"""Find the adapter for a live model or a saved one."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .. import registry
from ..failures import Misconfigured
from ..importing import after_import
from .interface import Context, SourceAdapter


def watch_builders() -> None:
    """Call before the user's code is imported."""
    for framework in registry.FRAMEWORKS:
        if framework.watcher:
            after_import(framework.module, functools.partial(_watch, framework.watcher))


def _watch(watcher: str) -> None:
    registry.load(watcher).watch()


def adopt(built: Any, context: Context) -> SourceAdapter:
    for framework in registry.FRAMEWORKS:
        if framework.module not in sys.modules:
            continue
        source: SourceAdapter | None = registry.load(framework.adapter).adopt(built, context)
        if source is not None:
            return source
    plain: SourceAdapter | None = registry.load(".sources.plain").adopt(built, context)
    if plain is not None:
        return plain
    known = ", ".join(framework.name for framework in registry.FRAMEWORKS)
    kind = f"the class {built.__name__}" if isinstance(built, type) else f"a {type(built).__name__}"
    raise Misconfigured(
        f"it returned {kind}, which is no model of: {known}. Return a callable, to have its outputs compared with "
        "'exported' or 'export.call'; or name an 'adapter' for its framework, to have each op judged"
    )


def open_file(path: str, context: Context) -> SourceAdapter:
    framework = registry.framework_of_file(path)
    if framework is None:
        endings = ", ".join(saved.ending for saved in registry.saved_formats())
        raise Misconfigured(f"{path} is no saved model: its name ends in none of {endings}")
    source: SourceAdapter = registry.load(framework.adapter).open_file(path, context)
    return source


def versions() -> dict[str, str]:
    """Of the packages that this process has imported."""
    found = {}
    for name in registry.reported_packages():
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    return found


def dynamic_axis_name(input_name: str, axis: int) -> str:
    """For an axis whose size a model leaves open. Only the first is taken to be shared between inputs."""
    if axis == 0:
        return "batch"
    return f"{input_name}_{axis}"
