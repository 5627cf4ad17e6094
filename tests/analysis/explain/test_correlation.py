import numpy as np
import pytest
from sklearn.datasets import make_friedman1

import steadyforest as sf


def test_variance_and_correlation_are_those_over_fresh_samples():
    X, y = make_friedman1(440, 6, noise=1, random_state=0)
    table = sf.tree_correlation(sf.RandomForestRegressor(random_state=0), X, y, max_features=[1, 6])

    probes = make_friedman1(100, 6, random_state=1)[0]
    for m, row in table.iterrows():
        pairs = []
        for seed in range(60):
            forest = sf.RandomForestRegressor(2, max_features=m, random_state=seed)
            forest.fit(*make_friedman1(198, 6, noise=1, random_state=100 + seed))
            pairs.append([tree.predict(probes) for tree in forest.estimators_])
        first, second = (np.array(pairs) - np.mean(pairs, axis=(0, 1))).transpose(1, 0, 2)
        variance = np.mean(first**2 + second**2) / 2
        assert row["tree_variance"] == pytest.approx(variance, rel=0.2)
        assert row["correlation"] == pytest.approx(np.mean(first * second) / variance, abs=0.05)
    assert table.loc[1, "correlation"] < table.loc[6, "correlation"] - 0.05


def test_the_default_counts_reach_bagging_and_the_model_is_left_alone(mixed):
    X, y, _ = mixed
    model = sf.RandomForestClassifier(random_state=0)
    assert sf.tree_correlation(model, X, y, n_samples=2).index.tolist() == [1, 2, 4, 7]
    assert not model.__sklearn_is_fitted__()
    with pytest.raises(ValueError, match="Bagging is among the results"):
        sf.tree_correlation(sf.BaggingClassifier(), X, y)
