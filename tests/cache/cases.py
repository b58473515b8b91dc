"""Models whose one constant comes from somewhere. Each is judged against a file where it is 2, so a 3 must fail."""

import os
import sys
import textwrap
import venv
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx

from tests import support

BUILDER = """
import os, pathlib, sys
import numpy as np
import onnx.parser

def build():
{body}
    graph = 'g (float[2] x) => (float[2] y) <float k = {{%f}}> {{ y = Mul(x, k) }}' % float(k)
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]>' + graph)
"""
GOOD = "good.onnx"


@dataclass
class Case:
    body: str  # sets k
    put: Callable = lambda project, k: None  # makes k that number
    keys: dict = field(default_factory=dict)
    why: str = ""


def scaled(k, size=2):
    return support.model(f"g (float[{size}] x) => (float[{size}] y) {{ y = Mul(x, k) }}", k=np.full(size, k, "float32"))


def save_with_external_data(project, name, k):
    """Only the data file is written again."""
    path = project.folder / name
    if not path.exists():
        onnx.save(scaled(k), path, save_as_external_data=True, location=f"{name}.weights", size_threshold=0)
    project.write(f"{name}.weights", np.full(2, k, np.float32).tobytes())


def text(name, form="{}"):
    return lambda project, k: project.write(name, form.format(k))


def appears(name, content=""):
    return lambda project, k: k == 3 and project.write(name, content)


def vanishes(name, content=""):
    return lambda project, k: project.write(name, content) if k == 2 else (project.folder / name).unlink()


def configure(project, cases):
    """Returns the config's models."""
    project.write(GOOD, scaled(2))
    for name, case in cases.items():
        project.write(
            f"{name}_model.py", BUILDER.format(body=textwrap.indent(textwrap.dedent(case.body), "    ")).encode()
        )
        case.put(project, 2)
    return {name: {"source": f"{name}_model.py:build", "exported": GOOD, **case.keys} for name, case in cases.items()}


def cached(outcome):
    return {model["name"] for model in outcome.report["models"] if model["cached"]}


def told(outcome, name):
    """What --verbose said about that model."""
    return "\n".join(line for line in outcome.stderr.splitlines() if line.startswith(f"{name}: "))


def interpreter(folder):
    """A real venv that sees this one's packages. Returns its own site-packages."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    ours = os.path.dirname(os.path.dirname(np.__file__))
    assert ours.startswith(sys.prefix)
    (site / "shared.pth").write_text(ours)
    return site
