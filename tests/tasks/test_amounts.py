"""Counts and amounts: their deviances, exposure, and what an actuary checks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

import steadyforest as sf
from steadyforest.tasks.amounts import Amounts
from steadyforest.tasks.metrics import metric_for
from steadyforest.tasks.scores import Predicted

KINDS = [sf.SteadyForestRegressor, sf.BoostedForestRegressor]
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def book(n_rows, seed=0, rate=0.15):
    """Return policies, their years, their true rate, and their targets by criterion."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["age", "power", "noise"])
    years, rates = rng.uniform(0.2, 1, n_rows), rate * np.exp(0.6 * (X["power"] - X["age"]))
    claims = rng.poisson(rates * years)
    targets = {"poisson": claims, "tweedie": rng.gamma(claims, 900)}
    targets["gamma"] = rng.gamma(2, 500 * rates * years)
    return X, pd.Series(years, name="years"), rates, pd.DataFrame(targets)


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    X, years, _, y = book(2500)
    return request.param(random_state=0).fit(X, y["poisson"], exposure=years)


@pytest.mark.parametrize("power", [1, 1.3, 1.5, 2])
def test_a_split_lowers_the_deviance_most(power):
    rng = np.random.default_rng(0)
    x, weights = np.arange(40.0)[:, None], rng.uniform(0.5, 2, 40)
    y = rng.gamma(0.7, 1 + x[:, 0] / 5)
    criterion = {1: "poisson", 2: "gamma"}.get(power, "tweedie")
    model = sf.SteadyForestRegressor(1, criterion=criterion, max_depth=1, max_samples=1.0)
    model.set_params(mixture={"best_many": 1}, strength=0, tweedie_power=np.clip(power, 1.1, 1.9))

    def deviance(cut):
        means = [np.average(y[it], weights=weights[it]) for it in (slice(cut), slice(cut, None))]
        outputs = np.repeat(means, [cut, 40 - cut])
        return mean_tweedie_deviance(y, outputs, sample_weight=weights, power=power)

    predicted = model.fit(x, y, weights, groups=False).predict(x)

    assert np.sum(predicted == predicted[0]) == min(range(1, 40), key=deviance)


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_scores_are_scikit_learns_and_influences_are_derivatives(power):
    rng = np.random.default_rng(1)
    outputs, weights = rng.gamma(2, size=(50, 1)).round(1) + 0.1, rng.uniform(0.2, 2, 50)
    y = rng.gamma(1, outputs[:, 0]) * (rng.random(50) < 0.6 if power < 2 else 1)
    target = Amounts(1, power=power)
    how = {"sample_weight": weights, "power": power}
    pairs = np.outer(weights * y, weights) * np.sign(outputs - outputs.T)
    expected = {
        "deviance_explained": d2_tweedie_score(y, outputs[:, 0], **how),
        "mean_deviance": mean_tweedie_deviance(y, outputs[:, 0], **how),
        "gini": pairs.sum() / (weights @ y) / weights.sum(),
        "actual_over_expected": (weights @ y) / (weights @ outputs[:, 0]),
    }
    for name, value in expected.items():
        metric = metric_for(target, name)
        found = metric.estimate(Predicted(target, y, outputs, weights))
        nudged = metric.of(y, outputs, weights * (1 + 1e-6 * (np.arange(50) == 7)))
        assert found.value == pytest.approx(value)
        assert found.influence[7] == pytest.approx((nudged - value) / 1e-6, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", POWERS)
def test_the_loss_is_chosen_and_most_of_the_truth_is_learned(kind, criterion):
    (X, years, _, y), (new, later_years, rates, later) = book(2500), book(10_000, 1)
    y, later = y[criterion], later[criterion] / later_years
    model = kind(20, random_state=0).fit(X, y, exposure=years)

    def explained(predictions):
        how = {"sample_weight": later_years, "power": POWERS[criterion]}
        return d2_tweedie_score(later, predictions, **how)

    truth = rates * np.average(later, weights=later_years) / np.average(rates, weights=later_years)
    assert model.criterion_ == criterion
    assert model.predict(new).min() > 0
    assert model.predict(X) @ years == pytest.approx(y.sum(), rel=1e-6)
    assert explained(model.predict(new)) > 0.7 * explained(truth)


@pytest.mark.parametrize("kind", KINDS)
def test_pure_chance_is_predicted_by_the_mean_and_scores_nothing(kind):
    X, _, _, y = book(3000, rate=0.03)
    model = kind(random_state=0).fit(X, y["tweedie"].to_numpy()[::-1])
    assert model.criterion_ == "tweedie"
    assert model.predict(X).std() < 0.35 * y["tweedie"].mean()
    for row in sf.evaluate(model).metrics.loc[["deviance_explained", "gini"]].itertuples():
        assert row.low < 0 < row.high


def test_zeros_that_the_columns_explain_keep_the_squared_error():
    X = book(400)[0]
    model = sf.SteadyForestRegressor(5).fit(X, X["age"].clip(0) ** 2)
    assert model.criterion_ == "squared_error"


def test_lift_and_segments_set_actual_beside_expected(fitted):
    X, years, _, y = book(4000, 2)
    found = sf.evaluate(fitted, X, y["poisson"], by=X["age"] > 0, exposure=years)
    expected, old = fitted.predict(X) * years, X["age"] > 0
    row = found.metrics.loc[True, "actual_over_expected"]
    assert row["value"] == pytest.approx(y["poisson"][old].sum() / expected[old].sum())
    assert row["low"] < row["value"] < row["high"]
    assert 0 < row["seed_sd"] < row["sampling_se"]
    assert found.lift["rows"].sum() == 4000
    assert found.lift["predicted"].is_monotonic_increasing
    assert found.lift["lift"].mean() == pytest.approx(1, abs=0.01)
    assert found.lift["lift"].iloc[-1] > 2
    assert sf.importance(fitted).index[-1] == "noise"


def test_the_factors_of_all_reasons_multiply_to_the_prediction(fitted):
    X = book(20, 3)[0]
    found = sf.reasons(fitted, X, top=3)
    bases = fitted.predict(X) / found["factor"].groupby(level=0).prod()
    assert bases.to_numpy() == pytest.approx(bases[0])
    assert found["effect"].iloc[0] == f"× {found['factor'].iloc[0]:.3g}"


def test_it_is_saved_exported_and_updated(fitted, tmp_path):
    import onnxruntime

    X, years, _, y = (
        pd.concat(it, ignore_index=True) for it in zip(book(2500), book(300, 4), strict=True)
    )
    sf.save(fitted, tmp_path / "m.sf")
    loaded, predicted = sf.load(tmp_path / "m.sf"), fitted.predict(X)
    session = onnxruntime.InferenceSession(sf.to_onnx(loaded).SerializeToString())

    assert (loaded.predict(X) == predicted).all()
    assert session.run(None, {"X": X.to_numpy()})[0].ravel() == pytest.approx(predicted)
    if isinstance(fitted, sf.SteadyForestRegressor):
        assert sf.to_sklearn(loaded).predict(X) == pytest.approx(predicted)
    with pytest.raises(ValueError, match="with exposure"):
        sf.update(loaded, X, y["poisson"])
    with pytest.raises(ValueError, match="one unit of 'years'"):
        sf.evaluate(loaded, X[2500:], y["poisson"][2500:])
    updated = sf.update(loaded, X, y["poisson"], 0.08, exposure=years)
    change = np.sqrt(np.mean((updated.predict(X) - predicted) ** 2)) / predicted.mean()
    assert updated.criterion_ == "poisson"
    assert 0 < change < 0.12
    X, years, _, y = book(500, 5)
    compared = sf.compare(loaded, updated, X, y["poisson"], exposure=years)
    assert "deviance_explained" in compared.metrics.index


@pytest.mark.parametrize(
    ("criterion", "column", "value", "said"),
    [
        ("auto", "y", -1, "0 or more, but 'claims' has -1 at index 7"),
        ("gamma", "y", 0, "above 0, but 'claims' has 0 at index 7"),
        ("auto", "years", 0, "exposure above 0, but 'years' has 0 at index 7"),
        ("auto", "years", np.nan, "'years' has nothing at index 7"),
        ("auto", "years", -2, "'years' has -2 at index 7"),
    ],
)
def test_a_bad_value_is_refused_with_its_column_and_row(criterion, column, value, said):
    X, years, _, y = book(50)
    given = {"y": (y["poisson"] + 1.0).rename("claims"), "years": years}
    given[column][7] = value
    with pytest.raises(ValueError, match=said):
        sf.SteadyForestRegressor(criterion=criterion).fit(X, given["y"], exposure=given["years"])


def test_a_row_without_exposure_or_claims_changes_nothing():
    X, years, _, y = book(400)
    years[years.index[y["poisson"] == 0][:9]] = 0
    kept, model = years > 0, sf.SteadyForestRegressor(10, random_state=0)
    whole = model.fit(X, y["poisson"], exposure=years).predict(X)
    assert (whole == model.fit(X[kept], y["poisson"][kept], exposure=years[kept]).predict(X)).all()


def test_the_command_says_its_loss_and_remembers_the_exposure(cli):
    for name, seed in ("book", 0), ("new", 1):
        X, years, _, y = book(700, seed)
        X.assign(years=years, claims=y["poisson"]).to_csv(f"{name}.csv", index=False)
    printed = cli("fit book.csv --exposure years --trees 20 --model m --report r.html")
    scored = json.loads(cli("evaluate m new.csv --json").out)
    cli("predict m new.csv --exposure years --interval 0.9 --out p.csv")
    rows = pd.read_csv("p.csv")

    assert "Poisson deviance" in printed.out
    assert "Actual / expected" in Path("r.html").read_text()
    assert (scored["leading_metric"], scored["metric"]) == ("deviance_explained", "r2")
    ratio = scored["metrics"]["actual_over_expected"]["value"]
    assert ratio == pytest.approx(y["poisson"].sum() / rows["total"].sum())
    covered = y["poisson"].between(rows["lower"], rows["upper"]).mean()
    assert scored["intervals"][2]["covered"] == pytest.approx(covered)
    X.assign(years=years.mask(years.index == 4), claims=y["poisson"]).to_csv("gap.csv", index=False)
    assert "'years' has nothing in row 5 below" in cli("fit gap.csv --exposure years", 2).err


def test_a_poisson_metric_takes_a_target_with_a_zero(cli):
    X = book(200)[0]
    X.assign(count=np.arange(200) % 40).to_csv("counts.csv", index=False)
    found = json.loads(
        cli("fit counts.csv --trees 9 --metric neg_mean_poisson_deviance --json").out
    )
    assert found["score"] < 0


def test_the_score_of_a_model_with_exposure_needs_exposure():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(600, 2)), rng.uniform(0.1, 1, 600)
    y = rng.poisson(years * np.exp(X[:, 0]))
    model = sf.SteadyForestRegressor(20, random_state=0).fit(X[:400], y[:400], exposure=years[:400])
    expected = sf.evaluate(model, X[400:], y[400:], exposure=years[400:]).metrics.loc["r2", "value"]
    assert model.score(X[400:], y[400:], exposure=years[400:]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="Give these rows' exposure"):
        model.score(X[400:], y[400:])
