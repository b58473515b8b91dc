"""Functions of JAX arrays and Flax NNX modules, exported by jax2onnx and judged equation by equation."""

from __future__ import annotations

import sys
from typing import Any, Mapping

import jax
import numpy as np

from ... import frames, protos
from ...failures import ExportError, Misconfigured, frames_of
from ...protocol import Description, Feed, Ref, Remedies
from ...recording import Recording
from .. import Context, ExportRequest, arrays, plain
from ..tape import Tapes
from .interpreter import Interpreter, Value, all_equations, line_of, to_array

REMEDIES: Remedies = {
    "branch": "Say it with jnp.where or lax.cond, so that the graph holds every path.",
    "read": "A value that leaves JAX is frozen. Keep it an array.",
}
WAS_TRAINING = "the module was in training mode. The gate called eval() on it, as your own export must"


class JaxSource(Tapes):
    """Any callable comes here once JAX is imported. One whose first result is not JAX's is left to `plain`."""

    def __init__(self, model: Any, context: Context) -> None:
        super().__init__(context.store)
        self.model = model
        self._plain = plain.PlainSource(model, context)
        self._is_jax: bool | None = None
        self._keys: list[str | None] = []

    def describe(self) -> Description:
        about: Description = {"framework": "jax", "remedies": REMEDIES}
        if is_nnx(self.model):
            self._is_jax = True
            if _is_training(self.model):
                self.model.eval()
                about["notes"] = [WAS_TRAINING]
        return about

    def conform(self, sample: Any) -> Any:
        """Unless it is told otherwise, JAX takes numpy's usual 64 bits as 32, and so does its export."""
        if not isinstance(sample, Mapping):
            return sample
        return {name: _narrowed(value) for name, value in sample.items()}

    def run(self, feed: Feed) -> list[Ref]:
        if not self._takes_jax(feed):
            return self._plain.run(feed)
        leaves = jax.tree_util.tree_leaves_with_path(self._call(_inputs(feed)))
        self._keys = [_key(path) for path, _ in leaves]
        return [self.store.save(to_array(leaf)) for _, leaf in leaves]

    def output_keys(self) -> list[str | None]:
        return self._keys if self._is_jax else self._plain.output_keys()

    def record(self, feed: Feed, recording: Recording) -> None:
        if not self._is_jax:
            self._plain.record(feed, recording)
            return
        inputs = _inputs(feed)
        closed = jax.make_jaxpr(self._positional(list(inputs)))(*inputs.values())
        tape = self.new_tape(recording, _channels_last_ranks(closed))
        given = [Value(inputs[name], tensor) for name, tensor in tape.given(feed).items()]
        for result in Interpreter(tape).run(closed, given):
            tensor = result.tensor
            if tensor is None:
                tensor = tape.constant(to_array(result.array))
            recording.outputs.append(tensor)

    def export(self, request: ExportRequest) -> None:
        if not self._is_jax:
            raise Misconfigured(plain.NO_EXPORTER)
        import jax2onnx

        names = list(request.feed)
        specs = [_spec(name, ref, request.axes.get(name, [])) for name, ref in request.feed.items()]
        settings = {"input_names": names, "enable_double_precision": jax.config.jax_enable_x64, **request.options}
        if request.opset:
            settings["opset"] = request.opset
        # jax2onnx replaces JAX's functions while it traces. Neither side may be handed a trace that the other made.
        jax.clear_caches()
        try:
            model = jax2onnx.to_onnx(self._positional(names), specs, **settings)
        finally:
            jax.clear_caches()
        protos.save(model, request.path)

    def blame(self, error: Exception) -> ExportError:
        stack = frames_of(error)
        held = [frame.f_locals.get("eqn") for frame, _ in stack if "jax2onnx" in frame.f_code.co_filename]
        equations = [equation for equation in held if hasattr(equation, "source_info")]
        if equations:  # the innermost is the one refused, and may have no line but that of one around it
            line = next(filter(None, map(line_of, equations)), None)
            return ExportError([frames.op_at(equations[0].primitive.name, line or {})], "translation")
        if place := frames.innermost_anywhere((frame.f_code.co_filename, line) for frame, line in stack):
            return ExportError([frames.op_at("python", place)], "capture")
        return ExportError([])

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        if not self._is_jax:
            return self._plain.lend(feed)
        return self.model, _inputs(feed)

    def _takes_jax(self, feed: Feed) -> bool:
        if self._is_jax is not None:
            return self._is_jax
        try:
            result = self._call(_inputs(feed))
        except Exception as error:
            try:
                self._plain.run(feed)
            except Exception:
                raise error from None
            result = None
        self._is_jax = any(isinstance(leaf, jax.Array) for leaf in jax.tree_util.tree_leaves(result))
        return self._is_jax

    def _call(self, inputs: dict[str, Any]) -> Any:
        return arrays.call(self.model, inputs)

    def _positional(self, names: list[str]) -> Any:
        return lambda *inputs: self._call(dict(zip(names, inputs)))


def adopt(built: Any, context: Context) -> JaxSource | None:
    if not callable(built) or isinstance(built, type):
        return None
    linen = sys.modules.get("flax.linen")
    if linen and isinstance(built, linen.Module) and built.scope is None:
        raise Misconfigured("a Linen module holds no weights. Return `lambda x: module.apply(variables, x)` instead")
    return JaxSource(built, context)


def is_nnx(model: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(model, nnx.Module)


def _is_training(model: Any) -> bool:
    for _, part in sys.modules["flax.nnx"].iter_graph(model):
        if not is_nnx(part):
            continue
        drops = getattr(part, "deterministic", None) is False and getattr(part, "rate", True)
        if drops or getattr(part, "use_running_average", None) is False:
            return True
    return False


def _inputs(feed: Feed) -> dict[str, Any]:
    return {name: jax.numpy.asarray(array) for name, array in arrays.loaded(feed).items()}


def _narrowed(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        return value.astype(jax.dtypes.canonicalize_dtype(value.dtype))
    return value


def _spec(name: str, ref: Ref, axes: list[str | None]) -> Any:
    assert ref is not None
    taken_as = jax.dtypes.canonicalize_dtype(ref["dtype"]).name
    if taken_as != ref["dtype"]:
        remedy = f"Give it the dtype {taken_as}, or turn jax_enable_x64 on"
        raise Misconfigured(f"the input '{name}' is {ref['dtype']}, which JAX takes as {taken_as}. {remedy}")
    names = dict(enumerate(axes))
    shape = tuple(names.get(position) or size for position, size in enumerate(ref["shape"]))
    return jax.ShapeDtypeStruct(shape, jax.numpy.dtype(ref["dtype"]))


def _key(path: Any) -> str | None:
    if len(path) == 1 and isinstance(path[0], jax.tree_util.DictKey):
        return str(path[0].key)
    return None


def _channels_last_ranks(closed: Any) -> set[int]:
    """Those of the tensors that its convolutions and poolings work on."""
    ranks = set()
    for equation in all_equations(closed):
        kind, settings = equation.primitive.name, equation.params
        is_convolution = kind == "conv_general_dilated" and settings["dimension_numbers"].out_spec[1] != 1
        is_pooling = kind.startswith("reduce_window") and settings["window_dimensions"][-1] == 1
        if is_convolution or is_pooling:
            ranks.add(equation.outvars[0].aval.ndim)
    return {rank for rank in ranks if rank > 2}
