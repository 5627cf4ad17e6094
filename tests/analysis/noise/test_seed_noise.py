import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadyforest as sf


def split(n_classes=2):
    X, y = make_classification(2400, 10, n_informative=5, n_classes=n_classes, random_state=0)
    return X[:400], y[:400], X[400:], y[400:]


def disagreement(labels):
    return np.mean([(labels[k + 1 :] != labels[k]).mean() for k in range(len(labels) - 1)])


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_one_fit_forecasts_what_thirty_show(kind, n_classes):
    X, y, X_new, y_new = split(n_classes)
    models = [kind(100, random_state=seed).fit(X, y) for seed in range(30)]
    labels = np.array([model.predict(X_new) for model in models])
    noise = sf.seed_noise(models[0], X_new, y_new)

    assert (noise.rows["prediction"] == labels[0]).all()
    assert noise.score == models[0].score(X_new, y_new)
    assert noise.churn == pytest.approx(disagreement(labels), rel=0.15)
    from_400_rows = np.mean([sf.seed_noise(model).churn for model in models[:4]])
    assert from_400_rows == pytest.approx(disagreement(labels), rel=0.35)
    assert noise.score_sd == pytest.approx((labels == y_new).mean(axis=1).std(ddof=1), rel=0.35)
    binomial = np.sqrt(noise.score * (1 - noise.score) / len(y_new))
    assert noise.sampling_se == pytest.approx(binomial, rel=0.15)
    said = [sf.seed_noise(model, X_new).rows["flip_probability"] for model in models[:4]]
    seen = [(np.delete(labels, own, axis=0) != labels[own]).mean(axis=0) for own in range(4)]
    flips = pd.DataFrame({"said": np.concatenate(said), "seen": np.concatenate(seen)})
    by_bin = flips.groupby(np.digitize(flips["said"], [0.02, 0.15, 0.3])).mean()
    assert by_bin["said"].to_numpy() == pytest.approx(by_bin["seen"], abs=0.07)


def test_a_threshold_and_other_metrics_are_forecast_too():
    X, y, X_new, y_new = split()
    models = [sf.RandomForestClassifier(101, random_state=seed).fit(X, y) for seed in range(30)]
    shares = np.array([model.predict_proba(X_new)[:, 1] for model in models])
    labels, areas = shares >= 0.25, [roc_auc_score(y_new, one) for one in shares]

    cut = sf.seed_noise(models[0], X_new, y_new, threshold=0.25, metric=f1_score)
    assert cut.score == f1_score(y_new, labels[0])
    said = np.mean([sf.seed_noise(model, X_new, threshold=0.25).churn for model in models[:5]])
    assert said == pytest.approx(disagreement(labels), rel=0.15)
    ranked = sf.seed_noise(models[0], X_new, y_new, metric="roc_auc")
    assert ranked.score == pytest.approx(areas[0], abs=1e-4)
    assert ranked.score_sd == pytest.approx(np.std(areas, ddof=1), rel=0.4)


def test_the_sd_of_an_out_of_bag_score_on_many_rows_matches_refits():
    X, y = make_classification(12_000, 10, n_informative=8, n_classes=20, random_state=0)
    kind = sf.RandomForestClassifier
    models = [kind(30, max_depth=9, oob_score=True, random_state=s).fit(X, y) for s in range(25)]
    seen = np.std([model.oob_score_ for model in models], ddof=1)
    assert sf.seed_noise(models[0]).score_sd == pytest.approx(seen, rel=0.4)


def test_trees_needed_reach_the_tolerance():
    X, y, X_new, _ = split()
    noise = sf.seed_noise(sf.RandomForestClassifier(50, random_state=9).fit(X, y), X_new)
    models = [sf.RandomForestClassifier(noise.trees_needed(0.02), random_state=s) for s in range(5)]
    labels = np.array([model.fit(X, y).predict(X_new) for model in models])
    assert disagreement(labels) == pytest.approx(0.02, rel=0.25)


@pytest.mark.parametrize("library", [sf, ensemble])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_rows_seed_se_is_the_spread_of_the_trees(library, offset):
    X, y = make_friedman1(300, random_state=0)
    model = library.RandomForestRegressor(40, random_state=0).fit(X[:200], y[:200] + offset)
    trees = np.array([tree.predict(X[200:]) for tree in model.estimators_])
    rows = sf.seed_noise(model, X[200:]).rows
    assert rows["prediction"].to_numpy() == pytest.approx(trees.mean(axis=0), abs=1e-5)
    assert rows["seed_se"].to_numpy() == pytest.approx(trees.std(axis=0, ddof=1) / 40**0.5, 1e-5)


def test_scikit_learns_forest_is_read_in_a_pipeline_and_out_of_bag():
    X, y, X_new, _ = split(3)
    forest = ensemble.RandomForestClassifier(oob_score=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), forest).fit(X, np.array(["a", "b", "c"])[y])
    noise = sf.seed_noise(pipeline, X_new)
    ours = sf.seed_noise(sf.RandomForestClassifier(random_state=0).fit(X, y), X_new)

    assert (noise.rows["prediction"] == pipeline.predict(X_new)).all()
    assert noise.churn == pytest.approx(ours.churn, rel=0.2)
    left_out = sf.seed_noise(pipeline, X, pipeline.classes_[y], out_of_bag=True)
    assert left_out.score == forest.oob_score_


@pytest.mark.parametrize("member", [KNeighborsClassifier(1), RidgeClassifier()], ids=repr)
def test_scikit_learns_bagging_of_any_classifier_is_read(member):
    X, y, X_new, _ = split(3)
    rare = np.array(["b", "c", "d", "a"])[np.append(3, y[1:])]  # Many bags lack the first class.
    bagging = ensemble.BaggingClassifier(member, 25, max_features=0.5, random_state=0).fit(X, rare)
    assert (sf.seed_noise(bagging, X_new).rows["prediction"] == bagging.predict(X_new)).all()

    bagging.set_params(oob_score=True).fit(X, y)
    assert sf.seed_noise(bagging, X, y, out_of_bag=True).score == bagging.oob_score_


def test_the_seed_se_of_scikit_learns_bagging_is_that_of_refits():
    X, y = make_friedman1(120, random_state=0)
    fits = [
        ensemble.BaggingRegressor(Ridge(), 10, random_state=seed).fit(X, np.c_[y, -2 * y])
        for seed in range(16)
    ]
    spread = np.var([fit.predict(X) for fit in fits], axis=0, ddof=1).mean(axis=0)
    forecast = [sf.seed_noise(fit, X).rows["seed_se"].to_numpy().reshape(-1, 2) for fit in fits]

    assert np.square(forecast).mean(axis=(0, 1)) == pytest.approx(spread, rel=0.25)


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_a_loaded_model_is_judged_out_of_bag_on_its_rows(kind, mixed, tmp_path):
    X, _, y = mixed
    model = kind(60, oob_score=True, random_state=0).fit(X, y)
    sf.save(model, tmp_path / "m")
    loaded = sf.load(tmp_path / "m")

    noise = sf.seed_noise(loaded, X, y, out_of_bag=True)
    assert (noise.score, noise.churn) == (model.oob_score_, sf.seed_noise(model).churn)
    assert sf.seed_noise(loaded, X, y).score == model.oob_score_
    with pytest.raises(ValueError, match="does not hold"):
        sf.seed_noise(loaded)
    with pytest.raises(ValueError, match="training rows"):
        sf.seed_noise(loaded, X[:50], y[:50], out_of_bag=True)


def test_several_outputs_are_listed_in_turn():
    X, y, X_new, _ = split()
    model = sf.SteadyForestClassifier(30, random_state=0).fit(X, np.column_stack([y, 5 - y]))
    rows = sf.seed_noise(model, X_new).rows
    assert (rows["prediction"].to_numpy().reshape(-1, 2) == model.predict(X_new)).all()


def test_memory_does_not_grow_with_the_trees():
    X, y, X_new, _ = split(5)
    rows, peaks = np.tile(X_new, (20, 1)), []
    for n_trees in (200, 800):
        model = sf.RandomForestClassifier(n_trees, random_state=0).fit(X, y)
        sf.seed_noise(model, X_new[:5])
        tracemalloc.start()
        sf.seed_noise(model, rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_what_has_no_seed_noise_to_read_is_refused():
    X, y, X_new, _ = split(3)
    with pytest.raises(ValueError, match="two trees"):
        sf.seed_noise(sf.DecisionTreeClassifier().fit(X, y), X_new)
    with pytest.raises(ValueError, match="two classes"):
        sf.seed_noise(sf.RandomForestClassifier(5).fit(X, y), X_new, threshold=0.5)
    with pytest.raises(ValueError, match="audit"):
        sf.seed_noise(ensemble.AdaBoostClassifier().fit(X, y), X_new)


def test_training_rows_keep_their_index_and_may_not_be_edited():
    X, y, _, _ = split()
    table = pd.DataFrame(X, index=np.arange(400)[::-1] * 2).add_prefix("x")
    assert sf.seed_noise(sf.SteadyForestClassifier(20).fit(table, y)).rows.index.equals(table.index)
    model = sf.RandomForestClassifier(20).fit(X, y)
    X[:, 0] = 0
    with pytest.raises(ValueError, match="changed in place"):
        sf.seed_noise(model)


def test_an_imputers_title_counts_rows_and_not_their_gaps():
    X = np.random.default_rng(0).normal(size=(40, 4))
    X[:3, :2] = np.nan
    noise = sf.seed_noise(sf.ForestImputer(10, random_state=0).fit(X), X)

    assert len(noise.rows) == 6
    assert "on 3 rows" in repr(noise)
