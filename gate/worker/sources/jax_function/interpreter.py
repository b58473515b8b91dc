"""Run a jaxpr one equation at a time, and write each down with its line."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple, Sequence

import jax
import numpy as np

from ... import frames
from ...protocol import OpSource, Place
from ..tape import Again, Tape

# Equations that only call another jaxpr.
CALLS = ("jit", "pjit", "closed_call", "core_call", "checkpoint", "remat", "remat2")
CALLS_WITH_A_GRADIENT = ("custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr")
ONLY_VIEW = ("reshape", "squeeze", "expand_dims", "transpose", "broadcast_in_dim", "copy", "stop_gradient")
PICKS_FIRST = ("argmax", "argmin")
MOST_TURNS = 256  # a longer scan is one op


class Value(NamedTuple):
    array: Any
    tensor: int | None  # the recorded one; None for a weight or a literal


class Caller(NamedTuple):
    """The equation whose jaxpr is being run."""

    place: Place
    name: str | None
    is_library: bool  # JAX traces a function once, so the lines inside one of its own are those of its first call


OUTERMOST = Caller({}, None, is_library=False)


class Interpreter:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape

    def run(self, closed: Any, arguments: Sequence[Value], caller: Caller = OUTERMOST) -> list[Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        weights = [Value(array, None) for array in getattr(closed, "consts", ())]
        known: dict[Any, Value] = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*weights, *arguments]))

        def read(variable: Any) -> Value:
            if hasattr(variable, "val"):  # a literal
                return Value(variable.val, None)
            return known[variable]

        for equation in jaxpr.eqns:
            results = self._equation(equation, [read(variable) for variable in equation.invars], caller)
            known.update(zip(equation.outvars, results))
        return [read(variable) for variable in jaxpr.outvars]

    def _equation(self, equation: Any, arguments: list[Value], caller: Caller) -> list[Value]:
        kind, settings = equation.primitive.name, equation.params
        place = caller.place if caller.is_library else line_of(equation) or caller.place
        source = frames.op_at(kind, place)
        source["name"] = caller.name
        inner = list(bodies(equation))
        if kind in (*CALLS, *CALLS_WITH_A_GRADIENT) and len(inner) == 1:
            return self.run(inner[0], arguments, _caller(inner[0], source, settings.get("name")))
        if kind == "cond":
            branch = settings["branches"][int(arguments[0].array)]
            return self.run(branch, arguments[1:], _caller(branch, source))
        if kind == "scan" and "num_carry" in settings and 0 < settings["length"] <= MOST_TURNS:
            return self._scan(settings, arguments, source)
        if kind == "while":
            return self._while(settings, arguments, source)
        flags = {"view": kind in ONLY_VIEW, "picks_first": kind in PICKS_FIRST, "opaque": kind == "scan"}
        return self._op(source, arguments, lambda arrays: _bind(equation, arrays), **flags)

    def _op(self, source: OpSource, arguments: Sequence[Value], function: Again, **flags: bool) -> list[Value]:
        results = function([argument.array for argument in arguments])
        inputs = [argument.tensor for argument in arguments if argument.tensor is not None]
        tensors = self.tape.op(source, inputs, list(map(to_array, results)), _again(function, arguments), **flags)
        return [Value(array, tensor) for array, tensor in zip(results, tensors)]

    def _scan(self, settings: Any, arguments: list[Value], source: OpSource) -> list[Value]:
        body, first, count = settings["jaxpr"], settings["num_consts"], settings["num_carry"]
        constants, carried, scanned = arguments[:first], arguments[first : first + count], arguments[first + count :]
        turns = range(settings["length"])
        collected = {}
        for turn in reversed(turns) if settings["reverse"] else turns:
            rows = [self._op(source, [each], _row(turn), view=True)[0] for each in scanned]
            results = self.run(body, [*constants, *carried, *rows], _caller(body, source))
            carried, collected[turn] = results[:count], results[count:]
        columns = zip(*(collected[turn] for turn in turns))
        return [*carried, *(self._op(source, column, _stacked, view=True)[0] for column in columns)]

    def _while(self, settings: Any, arguments: list[Value], source: OpSource) -> list[Value]:
        test, body = settings["cond_jaxpr"], settings["body_jaxpr"]
        first, last = settings["cond_nconsts"], settings["cond_nconsts"] + settings["body_nconsts"]
        carried = arguments[last:]
        while self.run(test, [*arguments[:first], *carried], _caller(test, source))[0].array:
            carried = self.run(body, [*arguments[first:last], *carried], _caller(body, source))
        return carried


def bodies(equation: Any) -> Iterator[Any]:
    for setting in equation.params.values():
        for item in setting if isinstance(setting, tuple) else [setting]:
            if hasattr(getattr(item, "jaxpr", item), "eqns"):
                yield item


def all_equations(closed: Any) -> Iterator[Any]:
    for equation in getattr(closed, "jaxpr", closed).eqns:
        yield equation
        for body in bodies(equation):
            yield from all_equations(body)


def line_of(equation: Any) -> Place:
    traceback = equation.source_info.traceback
    if traceback is None:
        return {}
    return frames.innermost_anywhere((frame.file_name, frame.line_num) for frame in traceback.frames)


def to_array(value: Any) -> Any:
    """None for a key of random numbers."""
    if jax.dtypes.issubdtype(getattr(value, "dtype", np.float32), jax.dtypes.extended):
        return None
    return np.asarray(value)


def _caller(body: Any, source: OpSource, name: str | None = None) -> Caller:
    place: Place = {}
    if source.get("file"):
        place = {"file": source["file"], "line": source["line"], "code": source["code"]}
    return Caller(place, name or source["name"], _is_library_function(body))


def _is_library_function(body: Any) -> bool:
    about = getattr(getattr(body, "jaxpr", body), "debug_info", None)
    path = str(getattr(about, "func_src_info", "")).partition(" at ")[2].rpartition(":")[0]
    if not path or frames.in_repo(path) or frames.in_library(path):
        return False
    # Flax wraps the user's function in one of its own before JAX sees it.
    return "flax" not in path.replace("\\", "/").split("/")


def _bind(equation: Any, arrays: list[Any]) -> list[Any]:
    settings = equation.primitive.get_bind_params(equation.params)
    functions = []
    if isinstance(settings, tuple):  # until JAX 0.9
        functions, settings = settings
    with getattr(getattr(equation, "ctx", None), "manager", contextlib.nullcontext()):
        results = equation.primitive.bind(*functions, *arrays, **settings)
    return list(results) if equation.primitive.multiple_results else [results]


def _again(function: Again, arguments: Sequence[Value]) -> Again:
    """It holds on to the weights, and to no tensor of the run."""
    weights = {position: each.array for position, each in enumerate(arguments) if each.tensor is None}
    count = len(arguments)

    def again(given: list[Any]) -> list[Any]:
        varied = iter(given)
        arrays = [weights[each] if each in weights else jax.numpy.asarray(next(varied)) for each in range(count)]
        return list(map(to_array, function(arrays)))

    return again


def _row(turn: int) -> Again:
    return lambda arrays: [arrays[0][turn]]


def _stacked(arrays: list[Any]) -> list[Any]:
    return [jax.numpy.stack(arrays)]
