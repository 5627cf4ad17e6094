import pickle

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

NEW = np.random.default_rng(99).normal(size=(60, 3))


def sample(seed, n=200, repeats=1):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(n), repeats)
    X = rng.normal(size=(n, 3))
    return X[groups], (X[:, 0] + rng.normal(size=n))[groups], groups


def said_over_seen(said, seen):
    return np.sqrt(np.mean(np.square(said)) / np.var(seen, axis=0, ddof=1).mean())


@pytest.mark.parametrize("leaf", [1, 0.2])
def test_the_sampling_se_is_what_fresh_samples_show(leaf):
    # With leaves of one row more data hardly lowers the variance; with large ones it halves it.
    models = [
        sf.RandomForestRegressor(50, min_samples_leaf=leaf, random_state=s).fit(*sample(s)[:2])
        for s in range(40)
    ]
    tables = [sf.sampling_noise(model, NEW, n_samples=8) for model in models[:4]]
    seen = [model.predict(NEW) for model in models]

    assert 0.8 < said_over_seen([table["sampling_se"] for table in tables], seen) < 1.25
    np.testing.assert_allclose(tables[0]["prediction"], seen[0])
    np.testing.assert_allclose(tables[0].eval("(high - low) / sampling_se"), 3.92, rtol=1e-3)


def test_repeated_rows_count_as_their_groups():
    def fit(seed, grouped=True):
        X, y, groups = sample(seed, 60, 6)
        model = sf.RandomForestRegressor(50, random_state=seed)
        return model.fit(X, y, groups=groups if grouped else None)

    seen = [fit(seed).predict(NEW) for seed in range(30)]
    said = [sf.sampling_noise(fit(seed), NEW, n_samples=8)["sampling_se"] for seed in range(3)]
    blind = sf.sampling_noise(fit(0, False), NEW, n_samples=8)["sampling_se"]
    assert said_over_seen(blind, seen) < 0.6 < 0.8 < said_over_seen(said, seen) < 1.25


def test_risks_of_halves_are_on_the_scale_of_the_whole():
    def fit(seed):
        X, y, _ = sample(seed, 120)
        outcomes = pd.DataFrame({"event": y > -1, "time": np.exp(-np.maximum(y, -1))})
        return sf.SurvivalForest(40, random_state=seed).fit(X, outcomes)

    said = [sf.sampling_noise(fit(seed), NEW, n_samples=6)["sampling_se"] for seed in range(6)]
    assert 0.8 < said_over_seen(said, [fit(seed).predict(NEW) for seed in range(30)]) < 1.25


def test_importance_and_dependence_have_sampling_intervals():
    models = [
        sf.RandomForestRegressor(50, min_samples_leaf=5, random_state=s).fit(*sample(s, 150)[:2])
        for s in range(30)
    ]
    for name, table_of in {
        "importance": lambda model, **more: sf.importance(model, **more).sort_index(),
        "dependence": lambda model, **more: sf.partial_dependence(model, 0, NEW, **more),
    }.items():
        tables = [table_of(model, sampling=True) for model in models[:2]]
        seen = [table_of(model)[name] for model in models]
        assert said_over_seen([table["seed_se"] for table in tables], seen) < 0.5
        assert 0.7 < said_over_seen([table["sampling_se"] for table in tables], seen) < 1.4


def test_a_rare_positive_class_and_a_saved_model(mixed):
    X, _, value = mixed
    y = np.where(value > value.nlargest(4).min(), "bad", "good")
    model = sf.SteadyForestClassifier(30, pos_label="bad", max_samples=300, random_state=0)
    new = X[100:120].assign(strong=2.0)
    found = sf.sampling_noise(model.fit(X, y), new, n_samples=2)

    assert found.index.equals(new.index)
    assert set(found["output"]) == {"bad"}
    assert found["low"].min() == 0
    np.testing.assert_allclose(found["prediction"], model.predict_proba(new)[:, 0])
    saved = pickle.loads(pickle.dumps(model))
    again = sf.sampling_noise(saved, new, n_samples=2, X_train=X, y_train=y)
    pd.testing.assert_frame_equal(again, found)
    with pytest.raises(ValueError, match="Give them as X_train and y_train"):
        sf.sampling_noise(saved, new)


@pytest.mark.parametrize("kind", [sf.ExtraTreesRegressor, sf.ObliqueForestRegressor])
def test_a_saved_model_remembers_its_groups_and_weights(kind):
    X, y, groups = sample(0, 24, 2)
    model = kind(20, random_state=0).fit(X, y, np.arange(48) % 3, groups)
    saved = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(
        sf.sampling_noise(saved, NEW, n_samples=2, X_train=X, y_train=y),
        sf.sampling_noise(model, NEW, n_samples=2),
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_target_scales_the_result(unit):
    X, y, _ = sample(0, 40)
    unit = 2.0 ** round(np.log2(unit))
    plain, scaled = (
        sf.sampling_noise(sf.RandomForestRegressor(9, random_state=0).fit(X, it), NEW, n_samples=2)
        for it in (y, y * unit)
    )
    np.testing.assert_allclose(scaled["sampling_se"], plain["sampling_se"] * unit)


def test_mistakes_are_explained():
    X, y, _ = sample(0, 30)
    with pytest.raises(ValueError, match="at least 16 training rows"):
        sf.sampling_noise(sf.RandomForestRegressor(5).fit(X[:9], y[:9]), NEW)
    with pytest.raises(ValueError, match="has a target"):
        sf.sampling_noise(sf.UnsupervisedForest(2, n_estimators=20).fit(X), NEW)
    with pytest.raises(ValueError, match="must be the training rows"):
        sf.importance(sf.RandomForestRegressor(5).fit(X, y), NEW, NEW[:, 0], sampling=True)


def test_an_impossible_coverage_is_refused_before_any_refit(monkeypatch):
    model = sf.RandomForestRegressor(2).fit(*sample(0)[:2])
    monkeypatch.delattr("steadyforest.analysis.noise.sampling.HalfSampling._refit")
    with pytest.raises(ValueError, match="coverage must be"):
        sf.sampling_noise(model, NEW, coverage=95)
