"""Checking that the parts of a loaded model agree, since the kernels check no bounds."""

from typing import Any

import numpy as np

from steadyforest._utils.checks import LARGEST
from steadyforest.data.schema import Schema
from steadyforest.io.model_file.decoding import is_count, require, require_array
from steadyforest.io.model_file.predictor_codecs import check_predictor, check_target
from steadyforest.kernels.draws import INCREMENT, MULTIPLIER, Sampling
from steadyforest.kernels.leaf_samples import LeafSamples
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.boosting import Boosting
from steadyforest.model.fitted import Provenance
from steadyforest.model.forest import Model
from steadyforest.model.hazards import Hazards
from steadyforest.model.leaf_refit import MOST_SHARPNESS, Smoothing
from steadyforest.model.profile import QUANTILES, Profile
from steadyforest.model.support import Support
from steadyforest.tasks.survival import Survival
from steadyforest.training.imputation import Imputation
from steadyforest.training.quantiles import Conformity


def _are_weights(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values >= 0)).all())


def check_sampling(sampling: Sampling) -> None:
    weights = require_array(sampling.weights, np.float64, (None,), "row weights")
    chances = require_array(sampling.cumulative, np.float64, (None,), "chances")
    groups = require_array(sampling.groups, np.uint32, (None,), "groups")
    require(
        0 < len(weights) <= LARGEST
        and len(chances) in (0, len(weights))
        and len(groups) in (0, len(weights))
        and (groups <= np.arange(len(groups))).all()
        and is_count(sampling.n_draws, 1, LARGEST)
        and type(sampling.replace) is bool
        and _are_weights(weights)
        and np.isfinite(chances).all()
        and (np.diff(chances, prepend=0) >= 0).all(),
        "the sampling of the bags is impossible",
    )


def check_bags(bags: Bags) -> None:
    require(type(bags.sampling) is Sampling, "the bags have no sampling")
    checksums = bags.fingerprint.checksums
    require(
        type(checksums) is tuple
        and all(type(x) is int for x in checksums)
        and type(bags.fingerprint.digest) in (int, type(None)),
        "the bags have no fingerprint",
    )
    if bags.weights is not None:
        weights = require_array(bags.weights, np.float64, (bags.n_rows,), "sample weights")
        require(_are_weights(weights), "a sample weight is impossible")
    if bags.order is not None:
        order = require_array(bags.order, np.int64, (bags.n_rows,), "the rows' order")
        require((np.sort(order) == np.arange(bags.n_rows)).all(), "the rows' order is impossible")
    streams = require_array(bags.streams, np.uint64, (None, 3), "random streams")
    # Short of its full period, a congruential generator may redraw a rejected number for ever.
    congruential = streams[streams[:, MULTIPLIER] != 0]
    require(
        (congruential[:, MULTIPLIER] % 4 == 1).all() and (congruential[:, INCREMENT] % 2).all(),
        "a random stream has a short period",
    )
    if bags.fingerprint.keys is not None:
        require_array(bags.fingerprint.keys, np.uint64, (bags.n_rows,), "row keys")
    if bags.linked is not None:
        linked = require_array(bags.linked, np.uint32, (bags.n_rows,), "linked rows")
        require(linked.max() < bags.n_rows, "a group is impossible")
    require(isinstance(bags.found_by, str | None), "the source of the groups is no text")
    require(type(bags.cohorts) is tuple, "the cohorts are of the wrong kind")
    for cohort in bags.cohorts:
        _check_retained(cohort, bags.n_rows)
    require(bags.strata[-1].start <= len(streams), "the cohorts have more trees than the model")


def _check_retained(cohort: RetainedTrees, n_rows: int) -> None:
    require(type(cohort) is RetainedTrees, "a cohort is of the wrong kind")
    require_array(cohort.in_bag, np.uint8, (None, (n_rows + 7) // 8), "a cohort's bags")
    require_array(cohort.seen, np.bool_, (n_rows,), "the rows that a cohort saw")
    weights = require_array(cohort.weights, np.float64, (n_rows,), "a cohort's weights")
    require(
        cohort.n_members > 0
        and _are_weights(weights)
        and is_count(cohort.n_fitted, 1, LARGEST)
        and type(cohort.oob_unavailable) is bool
        and (cohort.smoothing is None or (type(cohort.smoothing) is Smoothing and weights.any())),
        "a cohort is impossible",
    )


def check_provenance(it: Provenance) -> None:
    texts = (it.file, it.sha256, it.command, it.groups, it.weights, it.test_after)
    require(
        all(text is None or type(text) is str for text in texts)
        and is_count(it.rows, 1, 2**63)
        and type(it.notices) is tuple
        and all(type(text) is str for text in (it.version, *it.notices)),
        "the provenance is not text",
    )


def check_profile(profile: Profile, schema: Schema) -> None:
    require(type(profile) is Profile, "the profile is of the wrong kind")
    columns, shares = require_array(profile.columns, np.int64, (None,), "columns"), profile.shares
    for figures in (profile.importances, profile.novel, shares.missing, shares.zero):
        require_array(figures, np.float64, columns.shape, "a profile's shares")
    for figures in (profile.points, shares.below, shares.at):
        require_array(figures, np.float64, (len(columns), len(QUANTILES)), "a profile's points")
    require(
        is_count(profile.n_rows, 1, LARGEST)
        and len(columns)
        and 0 <= columns.min() <= columns.max() < schema.n_columns
        and all(
            np.isin(points[~np.isnan(points)], range(len(schema.levels[column]))).all()
            for column, points in zip(columns.tolist(), profile.points, strict=True)
            if column in schema.levels
        ),
        "the profile does not match the columns",
    )
    if profile.predictions is not None:
        require_array(profile.predictions, np.float64, (None, 2, None), "the usual predictions")
    if (support := profile.support) is not None:
        require(type(support) is Support and type(support.limit) is float, "it has no limit")
        places = require_array(support.places, np.int64, (None,), "the terms of distances")
        for figures in (support.levels, support.means, support.factors):
            require_array(figures, np.float64, places.shape, "the terms of distances")
        centres = require_array(support.centres, np.float64, (None, len(places)), "centres")
        require(
            centres.size and 0 <= places.min() <= places.max() < len(columns),
            "the centres do not match the columns",
        )


def check_smoothing(smoothing: Smoothing) -> None:
    figures = (smoothing.strength, smoothing.sharpness, *(smoothing.class_factors or ()))
    require(
        all(type(x) in (int, float) and x >= 0 for x in figures)
        and smoothing.sharpness <= (1 if smoothing.class_factors is None else MOST_SHARPNESS)
        and set(smoothing.directions) <= {-1, 0, 1},
        "the smoothing of the leaves is impossible",
    )


def check_model(model: Model) -> None:
    check_predictor(model.schema, model.target, model.forest, model.calibration)
    require(model.forest.weights is not None, "the trees have no weights")
    bags = model.bags
    require(
        type(model.seed) is int and isinstance(model.smoothing, Smoothing | None),
        "a part of the model is of the wrong kind",
    )
    if (plan := model.boosting) is not None:
        require(
            type(plan) is Boosting
            and all(is_count(it, 0, LARGEST) for it in (plan.n_rounds, plan.n_leaves, plan.n_plain))
            and model.n_trees % plan.member_size == 0
            and model.calibration is not None
            and model.smoothing is None
            and model.target.n_outputs == 1,
            "the members do not match the trees",
        )
    for smoothing in filter(None, [model.smoothing, *(one.smoothing for one in model.cohorts)]):
        _check_smoothing_of(model, smoothing)
    require(model.mixture is None or type(model.mixture) is dict, "the mixture has no names")
    require(
        bags is None or (type(bags) is Bags and len(bags.streams) == model.n_members),
        "the bags do not match the trees",
    )
    require(type(model.n_tops) is int and 0 <= model.n_tops <= 128, "the top trees are impossible")


def _check_smoothing_of(model: Model, smoothing: Smoothing) -> None:
    require(
        not smoothing.directions
        or (
            len(smoothing.directions) == model.schema.width
            and not len(model.forest.basis)
            and model.target.n_outputs == 1
            and model.target.n_slots == 1 + model.target.is_binary
        ),
        "the monotone constraints do not match the columns",
    )
    require(
        len(smoothing.class_factors or ()) in (0, model.target.n_slots),
        "the tilts do not match the classes",
    )


def check_leaf_samples(samples: Any, model: Model) -> None:
    kinds = [np.uint32, np.uint32, np.float64, np.float64]
    require(
        type(samples) is LeafSamples
        and all(type(part) is np.ndarray and part.ndim == 1 for part in samples)
        and [part.dtype for part in samples] == kinds
        and len(samples.first) == len(model.forest.nodes) + 1
        and (samples.first[:-1] <= samples.first[1:]).all()
        and samples.first[-1] == len(samples.places)
        and samples.places.max(initial=0) < len(samples.y) == len(samples.weights)
        and np.isfinite(samples.y).all()
        and np.isfinite(samples.weights).all()
        and (samples.weights > 0)[samples.places].all(),
        "the rows in the leaves do not match the trees",
    )


def check_survival(target: Survival) -> None:
    check_target(target)
    times = require_array(target.times, np.float64, (None,), "times")
    require((np.diff(times) > 0).all(), "the times are not in order")
    causes = target.causes
    require(
        type(causes) is tuple and causes and all(type(it) in (int, str) for it in causes),
        "the causes are not numbers or names",
    )
    require(target.entry is None or type(target.entry) is str, "the entry has no name")


def check_hazards(hazards: Hazards, n_causes: int, n_rows: int) -> None:
    require(type(hazards) is Hazards, "the hazards are of the wrong kind")
    n_times = len(require_array(hazards.times, np.float64, (None,), "the times of events"))
    first, last, cause = require_array(hazards.spans, np.int64, (3, n_rows), "spans")
    shares = require_array(hazards.shares, np.float64, (1 + n_causes, n_times), "hazards")
    lines = require_array(hazards.lines, np.float64, (n_causes, 2), "their calibration")
    require(
        ((first >= 0) & (first <= last + 1) & (last < n_times) & (cause >= 0)).all()
        and cause.max() <= n_causes
        and _are_weights(np.append(shares, lines))
        and is_count(hazards.leaf_size, 1, LARGEST)
        and type(hazards.end) is float,
        "the hazards are impossible",
    )


def check_conformity(conformity: Conformity) -> None:
    scores = require_array(conformity.conformity_scores, np.float64, (None,), "conformity scores")
    require_array(conformity.cumulative, np.float64, scores.shape, "their weights")


def check_imputation(imputation: Imputation) -> None:
    n_columns, levels = imputation.schema.n_columns, imputation.schema.levels
    chosen = imputation.chosen
    require(
        np.shape(imputation.starts) == np.shape(imputation.steps) == (n_columns,)
        and type(chosen) is dict
        and all(
            type(model) is Model
            and 0 <= column < n_columns
            and (not chosen or column in chosen)
            and model.target.n_slots == len(levels.get(column, [None]))
            for column, model in imputation.models.items()
        ),
        "the forests do not match the columns",
    )
    for column, model in imputation.models.items():
        shape = (model.schema.n_columns,)
        others = require_array(imputation.predictors(column), np.int64, shape, "the predictors")
        require(((others >= 0) & (others < n_columns)).all(), "a predictor is no column")
