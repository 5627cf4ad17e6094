"""The default parameters of the steady and oblique forests."""

from typing import Any

from steadyforest.growing.stopping import MOST_TREES

TOLERANCE, BAG_SHARE = 0.01, 0.8
_SHARED = {
    "n_estimators": "auto",
    "tolerance": TOLERANCE,
    "max_estimators": MOST_TREES,
    "max_time": None,
    "mixture": "auto",
    "strength": "auto",
    "sharpness": "auto",
    "max_depth": None,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0.0,
    "max_features": "auto",
    "max_leaf_nodes": None,
    "max_samples": BAG_SHARE,
    "max_bins": 256,
    "monotonic_cst": None,
    "categorical_features": None,
    "keep_features": None,
    "oob_score": False,
    "n_jobs": None,
    "random_state": None,
    "verbose": 0,
    "warm_start": False,
}
_BY_TASK: dict[str, dict[str, Any]] = {
    "Classifier": {"criterion": "gini", "class_weight": None, "threshold": None, "pos_label": None},
    "Regressor": {"criterion": "squared_error", "tolerance": "auto"},
}
# The estimators' defaults, for the command line: importing scikit-learn takes longer than fitting
# a small table.
DEFAULTS = {
    f"{method}Forest{task}": _SHARED | own | {"calibrate": True if method == "Oblique" else "auto"}
    for method in ("Steady", "Oblique")
    for task, own in _BY_TASK.items()
}
