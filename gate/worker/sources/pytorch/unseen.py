"""Calls that torch does not show to a recorder: those of scripted code, and of functions with their own translation."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

from .recorder import Recorder
from .scripts import Interpreter, Site


class Unseen:
    def __init__(self, recorder: Recorder, unreadable: str | None) -> None:
        """Given why it is `unreadable`, each call of scripted code is recorded as one opaque op."""
        self.recorder = recorder
        self.has_interpreted = False
        self._unreadable = unreadable

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        # `Function.apply` ends in this class's, also where the model took `apply` before now.
        base = getattr(torch.autograd.function, "_SingleLevelFunction", torch.autograd.Function)
        with contextlib.ExitStack() as patches:
            for kind in (torch._C.ScriptMethod, torch._C.ScriptFunction):
                patches.enter_context(_replaced(kind, "__call__", self._script_call(kind.__call__)))
            patches.enter_context(_replaced(base, "apply", self._function_apply(base)))
            yield

    def _script_call(self, native: Any) -> Any:
        recorder = self.recorder

        def call(script: Any, /, *args: Any, **kwargs: Any) -> Any:
            if recorder.is_busy:
                return native(script, *args, **kwargs)
            if self._unreadable is not None:
                return self._as_one_op(script, args, kwargs)
            self.has_interpreted = True
            with recorder.holding():
                return Interpreter(self).call(script, args, kwargs)

        return call

    def call_op(self, name: str, op: Any, args: Any, kwargs: Any, site: Site) -> Any:
        return self.recorder.call(op, args, kwargs, lambda: self.recorder.source(name, site))

    def assigned(self, attribute: str, site: Site) -> None:
        source = self.recorder.source("python", site)
        self.recorder.assignments[".".join(filter(None, (source["name"], attribute)))] = source

    def _as_one_op(self, script: Any, args: Any, kwargs: Any) -> Any:
        recorder = self.recorder
        recorder.note(f"each call of scripted code is judged as one op, as it cannot be followed: {self._unreadable}")
        return recorder.call(script, args, kwargs, lambda: recorder.source(f"script.{script.name}"), opaque=True)

    def _function_apply(self, base: Any) -> Any:
        recorder = self.recorder

        def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            native = super(base, function).apply  # type: ignore[misc]
            if recorder.is_busy or not hasattr(function, "symbolic"):
                return native(*args, **kwargs)
            # The export holds what `symbolic` says, and nothing of what `forward` does.
            return recorder.call(native, args, kwargs, lambda: recorder.source(f"{function.__name__}.apply"))

        return classmethod(apply)


@contextlib.contextmanager
def _replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)
