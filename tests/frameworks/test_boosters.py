import subprocess

import pytest

from tests.cache.cases import cached
from tests.frameworks.support import check_with_example
from tests.support import failed_ops, messages

pytestmark = pytest.mark.converters

MODELS = """
import lightgbm, numpy as np, onnxmltools, pandas, xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

generator = np.random.default_rng(1)
X = generator.standard_normal((300, 3), np.float32)
Y = X[:, 0] - np.abs(X[:, 1])
GRADES = np.digitize(Y, [-1.5, 0])
GAPS = np.where(generator.random(X.shape) < 0.2, np.float32("nan"), X)
TABLE = pandas.DataFrame(X, columns=["a", "b", "c"])
TABLE["town"] = pandas.Categorical(generator.choice(["Ayr", "Bath", "Cork", "Deal"], 300))
BY_TOWN = Y + 3 * TABLE.town.isin(["Bath", "Deal"])
XGB = {"n_estimators": 4, "max_depth": 3}
LGB = {"n_estimators": 4, "verbose": -1, "min_data_per_group": 5}

def xgb_binary(): return xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, Y > 0), 4)
def xgb_classes(): return xgboost.train({"objective": "multi:softprob", "num_class": 3}, xgboost.DMatrix(X, GRADES), 4)
def xgb_missing(): return xgboost.XGBRegressor(**XGB).fit(GAPS, Y)
def xgb_towns(): return xgboost.XGBRegressor(enable_categorical=True, **XGB).fit(TABLE, BY_TOWN)
def lgb_binary(): return lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, Y > 0), 4)
def lgb_words(): return lightgbm.LGBMClassifier(**LGB).fit(X, np.array(["low", "fair", "high"])[GRADES])
def lgb_missing(): return lightgbm.LGBMRegressor(**LGB).fit(GAPS, Y)
def lgb_towns(): return lightgbm.LGBMRegressor(**LGB).fit(TABLE, BY_TOWN)
def lgb_truths(): return make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(**LGB)).fit(X, Y > 0)
def vote():
    return VotingRegressor([("x", xgboost.XGBRegressor(**XGB)), ("l", lightgbm.LGBMRegressor(**LGB))]).fit(X, Y)
def logistic(): return xgboost.XGBRegressor(objective="reg:logistic", **XGB).fit(X, Y > 0)

def zeros():
    sparse = np.nan_to_num(GAPS)
    return lightgbm.LGBMRegressor(zero_as_missing=True, **LGB).fit(sparse, Y + (sparse[:, 0] == 0))

def gaps(): return {"X": GAPS}
def rows(): return TABLE.iloc[:40, ::-1]

def edited(model, name, change):
    made = onnxmltools.convert_xgboost(model, initial_types=[("X", FloatTensorType([None, 3]))])
    held = {attribute.name: attribute for attribute in made.graph.node[0].attribute}
    owners = held[name.split("_")[0] + "_treeids"].ints
    held[name].floats[list(owners).index(2)] += change
    return made

def moved_split(model, sample, path): return edited(model, "nodes_values", 0.3)
def wrong_leaf(model, sample, path): return edited(model, "target_weights", 0.3)
"""
SAVED = """
import lightgbm, numpy as np, xgboost

def xgb_file(): return xgboost.Booster(model_file="xgb.json")
def lgb_file(): return lightgbm.Booster(model_file="lgb.txt")
def from_csv(): return xgboost.train({}, xgboost.DMatrix("rows.csv?format=csv&label_column=0"), 2)

def save(rounds):
    rows = np.random.default_rng(rounds).standard_normal((100, 3))
    np.savetxt("rows.csv", rows, delimiter=",")
    xgboost.train({}, xgboost.DMatrix(rows, rows[:, 0]), rounds).save_model("xgb.json")
    lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, rows[:, 0]), rounds).save_model("lgb.txt")
"""
PLAIN = ["xgb_binary", "xgb_classes", "xgb_towns", "lgb_binary", "lgb_words", "lgb_towns", "lgb_truths", "vote"]
SAMPLED = {"xgb_missing": "gaps", "lgb_missing": "gaps", "xgb_towns": "rows", "lgb_towns": "rows"}
HEALTHY = {name: {"source": f"trees.py:{name}"} for name in PLAIN}
HEALTHY |= {
    f"{name}_{data}": {"source": f"trees.py:{name}", "samples": f"trees.py:{data}"} for name, data in SAMPLED.items()
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("trees.py", MODELS)
    models = HEALTHY | {name: {"source": f"trees.py:{name}"} for name in ("logistic", "zeros")}
    for fault in ("moved_split", "wrong_leaf"):
        models[fault] = HEALTHY["xgb_missing_gaps"] | {"export": {"call": f"trees.py:{fault}"}}
    return check_with_example(shared_project, "boosters", models)


@pytest.mark.parametrize("name", ["price-band", *HEALTHY])
def test_a_correct_export_passes(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("rent", ["In tree 1, leaf", "linear model"]),
        ("moved_split", ["In tree 2, the split x[", "the other way than the original's x["]),
        ("zeros", ["sends the row the other way", "with 0 as missing", "x = [0, "]),
        ("wrong_leaf", ["In tree 2, leaf"]),
        ("logistic", ["All 4 trees give the original's values"]),
    ],
)
def test_a_failure_names_the_tree_the_split_or_leaf_and_a_row(outcome, name, words):
    (op,) = failed_ops(outcome[name])
    assert all(word in op["reason"] for word in [*words, "shows it"]), op["reason"]
    assert ("x = [" in op["reason"]) == (name not in ("moved_split", "wrong_leaf"))  # their rows are real samples


def test_files_that_native_code_reads_give_no_stale_pass(project, outcome):
    def save(rounds):
        command = [outcome["rent"]["python"], "-Bc", f"import saved; saved.save({rounds})"]
        subprocess.run(command, cwd=project.folder, check=True)

    project.write("saved.py", SAVED)
    save(2)
    models = {name: {"source": f"saved.py:{name}"} for name in ("xgb_file", "lgb_file", "from_csv")}
    first = check_with_example(project, "boosters", models)
    assert all(first[name]["status"] == "pass" for name in models), first.stdout
    assert cached(project.check()) == {"price-band", "rent", "xgb_file", "lgb_file"}
    save(3)
    assert cached(project.check()) == {"price-band", "rent"}
