"""How many broken exports the gate catches, and blames on the right node, with and without the search."""

import argparse
import json
import shutil
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import mutants
import numpy as np
import onnx
import onnxruntime
import small_models
import torch
from measure import GATE

SIZES = ({"batch": 200, "length": 5}, {"batch": 3, "length": 90})
SCALES = (0, 0.002, 0.05, 1, 8, 100)
REAL = 0.01  # of an output's value and its column's scale


def wide_inputs(shape: list, generator: np.random.Generator) -> list[np.ndarray]:
    """They decide which mutants are broken at all. The gate never sees them."""
    shapes = [[sizes.get(axis, axis) for axis in shape] for sizes in SIZES]
    if shape == small_models.IDS:
        return [np.arange(small_models.VOCABULARY)[:, None]]
    return [generator.normal(0, scale, each).astype(np.float32) for each in shapes for scale in SCALES]


def outputs(model: onnx.ModelProto, inputs: list[np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, {"x": x})[0] for x in inputs]


def is_broken(mutant: onnx.ModelProto, inputs: list[np.ndarray], right: list[np.ndarray]) -> bool:
    """One that does not run is left out, as any tool would catch it."""
    try:
        wrong = outputs(mutant, inputs)
    except Exception:
        return False
    for got, want in zip(wrong, right, strict=True):
        columns = np.sqrt(np.square(want.reshape(-1, want.shape[-1])).mean(0))
        if got.shape != want.shape or not (np.abs(got - want) <= REAL * (np.abs(want) + columns) + 1e-7).all():
            return True
    return False


def write_files(folder: Path, seed: int) -> tuple[dict, dict]:
    """The config's models, and for each mutant its kind and its node."""
    generator = np.random.default_rng(seed)
    models, planted = {}, {}
    for name, kind in small_models.MODELS.items():
        inputs = wide_inputs(kind.shape, generator)
        axes = {"x": {position: axis for position, axis in enumerate(kind.shape) if isinstance(axis, str)}}
        example = (torch.from_numpy(inputs[-1][:2]),)
        path = folder / f"{name}.onnx"
        torch.onnx.export(small_models.build(name), example, path, dynamo=False, input_names=["x"], dynamic_axes=axes)
        healthy = onnx.load(path)
        right = outputs(healthy, inputs)
        entry = {"source": "small_models.py:build", "args": {"name": name}, "seed": seed}
        entry["inputs"] = {"x": {"shape": kind.shape, "dtype": str(inputs[0].dtype)}}
        models[name] = {**entry, "exported": path.name}
        for change, node, mutant in mutants.of(healthy, generator):
            if is_broken(mutant, inputs, right):
                label = f"{name}-{len(planted)}"
                onnx.save(mutant, folder / f"{label}.onnx")
                models[label], planted[label] = {**entry, "exported": f"{label}.onnx"}, (change, node)
    return models, planted


def score(folder: Path, search: str, planted: dict) -> None:
    command = [GATE, "check", "--no-cache", "--search", search, "--json", "report.json"]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    counts: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    for result in json.loads((folder / "report.json").read_text())["models"]:
        if result["name"] not in planted:
            counts["false alarms"] += result["status"] != "pass"
            continue
        change, node = planted[result["name"]]
        failed = [[each["name"] for each in op["nodes"]] for op in result["ops"] if op["status"] == "fail"]
        counts["caught"] += result["status"] == "fail"
        counts["blamed on their node alone"] += [node in names for names in failed] == [True]
        missed[change] += result["status"] != "fail"
    figures = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
    print(f"search {search}: of {len(planted)} mutants, {figures}. Missed: {dict(+missed) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copy(small_models.__file__, folder)
        models, planted = write_files(folder, arguments.seed)
        (folder / "onnx-gate.yaml").write_text(json.dumps({"models": models}))
        for search in ("off", "quick"):
            score(folder, search, planted)


if __name__ == "__main__":
    main()
