"""Models that commit 6066b1c saved, and what they answered then. Neither is ever written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

KEPT = Path(__file__).parents[1] / "files/format2"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(n_rows, seed):
    """Return rows with every kind of column, and their targets by name."""
    rng = np.random.RandomState(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.rand(n_rows) < 0.1, np.nan, rng.randn(n_rows).round(2)),
            "code": [f"c{level}" for level in rng.randint(25, size=n_rows)],
            "age": rng.randint(90, size=n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.randint(99, size=n_rows), "D"),
            "grade": pd.Categorical.from_codes(rng.randint(3, size=n_rows), [*"cba"], ordered=True),
            "price": [f"{cents / 100:.2f}" for cents in rng.randint(100, 130, size=n_rows)],
            "id": rng.permutation(n_rows),
        }
    )
    amount = np.maximum(X["size"].fillna(2) + X["age"] / 40 + rng.randn(n_rows) / 2, 0).round(2)
    return X, {
        "amount": amount.rename("amount"),
        "two": pd.Series(np.where(amount > 1, "good", "bad"), name="label"),
        "three": np.digitize(amount, [0.5, 2]),
        "both": np.column_stack([amount, X["age"] / 9]),
        "times": pd.DataFrame({"event": rng.rand(n_rows) > 0.25, "time": np.exp(amount).round(1)}),
        "none": None,
    }


X, TARGETS = table(160, 2)
NEW = table(40, 3)[0]
NEW.loc[:4, "size"], NEW.loc[:4, "age"] = -4.0, 0  # where a calibrated amount is below 0

# A file is called ESTIMATOR-VARIANT-TARGET.sf.
CASES = sorted(path.stem for path in KEPT.glob("*.sf"))


def answers(case, model):
    """Return numbers that depend on all that the model holds."""
    y = TARGETS[case.rpartition("-")[2]]
    if isinstance(model, sf.ForestImputer):
        found = [model.transform(NEW)["size"], model.oob_errors_, model.n_iter_]
    elif isinstance(model, sf.UnsupervisedForest):
        found = [model.apply(NEW), model.labels_, model.embedding_, model.oob_score_]
    else:
        found = [model.apply(NEW), model.feature_importances_, model.predict(NEW)]
        found[-1] = found[-1] == "bad" if case.endswith("two") else found[-1]
    if hasattr(model, "predict_proba"):
        found += [model.predict_proba(NEW)]
    if hasattr(model, "oob_score_") and y is not None:
        found += [model.oob_score_]
    if hasattr(model, "estimators_") and y is not None:
        found += [sf.seed_noise(model, NEW).rows["seed_se"]]
    if hasattr(model, "estimators_") and y is not None and "dask" not in case:
        noise = sf.seed_noise(model, X, y, out_of_bag=True)
        found += [noise.score, noise.rows["seed_se"]]
    if isinstance(model, sf.QuantileForestRegressor):
        found += [model.predict(NEW, [0.1, 0.9]), model.predict_interval(NEW, 0.8)]
    if isinstance(model, sf.SurvivalForest):
        found += [model.predict_survival_function(NEW, [1, 5])]
    return np.concatenate([np.ravel(part) for part in found]).astype(float)


def test_there_is_a_file_for_each_estimator_of_that_release():
    assert len({type(sf.load(KEPT / f"{case}.sf")) for case in CASES}) == 18


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_opens_whole_and_can_be_saved_again(case, tmp_path):
    model = sf.load(KEPT / f"{case}.sf")
    sf.save(model, tmp_path / "again")

    with np.load(KEPT / "answers.npz") as then:
        released = pytest.approx(then[case], rel=1e-9, abs=1e-12, nan_ok=True)
    assert answers(case, model) == released
    assert answers(case, sf.load(tmp_path / "again")) == released


def test_the_records_of_a_model_are_kept():
    command, updated = (sf.load(KEPT / f"steady-{it}-two.sf") for it in ("command", "updated"))

    assert command.provenance_["command"].startswith("steadyforest fit rows.csv --target label")
    assert updated.update_["trees_replaced"] > 0
    assert sf.drift(updated, NEW.assign(age=NEW["age"] + 100)).loc["age", "drifted"]
