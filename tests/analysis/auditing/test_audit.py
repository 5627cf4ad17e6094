import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

import steadyforest as sf

X, y = make_classification(61, 6, n_informative=3, n_classes=3, random_state=0)
X_VALUES, VALUES = make_regression(60, 4, noise=5, random_state=0)
TREE = {"tree": ExtraTreeClassifier()}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def test_summary_and_rows_equal_a_loop_over_seeds():
    labels = np.array(["b", "c", "a"])[y]
    runs = np.array(
        [
            cross_val_predict(ExtraTreeClassifier(random_state=r), X, labels, cv=FOLDS)
            for r in range(7)
        ]
    )
    scores = (runs == labels).mean(axis=1)
    kept = np.sort(scores)[1:-1]
    flips = np.mean([a != b for a, b in combinations(runs, 2)], axis=0)

    result = sf.audit(TREE, X, labels, n_seeds=7, cv=3, trim=1)

    assert result.summary.loc["tree"].to_dict() == pytest.approx(
        {
            "mean": kept.mean(),
            "sd": kept.std(ddof=1),
            "untrimmed_mean": scores.mean(),
            "untrimmed_sd": scores.std(ddof=1),
            "min": scores.min(),
            "max": scores.max(),
            "churn": flips.mean(),
        }
    )
    assert result.runs["score"].tolist() == pytest.approx(scores)
    rows = result.rows.sort_values("row")
    assert rows["flip_probability"].tolist() == pytest.approx(flips)
    assert rows["prediction"].tolist() == pd.DataFrame(runs).mode().iloc[0].tolist()
    worst = result.least_steady(3)["flip_probability"]
    assert worst.tolist() == pytest.approx(np.sort(flips)[:-4:-1])


def test_regression_with_another_scorer_equals_a_loop_over_seeds():
    trees = [ExtraTreeRegressor(random_state=r) for r in range(3)]
    options = {"cv": KFold(3), "scoring": "neg_mean_absolute_error"}
    scores = [cross_val_score(tree, X_VALUES, VALUES, **options).mean() for tree in trees]
    runs = [cross_val_predict(tree, X_VALUES, VALUES, cv=KFold(3)) for tree in trees]

    result = sf.audit(ExtraTreeRegressor(), X_VALUES, VALUES, n_seeds=3, **options)

    assert result.runs["score"].tolist() == pytest.approx(scores)
    rows = result.rows.sort_values("row")
    assert rows["seed_sd"].tolist() == pytest.approx(np.std(runs, axis=0, ddof=1))
    assert rows["prediction"].tolist() == pytest.approx(np.mean(runs, axis=0))
    assert np.isnan(result.summary.loc["ExtraTreeRegressor", "churn"])


def test_folds_stay_fixed_even_if_the_splitter_has_no_seed():
    both = {"a": Ridge(), "b": Ridge()}
    cv = RepeatedKFold(n_splits=2, n_repeats=2)

    result = sf.audit(both, X_VALUES, VALUES, n_seeds=3, cv=cv)

    assert result.runs["score"].nunique() == 1
    assert (result.summary[["sd", "prediction_sd"]] == 0).all(axis=None)
    assert len(result.rows) == 2 * len(VALUES)


def test_rows_tested_twice_flip_only_with_the_seed():
    cv = RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)
    majority = sf.audit(DummyClassifier(), X, y, n_seeds=2, cv=cv)
    assert majority.summary["churn"].item() == 0


def test_nested_seeds_are_set_and_the_estimator_is_left_alone():
    pipeline = make_pipeline(StandardScaler(), ExtraTreeClassifier(random_state=7))

    result = sf.audit({"piped": pipeline} | TREE, X, y, n_seeds=4, cv=2)

    assert result.summary.loc["piped", "churn"] > 0.1
    assert result.summary.loc["piped"].equals(result.summary.loc["tree"])
    assert pipeline[-1].random_state == 7
    assert not hasattr(pipeline[-1], "tree_")


def test_twins_inside_one_estimator_get_different_seeds():
    seen = []

    def note_seeds(model, X, y):
        seen.extend(tree.random_state for tree in model.estimators_)
        return 0.0

    twins = VotingClassifier([("a", ExtraTreeClassifier()), ("b", ExtraTreeClassifier())])
    sf.audit(twins, X, y, n_seeds=3, cv=2, scoring=note_seeds)

    assert len(set(seen)) == 6


class Unseeded(ClassifierMixin, BaseEstimator):
    """Scores 1 if it has trained on no value of the first column that it is tested on."""

    def fit(self, X, y):
        self.seen_ = X[:, 0].copy()
        X[:] = -1
        return self

    def predict(self, X):
        return np.where(np.isin(X[:, 0], self.seen_) | (self.seen_ < 0).any(), 0, 1)


def test_groups_stay_whole_and_a_fit_cannot_spoil_the_next():
    groups = np.arange(61) // 4
    with pytest.warns(UserWarning, match="no random_state"):
        result = sf.audit(Unseeded(), groups[:, None], np.ones(61), n_seeds=2, cv=3, groups=groups)
    assert result.summary["min"].item() == 1


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_tables_of_any_kind(form):
    result = sf.audit(TREE, form(X), pd.Series(y, index=y, dtype="category"), n_seeds=2, cv=2)
    assert len(result.rows) == len(y)
    assert result.summary["mean"].item() > 1 / 3


def test_several_outputs_agree_only_if_all_do():
    outputs = np.column_stack([y, X[:, 0] > 0])
    a, b = (
        cross_val_predict(ExtraTreeClassifier(random_state=r), X, outputs, cv=KFold(2))
        for r in range(2)
    )
    result = sf.audit(TREE, X, outputs, n_seeds=2, cv=KFold(2))
    assert result.summary["churn"].item() == pytest.approx((a != b).any(axis=1).mean())


def test_classes_smaller_than_the_number_of_folds():
    assert len(sf.audit(TREE, X[:8], np.arange(8) // 2, n_seeds=2, cv=3).rows) == 8


def test_several_data_sets_equal_each_alone_on_any_number_of_workers():
    methods = TREE | {"stump": ExtraTreeClassifier(max_depth=1)}
    sets = {"z": (X, y), "a": (X[:40], y[:40].astype(str))}

    together = sf.audit(methods, sets, n_seeds=5, cv=2, n_jobs=2)

    for name, data in sets.items():
        alone = sf.audit(methods, *data, n_seeds=5, cv=2)
        pd.testing.assert_frame_equal(together.summary.loc[name], alone.summary, check_exact=True)
        assert together.compare().by_data.loc[name].equals(alone.compare().by_data.loc["data"])
    document = json.loads(together.to_json("stump"))
    assert [row["sd"] for row in document["summary"]] == together.summary["sd"].tolist()
    assert [row["sd_ratio"] is None for row in document["summary"]] == [False, True] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_seeds": 1}, "at least 2 seeds"),
        ({"n_seeds": 10, "trim": 5}, "at least 12 seeds"),
        ({"trim": 0.05}, "number of runs"),
        ({"cv": 62}, r"rows \(61\)"),
        ({"cv": 4, "groups": y}, r"groups \(3\)"),
        ({"cv": [(np.arange(30), np.arange(30, 61))], "groups": y}, "both training and test"),
        ({"y": np.where(y, y, np.nan)}, "target is missing"),
        ({"y": None}, "Give X and y"),
        ({"y": y[1:]}, "inconsistent numbers"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"estimators": {}}, "by name"),
        ({"estimators": {"scaler": StandardScaler()}}, "'scaler' is not"),
        ({"estimators": TREE | {"ridge": Ridge()}}, "Audit them apart"),
        ({"estimators": {"bad": ExtraTreeClassifier(max_depth=-1)}}, "'bad' failed on fold 1"),
        ({"estimators": Ridge(), "cv": LeaveOneOut()}, "fewer folds"),
    ],
)
@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        sf.audit(**{"estimators": TREE, "X": X, "y": y, "n_seeds": 2, "cv": 2} | change)
