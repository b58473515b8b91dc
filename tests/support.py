"""A scratch project that runs the installed `onnx-gate` as a user would, and small ONNX models to put in it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

REPOSITORY = Path(__file__).parent.parent
GATE = str(Path(sys.executable).with_name("onnx-gate"))


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    report: dict | None

    def __getitem__(self, name):
        return next(model for model in self.report["models"] if model["name"] == name)

    @property
    def model(self):
        (only,) = self.report["models"]
        return only


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        """Text is dedented; a dict becomes JSON, which is YAML; a ModelProto is serialized."""
        if isinstance(content, dict):
            content = json.dumps(content, indent=1)
        if isinstance(content, onnx.ModelProto):
            content = content.SerializeToString()
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return path

    def run(self, *words, cwd=".", env=None, gate=GATE, timeout=600):
        """Runs a command that takes --json, and reads that report if it was written."""
        report = self.folder.parent / f"{self.folder.name}-report.json"
        done = subprocess.run(
            [gate, *map(str, words), "--json", report],
            cwd=self.folder / cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        data = json.loads(report.read_text(), parse_constant=_refuse) if report.exists() else None
        return Outcome(done.returncode, done.stdout, done.stderr, data)

    def check(self, models=None, *flags, **keywords):
        """`models` is the config's `models` mapping; None keeps the config that is there."""
        if models is not None:
            self.write("onnx-gate.yaml", {"models": models})
        return self.run("check", *flags, **keywords)

    def git(self, *words, check=True, env=None):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main"]
        command, env = ["git", *identity, *map(str, words)], {**os.environ, **(env or {})}
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, check=check)


def _refuse(constant):
    raise AssertionError(f"the report holds {constant}, which is not JSON")


def model(text, opset=18, **weights):
    """From onnx's text syntax. Each node is named after its first output."""
    built = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{text}')
    if not built.functions:
        del built.opset_import[1]
    built.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    for node in built.graph.node:
        node.name = node.output[0]
    return built


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def mlp(activation="Relu", scale=1.0):
    """Four nodes: hidden, active, logits, y. Another activation or scale is a fault in `active` or `logits`."""
    text = f"""mlp (float[batch, 8] x) => (float[batch, 4] y) {{
        hidden = MatMul(x, w1)
        active = {activation}(hidden)
        logits = MatMul(active, w2)
        y = Softmax(logits)
    }}"""
    return model(text, w1=random(8, 16) / 3, w2=random(16, 4, seed=1) * np.float32(scale / 4))


def failed_ops(result):
    return [op for op in result["ops"] if op["status"] == "fail"]


def failed_nodes(result):
    return [[node["name"] for node in op["nodes"]] for op in failed_ops(result)]


def stages(result):
    return [finding["stage"] for finding in result["findings"]]


def messages(result):
    return "\n".join(finding["message"] for finding in result["findings"])
