"""Each kind of fitted state, under the keys that a model file has for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from steadyforest.forest.fitted import Fit, FittedForest, OutOfBag
from steadyforest.forest.model import Model
from steadyforest.forest.provenance import Provenance
from steadyforest.learners.contrast import Clustering
from steadyforest.learners.imputing import FittedImputer, Imputation
from steadyforest.learners.quantiles import Conformity, FittedQuantiles
from steadyforest.learners.survival import FittedSurvival
from steadyforest.learners.survival_target import Survival
from steadyforest.learners.tree import FittedTree
from steadyforest.model_file.checks import check_members, check_profile, require

State = dict[str, Any]


class StateCodec(NamedTuple):
    write: Callable[[Any], State]
    read: Callable[[State], Fit]  # removes the keys that it knows


def _write_forest(fitted: FittedForest) -> State:
    state: State = {"_model": fitted.model}
    if fitted.provenance is not None:
        state["_provenance"] = fitted.provenance
    if fitted.profile is not None:
        state["_profile"] = fitted.profile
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
    return fields | {"provenance": provenance, "profile": profile, "update": update}


def _read_tree(state: State) -> Fit:
    fitted = FittedTree(**_forest_fields(state))
    require(fitted.model.n_trees == 1, "a tree is several trees")
    return fitted


def _read_quantiles(state: State) -> Fit:
    members, conformity = state.pop("_members"), state.pop("_calibration")
    fitted = FittedQuantiles(**_forest_fields(state), members=members, conformity=conformity)
    check_members(members, fitted.model)
    require(type(conformity) is Conformity, "the conformity scores are missing")
    return fitted


def _read_survival(state: State) -> Fit:
    members = state.pop("_members")
    fitted = FittedSurvival(**_forest_fields(state), members=members)
    check_members(members, fitted.model)
    require(
        fitted.target.task == Survival.task
        and members.y.min() >= 0
        and members.y.max() < 2 * len(fitted.times),
        "a row in a leaf has a time that does not exist",
    )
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
    lambda it: _write_forest(it) | {"_members": it.members, "_calibration": it.conformity},
    _read_quantiles,
)
SURVIVAL = StateCodec(lambda it: _write_forest(it) | {"_members": it.members}, _read_survival)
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
