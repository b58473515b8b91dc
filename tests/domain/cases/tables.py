"""An export script for fitted models, with one row or only types for an example. `ok` starts each correct stem."""

import sys

import numpy as np
import onnx
import pandas as pd
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

generator = np.random.default_rng(0)
TOWNS = [f"town {number}" for number in range(60)]
frame = pd.DataFrame(
    {
        "town": pd.Series(generator.choice(TOWNS, 600), dtype=object),
        "floor": generator.integers(0, 6, 600),
        "area": generator.normal(80, 20, 600).astype(np.float32),
        "year": generator.normal(1980, 25, 600).astype(np.float32),
    }
)
price = frame.area * 3 + frame.town.str.len() * 40 + generator.normal(size=600)
with_gaps = frame.assign(area=frame.area.mask(np.arange(600) % 7 == 3))


def save(stem, model, change=lambda model: None):
    change(model)
    onnx.save(model, f"{sys.argv[1]}/{stem}.onnx")


def attribute(model, op_type, name):
    return next(
        each for node in model.graph.node if node.op_type == op_type for each in node.attribute if each.name == name
    )


def houses(numbers, last, table):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]),
        (OneHotEncoder(), ["floor"]),
        (numbers, ["area", "year"]),
        sparse_threshold=0,
    )
    return make_pipeline(columns, last).fit(table, price)


linear = houses(make_pipeline(SimpleImputer(), StandardScaler()), Ridge(), with_gaps)
save("ok_linear", to_onnx(linear, frame[:1]))
save(
    "ok_forest", to_onnx(houses("passthrough", RandomForestRegressor(4, max_depth=5, random_state=0), frame), frame[:1])
)
save(
    "forest_with_gaps",
    to_onnx(houses("passthrough", RandomForestRegressor(4, max_depth=5, random_state=0), with_gaps), frame[:1]),
)


def convert_then(change):
    """The converter itself is made wrong, so that the fault is in the export and not in a later edit."""
    import skl2onnx.convert

    convert_topology = skl2onnx.convert.convert_topology

    def wrong(*arguments, **options):
        model = convert_topology(*arguments, **options)
        change(model)
        return model

    skl2onnx.convert.convert_topology = wrong
    try:
        return to_onnx(linear, frame[:1])
    finally:
        skl2onnx.convert.convert_topology = convert_topology


def misspell(model):
    attribute(model, "OneHotEncoder", "cats_strings").strings[41] = b"misspelt"


def refuse_unseen(model):
    attribute(model, "OneHotEncoder", "zeros").i = 0


def fill_with_zero(model):
    attribute(model, "Imputer", "imputed_value_floats").floats[0] = 0


for fault in (misspell, refuse_unseen, fill_with_zero):
    save(fault.__name__, convert_then(fault))
save("edited_category", to_onnx(linear, frame[:1]), misspell)

for stem, texts in {
    "ok_text": ["the parcel came late", "great value, works well", "never again", "works as described"],
    "text_with_accents": ["très bon café", "livré en retard", "déjà cassé", "bon prix"],
}.items():
    reviews = make_pipeline(TfidfVectorizer(lowercase=False), Ridge()).fit(texts, [0, 1, 0, 1])
    save(stem, convert_sklearn(reviews, initial_types=[("text", StringTensorType([None]))]))
