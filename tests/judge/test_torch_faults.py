"""One fault is one failed op, at its line, with the layer that broke."""

import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.support import failed_ops, messages, stages

CASES = Path(__file__).parent / "cases" / "faults.py"
TRACED = {"export": {"exporter": "torchscript"}}
# The fault, its extra config, and the layer that broke.
FAULTS = {
    "wrong_values": ({}, "translation"),
    "two_faults": (TRACED, "translation"),
    "wrong_rank": ({}, "translation"),
    "wrong_dtype": ({**TRACED, "args": {"headless": True}}, "translation"),
    "underflow": ({}, "translation"),
    "rejected_by_checker": (TRACED, "translation"),
    "no_kernel": ({"args": {"double": True}, "inputs": {"x": {"shape": [2, 8], "dtype": "float64"}}}, "runtime"),
    "no_translation": ({}, "translation"),
    "refused_branch": ({}, "capture"),
    "specialized_size": ({}, "capture"),
    "dropped_epsilon": ({}, "exporter-optimizer"),
    "write_through_view": (TRACED, "capture"),
    "frozen_branch": (TRACED, "capture"),
    "frozen_loop": (TRACED, "capture"),
    "branch_on_size": ({}, "capture"),
    "baked_size": (TRACED, "capture"),
    "frozen_item": (TRACED, "capture"),
    "through_numpy": (TRACED, "capture"),
    "wrong_fusion": ({"inputs": {"x": [2, 8]}}, "runtime-optimizer"),
}


def case(name, **keys):
    args = {"name": name, **keys.pop("args", {})}
    return {"source": "faults.py:build", "args": args, "inputs": {"x": ["batch", 8]}, **keys}


def known(op):
    return {"known_failures": [{"op": op, "reason": "reported upstream"}]}


OTHERS = {
    "kept_epsilon": case("kept_epsilon", **TRACED),
    "unoptimized": case("dropped_epsilon", export={"options": {"optimize": False}}),
    "own-export": case("kept_epsilon", export={"call": "faults.py:own_export"}),
    "fixed-axis": case("wrong_rank", export={"call": "faults.py:fixed_batch"}),
    "old-opset": case("no_kernel", export={"opset": 7}),
    "known-values": case("wrong_values", **known("*avg_pool2d*")),
    "known-export": case("no_translation", **known("aten.cummax*")),
    "known-checker": case("rejected_by_checker", **TRACED, **known("CumSum")),
    "known-dropped": case("dropped_epsilon", **known("aten.add*")),
    "known-fusion": case("wrong_fusion", inputs={"x": [2, 8]}, **known("MatMul")),
    "half-known": case("two_faults", **TRACED, **known("Softplus")),
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copy(CASES, shared_project.folder)
    models = {name: case(name, **keys) for name, (keys, _) in FAULTS.items()}
    return shared_project.check(models | OTHERS, "--out", "out")


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_one_op_at_its_line(outcome, name):
    guilty = [n for n, line in enumerate(CASES.read_text().splitlines(), 1) if line.endswith(f"# {name}")]
    ops = failed_ops(outcome[name])
    assert outcome[name]["status"] == "fail"
    assert [(op["sources"][0]["file"], op["sources"][0]["line"]) for op in ops] == [("faults.py", n) for n in guilty]
    assert {op["layer"] for op in ops} == {FAULTS[name][1]}
    assert all(op["next_step"] for op in ops)


@pytest.mark.parametrize("name", FAULTS)
def test_each_node_is_in_exactly_one_op(outcome, shared_project, name):
    path = shared_project.folder / "out" / name / "model.onnx"
    nodes = onnx.load(path).graph.node if path.exists() else []
    listed = [node["name"] for op in outcome[name]["ops"] for node in op["nodes"]]
    assert sorted(listed) == sorted(node.name for node in nodes)


@pytest.mark.parametrize(
    "name", ["wrong_values", "wrong_rank", "wrong_dtype", "no_kernel", "dropped_epsilon", "wrong_fusion"]
)
def test_a_reproducer_fails_by_itself(outcome, shared_project, name):
    folder = shared_project.folder / failed_ops(outcome[name])[0]["repro"]
    done = subprocess.run([sys.executable, "check.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1
    symptoms = ("Not equal to tolerance", "but should be", "NOT_IMPLEMENTED", "differ in rank")
    assert any(symptom in done.stderr for symptom in symptoms), done.stderr
    assert len(onnx.load(folder / "model.onnx").graph.node) <= 4
    assert b"faults.py" not in (folder / "model.onnx").read_bytes()
    assert (folder / "test_data_set_0" / "output_0.pb").exists()
    assert "onnxruntime 1." in (folder / "README.md").read_text()


def test_a_dropped_op_has_no_nodes_and_the_workaround_works(outcome):
    (op,) = failed_ops(outcome["dropped_epsilon"])
    assert op["nodes"] == [] and "optimize: false" in op["next_step"]
    assert outcome["unoptimized"]["status"] == "pass"


def test_a_value_that_is_merely_close_is_not_swapped_for_its_neighbour(outcome):
    assert outcome["kept_epsilon"]["status"] == "pass", messages(outcome["kept_epsilon"])


def test_one_percent_in_one_weight_is_caught_through_the_repositorys_own_export(outcome):
    assert [op["sources"][0]["name"] for op in failed_ops(outcome["own-export"])] == ["stem"]


def test_what_was_asked_for_is_checked(outcome):
    assert "'batch' must be dynamic" in messages(outcome["fixed-axis"])
    assert "opset 7 was asked for" in messages(outcome["old-opset"])
    assert "checker" in stages(outcome["rejected_by_checker"])


@pytest.mark.parametrize("name", [name for name in OTHERS if name.startswith("known")])
def test_a_known_failure_is_accepted(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])
    assert [op["status"] for op in outcome[name]["ops"] if op["status"] != "pass"] == ["known"]


def test_a_known_failure_does_not_excuse_another(outcome):
    assert [op["status"] for op in outcome["half-known"]["ops"] if op["status"] != "pass"] == ["known", "fail"]
    assert "outputs" in stages(outcome["half-known"])
