"""Random ops, through real exporters. onnxruntime's Bernoulli is inverted, which makes a real fault to find."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.support import messages, model

EXPORTERS = ("dynamo", "torchscript")
SEEDS = (0, 1, 2)
DROPOUT_SEEDS = range(8)
BY_CHANCE = list(itertools.product(("Picked", "Masked"), range(8)))


def entry(exporter, **keys):
    return {"source": "draws.py:Coins", "inputs": {"x": ["batch", 8]}, "export": {"exporter": exporter}, **keys}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copy(Path(__file__).parent / "cases" / "draws.py", shared_project.folder)
    models = {"extra-draw": entry("torchscript", source="draws.py:DroppedBeforeNoise")}
    models["in-a-branch"] = entry(None, inputs={"x": [4, 8]}, export={"call": "draws.py:export_in_a_branch"})
    for exporter in EXPORTERS:
        models[f"compared-{exporter}"] = entry(exporter, args={"by_comparing": True})
        models[f"dice-{exporter}"] = entry(exporter, source="draws.py:Dice")
        models |= {f"{exporter}-{seed}": entry(exporter, seed=seed) for seed in SEEDS}
    for seed in DROPOUT_SEEDS:
        models[f"dropout-{seed}"] = {
            "source": "draws.py:Dropped",
            "inputs": {"x": ["batch", 64]},
            "export": {"exporter": "torchscript"},
            "seed": seed,
        }
    for source, seed in BY_CHANCE:
        models[f"{source}-{seed}"] = entry("torchscript", source=f"draws.py:{source}", inputs={"x": [1, 3]}, seed=seed)
    return shared_project.check(models)


def failed_op(result):
    (op,) = [op for op in result["ops"] if op["status"] == "fail"]
    return op


def test_plain_onnxruntime_has_the_fault():
    built = model("g (float[10000] p) => (float[10000] y) { y = Bernoulli(p) }")
    session = onnxruntime.InferenceSession(built.SerializeToString())
    (drawn,) = session.run(None, {"p": np.full(10000, 0.9, np.float32)})
    assert drawn.mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_inverted_coin_fails_on_its_op(outcome, exporter, seed):
    op = failed_op(outcome[f"{exporter}-{seed}"])
    assert [node["op_type"] for node in op["nodes"]] == ["Bernoulli"]
    assert op["sources"][0]["code"] == "return torch.bernoulli(chances)"
    assert op["layer"] == "runtime"
    assert "rand_like(p) < p" in op["next_step"]


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_following_the_advice_passes(outcome, exporter):
    result = outcome[f"compared-{exporter}"]
    assert result["status"] == "pass", messages(result)


@pytest.mark.parametrize("seed", DROPOUT_SEEDS)
def test_a_correct_dropout_passes_whatever_the_seed(outcome, seed):
    result = outcome[f"dropout-{seed}"]
    assert result["status"] == "pass", messages(result)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_draw_is_judged_with_the_nodes_that_round_it(outcome, exporter):
    result = outcome[f"dice-{exporter}"]
    assert result["status"] == "pass", messages(result)
    (drawing,) = [op for op in result["ops"] if "random" in (op["reason"] or "")]
    assert "have the original's distribution" in drawing["reason"]


@pytest.mark.parametrize(("source", "seed"), BY_CHANCE)
def test_a_draw_that_matches_by_chance_puts_no_op_under_suspicion(outcome, source, seed):
    result = outcome[f"{source}-{seed}"]
    assert result["status"] == "pass", messages(result)


def test_a_draw_that_the_original_lacks_is_not_hidden_by_one_that_it_has(outcome):
    assert "Dropout" in [node["op_type"] for node in failed_op(outcome["extra-draw"])["nodes"]]


def test_an_inverted_coin_inside_a_branch_gets_the_same_advice(outcome):
    result = outcome["in-a-branch"]
    assert result["status"] == "fail", messages(result)
    assert "rand_like(p) < p" in failed_op(result)["next_step"]


def test_a_seed_gives_the_same_draws_in_another_run(shared_project, outcome):
    again = shared_project.check({"again": entry("torchscript", seed=0)}, "--no-cache")["again"]
    assert failed_op(again)["reason"] == failed_op(outcome["torchscript-0"])["reason"]
    assert again["outputs"] == outcome["torchscript-0"]["outputs"]
