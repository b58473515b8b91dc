"""What the gate is measured against: `export.py MODEL [polygraphy|torch]` exports one model, then may verify it."""

import sys
from pathlib import Path

import numpy as np
import torch
import yaml


def main(name: str, verifier: str | None = None) -> None:
    sys.path.insert(0, ".")
    import models

    keys = yaml.safe_load(Path("onnx-gate.yaml").read_text())["models"][name]
    model = getattr(models, keys["source"].partition(":")[2])(**keys["args"]).eval()
    sizes = {axis: sizes[0] for axis, sizes in keys["dims"].items()}
    feed, axes = {}, {}
    for key, spec in keys["inputs"].items():
        shape = [sizes.get(axis, axis) for axis in spec["shape"]]
        feed[key] = torch.randint(*spec.get("range", (1, 2)), shape) if "dtype" in spec else torch.randn(shape)
        axes[key] = {position: axis for position, axis in enumerate(spec["shape"]) if axis in sizes}
    program = torch.onnx.export(model, (), "bare.onnx", kwargs=feed, dynamic_shapes=axes, dynamo=True, verbose=False)
    if verifier == "polygraphy":
        compare_all_tensors({key: tensor.numpy() for key, tensor in feed.items()})
    elif verifier == "torch":
        from torch.onnx import verification

        verification.verify_onnx_program(program, (), feed, compare_intermediates=True)


def compare_all_tensors(feed: dict[str, np.ndarray]) -> None:
    """As `polygraphy run --onnxrt --onnx-outputs mark all` against a reference: two runs and one comparison."""
    from polygraphy import constants
    from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import Comparator

    def runner(name: str) -> OnnxrtRunner:
        marked = ModifyOutputs(OnnxFromPath("bare.onnx"), outputs=constants.MARK_ALL)
        return OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(marked)), name)

    Comparator.compare_accuracy(Comparator.run([runner("reference"), runner("export")], data_loader=[feed]))


if __name__ == "__main__":
    main(*sys.argv[1:])
