"""Every node test case that the installed onnx generates, each against itself."""

import pickle
import warnings
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.support import failed_ops, messages, stages

pytestmark = pytest.mark.converters

SAMPLES = """
    import pickle

    import onnx

    def of(model):
        with open(f"{model.graph.name}.pickle", "rb") as file:
            return pickle.load(file)
"""


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    return None if value is None else np.asarray(value)


@pytest.fixture(scope="module")
def cases(shared_project):

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected = collect_testcases(None)
    found = {}
    for case in collected:
        case.model.graph.name = case.name
        feed = dict(
            zip((value.name for value in case.model.graph.input), map(plain, case.data_sets[0][0]), strict=False)
        )
        shared_project.write(f"{case.name}.onnx", case.model)
        if feed and all(
            isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.dtype.isbuiltin == 1
            for value in feed.values()
        ):
            np.savez(shared_project.folder / f"{case.name}.npz", **feed)
        else:  # an .npz cannot hold it
            shared_project.write(f"{case.name}.pickle", pickle.dumps(feed))
        found[case.name] = case.model, feed
    return found


@pytest.fixture(scope="module")
def results(shared_project, cases):
    shared_project.write("samples.py", SAMPLES)
    models = {name: {"source": f"{name}.onnx", "samples": "samples.py:of"} for name in cases}
    for path in shared_project.folder.glob("*.npz"):
        models[path.stem]["samples"] = path.name
    return shared_project.check(models, "--no-cache", timeout=1500).report["models"]


def onnxruntime_refuses(model, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception:
        return True
    if any(
        isinstance(value, np.ndarray) and value.dtype.isbuiltin != 1 and value.dtype != object
        for value in feed.values()
    ):
        return False  # plain `run` cannot even be given these, and the gate must manage
    try:
        session.run(None, feed)
    except Exception as error:
        return "numpy type" not in str(error)
    return False


def checker_refuses(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception:
        return True
    return False


def shows_nothing(result):
    """As where the result is empty, or a few truth values. That is no pass, and blames no op."""
    return not failed_ops(result) and all(
        each["message"].startswith("nothing was shown") for each in result["findings"]
    )


def test_the_gate_itself_never_fails(results):
    assert len(results) > 1000
    assert {result["name"]: messages(result) for result in results if result["status"] == "error"} == {}


def test_there_is_no_false_alarm_wherever_onnxruntime_runs_the_case(results, cases):
    counts, alarms = Counter(), {}
    for result in results:
        model, feed = cases[result["name"]]
        if result["status"] == "pass":
            counts["pass"] += 1
        elif {"load", "run"} & set(stages(result)) and onnxruntime_refuses(model, feed):
            counts["onnxruntime refuses"] += 1
        elif "checker" in stages(result) and checker_refuses(model):
            counts["the checker refuses"] += 1
        elif shows_nothing(result):
            counts["its one sample shows nothing"] += 1
        else:
            alarms[result["name"]] = messages(result)[:200]
    print(dict(counts))
    assert alarms == {}
    assert counts["pass"] > len(results) / 2
    assert counts["its one sample shows nothing"] < 0.03 * len(results)
