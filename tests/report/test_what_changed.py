"""What a reviewer is told of a failure's values, of a file's arithmetic, and of a long run."""

import numpy as np
import pytest

from gate.commands import progress
from gate.model.result import ModelResult
from tests.support import failed_ops, model, random

CONVOLUTION = "m (float[n, 3, 8, 8] x) => (float[n, 4, h, w] y) {{ y = Conv<strides = [{0}, {0}]>(x, w) }}"
SHIFTED = "m (float[2, 3] x) => (float[2, 3] y) { h = Neg(x) shifted = Add(h, shift) y = Sin(shifted) }"
COUNTED = {
    "MatMul(x, w)": ((2, 5, 8), (8, 3), 2 * 5 * 8 * 3),
    "Gemm<transB = 1>(x, w)": ((2, 8), (3, 8), 2 * 8 * 3),
    'Einsum<equation = "...ij,jk->...ik">(x, w)': ((2, 5, 8), (8, 3), 2 * 5 * 8 * 3),
    "Conv<group = 2>(x, w)": ((1, 4, 6), (6, 2, 3), 6 * 4 * 2 * 3),
    "ConvTranspose(x, w)": ((1, 4, 6), (4, 5, 3), 4 * 6 * 5 * 3),
    "Add(x, w)": ((2, 8), (8,), 0),
}


def test_multiply_adds_are_counted_at_the_first_sample(project):
    models = {}
    for number, (node, (shape, weights, _)) in enumerate(COUNTED.items()):
        axes = ", ".join(["n", *map(str, shape[1:])])
        results = ", ".join(f"r{axis}" for axis in range(len(shape)))
        text = f"m (float[{axes}] x) => (float[{results}] y) {{ y = {node} }}"
        project.write(f"{number}.onnx", model(text, w=random(*weights)))
        models[f"m{number}"] = {"source": f"{number}.onnx", "dims": {"n": [shape[0], 7]}}
    counts = [each["file"]["multiply_adds"] for each in project.check(models).report["models"]]
    assert counts == [count for _, _, count in COUNTED.values()]


@pytest.mark.parametrize("rows", ["Identity(x)", "Compress<axis = 0>(x, all)"])
def test_multiply_adds_of_a_large_first_sample_are_counted_though_ops_are_observed_on_another(project, rows):
    """The second has a shape that only running it tells."""
    text = f"""m (float[4, n] x) => (float[k, 3] y) {{
        rows = {rows}
        size = Shape<start = 1>(rows)
        shape = Concat<axis = 0>(size, four)
        turned = Reshape(rows, shape)
        y = MatMul(turned, w)
    }}"""
    project.write("m.onnx", model(text, w=random(4, 3), four=np.array([4]), all=np.ones(4, bool)))
    result = project.check({"m": {"source": "m.onnx", "dims": {"n": [100_000, 7]}}}).model
    assert result["file"]["multiply_adds"] == 100_000 * 4 * 3


def test_a_model_that_computes_more_with_the_same_weights_says_so_with_the_versions_that_moved(project):
    project.write("m.onnx", model(CONVOLUTION.format(2), w=random(4, 3, 3, 3)))
    before = project.check({"m": {"source": "m.onnx"}}).report
    before["models"][0]["versions"]["onnx"] = "1.0.0"
    baseline = project.write("before.json", before)
    project.write("m.onnx", model(CONVOLUTION.format(1), w=random(4, 3, 3, 3)))
    changes = [change["message"] for change in project.check(None, "--baseline", baseline).model["changes"]]
    assert len(changes) == 2 and "multiply-adds" in changes[0] and "4.0 times as many" in changes[0]
    assert changes[1].startswith("versions: onnx from 1.0.0 to ")


@pytest.mark.parametrize(("shift", "said"), [(1, "expected -5, got -3 at [1, 2]"), (0, "off by up to 2 at [1, 2]")])
def test_a_failure_has_its_worst_value_unless_that_is_sample_data_and_its_neighbours(project, shift, said):
    x = np.array([[-6, 2.5, -3.5], [4.5, -5.5, 6]], np.float32)
    np.savez(project.folder / "sample.npz", x=x)
    shifts = np.full((2, 3), shift, np.float32)
    project.write("a.onnx", model(SHIFTED, shift=shifts))
    shifts[1, 2] += 2
    project.write("b.onnx", model(SHIFTED, shift=shifts))
    outcome = project.check({"m": {"source": "a.onnx", "exported": "b.onnx", "samples": "sample.npz"}})
    (op,) = failed_ops(outcome.model)
    assert said in outcome.stdout
    assert [[node["op_type"] for node in op[side]] for side in ("before", "after")] == [["Neg"], ["Sin"]]


def test_a_long_run_shows_its_time_and_each_verdict(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress(3)
    shown.finished("quick", [ModelResult("quick", "fail")], "")
    assert not capsys.readouterr().err
    now[0] = 75
    shown.working("slow", "exporting")
    now[0] = 95
    shown.working("slow", "running")
    shown.close()
    assert capsys.readouterr().err.splitlines() == ["FAIL  quick", "[1/3, 1:35] slow: running"]
