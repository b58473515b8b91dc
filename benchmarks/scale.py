"""How the gate's cost grows: with models, nodes, weights, samples and exports, and with a lossy step."""

import argparse
import json
import shutil
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
from measure import GATE, Cost, measure
from onnx import helper, numpy_helper

from gate.judge.lossy import weights as lossy
from gate.judge.lossy.nodes import Grid

EXAMPLE = Path(__file__).parent.parent / "examples" / "torch"
WIDE = 8192
BIG_TORCH = f"""
from torch import nn

def build():
    return nn.Sequential(*(part for _ in range(9) for part in (nn.Linear({WIDE}, {WIDE}), nn.Tanh())))
"""
SMALL_TORCH = """
import torch
from torch import nn

def decoder():
    return nn.Sequential(nn.Embedding(150_000, 64), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 150_000))

def prompts(count):
    return lambda: [torch.randint(150_000, (1, 32)) for _ in range(count)]

three, thirty = prompts(3), prompts(30)

class Vit(nn.Module):
    def __init__(self):
        import transformers
        super().__init__()
        sizes = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}
        self.net = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=100, **sizes))

    def forward(self, x):
        return self.net(x).logits

if __name__ == "__main__":
    import sys
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024))
    for epoch in range(int(sys.argv[1])):
        nn.init.normal_(model[0].bias)
        torch.onnx.export(model, torch.randn(8, 1024), "last.onnx", dynamo=False)
"""


def check(folder: Path, models: dict, expect: int = 0, memory: bool = False) -> Cost:
    (folder / "onnx-gate.yaml").write_text(json.dumps({"models": models}))
    return measure([GATE, "check", "--no-cache"], folder, expect, memory)


def save_tower(path: Path, layers: int, width: int, prefix: str = "t", fault: int | None = None) -> None:
    """Residual blocks of three nodes. The weights are written one at a time to a file beside it."""
    generator, nodes, weights = np.random.default_rng(0), [], []
    with open(f"{path}.data", "wb") as data:
        for i in range(layers):
            array = generator.standard_normal((width, width), np.float32) * np.float32(
                (1.01 if i == fault else 1) / width
            )
            weights.append(numpy_helper.from_array(array, f"{prefix}w{i}"))
            onnx.external_data_helper.set_external_data(weights[-1], f"{path.name}.data", data.tell(), array.nbytes)
            data.write(weights[-1].raw_data)
            weights[-1].ClearField("raw_data")
            weights[-1] = onnx.TensorProto.FromString(weights[-1].SerializeToString())
            before, after = f"{prefix}h{i}" if i else "x", f"{prefix}h{i + 1}" if i + 1 < layers else "y"
            nodes.append(helper.make_node("MatMul", [before, f"{prefix}w{i}"], [f"{prefix}m{i}"]))
            nodes.append(helper.make_node("Tanh", [f"{prefix}m{i}"], [f"{prefix}a{i}"]))
            nodes.append(helper.make_node("Add", [before, f"{prefix}a{i}"], [after]))
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, width])] for name in "xy"]
    graph = helper.make_graph(nodes, "tower", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), path)


def many(folder: Path) -> None:
    shutil.copy(EXAMPLE / "net.py", folder)
    model = {"source": "net.py:build", "inputs": {"image": ["batch", 3, 32, 32]}}
    one, forty = (check(folder, {f"m{i}": {**model, "seed": i} for i in range(count)}).wall for count in (1, 40))
    print(f"1 torch model {one:.1f} s, 40 models {forty:.1f} s: {forty / one:.1f} times")


def nodes(folder: Path) -> None:
    for label, prefix, fault in (("same names", "t", None), ("renamed", "r", None), ("renamed, one fault", "r", 10)):
        walls = []
        for layers in (1, 500, 5000):
            save_tower(folder / "a.onnx", layers, 32)
            save_tower(folder / "b.onnx", layers, 32, prefix, fault)
            expect = int(fault is not None and fault < layers)
            walls.append(check(folder, {"m": {"source": "a.onnx", "exported": "b.onnx"}}, expect).wall)
        small, large = walls[1] - walls[0], walls[2] - walls[0]
        print(
            f"{label}: 1,500 nodes {small:.1f} s, 15,000 nodes {large:.1f} s, less start-up: {large / small:.1f} times"
        )


def big(folder: Path) -> None:
    weights = 9 * WIDE * WIDE * 4
    save_tower(folder / "a.onnx", 9, WIDE)
    save_tower(folder / "b.onnx", 9, WIDE, "r", fault=4)
    (folder / "big.py").write_text(BIG_TORCH)
    for label, model, expect in (
        ("ONNX, passes", {"source": "a.onnx"}, 0),
        ("ONNX, fails", {"source": "a.onnx", "exported": "b.onnx"}, 1),
        ("torch, passes", {"source": "big.py:build", "inputs": {"x": ["batch", WIDE]}}, 0),
    ):
        cost = check(folder, {"m": model}, expect, memory=True)
        print(f"{label}: {weights / 1e9:.1f} GB of weights, {cost.wall:.0f} s, peak {cost.memory / 1e9:.1f} GB")


def scratch(folder: Path) -> None:
    (folder / "small.py").write_text(SMALL_TORCH)
    decoder = {"source": "small.py:decoder", "export": {"exporter": "torchscript"}}
    for label, models in (
        (
            "3 and 30 samples of a decoder",
            [{**decoder, "samples": f"small.py:{count}"} for count in ("three", "thirty")],
        ),
        ("6 and 60 exports to one path", [{"command": f"python small.py {count}"} for count in (6, 60)]),
    ):
        few, many = (check(folder, {"m": model}, memory=True).scratch / 1e6 for model in models)
        print(f"{label}: {few:.0f} MB and {many:.0f} MB of scratch, {many / few:.2f} times")


def fp16(folder: Path) -> None:
    """Against the file as it was exported, so that the exporter's time counts on neither side."""
    (folder / "small.py").write_text(SMALL_TORCH)
    model = {"source": "small.py:Vit", "inputs": {"x": ["batch", 3, 224, 224]}}
    (folder / "onnx-gate.yaml").write_text(json.dumps({"models": {"m": model}}))
    measure([GATE, "check", "--no-cache", "--out", "out"], folder, sample=False)
    model["exported"] = "out/m/model.onnx"
    build = measure([sys.executable, "-c", "import os, small; small.Vit(); os._exit(0)"], folder, sample=False).cpu
    plain, with_step = (check(folder, {"m": each}).cpu for each in (model, {**model, "steps": ["fp16"]}))
    step, export = with_step - plain, plain - build
    print(f"CPU for judging the export {export:.1f} s, and for the fp16 step {step:.1f} s: {step / export:.2f} times")


def lossy_weights(folder: Path) -> None:
    original = np.random.default_rng(0).standard_normal((50_000, 1024), np.float32)
    grid = Grid(np.array(0.05, np.float32), np.array(0, np.float32), -128, 127)
    weight = lossy.Weight.of_array("w", np.round(original / grid.step).astype(np.int8), grid)
    tracemalloc.start()
    assert max(lossy.against(weight, [original]), lossy.use_of_levels(weight)).ratio <= 1
    peak = tracemalloc.get_traced_memory()[1]
    print(
        f"a weight of {original.nbytes / 1e6:.0f} MB takes {peak / 1e6:.0f} MB more: {peak / original.nbytes:.2f} times"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (many, nodes, big, scratch, fp16, lossy_weights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(parts)}")
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
