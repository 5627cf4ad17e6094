import gc

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from matplotlib.figure import Figure

from steadyforest.cli.main import main

mpl.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests that look into a report's pictures, or that stand for all others in rendering them.
_WITH_PICTURES = (
    "test_ambiguity.py",
    "test_a_report_is_one_file",
    "test_studies.py",
    "test_survival",
)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks through all the imported libraries.
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def quick_reports(request, monkeypatch):
    """Draw a report's plots, but skip their layout and rendering, which take most of its time."""
    if not any(name in request.node.nodeid for name in _WITH_PICTURES):
        monkeypatch.setattr("steadyforest.present.report.page.Figure", _Unrendered)


class _Unrendered(Figure):
    def savefig(self, *arguments, **keywords):
        pass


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
