"""The methods that the command line audits by name."""

import re
from typing import Any

from steadyforest.estimators.bagging import BaggingClassifier, BaggingRegressor
from steadyforest.estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from steadyforest.estimators.forests import RandomForestClassifier, RandomForestRegressor
from steadyforest.estimators.oblique import ObliqueForestClassifier, ObliqueForestRegressor
from steadyforest.estimators.sarf import SARFClassifier, SARFRegressor
from steadyforest.estimators.steady import SteadyForestClassifier, SteadyForestRegressor

_NAME = re.compile(r"bagging|forest|breiman|extra|steady|oblique|sarf([1-9][0-9]*)?")


def paper_methods(n_trees: int = 30) -> list[str]:
    """Return the SARF paper's seven methods, less those that have more streams than trees."""
    return ["bagging", "forest", *(f"sarf{n}" for n in (2, 6, 10, 15, 30) if n <= n_trees)]


def is_method(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def named_method(name: str, n_trees: int, generator: str, classifying: bool) -> Any:
    """Return the estimator that `name` stands for. Those of the paper have its settings."""
    if not is_method(name):
        raise ValueError(
            f"There is no method {name!r}. Choose from bagging, forest, breiman, extra, steady, "
            "oblique, sarf (a stream for each tree) and sarf with a number of streams, "
            "such as sarf6."
        )
    if name == "steady":
        return (SteadyForestClassifier if classifying else SteadyForestRegressor)(n_trees)
    if name == "oblique":
        return (ObliqueForestClassifier if classifying else ObliqueForestRegressor)(n_trees)
    if name == "extra":
        return (ExtraTreesClassifier if classifying else ExtraTreesRegressor)(n_trees)
    if name == "breiman":
        return (RandomForestClassifier if classifying else RandomForestRegressor)(n_trees)
    if name == "bagging" and classifying:
        c45: dict[str, Any] = {"criterion": "gain_ratio", "confidence_factor": 0.25}
        return BaggingClassifier(n_estimators=n_trees, min_samples_leaf=2, **c45)
    if name == "bagging":
        return BaggingRegressor(n_estimators=n_trees, min_samples_leaf=2)
    n_streams = 1 if name == "forest" else int(name.removeprefix("sarf") or n_trees)
    if n_streams > n_trees:
        raise ValueError(f"{name} needs at least {n_streams} trees, but there are {n_trees}.")
    sarf = SARFClassifier if classifying else SARFRegressor
    return sarf(n_trees, n_streams=n_streams, generator=generator)
