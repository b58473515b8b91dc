import pytest

from tests.support import failed_ops, messages

MODELS = """
    import numpy as np
    import pandas as pd
    from sklearn import cluster, compose, decomposition, ensemble, impute, linear_model, pipeline, svm, tree
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, Normalizer, OrdinalEncoder, StandardScaler

    generator = np.random.default_rng(0)
    X = generator.standard_normal((200, 4)).astype(np.float32)
    WHOLE = generator.integers(0, 200, (1300, 4)).astype(np.float32)
    y, classes = 3 * X[:, 0] + np.sin(X[:, 1]), np.digitize(X[:, 0], [-0.5, 0.5])
    chain = pipeline.make_pipeline

    def regressor(): return chain(StandardScaler(), decomposition.PCA(3), linear_model.Ridge()).fit(X, y)
    def forest(): return ensemble.RandomForestClassifier(5, max_depth=3).fit(X, classes)
    def no_probabilities(): return svm.LinearSVC().fit(X, classes)
    def clusters(): return cluster.KMeans(3).fit(X)
    def union(): return pipeline.make_union(MinMaxScaler(), chain(impute.SimpleImputer(), decomposition.PCA(2))).fit(X)
    def wrong_norm(): return chain(StandardScaler(), Normalizer("max"), linear_model.Ridge()).fit(X, y)
    def no_converter(): return chain(StandardScaler(), FunctionTransformer(np.cbrt), linear_model.Ridge()).fit(X, y)
    def flipped_split():
        return chain(StandardScaler(), tree.DecisionTreeRegressor()).fit(WHOLE[:300], WHOLE[300:600, 0])
    def whole_numbers(): return {"X": WHOLE[300:]}
    def regression_forest(): return ensemble.RandomForestRegressor(3, max_depth=4).fit(X, y)
    def doubles(): return {"X": X.astype(np.float64)}

    def table(): return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(["x", "y", "z"])[classes]})
    def columns(norm="l2"):
        parts = [("numbers", Normalizer(norm), ["a", "b"]), ("kinds", OrdinalEncoder(), ["kind"])]
        return chain(compose.ColumnTransformer(parts), linear_model.Ridge()).fit(table(), y)

    def documents(): return {"text": np.array([["red apple"], ["green pear"], ["red red pear"]])}
    def text():
        model = chain(TfidfVectorizer(lowercase=False), linear_model.LogisticRegression())
        return model.fit(documents()["text"][:, 0], [0, 1, 1])
"""
HEALTHY = {
    "regressor": {"export": {"opset": 17}},
    "forest": {},
    "forest-without-zipmap": {"source": "m.py:forest", "export": {"options": {"zipmap": False}}},
    "no_probabilities": {},
    "clusters": {},
    "union": {},
    "columns": {"samples": "m.py:table"},
    "text": {"samples": "m.py:documents"},
    "float64-samples": {"source": "m.py:regression_forest", "samples": "m.py:doubles"},
}
FAULTS = {
    "wrong_norm": ({}, "normalizer"),
    "no_converter": ({}, "functiontransformer"),
    "flipped_split": ({"samples": "m.py:whole_numbers"}, "standardscaler"),
    "column-fault": (
        {"source": "m.py:columns", "args": {"norm": "max"}, "samples": "m.py:table"},
        "columntransformer__numbers",
    ),
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("m.py", MODELS)
    models = HEALTHY | {name: keys for name, (keys, _) in FAULTS.items()}
    models["wrong-option"] = {"source": "m.py:forest", "export": {"options": {"zip_map": False}}}
    models["float64-input"] = {**HEALTHY["float64-samples"], "inputs": {"X": {"shape": ["n", 4], "dtype": "float64"}}}
    return shared_project.check({name: {"source": f"m.py:{name}", **keys} for name, keys in models.items()})


@pytest.mark.parametrize("name", HEALTHY)
def test_a_correct_export_passes(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_the_opset_that_skl2onnx_stamps_is_kept_and_noted(outcome):
    assert any(note.startswith("export.opset is 17, and the exporter wrote") for note in outcome["regressor"]["notes"])


def test_an_output_that_is_cut_is_noted(outcome):
    assert any("skl2onnx also writes scores" in note for note in outcome["clusters"]["notes"])
    assert not any("skl2onnx also writes" in note for note in outcome["forest"]["notes"])


def test_float64_samples_are_narrowed_with_a_note(outcome):
    assert any("taken as float32" in note for note in outcome["float64-samples"]["notes"])


def test_a_declared_float64_input_is_exported_as_that(outcome):
    """skl2onnx declares a double output for a tree op that gives float."""
    (failed,) = failed_ops(outcome["float64-input"])
    assert failed["sources"][0]["op"] == "RandomForestRegressor"
    assert "does not load" in messages(outcome["float64-input"])


def test_a_wrong_option_is_no_steps_fault(outcome):
    assert "remove 'zip_map' under export.options" in messages(outcome["wrong-option"])
    assert not failed_ops(outcome["wrong-option"])


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_blamed_on_its_step(outcome, name):
    assert [op["sources"][0]["name"] for op in failed_ops(outcome[name])] == [FAULTS[name][1]], messages(outcome[name])
