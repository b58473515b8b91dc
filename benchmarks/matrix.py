"""How much longer a 200-variant MXNet matrix takes than one variant. Exits 1 at 30 times or more.

Run it with the Python that has onnx-gate. A first run, which is not timed, builds the environment.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GATE = Path(sys.executable).with_name("onnx-gate")
OPERATORS = Path(__file__).parent.parent / "examples" / "mxnet" / "operators.py"
LIMIT = 30


def seconds(folder: Path, heights: range, widths: range) -> float:
    model = {
        "source": "operators.py:bilinear_resize",
        "environment": "mxnet",
        "export": {"opset": 17},
        "inputs": {"data": {"shape": ["batch", 4, 7, 9]}},
        "args": {"align_corners": True},
        "matrix": {"args.height": list(heights), "args.width": list(widths)},
    }
    environment = {"python": "3.11", "requirements": ["mxnet==1.9.1", "numpy==1.23.5", "onnx==1.18.0"]}
    config = {"environments": {"mxnet": environment}, "models": {"BilinearResize2D": model}}
    (folder / "onnx-gate.yaml").write_text(json.dumps(config))
    started = time.perf_counter()
    done = subprocess.run([GATE, "check", "--no-cache"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many counts")
    rounds = range(parser.parse_args().rounds)
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(OPERATORS, folder := Path(name))
        sizes = [(range(2, 3), range(2, 3)), (range(2, 22), range(2, 12))]
        seconds(folder, *sizes[0])
        timings = [[seconds(folder, *each) for each in sizes] for _ in rounds]
    one, many = map(statistics.median, zip(*timings, strict=True))
    print(f"1 variant: {one:.2f} s; 200 variants: {many:.1f} s; {many / one:.1f} times as long (limit {LIMIT})")
    return int(many / one >= LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
