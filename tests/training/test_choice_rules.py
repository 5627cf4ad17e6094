"""Rules of the pilot and of sharpening that are too fine to show in a forest's accuracy."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1

import steadyforest as sf
from steadyforest.data.dataset import read_dataset
from steadyforest.model.bags import tree_streams
from steadyforest.tasks.classification import Classification
from steadyforest.training import pilot
from steadyforest.training import sharpness as sharpening
from steadyforest.training.settings import Settings, make_grower

FRIEDMAN = make_friedman1(400, noise=3, random_state=0)
ONE_KIND = {"mixture": {"random_many": 1}}


def regressor(*data, **given):
    return sf.SteadyForestRegressor(2, random_state=0, **given).fit(*data)


def noisy_sum(n_rows, noise):
    rows = np.random.default_rng(0).normal(size=(n_rows, 4))
    return rows, rows.sum(axis=1) + np.random.default_rng(1).normal(0, noise, n_rows)


def pilot_on(n_rows, one_in=2):
    rows = np.random.default_rng(0).normal(size=(n_rows, 1))
    dataset = read_dataset(rows, np.arange(n_rows) % one_in == 0, task_type=Classification)
    grower = make_grower(dataset, Settings("gini", max_samples=0.6, max_depth=3))
    return pilot.grow_pilot(dataset, grower, 1)


def test_more_trees_judge_a_rare_outcome_and_fewer_judge_many_rows():
    many, usual, rare = (len(pilot_on(*it).bags.streams) for it in [(9000,), (300,), (300, 30)])
    assert 2 * many < usual < rare / 2


def test_the_pilots_trees_are_none_of_the_forests():
    assert not np.isin(pilot._streams(0, 36)[:, 0], tree_streams(0, 0, 2000)[:, 0]).any()


def test_a_near_tie_is_shared_and_strengths_are_averaged_by_ratio():
    assert pilot.softmin_weights(np.array([0.5, 0.501, 1]), 35) == pytest.approx(
        [1, 1, 0], abs=0.05
    )
    assert pilot._mean_strength(np.array([20.0, 500]), np.ones(2)) == pytest.approx(100, rel=0.1)


def test_few_rows_do_not_settle_on_one_kind():
    assert max(regressor(*make_friedman1(60, random_state=0)).mixture_.values()) < 0.85


def test_what_is_left_to_choose_is_chosen_for_what_is_given():
    tables = [make_friedman1(400, noise=3, random_state=seed) for seed in range(5)]
    light, heavy = (
        np.mean([regressor(*table, strength=it).mixture_["random_few"] for table in tables])
        for it in (0, 200)
    )
    assert heavy < 0.75 * light  # Shrinkage already does what the most random trees are for.
    best, random = (regressor(*FRIEDMAN, mixture={it: 1}) for it in ("best_many", "random_few"))
    assert best.strength_ != pytest.approx(random.strength_, rel=0.1)


def test_a_higher_price_of_noise_shrinks_more(monkeypatch):
    usual = regressor(*FRIEDMAN).strength_
    monkeypatch.setattr(pilot, "_PRICE_OF_NOISE", 1)
    assert regressor(*FRIEDMAN).strength_ > 1.5 * usual


def test_all_rows_correct_a_small_sample_either_way(monkeypatch):
    monkeypatch.setattr(pilot, "_ENOUGH_ROWS", 200)
    rows = np.random.default_rng(0).uniform(size=(3000, 2))
    fine, noise = np.sin(40 * rows).prod(axis=1), np.random.default_rng(1).normal(size=3000)
    assert regressor(rows, fine).strength_ < 2
    assert regressor(rows, rows[:, 0] + noise).strength_ > 150


def test_a_sample_of_nearly_all_rows_keeps_its_strength():
    pilot_forest = pilot_on(300)
    for sampled in (1, 400):
        assert pilot.strength_for_all_rows(pilot_forest, sampled, 0.99) == pytest.approx(
            sampled, rel=0.25
        )


def test_a_weak_signal_is_sharpened_at_little_price():
    assert regressor(*noisy_sum(1500, 6), strength=300, **ONE_KIND).sharpness_ > 0.13


def test_it_takes_many_rows_to_justify_much_sharpness():
    rows, values = noisy_sum(4000, 3)
    few, many = (regressor(rows[:n], values[:n], strength=n / 5, **ONE_KIND) for n in (100, 4000))
    assert few.sharpness_ < 0.33 and many.sharpness_ > 0.75


def test_a_sure_choice_of_sharpness_does_not_stick_to_one_that_was_tried(monkeypatch):
    monkeypatch.setattr(sharpening, "_CONFIDENCE", 1e6)
    chosen = regressor(*noisy_sum(1500, 3), strength=300, **ONE_KIND).sharpness_
    assert np.abs(sharpening._FOR_VALUES - chosen).min() > 0.02


def test_stretched_values_are_judged_within_the_targets_range_as_leaves_will_be():
    x = np.random.default_rng(0).uniform(size=(1000, 1))
    values = (x[:, 0] > 0.5) ^ (np.random.default_rng(1).random(1000) < 0.02)
    assert regressor(x, values, strength=300, mixture={"random_few": 1}).sharpness_ > 0.5


def test_sharpening_does_not_starve_a_class_of_one_row():
    X, y = make_classification(1500, 10, n_informative=4, flip_y=0.25, random_state=0)
    y[0] = 2
    model = sf.SteadyForestClassifier(30, strength=30, sharpness=1, random_state=0, **ONE_KIND)
    assert 0.5 < 300 * model.fit(X[:300], y[:300]).predict_proba(X[300:])[:, 2].mean() < 2


def test_few_rows_tilt_the_classes_less_than_many_would():
    def tilt(n_rows):
        pilot_forest = pilot_on(n_rows)
        votes, weights = np.array([[0.8, 0.2]]), np.ones(1)
        return sharpening._with_class_factors(votes, weights, pilot_forest, slice(0, 2), 0)[0][0, 0]

    assert tilt(2000) == pytest.approx(0.5, abs=0.01) and tilt(10) > 0.55
