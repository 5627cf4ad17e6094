"""Seeded fits of every estimator, on tables that take the different paths through a fit."""

import numpy as np
import pandas as pd

import steadyforest as sf

_rng, _N = np.random.RandomState(1), 120
X = pd.DataFrame(
    {
        "size": np.where(_rng.rand(_N) < 0.1, np.nan, _rng.randn(_N).round(2)),
        "code": [f"c{level}" for level in _rng.randint(6, size=_N)],
        "age": _rng.randint(90, size=_N),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.randint(99, size=_N), "D"),
    }
)
AMOUNT = (X["size"].fillna(2) + X["age"] / 40 + _rng.randn(_N) / 2).round(2).rename("amount")
TWO = pd.Series(np.where(AMOUNT > 1, "yes", "no"), name="label")
THREE = np.digitize(AMOUNT, [0.5, 2])
BOTH = np.column_stack([THREE, AMOUNT > 1])
TIMES = pd.DataFrame({"event": np.arange(_N) % 4 > 0, "time": np.exp(AMOUNT).round(1)})
WEIGHTS = _rng.randint(4, size=_N) / 2
OOB, UP = {"oob_score": True}, {"monotonic_cst": {"age": 1}}
AUTO = {"n_estimators": "auto", "tolerance": 0.05}
STUMP = sf.DecisionTreeClassifier(max_depth=2)

# Name: estimator, parameters, y and weights.
CASES = {
    "tree": ("DecisionTreeClassifier", {"criterion": "entropy", "max_features": 2}, THREE, None),
    "tree-pruned": ("DecisionTreeRegressor", {"ccp_alpha": 0.01}, AMOUNT, WEIGHTS),
    "bagging-template": ("BaggingClassifier", {"estimator": STUMP} | OOB, TWO, None),
    "bagging-columns": ("BaggingRegressor", {"max_features": 0.5}, AMOUNT, None),
    "forest-outputs": ("RandomForestClassifier", OOB, BOTH, None),
    "forest-balanced": ("RandomForestClassifier", {"class_weight": "balanced"} | UP, TWO, None),
    "forest-weighted": ("RandomForestRegressor", {"min_samples_leaf": 5} | OOB, AMOUNT, WEIGHTS),
    "forest-settled": ("RandomForestClassifier", {"n_estimators": "settled"} | OOB, THREE, None),
    "sarf": ("SARFClassifier", {"n_streams": 4}, THREE, None),
    "sarf-varied": ("SARFRegressor", {"generator": "varied-lcg"}, AMOUNT, None),
    "steady-auto": ("SteadyForestClassifier", AUTO | OOB, TWO, None),
    "steady-strong": ("SteadyForestClassifier", {"strength": 12}, THREE, None),
    "steady-values": ("SteadyForestRegressor", OOB, AMOUNT, None),
    "quantile": ("QuantileForestRegressor", {"min_samples_leaf": 5} | OOB, AMOUNT, WEIGHTS),
    "survival": ("SurvivalForest", OOB, TIMES, None),
    "unsupervised": ("UnsupervisedForest", {}, None, None),
    "imputer": ("ForestImputer", {"max_iter": 2}, None, None),
}


def fitted(case):
    name, parameters, y, weights = CASES[case]
    size = {} if name.startswith("DecisionTree") else {"n_estimators": 20}
    model = getattr(sf, name)(random_state=3, **size | parameters)
    return model.fit(X) if y is None else model.fit(X, y, weights)


def answers(case, model):
    """Return numbers that depend on all that the model holds."""
    _, parameters, y, _ = CASES[case]
    if case == "imputer":
        found = [model.transform(X)["size"], model.oob_errors_, model.n_iter_]
    elif case == "unsupervised":
        found = [model.apply(X), model.labels_, np.abs(model.embedding_), model.oob_score_]
    else:
        found = [*getattr(model, "predict_proba", model.predict)(X), model.feature_importances_]
    if "oob_score" in parameters:
        outputs = getattr(model, "oob_decision_function_", None)
        found += [model.oob_score_, *(model.oob_prediction_ if outputs is None else outputs)]
    if isinstance(parameters.get("n_estimators"), str):
        found += [model.converged_, model.n_estimators_]
    if case.startswith("steady"):
        noise = sf.seed_noise(model, X, y, out_of_bag=True)
        found += [model.strength_, noise.score, noise.rows["seed_se"]]
        found += [sf.importance(model, X, y)["importance"]]
    if case == "quantile":
        found += [model.predict(X, [0.1, 0.9]), model.predict_interval(X, 0.8)]
    if case == "survival":
        found += [model.predict_survival_function(X, [1, 5])]
    return np.concatenate([np.ravel(part) for part in found]).astype(float)
