"""A classifier on a table with numeric and text columns."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def customers(rows: int = 100, seed: int = 1) -> pd.DataFrame:
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "months": generator.uniform(1, 60, rows).astype(np.float32),
            "spend": generator.gamma(2, 30, rows).astype(np.float32),
            "plan": generator.choice(["free", "team", "business"], rows),
        }
    )


def build() -> Pipeline:
    table = customers(500, seed=0)
    outcome = np.where(table.months + 20 * (table.plan != "free") < 35, "leaves", "stays")
    columns = ColumnTransformer(
        [("numbers", StandardScaler(), ["months", "spend"]), ("text", OneHotEncoder(), ["plan"])]
    )
    return Pipeline([("columns", columns), ("classifier", LogisticRegression())]).fit(table, outcome)
