"""Two boosters on a made-up table of flats. One of them does not survive its export."""

import lightgbm
import numpy as np
import xgboost
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FLATS = np.random.default_rng(0).standard_normal((500, 5), np.float32)
RENT = 3 * FLATS[:, 0] + FLATS[:, 1] * FLATS[:, 2]


def price_band():
    classifier = xgboost.XGBClassifier(n_estimators=10, max_depth=3)
    return make_pipeline(StandardScaler(), classifier).fit(FLATS, np.digitize(RENT, [-1, 1]))


def rent():
    return lightgbm.LGBMRegressor(n_estimators=10, linear_tree=True, verbose=-1).fit(FLATS, RENT)
