"""No fault is a covered pass, whatever follows it."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.judge import test_onnx_files as onnx_faults
from tests.judge import test_torch_faults as torch_faults
from tests.support import failed_nodes, model

CASES = Path(__file__).parent / "cases"
HIDERS = {
    "argmax": ("int64[n, 1]", "y = ArgMax<axis = 1>(end)"),
    "threshold": ("bool[n, 8]", "y = Greater(end, far)"),
    "empty_filter": ("float[k]", "on = Greater(end, far) at = NonZero(on) t = Transpose(at) y = GatherND(end, t)"),
    "saturation": ("float[n, 8]", "lifted = Add(end, far) y = Tanh(lifted)"),
    "random_draw": ("int32[n, 1]", "y = Multinomial(end)"),
}
IN_ONNX = [name for name, (_, blamed) in onnx_faults.FAULTS.items() if blamed]


def behind(hider, built):
    output, text = HIDERS[hider]
    tail = model(f"g (float[n, 8] end) => ({output} y) {{ {text} }}", far=np.float32(1e6))
    built.graph.node[-1].output[0] = "end"
    built.graph.node.extend(tail.graph.node)
    built.graph.initializer.extend(tail.graph.initializer)
    built.graph.output[0].CopyFrom(tail.graph.output[0])
    onnx.checker.check_model(built)
    return built


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copy(CASES / "faults.py", shared_project.folder)
    shutil.copy(CASES / "hidden.py", shared_project.folder)
    models = {}
    for hider in HIDERS:
        shared_project.write(f"{hider}.onnx", behind(hider, onnx_faults.tower()))
        for name in [*IN_ONNX, "rewritten"]:
            wrong = onnx_faults.renamed(behind(hider, onnx_faults.tower(onnx_faults.FAULTS[name][0])))
            shared_project.write(f"{name}-{hider}.onnx", wrong)
            models[f"{name}-{hider}"] = {"source": f"{hider}.onnx", "exported": f"{name}-{hider}.onnx"}
        for name, (keys, _) in torch_faults.FAULTS.items():
            entry = torch_faults.case(name, **keys)
            models[f"{name}-{hider}"] = {
                **entry,
                "source": "hidden.py:build",
                "args": {**entry["args"], "hider": hider},
            }
    return shared_project.check(models, timeout=1200)


@pytest.mark.parametrize("hider", HIDERS)
@pytest.mark.parametrize("name", [*IN_ONNX, *torch_faults.FAULTS])
def test_it_fails_or_the_report_admits_what_it_did_not_show(outcome, name, hider):
    result = outcome[f"{name}-{hider}"]
    if name == "branch_on_size" and hider in ("threshold", "empty_filter", "saturation"):
        assert result["status"] == "pass"  # a tanh keeps either branch far from the threshold, which can be proved
        return
    if result["status"] == "error":
        assert hider == "empty_filter"
        assert "is empty on every sample" in result["findings"][0]["message"]
        return
    assert result["status"] == "fail" or (result["status"] == "pass" and result["coverage"] < 1)


@pytest.mark.parametrize("hider", HIDERS)
@pytest.mark.parametrize("name", ["one-percent", "first", "last", "apart"])
def test_it_is_still_blamed_on_its_op(outcome, name, hider):
    assert failed_nodes(outcome[f"{name}-{hider}"]) == onnx_faults.FAULTS[name][1]


@pytest.mark.parametrize("hider", HIDERS)
def test_a_correct_file_passes_behind_each(outcome, hider):
    assert outcome[f"rewritten-{hider}"]["status"] == "pass"
