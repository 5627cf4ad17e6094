"""The boosted forest, on tables whose truth is known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1

import steadyforest as sf

pytestmark = [
    pytest.mark.xdist_group("boosted"),
    pytest.mark.filterwarnings("ignore:.*(has shifted|Each reason is for)"),
]
TASKS = ["amount", "two", "three"]


def table(n_rows, task="amount", seed=0):
    values, y = make_friedman1(n_rows, 6, noise=1.0, random_state=seed)
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(values, columns=list("abcdef")).assign(kind=rng.choice(list("pqrs"), n_rows))
    y += 3 * (X["kind"] == "q").to_numpy()
    X.loc[::13, "d"] = np.nan
    cuts = {"two": [15], "three": [13, 17]}.get(task)
    return X, y if cuts is None else np.array(["low", "high", "top"])[np.digitize(y, cuts)]


def boosted(task, **given):
    kind = sf.BoostedForestRegressor if task == "amount" else sf.BoostedForestClassifier
    return kind(**{"n_members": 24, "random_state": 0} | given)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.fixture(scope="module", params=TASKS)
def fitted(request):
    X, y = table(600, request.param)
    return boosted(request.param).fit(X, y), X, y, *table(3000, request.param, 1)


def test_it_beats_the_steady_forest_on_a_smooth_sum(fitted):
    model, X, y, new, truth = fitted
    steady = getattr(sf, type(model).__name__.replace("Boosted", "Steady"))(200, random_state=0)
    assert model.boosting_["n_rounds"] > 10
    assert 1 - model.score(new, truth) < 0.9 * (1 - steady.fit(X, y).score(new, truth))


def test_the_out_of_bag_score_is_that_on_new_rows(fitted):
    model, _, _, new, truth = fitted
    noise = sf.seed_noise(model)
    assert abs(noise.score - model.score(new, truth)) < 2.5 * noise.sampling_se
    assert "24 members" in repr(noise)


def test_threads_change_no_bit_and_seeds_do(fitted):
    model, X, y, new, _ = fitted
    same, other = (clone(model).set_params(**it) for it in ({"n_jobs": 3}, {"random_state": 1}))
    np.testing.assert_array_equal(outputs(same.fit(X, y), new), outputs(model, new))
    assert not np.array_equal(outputs(other.fit(X, y), new), outputs(model, new))
    assert other.boosting_ == model.boosting_


def test_a_warm_start_ends_where_one_fit_does(fitted):
    model, X, y, new, _ = fitted
    grown = clone(model).set_params(n_members=9, warm_start=True).fit(X, y)
    grown.set_params(n_members=24).fit(X, y)
    np.testing.assert_allclose(outputs(grown, new), outputs(model, new), atol=1e-9)


def test_a_file_gives_the_same_answers(fitted, tmp_path):
    model, X, y, new, _ = fitted
    sf.save(model, tmp_path / "m.sf")
    loaded = sf.load(tmp_path / "m.sf")
    np.testing.assert_array_equal(outputs(loaded, new), outputs(model, new))
    assert loaded.boosting_ == model.boosting_
    assert sf.seed_noise(loaded, X, y).score == sf.seed_noise(model).score


def test_shap_values_add_up_and_noise_is_seldom_a_reason(fitted):
    model, _, _, new, _ = fitted
    found = sf.shap_values(model, new[:20])
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, outputs(model, new[:20]), atol=1e-8)
    assert (sf.reasons(model, new[:100], top=1)["column"] == "f").mean() < 0.05


@pytest.mark.parametrize("conditional", [False, True])
def test_the_column_of_noise_ranks_last(fitted, conditional):
    ranked = sf.importance(fitted[0], conditional=conditional)
    assert ranked.index[-1] == "f"
    assert (ranked["seed_se"] > 0).all()


def test_one_row_is_predicted_as_in_a_batch(fitted):
    model, _, _, new, _ = fitted
    np.testing.assert_array_equal(outputs(model, new[7:8])[0], outputs(model, new)[7])


def test_an_update_keeps_to_its_budget(fitted):
    model, X, y, new, truth = fitted
    rows = pd.concat([X, new[:200]], ignore_index=True), np.append(y, truth[:200])
    updated = sf.update(model, *rows, max_churn=0.03)
    assert 0 < updated.update_["trees_replaced"] <= updated.n_members_ == 24
    before, after = model.predict(new[200:]), updated.predict(new[200:])
    change = np.std(after - before) / y.std() if y.dtype == float else (after != before).mean()
    assert 0 < change < 0.04


def test_the_command_line_boosts_unless_trees_are_counted(cli, tmp_path):
    X, y = table(400, "two")
    X.assign(target=y).to_csv("rows.csv", index=False)
    assert "BoostedForestClassifier" in cli("fit rows.csv --tolerance 0.05 --report r.html").out
    page = (tmp_path / "r.html").read_text()
    assert "Error as members are added" in page
    assert "gradient-boosted" in page
    assert "SteadyForestClassifier, 30 trees" in cli("fit rows.csv --trees 30").out
    assert "30 members" in cli("fit rows.csv --method boosted --trees 30").out


@pytest.mark.parametrize(
    "act",
    [
        lambda model, X: sf.proximity(model, X[:5]),
        lambda model, X: sf.to_sklearn(model),
        lambda model, X: sf.tree_correlation(model, X, X["a"] > 0.5),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(fitted, act):
    with pytest.raises((ValueError, TypeError), match=r"[Bb]oosted"):
        act(*fitted[:2])


@pytest.mark.parametrize("task", ["amount", "two"])
def test_seed_noise_is_that_of_refits(task):
    (X, y), (new, _) = table(400, task), table(3000, task, 1)
    models = [boosted(task, random_state=seed).fit(X, y) for seed in range(8)]
    found = np.array([outputs(it, new).reshape(len(new), -1)[:, 0] for it in models])
    noises = [sf.seed_noise(it, new) for it in models]
    forecast = np.sqrt(np.mean([np.square(it.rows["seed_se"]) for it in noises]))
    assert forecast == pytest.approx(np.sqrt(found.var(axis=0, ddof=1).mean()), rel=0.15)
    if task == "two":
        labels = found > 0.5
        churn = np.mean([(labels[i] != labels[j]).mean() for i in range(8) for j in range(i)])
        assert np.mean([it.churn for it in noises]) == pytest.approx(churn, rel=0.2)


def test_pure_noise_shows_no_skill():
    rng, scores = np.random.default_rng(0), []
    for _ in range(8):
        X, y = rng.normal(size=(200, 10)), rng.normal(size=200)
        scores.append(sf.seed_noise(boosted("amount").fit(X, y)).score)
    assert -0.04 < np.mean(scores) < 0.01


@pytest.mark.parametrize("task", ["amount", "two"])
def test_a_constraint_holds_everywhere(task):
    X, y = table(500)
    model = boosted(task, n_members=6, monotonic_cst={"c": 1, "f": -1})
    model.fit(X, y if task == "amount" else y > 15)
    for column, sign in (("c", 1), ("f", -1)):
        curves = [outputs(model, X[:60].assign(**{column: it})) for it in np.linspace(0, 1, 25)]
        steps = np.diff(np.reshape(curves, (25, 60, -1))[..., -1], axis=0)
        assert (sign * steps).min() >= -1e-12


def test_weights_decide_between_rows_that_disagree():
    X, y = table(600)
    is_heavy = np.arange(600) % 2 == 0
    model = boosted("amount").fit(X, y + 10 * is_heavy, sample_weight=1 + 8 * is_heavy)
    new, truth = table(1000, seed=1)
    assert np.mean(model.predict(new) - truth) == pytest.approx(9, abs=0.5)


def test_people_who_repeat_do_not_flatter_the_score():
    rng = np.random.default_rng(0)
    person = np.arange(150).repeat(6)
    X = rng.normal(size=(150, 5))[person] + rng.normal(0, 0.01, (900, 5))
    model = boosted("amount").fit(X, rng.normal(size=150)[person], groups=person)
    assert sf.seed_noise(model).score < 0.05


def test_it_grows_until_the_tolerance_or_the_time_is_met():
    X, y = table(500, "two")
    loose, tight = (boosted("two", n_members="auto", tolerance=it) for it in (0.03, 0.008))
    assert 20 <= loose.fit(X, y).n_members_ < tight.fit(X, y).n_members_
    assert sf.seed_noise(tight, table(3000, seed=1)[0]).churn < 0.012
    with pytest.warns(UserWarning, match="time budget"):
        hurried = boosted("two", n_members="auto", tolerance=1e-4, max_time=0.01).fit(X, y)
    assert hurried.n_members_ < tight.n_members_


def test_several_outputs_get_the_steady_forest():
    X, y = table(200)
    models = boosted("amount", n_members=30), sf.SteadyForestRegressor(30, random_state=0)
    first, second = (it.fit(X, np.c_[y, -y]).predict(X) for it in models)
    assert models[0].boosting_ is None
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("extreme", [1e3, 1e9])
def test_one_extreme_target_spares_the_other_rows(extreme):
    (X, y), (new, truth) = table(600), table(500, seed=1)
    y[0] = extreme
    model = boosted("amount", n_members="auto", max_estimators=100)
    with warnings.catch_warnings(action="ignore"):
        assert np.median(np.abs(model.fit(X, y).predict(new) - truth)) < 2.5


def test_calibration_that_cannot_be_done_is_refused():
    with pytest.raises(ValueError, match="calibrate"):
        boosted("amount", n_members=2, max_samples=1.0, calibrate=True).fit(*table(200))


def test_text_that_looks_the_same_gives_the_same_model():
    rng = np.random.default_rng(0)
    words = ["café", "cafard", "caché", "cage", "cadeau", "été", "étage"]
    X = pd.DataFrame({"note": [" ".join(rng.choice(words, 4)) for _ in range(150)]})
    y = 3 * X["note"].str.contains("café") + rng.normal(size=150)
    other = X.assign(note=X["note"].str.normalize("NFD").str.replace(" ", "\xa0"))
    first, second = (boosted("amount", n_members=3).fit(it, y).predict(X) for it in (X, other))
    np.testing.assert_array_equal(first, second)


def test_plain_trees_keep_the_detail_that_only_a_large_table_shows():
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 2))
    y = rng.random((70, 70))[tuple((X * 70).astype(int).T)] < 0.5
    boosted = sf.BoostedForestClassifier(2, random_state=0).fit(X, y)
    steady = sf.SteadyForestClassifier(2, random_state=0).fit(X, y)
    assert boosted.boosting_["strength"] < 2 * steady.strength_ + 1
