"""A correct export passes, whatever form the model has and however rounding treats it."""

import shutil
from pathlib import Path

import pytest

from tests.support import messages

ROWS = {"x": ["batch", 8]}
BOTH = {
    **{
        name: {"inputs": ROWS}
        for name in (
            "nested_outputs",
            "dataclass_output",
            "repeated_output",
            "random_noise",
            "many_threshold_crossings",
            "tiny_probabilities",
            "mean_of_tiny_probabilities",
            "offset_group_norm",
            "sharp_attention",
            "nothing_but_rounding",
            "masked_logits",
            "tied_argmax_and_topk",
            "write_through_a_slice",
            "Mutates",
        )
    },
    "Keywords": {"inputs": {"scale": ["batch", 1], "first": ["batch", 8]}},
    "Starred": {"inputs": {"a": ["batch", 8], "b": ["batch", 8]}},
    "Recurrent": {"inputs": {"x": [2, 5, 8]}},
    "transformer": {"inputs": {"src": [2, 5, 8]}},
    "folded_batch_norm": {"inputs": {"image": ["batch", 3, "height", "width"]}},
}
CACHE = ["batch", 2, "past", 8]
MODELS = {
    **{f"{name}-dynamo": {"source": name, **keys} for name, keys in BOTH.items()},
    **{f"{name}-torchscript": {"source": name, "export": {"exporter": "torchscript"}, **k} for name, k in BOTH.items()},
    "decoder": {
        "source": "Decoder",
        "inputs": {
            "input_ids": {"shape": ["batch", 1], "dtype": "int64", "range": [0, 49]},
            "keys": CACHE,
            "values": CACHE,
        },
        "outputs": ["logits", "new_keys", "new_values"],
    },
    "random_policy": {"source": "random_policy", "inputs": ROWS, "export": {"exporter": "torchscript"}},
    "random_durations": {"source": "random_durations", "inputs": {"x": [2, 8]}, "export": {"exporter": "torchscript"}},
    "random_labels": {"source": "random_labels", "inputs": ROWS, "export": {"exporter": "torchscript"}},
    "conditional": {"source": "Conditional", "inputs": ROWS},
    "scripted": {"source": "scripted", "inputs": ROWS, "export": {"exporter": "torchscript"}},
    "dropped-outputs": {"source": "nested_outputs", "inputs": ROWS, "outputs": [None, "tanh", None, "scores"]},
    "real-samples": {"source": "masked_logits", "samples": "shapes.py:varying_samples"},
    "resized-samples": {
        "source": "Mutates",
        "samples": "shapes.py:varying_samples",
        "inputs": ROWS,
        "dims": {"batch": [4, 9]},
    },
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copy(Path(__file__).parent / "cases" / "shapes.py", shared_project.folder)
    return shared_project.check({name: {**m, "source": f"shapes.py:{m['source']}"} for name, m in MODELS.items()})


@pytest.mark.parametrize("name", MODELS)
def test_it_passes_with_its_nodes_judged(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])
    adds_to_constants = name.startswith("write_through_a_slice") and outcome[name]["coverage"] > 0.95
    assert outcome[name]["coverage"] == 1 or name.startswith("random") or adds_to_constants


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_a_random_op_is_unchecked_and_what_follows_it_passes(outcome, exporter):
    ops = outcome[f"random_noise-{exporter}"]["ops"]
    (unchecked,) = [op for op in ops if op["status"] != "pass"]
    assert unchecked["status"] == "unchecked" and "random" in unchecked["reason"]
    assert [node["op_type"] for node in unchecked["nodes"]] == ["RandomNormalLike"]


def test_outputs_flatten_depth_first_without_none_and_can_be_dropped(outcome):
    assert [out["name"] for out in outcome["nested_outputs-dynamo"]["outputs"]] == [f"output_{i}" for i in range(4)]
    assert [out["name"] for out in outcome["dropped-outputs"]["outputs"]] == ["tanh", "scores"]


def test_a_folded_convolution_lists_both_of_its_sources(outcome):
    first = outcome["folded_batch_norm-dynamo"]["ops"][0]
    assert [(s["op"].split(".")[1], s["name"]) for s in first["sources"]] == [("batch_norm", "1"), ("conv2d", "0")]


def test_the_branches_in_a_graph_are_judged_op_by_op(outcome):
    inside = [op for op in outcome["conditional"]["ops"] if op["within"]]
    assert [op["nodes"][-1]["op_type"] for op in inside] == ["Sin", "Mul", "Cos", "Sub"]
    assert {op["evidence"] for op in inside} == {"alone"}


def test_sizes_that_the_original_rejects_are_noted_and_skipped(outcome):
    assert any("height=1" in note and "rejects" in note for note in outcome["folded_batch_norm-dynamo"]["notes"])
