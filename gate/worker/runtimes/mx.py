"""MXNet 1.x, through its own importer of ONNX."""

from __future__ import annotations

from typing import Any

import mxnet as mx
import onnx

from ..failures import Unavailable
from ..mxnet_calls import forward, to_mxnet
from ..protocol import RuntimeDescription
from . import Session, Settings


class MxnetRuntime:
    def describe(self) -> RuntimeDescription:
        return {"version": mx.__version__, "provider": "cpu", "generic": False, "options": {}, "falls_back": False}

    def load(self, model: str | bytes, optimize: bool) -> Session:
        try:
            symbol, args, states = mx.contrib.onnx.import_model(model)
        except KeyError as error:
            weights = {tensor.name for tensor in onnx.load(str(model), load_external_data=False).graph.initializer}
            if error.args and error.args[0] in weights:  # its own message is the bare name
                raise LookupError(f"MXNet's importer needs the initializer {error} among the graph's inputs") from None
            raise

        def run(feed: dict[str, Any]) -> list[Any]:
            given = {name: to_mxnet(value) for name, value in feed.items()}
            return forward(symbol, {**args, **states, **given}, fuse=optimize)

        return run


def open_runtime(settings: Settings) -> MxnetRuntime:
    settings.refuse_extras("mxnet")
    if settings.provider not in (None, "cpu"):
        raise Unavailable(f"the mxnet runtime has no provider {settings.provider}, only cpu")
    if not hasattr(getattr(mx.contrib, "onnx", None), "import_model"):
        raise Unavailable(f"MXNet {mx.__version__} has no importer of ONNX; 1.9 is the last with one")
    return MxnetRuntime()
