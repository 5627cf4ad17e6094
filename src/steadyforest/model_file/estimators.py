"""Taking an estimator apart for a model file, and putting it together again."""

from inspect import isfunction, signature
from typing import Any, NamedTuple

import numpy as np

import steadyforest
from steadyforest._checks import changed_parameters, notify
from steadyforest.evaluation.access import HoldsFit, fit_of, hold
from steadyforest.forest.fitted import Fit, FittedForest
from steadyforest.model_file import states
from steadyforest.model_file.checks import require
from steadyforest.model_file.container import refuse_unknown

# By tag, which is kept for ever: the public name, and how its fitted state is written.
ESTIMATORS = {
    "tree-classifier": ("DecisionTreeClassifier", states.TREE),
    "tree-regressor": ("DecisionTreeRegressor", states.TREE),
    "bagging-classifier": ("BaggingClassifier", states.FOREST),
    "bagging-regressor": ("BaggingRegressor", states.FOREST),
    "forest-classifier": ("RandomForestClassifier", states.FOREST),
    "forest-regressor": ("RandomForestRegressor", states.FOREST),
    "extra-classifier": ("ExtraTreesClassifier", states.FOREST),
    "extra-regressor": ("ExtraTreesRegressor", states.FOREST),
    "oblique-classifier": ("ObliqueForestClassifier", states.FOREST),
    "oblique-regressor": ("ObliqueForestRegressor", states.FOREST),
    "sarf-classifier": ("SARFClassifier", states.FOREST),
    "sarf-regressor": ("SARFRegressor", states.FOREST),
    "steady-classifier": ("SteadyForestClassifier", states.FOREST),
    "steady-regressor": ("SteadyForestRegressor", states.FOREST),
    "quantile-regressor": ("QuantileForestRegressor", states.QUANTILES),
    "survival-forest": ("SurvivalForest", states.SURVIVAL),
    "unsupervised-forest": ("UnsupervisedForest", states.CLUSTERING),
    "imputer": ("ForestImputer", states.IMPUTER),
}
_TAGS = {name: tag for tag, (name, _) in ESTIMATORS.items()}
_NOT_SAVED = ("_fit", "_metadata_request")


class Parts(NamedTuple):
    """An estimator as plain data, which can be saved without importing scikit-learn."""

    name: str
    parameters: dict[str, Any]
    fit: Fit | None  # None for a tree that only lends its parameters to a bagging
    added: dict[str, Any] | None = None  # attributes that the user or scikit-learn set on it

    def written(self) -> tuple[str, dict[str, Any]]:
        """Return the tag, and what stands under it."""
        tag = _TAGS[self.name]
        state = ESTIMATORS[tag][1].write(self.fit) if self.fit else {}
        return tag, {"parameters": self.parameters, "state": (self.added or {}) | state}


def take_apart(estimator: HoldsFit) -> Parts:
    kind, fit = _own_class(estimator), fit_of(estimator)
    known = signature(kind).parameters
    parameters = {name: vars(estimator).get(name, one.default) for name, one in known.items()}
    if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
        # The seed that was drawn from it grows the same trees.
        parameters["random_state"] = fit.model.seed if isinstance(fit, FittedForest) else None
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
        notify(
            "A model file holds no code, so the function in oob_score was saved as True. "
            "oob_score_ keeps its value; set the function again before fitting again."
        )
    # A bagging takes only the parameters of a tree, be it ours or scikit-learn's.
    if type(template := parameters.get("estimator")).__name__ in _TAGS:
        parameters["estimator"] = Parts(type(template).__name__, changed_parameters(template), None)
    added = {
        name: value
        for name, value in vars(estimator).items()
        if _is_fitted_name(name) and name not in _NOT_SAVED
    }
    return Parts(kind.__name__, parameters, fit, added)


def assemble(tag: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    name, codec = ESTIMATORS[tag]
    kind = getattr(steadyforest, name)
    refuse_unknown(parameters, kind)
    estimator = kind(**parameters)
    if not state:
        return estimator
    fit = codec.read(state)
    if isinstance(fit, FittedForest) and tag.endswith(("-classifier", "-regressor")):
        task = "classification" if tag.endswith("-classifier") else "regression"
        require(fit.target.task == task, "the task is mixed up")
    require(
        all(_is_fitted_name(key) and not callable(getattr(kind, key, None)) for key in state),
        "a fitted attribute has an impossible name",
    )
    # Format 2 allowed a threshold without its class.
    is_unnamed = parameters.get("threshold") is not None and parameters.get("pos_label") is None
    if is_unnamed and isinstance(fit, FittedForest) and fit.target.lacks_positive:
        estimator.pos_label = fit.target.pos_label
    vars(estimator).update(state)
    return hold(estimator, fit)


def _own_class(estimator: HoldsFit) -> type:
    """Return the public class that the estimator is, or that its class is derived from."""
    lineage = type(estimator).__mro__
    own = next(
        kind
        for kind in lineage
        if kind.__name__ in _TAGS and kind.__module__.startswith("steadyforest.")
    )
    methods = {
        name
        for kind in lineage[: lineage.index(own)]
        for name, member in vars(kind).items()
        if isfunction(member) and not name.startswith(("_", "set_"))
    }
    if methods:
        notify(
            f"A model file holds no code, so this {type(estimator).__name__} will load as a "
            f"{own.__name__}, without its own {', '.join(sorted(methods))}."
        )
    return own


def _is_fitted_name(name: str) -> bool:
    return (name.startswith("_") or name.endswith("_")) and not name.startswith("__")
