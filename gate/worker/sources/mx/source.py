"""MXNet 1.x: a symbol with its parameters, a Module, a saved checkpoint, or a Gluon block."""

from __future__ import annotations

import contextlib
import importlib
import inspect
from typing import Any

import mxnet as mx
import numpy as np

from ... import frames, values
from ...failures import ExportError, Misconfigured, frames_of
from ...mxnet_calls import to_mxnet
from ...pairing import is_crosswise, pair_names
from ...protocol import Description, Feed, OpSource, Ref
from ...recording import Recording
from .. import Context, ExportRequest
from . import exporter, saved
from .network import Network


class SymbolSource:
    def __init__(self, symbol: Any, params: dict[str, Any], context: Context, notes: list[str]) -> None:
        self.network, self.context, self.notes = Network(symbol, params), context, notes
        self.model: Any = (symbol, self.network.params)

    def describe(self) -> Description:
        about: Description = {"framework": "mxnet", "notes": self.notes}
        names = self.network.symbol.list_outputs()
        if len(set(names)) == len(names):
            about["outputs"] = names
        if declared := self.network.declared_inputs():
            about["inputs"] = declared
        return about

    def run(self, feed: Feed) -> list[Ref]:
        mx.random.seed(self.context.seed)
        return [self.context.store.save(output) for output in self.network.run(_arrays(feed))]

    def record(self, feed: Feed, recording: Recording) -> None:
        mx.random.seed(self.context.seed)
        self.network.record(feed, recording, self.context.store)

    def export(self, request: ExportRequest) -> None:
        exporter.export(self.network, request)

    def blame(self, error: Exception) -> ExportError:
        return exporter.blame(error)

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return (self.network.symbol, {k: v.copy() for k, v in self.network.params.items()}), _tensors(feed)


class BlockSource:
    """Calling the block is the truth. Its ops are those of its trace, which is what the exporter gets."""

    def __init__(self, block: Any, context: Context) -> None:
        self.model, self.context = block, context

    def describe(self) -> Description:
        return {"framework": "mxnet"}

    def run(self, feed: Feed) -> list[Ref]:
        mx.random.seed(self.context.seed)
        return [self.context.store.save(output.asnumpy()) for output in self._call(_tensors(feed))]

    def record(self, feed: Feed, recording: Recording) -> None:
        outputs, traced = self.run(feed), Recording()
        with contextlib.suppress(Exception):  # the export will tell why
            network = self._trace(feed)
            mx.random.seed(self.context.seed)
            network.record(feed, traced, self.context.store)
        returns_an_input = bool(set(traced.outputs) & set(traced.inputs.values()))
        if len(traced.outputs) == len(outputs) and not returns_an_input:
            vars(recording).update(vars(traced))
            for tensor, ref in zip(traced.outputs, outputs):  # a trace may compute something else than the call
                recording.tensors[tensor]["value"] = ref
        else:  # as one op
            recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
            recording.outputs = [recording.tensor(ref) for ref in outputs]
            source: OpSource = {"op": type(self.model).__name__, "name": self.model.name}
            recording.op(source, list(recording.inputs.values()), recording.outputs, opaque=True)

    def run_captured(self, feed: Feed) -> list[Ref]:
        mx.random.seed(self.context.seed)
        return [self.context.store.save(output) for output in self._trace(feed).run(_arrays(feed))]

    def export(self, request: ExportRequest) -> None:
        try:
            network = self._trace(request.feed)
        except Exception as error:
            place = frames.innermost((frame.f_code.co_filename, line) for frame, line in frames_of(error))
            sources = [frames.op_at("python", place)] if place else []
            raise ExportError(sources, "capture") from error
        exporter.export(network, request)

    def blame(self, error: Exception) -> ExportError:
        return exporter.blame(error)

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, _tensors(feed)

    def _call(self, inputs: dict[str, Any]) -> list[Any]:
        """Blocks take no keywords, so names that match only give the order."""
        if isinstance(self.model, mx.gluon.HybridBlock):
            parameters = list(inspect.signature(self.model.hybrid_forward).parameters)[1:]  # the first is F
        else:
            parameters = list(inspect.signature(self.model.forward).parameters)
        paired = pair_names(parameters[: len(inputs)], inputs)
        if paired is not None and len(paired) == len(inputs):
            return _flatten(self.model(*(inputs[name] for name in paired.values())))
        if is_crosswise(list(inputs), parameters):
            raise Misconfigured(f"the block takes {', '.join(parameters)}, but the inputs are {', '.join(inputs)}")
        return _flatten(self.model(*inputs.values()))  # it takes *args

    def _trace(self, feed: Feed) -> Network:
        variables = {name: mx.sym.var(name, dtype=(ref or {})["dtype"]) for name, ref in feed.items()}
        if _is_numpy_mode():
            variables = {name: variable.as_np_ndarray() for name, variable in variables.items()}
        with mx.name.NameManager():  # so that every trace gives its ops the same names
            outputs = self._call(variables)
        if _is_numpy_mode():
            outputs = [output.as_nd_ndarray() for output in outputs]
        symbol = mx.sym.Group(outputs)
        used = set(symbol.list_inputs())
        return Network(symbol, {p.name: p.data() for p in self.model.collect_params().values() if p.name in used})


def adopt(built: Any, context: Context) -> SymbolSource | BlockSource | None:
    if isinstance(built, mx.gluon.Block):
        return BlockSource(built, context)
    if isinstance(built, mx.mod.BaseModule):
        built = (built.symbol, *built.get_params())
    if isinstance(built, (tuple, list)) and built:
        symbol, *tables = built
    else:
        symbol, tables = built, []
    if not isinstance(symbol, mx.sym.Symbol) or not all(hasattr(table, "items") for table in tables):
        return None
    return SymbolSource(symbol, {name: value for table in tables for name, value in table.items()}, context, [])


def open_file(path: str, context: Context) -> SymbolSource:
    symbol, params, notes = saved.load(path)
    return SymbolSource(symbol, params, context, notes)


def _is_numpy_mode() -> bool:
    return hasattr(mx, "npx") and bool(mx.npx.is_np_array())


def _arrays(feed: Feed) -> dict[str, np.ndarray]:
    return {name: values.load(ref) for name, ref in feed.items()}


def _tensors(feed: Feed) -> dict[str, Any]:
    tensors = {name: to_mxnet(array) for name, array in _arrays(feed).items()}
    if _is_numpy_mode():
        return {name: tensor.as_np_ndarray() for name, tensor in tensors.items()}
    return tensors


def _flatten(result: Any) -> list[Any]:
    if result is None:
        return []
    if isinstance(result, dict):
        return _flatten(list(result.values()))
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in _flatten(item)]
    return [result]


def warm_up() -> None:
    """Only imports: a process that has run an op has threads, and is not safe to fork."""
    importlib.import_module("onnx")
