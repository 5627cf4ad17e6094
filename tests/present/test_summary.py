"""The report's first screen."""

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def test_it_tells_noise_from_a_leak_and_keeps_text_as_text(mixed, tmp_path):
    X, amount, _ = mixed
    noise = pd.Series(np.random.default_rng(1).normal(size=300), name="<i>y")
    found = sf.report(sf.SteadyForestRegressor(20, random_state=0).fit(X, noise), tmp_path / "r")
    assert found.headline.startswith("Do not rely")
    assert "<i>" not in found._repr_html_() + found.path.read_text()

    leaky = X[["colour"]].assign(after=2 * amount)
    with pytest.warns(UserWarning, match="gives the target"):
        found = sf.report(sf.SteadyForestRegressor(20).fit(leaky, amount), tmp_path / "r")
    assert "'after' may give the answer away" in found.headline


@pytest.mark.filterwarnings("ignore:.*later values")
def test_a_random_walk_is_judged_as_a_forecast(tmp_path):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300)})
    y = np.random.default_rng(0).normal(0.3, 1, 300).cumsum()
    found = sf.report(sf.SteadyForestRegressor(20, random_state=0).fit(X, y), tmp_path / "r")
    assert "Do not rely on this model. On the latest 60 rows" in found.headline
    assert "no forecast" in found.findings["Beware"]
