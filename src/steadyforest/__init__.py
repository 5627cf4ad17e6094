"""Fast random forests that measure their own seed noise, and cut it."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name and its module. They load on first use, so that `--help` is instant.
_HOMES: dict[str, str] = {
    "DecisionTreeClassifier": "estimators.trees",
    "DecisionTreeRegressor": "estimators.trees",
    "BaggingClassifier": "estimators.bagging",
    "BaggingRegressor": "estimators.bagging",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestRegressor": "estimators.forests",
    "SteadyForestClassifier": "estimators.steady",
    "SteadyForestRegressor": "estimators.steady",
    "seed_noise": "stability.seed_noise",
    "save": "files.models",
    "load": "files.models",
    "SARFClassifier": "estimators.sarf",
    "SARFRegressor": "estimators.sarf",
    "to_onnx": "export.onnx_model",
    "to_sklearn": "export.scikit_learn",
    "shap_values": "export.shapley",
    "read_table": "files.tables",
    "TableWarning": "files.options",
    "audit": "stability.audit",
    "profile": "stability.profile",
    "importance": "explain.importance",
    "partial_dependence": "explain.dependence",
    "tree_correlation": "explain.correlation",
    "tree_text": "explain.outline",
    "oob_curve": "explain.curve",
    "tune": "explain.tuning",
    "proximity": "explain.proximity",
    "outlier_scores": "explain.proximity",
    "UnsupervisedForest": "estimators.unsupervised",
    "ForestImputer": "estimators.imputer",
    "QuantileForestRegressor": "estimators.quantiles",
    "SurvivalForest": "estimators.survival",
}

__all__ = [*_HOMES, "plots"]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("steadyforest.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyforest' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"steadyforest.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
