"""The line, the layer and the next step are true."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import support
from tests.support import failed_ops, messages, stages

CASES = Path(__file__).parent / "cases" / "blame.py"
REWRITE = "with other ops"
LIBRARY = """
    import torch

    class Crops(torch.nn.Module):
        def forward(self, x):
            width = int(x.shape[1])
            assert x.shape[1] == width
            rows = int(x.shape[0])
            for _ in range(4):
                x = x.sin() * 2
            return x / rows

    class Softens(torch.nn.Module):
        def forward(self, x):
            x = x / int(x.shape[1])
            return torch.nn.functional.softplus(x * 24, beta=2.0, threshold=1.0)
"""
WRAPPER = """
    import torch
    from zoo import nets

    class Wraps(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nets.Crops()

        def forward(self, x):
            return self.inner(x)
"""
STATEFUL = ["replaced_buffer", "buffer_written_in_place", "growing_history", "state_beside_noise"]
SCRIPTED = ["scripted", "traced", "loaded"]
DROPPED = ["skipped_in_export", "rank_skipped_in_export"]
CORRECT = ["filled_cache", "unread_buffer", "scripted_function", "scripted_branch", "unreadable_script"]


def traced(source, **keys):
    return {"source": source, "inputs": {"x": ["batch", 8]}, "export": {"exporter": "torchscript"}, **keys}


def case(name, **keys):
    return traced("blame.py:build", args={"name": name}, **keys)


MODELS = {
    **{name: case(name) for name in [*STATEFUL, *CORRECT, *DROPPED, "own_translation"]},
    **{name: traced(f"blame.py:{name}") for name in [*SCRIPTED, "scripted_state"]},
    "cond": traced("blame.py:Chooses", export={}),
    "unpacked": {
        "source": "blame.py:Unpacks",
        "samples": "blame.py:padded_rows",
        "export": {"exporter": "torchscript"},
    },
    "spectral": {"source": "blame.py:Spectral", "inputs": {"image": [1, 2, "height", "width"]}},
    "lower_triangle": case("lower_triangle", export={"exporter": "torchscript", "opset": 13}),
    "other-weights": case("filled_cache", export={"call": "blame.py:with_other_weights"}),
    "training": case("Normalizes", inputs={"x": [4, 8]}, export={"call": "blame.py:in_training_mode"}),
    "attention": traced("blame.py:attention", inputs={"src": [2, 3, 8]}),
    "library-size": traced("zoo.nets:Crops"),
    "library-fault": traced("zoo.nets:Softens"),
    "wrapped-size": traced("wrapper.py:Wraps"),
    "no-kernel": {"source": "short.onnx"},
    "no-locale": {"source": "words.onnx"},
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copy(CASES, shared_project.folder)
    library = shared_project.write("env/site-packages/zoo/nets.py", LIBRARY)
    shared_project.write("wrapper.py", WRAPPER)
    shared_project.write("short.onnx", support.model("g (int16[2] x) => (int16[2] y) { y = Relu(x) }"))
    lower = 'y = StringNormalizer<case_change_action="LOWER", locale="xx_XX.UTF-8">(x)'
    shared_project.write("words.onnx", support.model(f"g (string[2] x) => (string[2] y) {{ {lower} }}"))
    return shared_project.check(MODELS, "--out", "out", env={"PYTHONPATH": str(library.parent.parent)})


def guilty_line(name):
    lines = enumerate(CASES.read_text().splitlines(), 1)
    (number,) = [number for number, line in lines if name in line.partition("  # ")[2].split(", ")]
    return "blame.py", number


def only_failure(result):
    (op,) = failed_ops(result)
    return op


def places(op):
    return [(source["file"], source["line"]) for source in op["sources"]]


@pytest.mark.parametrize(
    "name",
    [*STATEFUL, *SCRIPTED, *DROPPED, "scripted_state", "own_translation", "unpacked", "spectral", "lower_triangle"],
)
def test_one_op_fails_at_the_guilty_line(outcome, name):
    assert places(only_failure(outcome[name]))[0] == guilty_line(name)


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_export_passes(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


@pytest.mark.parametrize("name", STATEFUL)
def test_state_is_a_fault_of_the_export_and_an_idle_counter_is_not_named(outcome, name):
    assert stages(outcome[name]) == ["export"]
    assert "count" not in messages(outcome[name])


@pytest.mark.parametrize("name", SCRIPTED)
def test_a_scripted_op_has_its_module(outcome, name):
    ops = outcome[name]["ops"]
    modules = [source["name"] for op in ops for source in op["sources"] if "linear" in source["op"]]
    assert modules == ["stem", "middle.mix", "head"]


def test_scripted_code_is_followed_or_a_note_says_why_not(outcome):
    followed = outcome["scripted_function"]
    assert not followed["notes"]
    assert "aten.softmax.int" in [source["op"] for op in followed["ops"] for source in op["sources"]]
    assert any("prim::fork" in note for note in outcome["unreadable_script"]["notes"])


def test_a_wrong_shape_is_not_blamed_on_the_ops_that_hand_it_on(outcome):
    assert "head" not in [source["name"] for source in only_failure(outcome["unpacked"])["sources"]]


@pytest.mark.parametrize("name", DROPPED)
def test_a_dropped_op_has_no_nodes(outcome, name):
    assert only_failure(outcome[name])["nodes"] == []


def test_the_ops_of_a_branch_in_the_graph_are_recorded(outcome):
    assert outcome["cond"]["status"] == "pass", messages(outcome["cond"])
    assert "aten.mul.Tensor" in [source["op"] for op in outcome["cond"]["ops"] for source in op["sources"]]


def test_an_error_that_needs_the_whole_file_has_a_reproducer_that_fails(outcome, shared_project):
    folder = shared_project.folder / only_failure(outcome["spectral"])["repro"]
    done = subprocess.run([sys.executable, "check.py"], cwd=folder, capture_output=True, text=True)
    assert "Shape mismatch" in done.stderr


def test_the_fast_path_is_noted_only_where_there_is_one(outcome):
    noted = [name for name in MODELS if any("fast path" in note for note in outcome[name]["notes"])]
    assert noted == ["attention"]


@pytest.mark.parametrize("name", ["library-size", "wrapped-size"])
def test_the_tracers_warning_names_the_line_in_the_library(outcome, name):
    op = only_failure(outcome[name])
    assert ("site-packages/zoo/nets.py", 8) in places(op)
    assert op["layer"] == "capture" and "site-packages/zoo/nets.py:8" in op["next_step"]


def test_a_harmless_warning_does_not_take_the_blame_for_a_translation(outcome):
    op = only_failure(outcome["library-fault"])
    assert places(op) == [("site-packages/zoo/nets.py", 16)]
    assert REWRITE in op["next_step"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("replaced_buffer", "as an input"),
        ("own_translation", "symbolic"),
        ("skipped_in_export", "is_in_onnx_export() at blame.py:200"),
        ("spectral", "shapes that the file declares"),
        ("lower_triangle", "opset 14 or higher"),
        ("other-weights", "the same weights"),
        ("training", "training mode"),
        ("no-kernel", "no kernel"),
        ("no-locale", "locale"),
    ],
)
def test_only_a_fault_of_translation_is_to_be_written_another_way(outcome, name, advice):
    next_step = only_failure(outcome[name])["next_step"]
    assert advice in next_step and REWRITE not in next_step
