"""Run model.onnx on test_data_set_0 and compare with the expected outputs. Exits 1 if they differ."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime  # noqa: TID251 (this file is copied into reproducers, and never imported)
from onnx import numpy_helper


def read(path: Path, declared: onnx.TypeProto) -> Any:
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def main(folder: Path) -> None:
    settings = json.loads((folder / "settings.json").read_text())
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    if settings["checker"]:
        onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    if not settings["optimize"]:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    results = session.run(
        None, {value.name: read(data / f"input_{i}.pb", value.type) for i, value in enumerate(inputs)}
    )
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
