"""MXNet reads checkpoints in native code. The oldest environment also shows the hooks at work on Python 3.8."""

import subprocess

import pytest

from tests.cache.cases import cached, told
from tests.frameworks.support import check

pytestmark = pytest.mark.converters

NETS = """
import pathlib
import mxnet as mx

def scaled():
    return mx.sym.broadcast_mul(mx.sym.var("data"), mx.sym.var("k", shape=(1, 3)))

def save(prefix, epoch, k):
    mx.model.save_checkpoint(prefix, epoch, scaled(), {"k": mx.nd.ones((1, 3)) * k}, {})

def plain():
    return scaled(), {"k": mx.nd.ones((1, 3)) * (1 + pathlib.Path("flag").exists())}

def loaded():
    symbol, params, _ = mx.model.load_checkpoint("loaded", 0)
    return symbol, params
"""


@pytest.mark.parametrize("environment", ["mxnet", "mxnet-1.8"])
def test_a_checkpoint_is_cached_until_it_changes_or_a_later_one_appears(project, environment):
    project.write("nets.py", NETS)
    defaults = {"environment": environment, "export": {"opset": 12}, "inputs": {"data": {"shape": [1, 3]}}}
    models = {"plain": {"source": "nets.py:plain"}}
    python = check(project, models, defaults=defaults).model["python"]

    def save(*checkpoints):
        code = f"import nets\nfor each in {checkpoints}: nets.save(*each)"
        subprocess.run([python, "-Bc", code], cwd=project.folder, check=True)

    save(("loaded", 0, 1), ("saved", 0, 1), ("trained", 0, 1))
    models |= {"loaded": {"source": "nets.py:loaded"}}
    models |= {name: {"source": f"{name}-symbol.json"} for name in ("saved", "trained")}
    assert check(project, models, defaults=defaults).code == 0
    assert cached(project.check()) == set(models)
    save(("loaded", 0, 2), ("saved", 0, 2), ("trained", 1, 2))
    project.write("flag", "")
    changed = project.check(None, "-v")
    assert (changed.code, cached(changed)) == (0, set())
    assert "loaded-0000.params changed" in told(changed, "loaded")
    assert "flag appeared" in told(changed, "plain")
