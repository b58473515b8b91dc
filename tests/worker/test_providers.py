"""What every onnxruntime can show of providers: Azure's is in each wheel, and has no kernels."""

import onnxruntime
import pytest

from tests.support import messages, mlp

AZURE = "AzureExecutionProvider"


@pytest.mark.skipif(AZURE not in onnxruntime.get_available_providers(), reason="this wheel lacks it")
def test_a_provider_that_runs_nothing_does_not_pass(project):
    project.write("mlp.onnx", mlp())
    outcome = project.check({"m": {"source": "mlp.onnx", "runtimes": [{"name": "onnxruntime", "provider": "Azure"}]}})
    result = outcome.model
    assert (outcome.code, result["coverage"]) == (1, 0)
    assert f"{AZURE} ran no node" in messages(result)
    assert {node["provider"] for op in result["ops"] for node in op["nodes"]} == {"CPUExecutionProvider"}


@pytest.mark.parametrize(("library", "words"), [("absent.so", "there is no library"), ("mlp.onnx", "cannot load")])
def test_a_bad_library_is_no_verdict(project, library, words):
    project.write("mlp.onnx", mlp())
    outcome = project.check(
        {"m": {"source": "mlp.onnx", "runtimes": [{"name": "onnxruntime", "libraries": [library]}]}}
    )
    assert outcome.code == 2
    assert words in messages(outcome.model)
