import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed():
    """Numbers with gaps, categories and a date; a label and a number that depend on three."""
    rng = np.random.default_rng(0)
    n = 400
    X = pd.DataFrame(
        {
            "strong": rng.normal(size=n),
            "weak": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "colour": rng.choice(["red", "green", "blue"], n),
            "noise": rng.normal(size=n),
            "code": rng.integers(50, size=n).astype(str),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n), "D"),
            "constant": 1.0,
        }
    )
    value = 2 * X["strong"] + X["weak"].fillna(0) + 2 * (X["colour"] == "red")
    value = (value + rng.normal(size=n) / 2).rename("price")
    return X, pd.Series(np.where(value > 0.7, "yes", "no"), name="bought"), value
