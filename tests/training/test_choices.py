"""How the steady forest chooses its mixture, strength and sharpness: a test for each rule."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1

import steadyforest as sf
from steadyforest.data.dataset import read_dataset
from steadyforest.model.bags import tree_streams
from steadyforest.tasks.regression import Regression
from steadyforest.training import pilot
from steadyforest.training import sharpness as sharpening
from steadyforest.training.mixture import AXIS_ALIGNED, grower_of
from steadyforest.training.pilot_forest import PilotForest
from steadyforest.training.settings import Settings, make_grower

X, y = make_classification(1500, 10, n_informative=4, flip_y=0.25, random_state=0)


def classifier(*data, **given):
    return sf.SteadyForestClassifier(2, random_state=0, **given).fit(*data)


def regressor(*data, **given):
    return sf.SteadyForestRegressor(20, random_state=0, **given).fit(*data)


def choice(model):
    return {"mixture": model.mixture_, "strength": model.strength_, "sharpness": model.sharpness_}


@pytest.mark.parametrize(
    "kind", [sf.SteadyForestClassifier, sf.SteadyForestRegressor, sf.ObliqueForestClassifier]
)
def test_the_choice_ignores_the_seed_is_saved_and_can_be_passed_back(kind, tmp_path):
    first, second = (kind(10, random_state=seed).fit(X[:300], y[:300]) for seed in (0, 1))
    sf.save(second, tmp_path / "model")
    assert choice(first) == choice(sf.load(tmp_path / "model"))
    again = kind(10, random_state=0, **choice(first)).fit(X[:300], y[:300])
    assert np.array_equal(again._fit.outputs(X), first._fit.outputs(X))


def test_what_is_given_is_obeyed():
    model = classifier(X, y, strength=7, sharpness=0.25, max_depth=3, min_samples_leaf=40)
    assert (model.strength_, model.sharpness_) == (7, 0.25)
    assert model[0].get_depth() == 3 and model[0].tree_.n_node_samples.min() >= 40
    mixture = classifier(X, y, mixture={"best_many": 3}).mixture_
    assert {kind: weight for kind, weight in mixture.items() if weight} == {"best_many": 3}
    stumps = sf.SteadyForestClassifier(100, max_features=1, max_depth=1, random_state=0).fit(
        X, X[:, 0] > 0
    )
    assert np.mean([tree.tree_.feature[0] == 0 for tree in stumps]) < 0.25


def test_each_tree_draws_its_kind_on_its_own():
    x = np.arange(50.0)[:, None]
    given = {"mixture": {"best_few": 1, "random_few": 3}, "strength": 1, "max_samples": 1.0}
    model = sf.SteadyForestRegressor(800, max_depth=1, random_state=0, **given).fit(x, x[:, 0] > 9)
    best = np.array([tree.tree_.threshold[0] == 9.5 for tree in model])
    assert best.mean() == pytest.approx(0.25, abs=0.05)
    assert abs(np.corrcoef(best[1:], best[:-1])[0, 1]) < 0.1


def test_the_mixture_follows_the_data():
    rows = np.random.default_rng(0).normal(size=(1500, 16))
    ring = classifier(rows, np.square(rows).sum(axis=1) > 15.3).mixture_
    rule = classifier(rows, (rows[:, 0] > 0.3) & (rows[:, 1] < 0.5)).mixture_
    assert ring["random_few"] + ring["random_many"] > 0.55
    assert rule["best_many"] + rule["best_few"] > ring["best_many"] + ring["best_few"] + 0.2


def test_the_strength_follows_the_noise():
    clean, noisy = (regressor(*make_friedman1(800, noise=it, random_state=0)) for it in (0, 10))
    assert clean.strength_ < 10 < 25 < noisy.strength_


def test_the_choice_moves_little_when_a_row_is_dropped():
    models = [classifier(np.delete(X, row, 0), np.delete(y, row)) for row in range(4)]
    assert np.ptp(np.log([model.strength_ for model in models])) < 0.35
    assert (
        np.ptp([[*model.mixture_.values(), model.sharpness_] for model in models], axis=0).max()
        < 0.12
    )


def test_noise_has_a_price(monkeypatch):
    usual = classifier(X, y).strength_
    monkeypatch.setattr(pilot, "_PRICE_OF_NOISE", 0)
    assert classifier(X, y).strength_ < 0.75 * usual


def test_a_weak_signal_is_not_sold_for_steadiness():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 4))
    values, new = rows[:, 0] * rows[:, 1] + rng.normal(0, 4, 3000), rng.normal(size=(3000, 4))
    assert regressor(rows, values).score(new, new[:, 0] * new[:, 1]) > 0.2


def test_a_small_table_gets_a_small_strength():
    assert classifier(X[:40], np.arange(40) % 2).strength_ < 4


def test_shrinkage_is_judged_as_it_will_be_once_stretched():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 8))
    model = regressor(rows, rows.sum(axis=1) + rng.normal(0, 3, 2000))
    assert model.strength_ > 30 and model.sharpness_ > 0.3


def test_weights_decide_which_rows_it_heeds():
    rng = np.random.default_rng(0)
    rows, is_noisy = rng.uniform(size=(1600, 2)), np.arange(1600) % 2 == 0
    rows[:, 1] = is_noisy
    values = np.where(is_noisy, rng.normal(size=1600), np.sin(30 * rows[:, 0]))
    for_clean, for_noisy = (
        regressor(rows, values, np.where(is_noisy, it, 1)) for it in (1e-3, 1e3)
    )
    assert for_clean.strength_ < 3 and for_noisy.strength_ > 20


def test_groups_are_held_out_whole():
    rng, groups = np.random.default_rng(0), np.arange(600) // 10
    rows = rng.normal(size=(60, 5))[groups] + rng.normal(0, 0.05, (600, 5))
    labels = rng.integers(2, size=60)[groups]
    grouped = sf.SteadyForestClassifier(100, oob_score=True, random_state=0).fit(
        rows, labels, groups=groups
    )
    assert grouped.oob_score_ < 0.65
    assert grouped.strength_ > 3 * clone(grouped).fit(rows, labels, groups=False).strength_


def test_a_large_tables_sample_keeps_groups_whole_and_enough_of_a_rare_class():
    def sample(labels, groups=None):
        dataset = read_dataset(
            np.zeros((30_000, 1)), labels, None, groups, task_type=sf.RandomForestClassifier._kind
        )
        return pilot.pilot_rows(dataset, make_grower(dataset, Settings("gini")).sampling)

    rows, groups = np.arange(30_000), np.random.default_rng(0).permutation(30_000) // 10
    assert set(np.unique(groups[sample(rows % 2, groups)], return_counts=True)[1]) == {10}
    assert len(set(groups[sample(rows % 2, groups // 30)] // 30)) == 50
    assert len(sample(rows % 2)) == 4000 and len(sample(rows % 100 == 0)) == 20_000


def test_detail_that_only_all_rows_show_is_kept(monkeypatch):
    monkeypatch.setattr(pilot, "_ENOUGH_ROWS", 200)
    strengths = []
    for rng in map(np.random.default_rng, range(4)):
        rows = rng.integers(20, size=(4000, 2))
        labels = rng.integers(2, size=(20, 20))[*rows.T]
        strengths.append([classifier(rows[:n], labels[:n]).strength_ for n in (4000, 200)])
    of_all, of_sample = np.mean(strengths, axis=0)
    assert of_all < 1.5 < 2.5 < of_sample


def test_an_extreme_target_is_not_spread_over_typical_rows():
    rows, values = make_friedman1(1200, random_state=0)
    values[0] = 1e9
    errors = regressor(rows[:600], values[:600]).predict(rows[600:]) - values[600:]
    assert np.median(np.abs(errors)) < 2.5


def test_values_without_noise_stay_all_but_exact():
    x = np.random.default_rng(0).uniform(size=(1000, 1))
    model = regressor(x, np.floor(4 * x[:, 0]))
    assert model.predict([[0.1], [0.4], [0.6], [0.9]]) == pytest.approx([0, 1, 2, 3], abs=0.002)


def test_classes_that_are_never_mistaken_get_no_smoothing():
    rows = np.arange(200)[:, None] % 2
    model = classifier(rows, rows[:, 0])
    assert model.strength_ == 0 and model.predict_proba([[0], [1]]).tolist() == [[1, 0], [0, 1]]


def test_sharpness_stays_modest_where_the_rows_say_little():
    assert classifier(X[:60], y[:60]).sharpness_ < 0.45


def test_the_sharpness_can_fall_between_those_tried():
    tried = sharpening._FOR_CLASSES
    between, costs = sharpening._refined(tried, np.square(tried - 0.52))
    assert between[costs.argmin()] == pytest.approx(0.52, abs=0.02)


def test_a_few_trees_forecast_the_loss_of_a_forest_of_any_mixture():
    rows, values = make_friedman1(1000, noise=1, random_state=0)
    dataset = read_dataset(rows, values, task_type=Regression)
    plain = make_grower(dataset, Settings("squared_error", max_samples=0.6))
    growers = [
        grower_of(AXIS_ALIGNED[kind], plain, "auto", None) for kind in ("best_many", "random_few")
    ]
    pilot_forest = PilotForest.of(dataset, growers, tree_streams(0, 0, 12), 2, 1)
    said = pilot_forest.moments(pilot_forest.oob_votes(np.array([0.0]))).costs(
        np.array([[0.3, 0.7]])
    )
    given = {"mixture": {"best_many": 3, "random_few": 7}, "strength": 1e-9, "sharpness": 0}
    forest = sf.SteadyForestRegressor(250, max_samples=0.6, oob_score=True, random_state=1, **given)
    assert np.exp(said.loss.item()) - 0.02 == pytest.approx(
        1 - forest.fit(rows, values).oob_score_, rel=0.08
    )


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("calibrate", [False, True])
def test_monotone_constraints_hold_after_refitting_and_shrinking(task, calibrate, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(500, 3)), columns=["up", "free", "down"])
    values = table["up"] + 0.4 * np.sin(14 * table["up"]) - table["down"] + rng.normal(0, 0.4, 500)
    table.loc[::9, "down"] = np.nan

    def worst_steps(constraints):
        model = getattr(sf, "SteadyForest" + task)(
            30, calibrate=calibrate, monotonic_cst=constraints, random_state=0
        )
        sf.save(model.fit(table, values > 0 if task == "Classifier" else values), tmp_path / "m")
        assert (
            sf.seed_noise(
                sf.load(tmp_path / "m"),
                table,
                model._fit.training.target.restore(model._fit.training.y),
                out_of_bag=True,
            ).score
            > 0.25
        )
        for column, sign in (("up", 1), ("down", -1)):
            lines = table.iloc[np.repeat(np.arange(30), 50)].assign(
                **{column: np.tile(np.linspace(0, 1, 50), 30)}
            )
            outputs = model._fit.outputs(model._fit.validate_input(lines))[:, -1]
            yield (sign * np.diff(outputs.reshape(30, 50))).min()

    assert min(worst_steps([1, 0, -1])) >= -1e-12 > max(worst_steps(None))
