import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def mixed():
    """Return a frame of every kind of column, with gaps, and a signal that uses them all."""

    def make(n_rows=400, seed=0):
        rng = np.random.default_rng(seed)
        colour, shop, grade, day = (rng.integers(k, size=n_rows) for k in (4, 90, 3, 500))
        size = rng.normal(size=n_rows)
        X = pd.DataFrame(
            {
                "size": size,
                "colour": np.array(["red", "None", "grün", "nan"], object)[colour],
                "shop": [f"shop {number}" for number in shop],
                "grade": pd.Categorical(np.array([10, 0, -3])[grade]),
                "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "s"),
            }
        )
        signal = size + colour % 2 + (shop % 3 == 0) + (grade == 1) + day / 300
        return X.mask(rng.random(X.shape) < 0.1), signal + rng.normal(0, 0.3, n_rows)

    return make


@pytest.fixture
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).round(1)
    signal = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.3, 300)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, signal
