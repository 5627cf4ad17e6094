import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from steadyforest.cli.main import main

mpl.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def mixed():
    """A table with every kind of column and some gaps, a noisy amount and noisy classes."""
    rng, n = np.random.default_rng(0), 300
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n).round(3),
            "colour": rng.choice(["red", "green", "blue"], n),
            "day": pd.Timestamp("2024-01-13") + pd.to_timedelta(rng.integers(400, size=n), "D"),
            "count": rng.integers(10, size=n).astype(float),
        }
    )
    amount = (2 * X["size"] + 2 * (X["colour"] == "red") + rng.normal(size=n)).round(3)
    X.loc[::11, "count"], X.loc[5::17, "colour"] = np.nan, None
    return X, amount.rename("amount"), pd.Series(np.where(amount > 0.5, "yes", "no"), name="label")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder, check its status, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        ended = main(command.split() if isinstance(command, str) else command)
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed

    return run
