"""The cost of `onnx-gate run` beside that of the command alone, for the export scripts in `scripts/`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measure import GATE, Cost, measure, median

SCRIPTS = Path(__file__).with_name("scripts")
DEFAULTS = ["resnet.py", "detector.py", "seq2seq.py"]
MAY_LOSE_TOO_MUCH = ["seq2seq.py"]  # its int8 decoder does, on random tokens, and is judged in full all the same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", help=f"each with its arguments; default: {' '.join(DEFAULTS)}")
    parser.add_argument("--rounds", type=int, default=3, help="0 is one round with no run to warm the caches")
    arguments = parser.parse_args()
    print(f"{'':18}{'wall s':>8}{'ratio':>7}{'CPU s':>8}{'ratio':>7}{'peak MB':>9}{'ratio':>7}{'scratch MB':>12}")
    for script in arguments.scripts or DEFAULTS:
        compare(script.split(), arguments.rounds)


def compare(words: list[str], rounds: int) -> None:
    commands = {"command alone": [sys.executable, *words], "onnx-gate run": [GATE, "run", "--", "python", *words]}
    costs: dict[str, list[Cost]] = {label: [] for label in commands}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copy(SCRIPTS / words[0], folder)
        if rounds:
            measure(commands["command alone"], folder)  # downloads the weights, and warms the file cache
        for _ in range(rounds or 1):
            for label, command in commands.items():
                costs[label].append(measure(command, folder, expect=None if words[0] in MAY_LOSE_TOO_MUCH else 0))
        print(
            f"{' '.join(words)}: {sum(path.stat().st_size for path in folder.glob('*.onnx*')) / 1e6:,.0f} MB of files"
        )
    alone = median(costs["command alone"])
    for label, each in costs.items():
        cost = median(each)
        wall = f"{cost.wall:8.2f}{cost.wall / alone.wall:7.2f}"
        cpu = f"{cost.cpu:8.2f}{cost.cpu / alone.cpu:7.2f}"
        memory = f"{cost.memory / 1e6:9.0f}{cost.memory / alone.memory:7.2f}"
        print(f"  {label:16}{wall}{cpu}{memory}{cost.scratch / 1e6:12.0f}", flush=True)


if __name__ == "__main__":
    main()
