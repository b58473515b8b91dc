"""How often the gate's verdict is wrong, on architectures that are drawn at random from transformers.

Each file is also compared with its model here, with nothing of the gate: eager torch against plain onnxruntime.
"""

import argparse
import contextlib
import io
import json
import random
import shutil
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import architectures
import numpy as np
import onnxruntime
import torch
from measure import GATE

SIZES = ((2, 9), (1, 24), (3, 70))  # batch and length
RIGHT = 1e-3  # the worst error of a right file, as a share of the output's root mean square

RIGHT_PASS = "passes, and is right on usual inputs"
REFUSED = "fails, and the exporter refuses it"
RIGHT_FAILURE = "fails, and is wrong on usual inputs"
WITNESSED = "fails, and is wrong on the gate's failing input"
MISSED = "WRONG: passes, and is wrong on usual inputs"
FALSE_ALARM = "WRONG: fails, and no input shows it to be wrong"
NO_VERDICT = "WRONG: no verdict"


def draw(seed: int, count: int) -> dict[str, dict]:
    """The config's models: the first architectures that build small, and run, with the exporters in turn."""
    names = architectures.names()
    random.Random(seed).shuffle(names)
    models: dict[str, dict] = {}
    for name in names:
        try:
            model = architectures.build(name)
            inputs = architectures.inputs_of(model)
            if not all(np.isfinite(eager(model, sample)).all() for sample in usual_samples(inputs)):
                continue
        except Exception:
            continue
        exporter = ("dynamo", "torchscript")[len(models) % 2]
        entry = {"source": "architectures.py:build", "args": {"name": name}, "inputs": inputs}
        models[name] = {**entry, "export": {"exporter": exporter}}
        if len(models) == count:
            break
    return models


def usual_samples(inputs: dict) -> list[dict]:
    return [architectures.usual_sample(inputs, *sizes) for sizes in SIZES]


def eager(model: torch.nn.Module, sample: dict) -> np.ndarray:
    with torch.no_grad():
        return model(**sample).numpy()


def is_right(model: torch.nn.Module, file: Path, samples: list[dict]) -> bool:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for sample in samples:
        want = eager(model, sample)
        try:
            session = onnxruntime.InferenceSession(file, options)
            (got,) = session.run(None, {each.name: sample[each.name].numpy() for each in session.get_inputs()})
        except Exception:
            return False
        limit = RIGHT * np.sqrt(np.nanmean(np.square(want, dtype=np.float64)))
        if got.shape != want.shape or not np.allclose(got, want, rtol=0, atol=limit, equal_nan=True):
            return False
    return True


def export_without_the_gate(model: torch.nn.Module, entry: dict, file: Path) -> bool:
    """Whether the exporter takes it."""
    inputs = entry["inputs"]
    axes = {}
    for name, spec in inputs.items():
        axes[name] = {position: axis for position, axis in enumerate(spec["shape"]) if isinstance(axis, str)}
    is_dynamo = entry["export"]["exporter"] == "dynamo"
    options = {"dynamic_shapes" if is_dynamo else "dynamic_axes": axes}
    example = tuple(usual_samples(inputs)[0].values())
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            torch.onnx.export(model, example, file, dynamo=is_dynamo, input_names=list(inputs), **options)
    except Exception:
        return False
    return True


def classify(name: str, entry: dict, status: str, folder: Path) -> str:
    """`folder` is the model's own under `--out`."""
    if status == "error":
        return NO_VERDICT
    model, file = architectures.build(name), folder / "model.onnx"
    if not file.exists() and not export_without_the_gate(model, entry, file):
        return REFUSED
    is_usually_right = is_right(model, file, usual_samples(entry["inputs"]))
    if status == "pass":
        return RIGHT_PASS if is_usually_right else MISSED
    if not is_usually_right:
        return RIGHT_FAILURE
    saved = [np.load(path) for path in folder.glob("witness.npz")]
    witnesses = [{key: torch.from_numpy(array) for key, array in each.items()} for each in saved]
    return FALSE_ALARM if is_right(model, file, witnesses) else WITNESSED


def take_census(folder: Path, seed: int, count: int) -> None:
    models = draw(seed, count)
    shutil.copy(architectures.__file__, folder)
    (folder / "onnx-gate.yaml").write_text(json.dumps({"models": models}))
    command = [GATE, "check", "--no-cache", "--json", "report.json", "--out", "out"]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    counts: Counter[str] = Counter()
    for result in json.loads((folder / "report.json").read_text())["models"]:
        name, entry = result["name"], models[result["name"]]
        kind = classify(name, entry, result["status"], folder / "out" / name)
        counts[kind] += 1
        print(f"{name:32} {entry['export']['exporter']:12} {kind}", flush=True)
    print()
    for kind, number in counts.most_common():
        print(f"{number:3}  {kind}")
    print(f"{counts[MISSED] + counts[FALSE_ALARM] + counts[NO_VERDICT]} of {counts.total()} verdicts are wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--keep", type=Path, help="a new folder for the config, the report and the files")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.keep:
            arguments.keep.mkdir(parents=True)
        take_census(arguments.keep or Path(temporary), arguments.seed, arguments.count)


if __name__ == "__main__":
    main()
