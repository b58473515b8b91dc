"""Run model.onnx on test_data_set_0 and compare with the expected outputs. Exits 1 if they differ."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper


def read(path: Path, declared: onnx.TypeProto) -> Any:
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def library(entry: str) -> str:
    """A path, or `package:function` for a function that returns one."""
    package, _, function = entry.partition(":")
    if function.isidentifier():
        return str(getattr(importlib.import_module(package), function)())
    return str(Path(entry).resolve())


def in_onnxruntime(model: bytes, feed: Any, runtime: Any, optimize: bool) -> Any:
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for entry in runtime["libraries"]:
        options.register_custom_ops_library(library(entry))
    provider = runtime["provider"] or "CPUExecutionProvider"
    if provider.startswith(("CUDA", "Tensorrt", "NvTensorRT")) and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    chosen = provider
    if runtime["options"]:
        texts = {key: json.dumps(it) if isinstance(it, dict) else str(it) for key, it in runtime["options"].items()}
        chosen = (provider, texts)
    session = onnxruntime.InferenceSession(model, options, providers=[chosen])
    if session.get_providers()[0] != provider:
        sys.exit(f"{provider} does not start here")
    session.disable_fallback()
    return session.run(None, feed)


def in_openvino(model: bytes, feed: Any, runtime: Any, optimize: bool) -> Any:
    for sends_telemetry in ("openvino_telemetry", "openvino.tools.ovc"):
        sys.modules[sends_telemetry] = None  # type: ignore[assignment]
    core = importlib.import_module("openvino").Core()
    for entry in runtime["libraries"]:
        core.add_extension(library(entry))
    compiled = core.compile_model(core.read_model(model), runtime["provider"], runtime["options"])
    taken = {name for port in compiled.inputs for name in port.get_names()}
    return compiled({name: value for name, value in feed.items() if name in taken}).to_tuple()


def main(folder: Path) -> None:
    settings = json.loads((folder / "settings.json").read_text())
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    if settings["checker"]:
        onnx.checker.check_model(model, full_check=True)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    feed = {value.name: read(data / f"input_{i}.pb", value.type) for i, value in enumerate(inputs)}
    run = in_openvino if settings["runtime"]["name"] == "openvino" else in_onnxruntime
    results = run(model.SerializeToString(), feed, settings["runtime"], settings["optimize"])
    for position, (output, got) in enumerate(zip(model.graph.output, results)):  # noqa: B905 (Python 3.8)
        if (path := data / f"output_{position}.pb").exists():
            got, want = np.asarray(got), np.asarray(read(path, output.type))
            if got.shape != want.shape or (settings["same_dtype"] and got.dtype != want.dtype):
                sys.exit(f"{output.name} is {got.dtype} {got.shape}, but should be {want.dtype} {want.shape}")
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, settings["rtol"], settings["atol"], err_msg=output.name)
            else:
                np.testing.assert_array_equal(got, want, err_msg=output.name)
    print("The outputs match.")


if __name__ == "__main__":
    main(Path(__file__).parent)
