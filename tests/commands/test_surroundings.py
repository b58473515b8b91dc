"""Commands on interpreters and packages that have moved on."""

import pytest

from tests.support import messages

POOL = """
    import multiprocessing, sys
    import numpy as np
    from skl2onnx import to_onnx
    from sklearn.linear_model import LinearRegression

    if __name__ == "__main__":
        with multiprocessing.get_context("forkserver").Pool(1) as pool:  # the default since Python 3.14
            targets = pool.map(abs, range(-4, 4))
        rows = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
        with open(sys.argv[1] + "/net.onnx", "wb") as file:
            file.write(to_onnx(LinearRegression().fit(rows, targets), rows).SerializeToString())
"""


def test_a_command_with_a_pool_of_processes_is_cached(project):
    project.write("export.py", POOL)
    first, second = (project.check({"net": {"command": "python export.py {out}"}}, "-v") for _ in range(2))
    assert (first.code, second.model["cached"]) == (0, True), first.stderr


@pytest.mark.parametrize("model", [{"command": "python export.py"}, {"source": "export.py:build"}])
def test_a_converter_that_cannot_be_imported_is_no_verdict(project, tmp_path, model):
    broken = tmp_path / "site-packages/skl2onnx"
    broken.mkdir(parents=True)
    (broken / "__init__.py").write_text("from sklearn.linear_model import RemovedClassifier")
    project.write("export.py", "import skl2onnx")
    outcome = project.check({"net": model}, env={"PYTHONPATH": str(broken.parent)})
    assert outcome.code == 2
    assert "the package skl2onnx cannot be imported: ImportError" in messages(outcome.model)
