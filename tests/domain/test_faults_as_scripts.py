"""Each fault that a hand-written `source` shows is caught in an export script too, from an example of zeros."""

import shutil
from pathlib import Path

import pytest

from tests.judge import test_search, test_torch_faults
from tests.support import failed_ops

# The exporter refuses these, or they need other inputs than the script has.
NO_FILE = ("no_translation", "refused_branch", "specialized_size", "no_kernel", "wrong_fusion")
OF_EXPORTERS = {name: keys for name, (keys, _) in test_torch_faults.FAULTS.items() if name not in NO_FILE}
NAMES = [*(f"faults_{name}" for name in OF_EXPORTERS), *(f"search_{name}" for name in test_search.FAULTS)]


def word_for(name, keys):
    return ":".join(["faults", name, *keys.get("args", ()), *([] if "export" in keys else ["dynamo"])])


@pytest.fixture(scope="module")
def outcome(shared_project):
    for path in (Path(__file__).parent / "cases" / "from_zeros.py", test_search.CASES, test_torch_faults.CASES):
        shutil.copy(path, shared_project.folder)
    words = [*(word_for(*each) for each in OF_EXPORTERS.items()), *(f"search:{name}" for name in test_search.FAULTS)]
    return shared_project.check({"m": {"command": ["python", "from_zeros.py", "{out}", *words]}}, "--no-cache")


@pytest.mark.parametrize("name", NAMES)
def test_it_fails_in_the_models_own_file(outcome, name):
    result = outcome[f"m/{name}"]
    assert result["status"] == "fail"
    assert {op["sources"][0]["file"] for op in failed_ops(result)} == {f"{name.partition('_')[0]}.py"}
