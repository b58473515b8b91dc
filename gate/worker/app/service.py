"""Holds an app's two functions and its cases, and runs them for the judge."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import os
import traceback
from collections.abc import Iterable, Mapping
from typing import Any, Callable

import numpy as np

from .. import failures, frames, protocol, usercode, values
from ..failures import Misconfigured
from ..importing import after_import
from ..protocol import Feed, ModelCall
from . import contents, model_calls
from .sessions import Finish, Sessions

MOST_CASES = 10_000  # docs/app.md states it


class AppService:
    def start(self, request: protocol.AppStart) -> protocol.AppStarted:
        frames.set_project(request["folder"], request["root"])
        self._request = request
        self._store = values.Store(request["scratch"])
        self._calls: list[ModelCall] = []
        self._pins: list[Feed] = []
        self._is_shipped = False  # the function that is running
        self._sessions = Sessions(self._begin_run)
        after_import("onnxruntime", self._sessions.watch)
        usercode.seed_on_import(request["seed"])
        cases = request["cases"]
        self._cases = _listed(self._find(cases)() if isinstance(cases, str) else cases)
        return {"cases": len(self._cases), "takes_path": self._takes_path}

    def run_original(self, case: int) -> protocol.AppRun:
        function = self._original
        self._is_shipped = False
        return self._run(function, case, model_calls.watched(self._begin_call))

    def run_shipped(self, request: protocol.RunShipped) -> protocol.AppRun:
        function = self._shipped
        if self._takes_path:
            function = functools.partial(function, model=request["file"]["path"])
        self._is_shipped, self._pins, self._sessions.file = True, request["pins"], request["file"]
        try:
            return self._run(function, request["case"], contextlib.nullcontext())
        finally:
            self._sessions.file = None

    @functools.cached_property
    def _original(self) -> Any:
        return self._find(self._request["original"])

    @functools.cached_property
    def _shipped(self) -> Any:
        return self._find(self._request["shipped"])

    @property
    def _takes_path(self) -> bool:
        return "model" in inspect.signature(self._shipped).parameters

    def _find(self, reference: str) -> Any:
        self._reset()  # importing may build a model
        found = usercode.find(reference, self._request["folder"])
        self._reset()
        return found

    def _reset(self) -> None:
        os.chdir(self._request["folder"])
        usercode.seed_everything(self._request["seed"])

    def _run(self, function: Any, number: int, watching: Any) -> protocol.AppRun:
        case, returned, error = _copy_of(self._cases[number]), None, None
        private = self._saved(contents.of_values({"case": case}))
        self._calls = []
        self._reset()
        try:
            with watching:
                returned = _call(function, case)
        except (Exception, SystemExit) as raised:
            traceback.print_exc()
            error = failures.describe(raised)
        return {
            "case": private,
            "result": {} if error else self._saved(contents.of_result(returned)),
            "error": error,
            "calls": self._calls,
            "has_used": self._sessions.has_used,
            "others": list(self._sessions.others),
        }

    def _begin_call(self, model: Any, arguments: dict[str, Any]) -> Callable[[Any], None]:
        """Inputs are saved at once, as the model may write to them."""
        call: ModelCall = {"model": id(model), "inputs": self._saved(contents.of_values(arguments)), "outputs": {}}
        self._calls.append(call)
        return lambda result: call["outputs"].update(self._saved(contents.of_values({"": result})))

    def _begin_run(self, session: Any, feed: dict[str, Any], is_under_test: bool) -> Finish:
        """The original of an ONNX source runs a session too."""
        if self._is_shipped and not is_under_test:
            return lambda outputs: outputs
        number = len(self._calls)
        pins = self._pins[number] if self._is_shipped and number < len(self._pins) else {}
        end = self._begin_call(session, feed)

        def finish(outputs: dict[str, Any]) -> dict[str, Any]:
            end({name: _unzipped(output) for name, output in outputs.items()})
            return {name: _pinned(output, values.load(pins.get(name))) for name, output in outputs.items()}

        return finish

    def _saved(self, arrays: dict[str, Any]) -> Feed:
        return {place: self._store.save(array) for place, array in arrays.items()}


def _listed(made: Any) -> list[Any]:
    if not isinstance(made, Iterable) or isinstance(made, (str, bytes, Mapping)) or hasattr(made, "columns"):
        raise Misconfigured(f"'cases' must give a list of cases, but gave a {type(made).__name__}")
    cases = list(itertools.islice(made, MOST_CASES + 1))
    if not cases:
        raise Misconfigured("'cases' gives no case, so there is nothing to compare")
    if len(cases) > MOST_CASES:
        raise Misconfigured(f"'cases' gives more than the limit of {MOST_CASES:,}")
    return cases


def _copy_of(case: Any) -> Any:
    """The first function may change it."""
    try:
        return copy.deepcopy(case)
    except Exception:
        return case


def _call(function: Any, case: Any) -> Any:
    """By name where the path of the file comes first, as in `classify(model, image)`."""
    names = list(inspect.signature(getattr(function, "func", function)).parameters)
    if names[:1] == ["model"] and len(names) > 1:
        returned = function(**{names[1]: case})
    else:
        returned = function(case)
    return list(returned) if inspect.isgenerator(returned) else returned


def _unzipped(output: Any) -> Any:
    """ZipMap's rows of class to probability, as a matrix."""
    if isinstance(output, list) and output and isinstance(output[0], dict):
        return np.array([list(row.values()) for row in output])
    return output


def _pinned(output: Any, pin: Any) -> Any:
    """The pin's values in the form of the output, if they fit."""
    own = _unzipped(output)
    if pin is None or not isinstance(own, np.ndarray) or own.size != pin.size:
        return output
    fitted = pin.reshape(own.shape).astype(own.dtype)
    if own is output:
        return fitted
    return [dict(zip(row, numbers)) for row, numbers in zip(output, fitted.tolist())]
