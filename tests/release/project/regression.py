import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def rows():
    return {"x": np.random.default_rng(0).normal(1, 2, (40, 3)).astype(np.float32)}


def build():
    x = rows()["x"]
    return make_pipeline(StandardScaler(), Ridge()).fit(x, x @ np.float32([1, -2, 0.5]))
