"""The gate's cost beside the bare export's, for pretrained models."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import yaml
from measure import GATE, measure, median

EXAMPLE = Path(__file__).parent.parent / "examples" / "huggingface"
EXPORT = [sys.executable, str(Path(__file__).with_name("export.py"))]
TEXT = {"batch": [2, 1, 3], "length": [32, 1, 48]}
DIMS = {"resnet-50": {"batch": [2, 1, 3]}, "minilm": TEXT, "distilgpt2": TEXT}
UNUSED = '\n\ndef train():\n    """Train it."""\n    return 1\n'


def edited(code: str) -> str:
    """With another docstring, another body of a function that never runs, and a comment that moves every line."""
    return "# A remark.\n" + code.replace(UNUSED, UNUSED.replace("it.", "it well.").replace("1", "2"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(DIMS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch-verification", action="store_true", help="also time compare_intermediates")
    parser.add_argument("--polygraphy", action="store_true", help="also time Polygraphy, which must be installed")
    arguments = parser.parse_args()
    example = yaml.safe_load((EXAMPLE / "onnx-gate.yaml").read_text())["models"]
    print(f"{'':24}{'wall s':>8}{'ratio':>7}{'CPU s':>8}{'ratio':>7}{'peak MB':>9}{'ratio':>7}")
    for name in arguments.models or DIMS:
        commands = {
            "bare export": [*EXPORT, name],
            "gate, cold": [GATE, "check"],
            "gate, cached": [GATE, "check"],
            "gate, after an edit": [GATE, "check"],
            "gate, failing": [GATE, "check", "--config", "failing.yaml"],
            **({"export + Polygraphy": [*EXPORT, name, "polygraphy"]} if arguments.polygraphy else {}),
            **({"export + torch's": [*EXPORT, name, "torch"]} if arguments.torch_verification else {}),
        }
        costs = {label: [] for label in commands}
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            code = (EXAMPLE / "models.py").read_text() + UNUSED
            (folder / "models.py").write_text(code)
            config = {"models": {name: {**example[name], "dims": DIMS[name]}}}
            (folder / "onnx-gate.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
            shutil.copy(Path(__file__).with_name("faulty_export.py"), folder)
            config["models"][name]["export"] = {"call": "faulty_export.py:export"}
            (folder / "failing.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
            measure(commands["bare export"], folder)  # downloads the weights, and warms the file cache
            for turn in range(arguments.rounds):
                shutil.rmtree(folder / ".onnx-gate-cache", ignore_errors=True)
                (folder / "models.py").write_text(code)
                for label, command in commands.items():
                    if turn and label.startswith("export +"):  # the other tools are slow, and get one round
                        continue
                    if label == "gate, after an edit":
                        (folder / "models.py").write_text(edited(code))
                    status = 1 if label == "gate, failing" else 0
                    costs[label].append(measure(command, folder, expect=status))
        print(name)
        bare = median(costs["bare export"])
        for label, cost in ((label, median(each)) for label, each in costs.items()):
            wall, cpu = f"{cost.wall:8.2f}{cost.wall / bare.wall:7.3f}", f"{cost.cpu:8.2f}{cost.cpu / bare.cpu:7.2f}"
            print(f"  {label:22}{wall}{cpu}{cost.memory / 1e6:9.0f}{cost.memory / bare.memory:7.2f}", flush=True)


if __name__ == "__main__":
    main()
