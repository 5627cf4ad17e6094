"""Bags hold whole groups."""

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

rng = np.random.default_rng(0)
GROUPS = rng.permutation(np.repeat(np.arange(60), rng.integers(1, 9, 60)))
X, y = rng.normal(size=(len(GROUPS), 3)), rng.normal(size=len(GROUPS))
WEIGHTS = rng.integers(3, size=len(GROUPS))
TIMES = pd.DataFrame({"event": y > -1, "time": np.exp(y)})
KINDS = ["RandomForestRegressor", "BaggingRegressor", "SARFRegressor", "SteadyForestRegressor"]


@pytest.mark.parametrize("kind", [*KINDS, "QuantileForestRegressor", "SurvivalForest"])
def test_a_group_is_in_a_bag_whole_or_not_at_all(kind, tmp_path):
    model = getattr(sf, kind)(n_estimators=200, random_state=0)
    model.fit(X, TIMES if kind == "SurvivalForest" else y, WEIGHTS, groups=GROUPS.astype(str))
    sf.save(model, tmp_path / "model")
    bags = sf.load(tmp_path / "model").estimators_samples_
    counts = pd.DataFrame([np.bincount(bag, minlength=len(y)) for bag in bags]).T
    by_group = counts[WEIGHTS > 0].groupby(GROUPS[WEIGHTS > 0])

    assert (by_group.nunique() == 1).all(axis=None)
    assert not counts[WEIGHTS == 0].any(axis=None)
    shares = (by_group.first() > 0).mean(axis=1)
    assert shares.max() - shares.min() < 0.25 and shares.max() < 0.95


@pytest.mark.parametrize(
    ("groups", "said"),
    [(GROUPS[1:], "groups has shape"), (GROUPS * 0, "one group"), (y * np.nan, "group is missing")],
)
def test_groups_that_cannot_be_drawn_are_refused(groups, said):
    with pytest.raises(ValueError, match=said):
        sf.RandomForestRegressor(2).fit(X, y, groups=groups)


def test_one_group_may_hold_nearly_all_rows(monkeypatch):
    monkeypatch.setattr("steadyforest.training.pilot._ENOUGH_ROWS", 20)
    for lone in range(3):
        model = sf.SteadyForestRegressor(20, random_state=0)
        model.fit(X, y, groups=np.arange(len(y)) == lone)
        assert set(map(len, model.estimators_samples_)) == {1, len(y) - 1}
