"""Taking an estimator apart for a model file, and putting it together again."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from steadyforest.files.model_checks import require
from steadyforest.files.model_kinds import ESTIMATORS
from steadyforest.forest.model import Model

_TAGS = {f"steadyforest.{home}": tag for tag, home in ESTIMATORS.items()}
# A bagging takes only the parameters from these, and our own trees can carry them as well.
_TEMPLATES = {
    "DecisionTreeClassifier": "tree-classifier",
    "DecisionTreeRegressor": "tree-regressor",
}
_CACHES = ("_tree", "_leaf_rows", "_metadata_request")


class Parts(NamedTuple):
    """An estimator as plain data, which can be saved without importing scikit-learn."""

    tag: str
    parameters: dict[str, Any]
    state: dict[str, Any]  # The attributes that fitting sets.


def is_estimator(value: Any) -> bool:
    """Return whether a model file can hold this estimator."""
    return _name(value) in _TAGS


def take_apart(estimator: Any) -> Parts:
    parameters = estimator.get_params(deep=False)
    state = {
        name: value
        for name, value in estimator.__getstate__().items()
        if _is_fitted_name(name) and name not in _CACHES
    }
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        # The seed that was drawn from it grows the same trees.
        parameters["random_state"] = state["_model"].seed if "_model" in state else None
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
        warnings.warn(
            "A model file holds no code, so the function in oob_score was saved as True. "
            "oob_score_ keeps its value; set the function again before fitting again.",
            stacklevel=4,
        )
    template = parameters.get("estimator")
    if type(template).__name__ in _TEMPLATES and not is_estimator(template):
        parameters["estimator"] = Parts(_TEMPLATES[type(template).__name__], _set_on(template), {})
    return Parts(_TAGS[_name(estimator)], parameters, state)


def assemble(kind: Any, parts: Parts) -> Any:
    estimator = kind(**parts.parameters)
    require(
        all(
            _is_fitted_name(name) and not callable(getattr(kind, name, None))
            for name in parts.state
        ),
        "a fitted attribute has an impossible name",
    )
    vars(estimator).update(parts.state)
    if "_model" in parts.state:
        model = parts.state["_model"]
        require(isinstance(model, Model), "the estimator has no trees")
        require(not parts.tag.startswith("tree-") or model.n_trees == 1, "a tree is several trees")
        if parts.tag.endswith(("-classifier", "-regressor")):
            classifying = parts.tag.endswith("-classifier")
            require(classifying == (model.target.classes is not None), "the task is mixed up")
    return estimator


def _name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _is_fitted_name(name: str) -> bool:
    return (name.startswith("_") or name.endswith("_")) and not name.startswith("__")


def _set_on(template: Any) -> dict[str, Any]:
    defaults = type(template)().get_params()
    return {
        name: value
        for name, value in template.get_params().items()
        if name != "random_state" and not np.array_equal(value, defaults[name])
    }
