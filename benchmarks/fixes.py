"""How many faults `onnx-gate fix --write` mends. Each changed model is held to the old one, on inputs of its own.

Run: python benchmarks/fixes.py [NAME...]
"""

import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import yaml
from faults_to_fix import FAULTS

GATE = str(Path(sys.executable).with_name("onnx-gate"))
SIZES = (3, 8, 11)  # of each dynamic axis


def fix(folder: Path, name: str) -> subprocess.CompletedProcess[str]:
    folder.mkdir()
    for file in ("net.py", "before.py"):
        (folder / file).write_text(FAULTS[name].code)
    (folder / "onnx-gate.yaml").write_text(yaml.safe_dump({"models": {"net": FAULTS[name].model}}))
    return subprocess.run([GATE, "fix", "--write"], cwd=folder, capture_output=True, text=True, check=False)


@torch.no_grad()
def computes_the_same(folder: Path, name: str) -> bool:
    before, after = (runpy.run_path(str(folder / file))["build"]() for file in ("before.py", "net.py"))
    for size in SIZES * 4:
        shape = [size if isinstance(axis, str) else axis for axis in FAULTS[name].shape]
        x = torch.randn(shape, dtype=getattr(torch, FAULTS[name].dtype))
        if not torch.allclose(after(x), before(x), rtol=1e-4, atol=1e-5):
            return False
    return True


def main() -> int:
    names = sys.argv[1:] or list(FAULTS)
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda name: fix(Path(scratch, name), name), names))
        for name, done in zip(names, runs, strict=True):
            outcome = "not fixed" if done.returncode else "fixed" if done.stdout else "no fault"
            if outcome == "fixed" and not computes_the_same(Path(scratch, name), name):
                outcome = "WRONG"
            outcomes.append(outcome)
            said = [line for line in done.stderr.splitlines() if outcome != "fixed" or "verified" in line]
            print(f"{name}: {outcome}", *said, sep="\n    ")
    faults = len(outcomes) - outcomes.count("no fault")
    print(f"fixed {outcomes.count('fixed')} of {faults}, wrongly {outcomes.count('WRONG')}")
    return int("WRONG" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
