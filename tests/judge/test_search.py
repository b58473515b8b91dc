"""The search finds an input that breaks the export, inside the domain and nowhere else."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.support import Project, failed_ops, messages, model, random

CASES = Path(__file__).parent / "cases" / "search.py"
TOKENS = {"shape": ["batch", "length", 4]}
IDS = {"shape": ["batch", "length"], "dtype": "int64"}
FAULTS = {
    **dict.fromkeys(["window", "band", "underflow", "lost_bound", "deep_bound", "epsilon"], TOKENS),
    **dict.fromkeys(["on_a_whole_number", "rare_expert", "wrong_split_bound"], TOKENS),
    "one_row": IDS,
    "special_token": IDS,
    "brightest": {**IDS, "dtype": "uint8"},
}
TREES = """
    import numpy as np
    import skl2onnx
    from sklearn.ensemble import GradientBoostingRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.tree import DecisionTreeRegressor

    X = np.random.default_rng(0).integers(0, 400, (600, 5)).astype("f")

    def tree():
        return DecisionTreeRegressor(max_depth=7, random_state=0).fit(X, X[:, 0] * X[:, 1])

    def with_gaps():
        return DecisionTreeRegressor(max_depth=4).fit(np.where(X % 7 == 0, np.nan, X), X[:, 0] * X[:, 1])

    def scaled():
        return make_pipeline(StandardScaler(), GradientBoostingRegressor(n_estimators=20)).fit(X, X[:, 0] * X[:, 1])

    def edited(model, name):
        file = skl2onnx.to_onnx(model, X[:1])
        return file, next(a for node in file.graph.node for a in node.attribute if a.name == name)

    def one_leaf(model, sample, path):
        file, weights = edited(model, "target_weights")
        weights.floats[int(np.argmax(weights.floats))] *= 2
        return file

    def strict(model, sample, path):
        file, modes = edited(model, "nodes_modes")
        modes.strings[:] = [mode.replace(b"LEQ", b"LT") for mode in modes.strings]
        return file
"""


def case(name, spec=TOKENS, **keys):
    export = {"call": "search.py:export"}
    return {"source": "search.py:build", "args": {"name": name}, "inputs": {"x": spec}, "export": export, **keys}


def trees(source, call=None):
    return {"source": f"trees.py:{source}", **({"export": {"call": f"trees.py:{call}"}} if call else {})}


OTHERS = {
    "off": case("lost_bound", search="off"),
    "in-range": case("lost_bound", {**TOKENS, "range": [-5, 5]}),
    "bound-out-of-reach": case("bound_out_of_reach"),
    "in-dims": case("window", dims={"length": [8, 700]}),
    "other-rows": case("one_row", {**IDS, "range": [0, 1000]}),
    "real": case("lost_bound", samples="mild.npz"),
    "far_limit": case("far_limit"),
    "sharp": case("sharp"),
    "idle_bounds": case("idle_bounds", export={}),
    **{name: case(name) for name in ("bound_after", "bound_before", "bound_selected", "bound_subtracted")},
    "sharp-thorough": case("sharp", search="thorough"),
    "spins_on_zeros": case("spins_on_zeros"),
    "derived": {
        "source": "search.py:past_and_present",
        "inputs": {"past": [2, "past"], "x": [2, "length"], "mask": [2, "past + length"]},
    },
    "unnamed": {"source": "unnamed.onnx"},
    "unnamed-tied": {"source": "tied.onnx"},
    "tree": trees("tree"),
    "scaled-trees": trees("scaled"),
}
WRONG_TREES = {
    "leaf": trees("tree", "one_leaf"),
    "missing": trees("with_gaps"),
    "scaled-leaf": trees("scaled", "one_leaf"),
    "strict": trees("tree", "strict"),
}


def write_cases(project):
    shutil.copy(CASES, project.folder)
    project.write("trees.py", TREES)
    np.savez(project.folder / "mild.npz", x=random(2, 8, 4))
    project.write(
        "unnamed.onnx", model("g (float[2, ?] a, float[2, ?] b) => (float[2, ?] y) { y = Concat<axis = 1>(a, b) }")
    )
    project.write("tied.onnx", model("g (float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = Add(a, b) }"))


@pytest.fixture(scope="module")
def outcome(shared_project):
    write_cases(shared_project)
    models = {name: case(name, spec) for name, spec in FAULTS.items()}
    return shared_project.check(models | OTHERS | WRONG_TREES, "--out", "out")


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_one_op_at_its_line(outcome, name):
    (guilty,) = [n for n, line in enumerate(CASES.read_text().splitlines(), 1) if line.endswith(f"# {name}")]
    assert [op["sources"][0]["line"] for op in failed_ops(outcome[name])] == [guilty]


@pytest.mark.parametrize("name", WRONG_TREES)
def test_a_wrong_leaf_or_comparison_is_found(outcome, name):
    assert [op["nodes"][-1]["op_type"] for op in failed_ops(outcome[name])] == ["TreeEnsembleRegressor"]


@pytest.mark.parametrize("name", OTHERS)
def test_nothing_fails_outside_the_domain_or_by_rounding(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


@pytest.mark.parametrize(("name", "length"), [("window", 701), ("band", 151)])
def test_the_witness_is_the_smallest(outcome, shared_project, name, length):
    assert np.load(shared_project.folder / "out" / name / "witness.npz")["x"].shape == (1, length, 4)


def test_the_witness_fails_again_and_the_advice_rules_it_out(outcome, shared_project, tmp_path):
    project = Project(tmp_path / "again")
    write_cases(project)
    models = {}
    for name in ("window", "underflow", "lost_bound"):
        shutil.copy(shared_project.folder / "out" / name / "witness.npz", project.folder / f"{name}.npz")
        advice = yaml.safe_load(re.search(r"such input, set `(.*)`", messages(outcome[name]))[1])
        spec = TOKENS | advice.pop("inputs", {}).get("x", {})
        models[f"{name}-advised"] = case(name, spec, **advice)
        shutil.copy(shared_project.folder / "out" / name / "model.onnx", project.folder / f"{name}.onnx")
        models[f"{name}-witness"] = case(
            name, samples=f"{name}.npz", search="off", export=None, exported=f"{name}.onnx"
        )
    statuses = {result["name"]: result["status"] for result in project.check(models).report["models"]}
    assert statuses == {name: "pass" if name.endswith("advised") else "fail" for name in models}


@pytest.mark.parametrize("name", ["one_row", "deep_bound"])
def test_a_fault_that_needs_no_sample_has_a_reproducer(outcome, shared_project, name):
    folder = shared_project.folder / failed_ops(outcome[name])[0]["repro"]
    done = subprocess.run([sys.executable, "check.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1 and "Not equal to tolerance" in done.stderr


def test_a_limit_that_is_too_costly_is_named(outcome):
    assert outcome["far_limit"]["tried"]["left_out"][0] == "past the limit of 100000 on length"


def test_tried_says_what_a_pass_rests_on(outcome):
    tried = outcome["sharp"]["tried"]
    assert {"zeros", "values from 0 to 255", "random values of magnitude about 0.001"} <= set(tried["values"])
    assert {1, 8, 37} <= set(tried["sizes"]["length"])
    assert outcome["sharp-thorough"]["tried"]["samples"] > tried["samples"] > outcome["off"]["tried"]["samples"] == 3
    assert outcome["real"]["tried"]["values"] == ["real samples"]


def test_a_tree_that_was_fitted_on_no_gaps_gets_none(outcome):
    assert not [kind for kind in outcome["tree"]["tried"]["values"] if "NaN" in kind or "gap" in kind]


def test_unnamed_axes_get_sizes_of_their_own(outcome):
    first, second = outcome["unnamed"]["tried"]["sizes"].values()
    assert first != second


def test_the_flag_overrides_the_key_and_a_seed_repeats(project):
    write_cases(project)
    models = {"m": case("underflow", search="off")}
    first, second = (project.check(models, "--search", "quick", "--no-cache", *jobs) for jobs in ([], ["--jobs", "2"]))
    assert first.code == 1 and messages(first.model) == messages(second.model)
