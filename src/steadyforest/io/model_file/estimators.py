"""Taking an estimator and its fitted state apart for a model file, and putting them together."""

from collections.abc import Callable
from dataclasses import replace
from inspect import isfunction, signature
from typing import Any, NamedTuple

import numpy as np

import steadyforest
from steadyforest._utils.checks import changed_parameters, notify
from steadyforest.analysis.validation.stability import usual_predictions
from steadyforest.io.model_file.checks import check_hazards, check_leaf_samples, check_profile
from steadyforest.io.model_file.container import refuse_unknown
from steadyforest.io.model_file.decoding import require
from steadyforest.io.model_file.predictor_codecs import check_intervals
from steadyforest.model.fitted import (
    Fit,
    FittedForest,
    HoldsFit,
    OutOfBag,
    Provenance,
    get_fitted,
    set_fitted,
)
from steadyforest.model.forest import Model
from steadyforest.tasks.survival import Survival
from steadyforest.training.classical import FittedTree
from steadyforest.training.clustering import Clustering
from steadyforest.training.imputation import FittedImputer, Imputation
from steadyforest.training.quantiles import Conformity, FittedQuantiles
from steadyforest.training.survival import FittedSurvival

State = dict[str, Any]


class StateCodec(NamedTuple):
    write: Callable[[Any], State]
    read: Callable[[State], Fit]  # removes the keys that it knows


def _write_forest(fitted: FittedForest) -> State:
    state: State = {"_model": fitted.model}
    if fitted.provenance is not None:
        state["_provenance"] = fitted.provenance
    if fitted.profile is not None:
        state["_profile"] = replace(fitted.profile, predictions=usual_predictions(fitted))
    if fitted.errors is not None:
        state["_intervals"] = fitted.errors
    if fitted.update is not None:
        state["_update"] = fitted.update
    if fitted.grown_with:
        state["_grown_with"] = fitted.grown_with
    if fitted.converged is not None:
        state["converged_"] = fitted.converged
    if fitted.out_of_bag is not None:
        state["oob_score_"], state[_predictions_key(fitted.model)] = fitted.out_of_bag
    return state


def _predictions_key(model: Model) -> str:
    return "oob_decision_function_" if model.target.classes else "oob_prediction_"


def _read_model(state: State) -> Model:
    model = state.pop("_model")
    require(isinstance(model, Model), "the estimator has no trees")
    return model


def _forest_fields(state: State) -> State:
    model, out_of_bag = _read_model(state), None
    if "oob_score_" in state:
        out_of_bag = OutOfBag(state.pop("oob_score_"), state.pop(_predictions_key(model)))
    provenance = state.pop("_provenance", None)
    require(isinstance(provenance, Provenance | None), "the provenance is of the wrong kind")
    fields = {"model": model, "converged": state.pop("converged_", None), "out_of_bag": out_of_bag}
    update = state.pop("_update", None)
    require(isinstance(update, dict | None), "the record of the update is of the wrong kind")
    fields["grown_with"] = grown_with = state.pop("_grown_with", {})
    require(
        isinstance(grown_with, dict) and sorted(grown_with) in ([], ["criterion", "max_features"]),
        "the record of the settings is of the wrong kind",
    )
    if (profile := state.pop("_profile", None)) is not None:
        check_profile(profile, model.schema)
    if (errors := state.pop("_intervals", None)) is not None:
        check_intervals(errors, model.schema.width)
    fields["errors"] = errors
    return fields | {"provenance": provenance, "profile": profile, "update": update}


def _read_tree(state: State) -> Fit:
    fitted = FittedTree(**_forest_fields(state))
    require(fitted.model.n_trees == 1, "a tree is several trees")
    return fitted


def _read_quantiles(state: State) -> Fit:
    samples, conformity = state.pop("_members"), state.pop("_calibration")
    fitted = FittedQuantiles(**_forest_fields(state), samples=samples, conformity=conformity)
    check_leaf_samples(samples, fitted.model)
    require(type(conformity) is Conformity, "the conformity scores are missing")
    return fitted


def _read_survival(state: State) -> Fit:
    samples, hazards = state.pop("_members"), state.pop("_hazards", None)
    fitted = FittedSurvival(**_forest_fields(state), samples=samples, hazards=hazards)
    check_leaf_samples(samples, fitted.model)
    require(
        isinstance(fitted.model.target, Survival)
        and samples.y.min() >= 0
        and samples.y.max() < 2 * len(fitted.times),
        "a row in a leaf has a time that does not exist",
    )
    if hazards is not None:
        check_hazards(hazards, len(fitted.target.causes), len(samples.y))
    return fitted


def _read_clustering(state: State) -> Fit:
    labels, embedding, score = (state.pop(key) for key in ("labels_", "embedding_", "oob_score_"))
    require(
        type(labels) is np.ndarray and len(labels) == len(embedding),
        "the clusters do not match the embedding",
    )
    return Clustering(_read_model(state), labels=labels, embedding=embedding, contrast_score=score)


def _read_imputer(state: State) -> Fit:
    imputation, errors = state.pop("_imputation"), state.pop("_errors")
    require(
        type(imputation) is Imputation and np.shape(errors)[1:] == (2,), "the imputer is incomplete"
    )
    return FittedImputer(imputation, errors, state.pop("n_iter_"))


TREE = StateCodec(_write_forest, _read_tree)
FOREST = StateCodec(_write_forest, lambda state: FittedForest(**_forest_fields(state)))
QUANTILES = StateCodec(
    lambda it: _write_forest(it) | {"_members": it.samples, "_calibration": it.conformity},
    _read_quantiles,
)
SURVIVAL = StateCodec(
    lambda it: _write_forest(it) | {"_members": it.samples, "_hazards": it.hazards}, _read_survival
)
CLUSTERING = StateCodec(
    lambda it: {
        "_model": it.model,
        "labels_": it.labels,
        "embedding_": it.embedding,
        "oob_score_": it.contrast_score,
    },
    _read_clustering,
)
IMPUTER = StateCodec(
    lambda it: {"_imputation": it.imputation, "_errors": it.errors, "n_iter_": it.n_rounds},
    _read_imputer,
)


# By tag, which is kept for ever: the public name, and how its fitted state is written.
ESTIMATORS = {
    "tree-classifier": ("DecisionTreeClassifier", TREE),
    "tree-regressor": ("DecisionTreeRegressor", TREE),
    "bagging-classifier": ("BaggingClassifier", FOREST),
    "bagging-regressor": ("BaggingRegressor", FOREST),
    "forest-classifier": ("RandomForestClassifier", FOREST),
    "forest-regressor": ("RandomForestRegressor", FOREST),
    "extra-classifier": ("ExtraTreesClassifier", FOREST),
    "extra-regressor": ("ExtraTreesRegressor", FOREST),
    "boosted-classifier": ("BoostedForestClassifier", FOREST),
    "boosted-regressor": ("BoostedForestRegressor", FOREST),
    "oblique-classifier": ("ObliqueForestClassifier", FOREST),
    "oblique-regressor": ("ObliqueForestRegressor", FOREST),
    "sarf-classifier": ("SARFClassifier", FOREST),
    "sarf-regressor": ("SARFRegressor", FOREST),
    "steady-classifier": ("SteadyForestClassifier", FOREST),
    "steady-regressor": ("SteadyForestRegressor", FOREST),
    "quantile-regressor": ("QuantileForestRegressor", QUANTILES),
    "survival-forest": ("SurvivalForest", SURVIVAL),
    "unsupervised-forest": ("UnsupervisedForest", CLUSTERING),
    "imputer": ("ForestImputer", IMPUTER),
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
    kind, fit = _own_class(estimator), get_fitted(estimator)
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
    return set_fitted(estimator, fit)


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
