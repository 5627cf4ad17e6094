import numpy as np
import pytest

from steadyforest.analysis.auditing import result as spread


@pytest.mark.parametrize("coarse", [False, True])
def test_intervals_cover_the_true_ratio_as_often_as_they_claim(coarse, monkeypatch):
    monkeypatch.setattr(spread, "_RESAMPLES", 300)
    rng = np.random.default_rng(0)
    single, pooled = [], []
    for _ in range(100):
        a, b = rng.binomial(12, 0.3, (2, 4, 60)) if coarse else rng.normal(size=(2, 4, 60))
        found = spread.compare({"a": a * 1.0, "b": b * 0.5}, list("wxyz"), "a", trim=3)
        single.extend(found.by_data.eval("low <= 0.5 <= high"))
        pooled.extend(found.pooled.eval("low <= 0.5 <= high"))
    assert 0.93 <= np.mean(single) <= 0.99
    assert 0.90 <= np.mean(pooled) <= 0.99


def test_pooling_and_wins_with_ties_and_an_sd_of_zero():
    noise = np.random.default_rng(0).normal(size=30)
    noise -= noise.mean()
    still = np.full(30, 0.1)
    base = np.array([noise + 1, noise + 1, noise + 1, still])
    other = np.array([noise / 8 + 2, noise * 2 + 2, still, still + 1e-17 * np.arange(30)])

    found = spread.compare({"base": base, "other": other}, list("wxyz"), "base", trim=0)

    assert found.by_data["sd_ratio"].tolist() == pytest.approx([1 / 8, 2, 0, 1])
    assert found.by_data["mean_difference"].tolist() == pytest.approx([1, 1, -0.9, 0])
    assert found.pooled.loc["other"].to_dict() == pytest.approx(
        # The methods share their luck, so resampling whole runs leaves the ratio no doubt.
        {"sd_ratio": 0.5, "low": 0.5, "high": 0.5, "n_sets": 2}
        | {"sd_wins": 2, "sd_losses": 1, "mean_wins": 2, "mean_losses": 1}
    )
