"""The cost of `onnx-gate run` beside that of the command alone, for a script that exports ResNet-50."""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import GATE, Cost, measure, median

SCRIPT = """
import torch
from transformers import AutoModelForImageClassification

model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
example = (torch.randn(2, 3, 224, 224),)
torch.onnx.export(model, example, "resnet.onnx", dynamic_shapes=({0: "batch"},), dynamo=True, verbose=False)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    commands = {
        "command alone": [sys.executable, "export.py"],
        "onnx-gate run": [GATE, "run", "--", "python", "export.py"],
    }
    costs: dict[str, list[Cost]] = {label: [] for label in commands}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "export.py").write_text(SCRIPT)
        measure(commands["command alone"], folder)  # downloads the weights, and warms the file cache
        for _ in range(arguments.rounds):
            for label, command in commands.items():
                costs[label].append(measure(command, folder))
    alone = median(costs["command alone"])
    print(f"{'':16}{'wall s':>8}{'ratio':>7}{'CPU s':>8}{'ratio':>7}{'peak MB':>9}{'ratio':>7}")
    for label, each in costs.items():
        cost = median(each)
        wall = f"{cost.wall:8.2f}{cost.wall / alone.wall:7.3f}"
        cpu = f"{cost.cpu:8.2f}{cost.cpu / alone.cpu:7.2f}"
        print(f"{label:16}{wall}{cpu}{cost.memory / 1e6:9.0f}{cost.memory / alone.memory:7.2f}")


if __name__ == "__main__":
    main()
