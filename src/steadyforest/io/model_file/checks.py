"""Checking that the parts of a loaded model agree, since the kernels check no bounds."""

from typing import Any

import numpy as np

from steadyforest._utils.checks import LARGEST, MAX_COLUMNS, MAX_SLOTS
from steadyforest._utils.table_format import TableFormat
from steadyforest.data.features.base import Feature
from steadyforest.data.features.categories import PAIR_FACTOR, LevelCount, LevelPair
from steadyforest.data.features.dates import PARTS, DateGap, DateParts
from steadyforest.data.features.text import N_FOLDS, TextFeatures
from steadyforest.data.schema import COLUMN_SETS, Schema
from steadyforest.data.task import Task
from steadyforest.kernels.draws import INCREMENT, MULTIPLIER, Sampling
from steadyforest.kernels.layout import BY_LEVEL, Trees
from steadyforest.kernels.leaf_samples import LeafSamples
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.boosting import Boosting
from steadyforest.model.fitted import Provenance
from steadyforest.model.forest import Model
from steadyforest.model.intervals import Intervals, Ladder
from steadyforest.model.leaf_refit import MOST_SHARPNESS, Smoothing
from steadyforest.model.profile import QUANTILES, Profile
from steadyforest.tasks.survival import Survival
from steadyforest.training.imputation import Imputation
from steadyforest.training.quantiles import Conformity


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def require_array(value: Any, dtype: type, shape: tuple[int | None, ...], name: str) -> np.ndarray:
    """Return an array if it has this type and shape. None stands for any length."""
    require(
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True)),
        f"the array of {name} has the wrong type or size",
    )
    return value


def _is_count(value: Any, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def _are_weights(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values >= 0)).all())


def check_schema(schema: Schema) -> None:
    n_columns, names = schema.n_columns, schema.names
    require(_is_count(n_columns, 1, MAX_COLUMNS), "the number of columns is impossible")
    require(
        names is None
        or (
            type(names) is tuple
            and all(type(name) is str for name in names)
            and len(names) == len(set(names)) == n_columns
        ),
        "the names do not match the columns",
    )
    sets = [getattr(schema, name) for name in COLUMN_SETS]
    require(
        (type(schema.levels), type(schema.verbatim)) == (dict, bool)
        and all(type(columns) is frozenset for columns in sets)
        and all(_is_count(j, 0, n_columns - 1) for j in frozenset(schema.levels).union(*sets)),
        "a type is given for a column that does not exist",
    )
    require(
        isinstance(schema.table_format, TableFormat | None),
        "the way of reading is of the wrong kind",
    )
    require(schema.left_out <= schema.empty - schema.converted, "an identifier has a type")
    require(schema.ordered <= set(schema.levels), "an order is given for no category")
    for levels in schema.levels.values():
        require(
            type(levels) is tuple
            and all(type(level) in (str, int, float, bool) for level in levels)
            and len(levels) == len(set(levels)) > 0,
            "a column's categories are not distinct values",
        )
    require(schema.text <= set(schema.unordered), "a column of text has no levels")
    require(type(schema.derived) is tuple, "the derived columns are of the wrong kind")
    for feature in schema.derived:
        require(
            isinstance(feature, Feature)
            and type(feature.columns) is tuple
            and _fits(feature, schema),
            "a derived column does not match the columns",
        )


def _fits(it: Feature, schema: Schema) -> bool:
    """Tell whether a feature is whole, and is of columns of the type that it takes."""
    columns, is_pair = set(it.columns), isinstance(it, DateGap | LevelPair)
    if len(it.columns) != 1 + is_pair or not all(type(j) is int for j in columns):
        return False
    if isinstance(it, DateParts):
        changes = require_array(it.changes, np.float64, (None,), "a zone's changes")
        require_array(it.offsets, np.float64, (len(changes) + 1,), "a zone's offsets")
        return columns <= schema.dates and set(it.names) <= set(PARTS) and len(it.names) > 0
    if isinstance(it, TextFeatures):
        require_array(it.rarities, np.float32, (len(it.terms),), "the terms' rarities")
        require_array(it.weights, np.float32, (N_FOLDS, len(it.terms), len(it.labels)), "weights")
        strings = (*it.terms, *it.labels, *it.words)
        return columns <= schema.text and all(type(one) is str for one in strings)
    if isinstance(it, LevelCount):
        counts = require_array(it.counts, np.float64, (None,), "level counts")
        return columns <= set(schema.unordered) and len(counts) > 0
    if isinstance(it, LevelPair) and columns <= set(schema.unordered):
        places = np.divmod(require_array(it.keys, np.int64, (None,), "pairs"), PAIR_FACTOR)
        sizes = (len(schema.levels[j]) for j in it.columns)
        return all(0 <= own.min() <= own.max() < n for own, n in zip(places, sizes, strict=True))
    return isinstance(it, DateGap) and columns <= schema.dates


def check_target(target: Task) -> None:
    require(_is_count(target.n_outputs, 1, MAX_SLOTS), "the number of outputs is impossible")
    require(target.name is None or type(target.name) is str, "the target's name is not text")
    require(
        isinstance(target.exposure, str | None)
        and (target.power == 0 or (1 <= target.power <= 2 and target.n_outputs == 1)),
        "the target's loss is impossible",
    )
    if target.classes is not None:
        require(
            type(target.classes) is tuple
            and len(target.classes) == target.n_outputs
            and all(type(c) is np.ndarray and c.ndim == 1 and len(c) for c in target.classes),
            "the classes do not match the outputs",
        )


def check_sampling(sampling: Sampling) -> None:
    weights = require_array(sampling.weights, np.float64, (None,), "row weights")
    chances = require_array(sampling.cumulative, np.float64, (None,), "chances")
    groups = require_array(sampling.groups, np.uint32, (None,), "groups")
    require(
        0 < len(weights) <= LARGEST
        and len(chances) in (0, len(weights))
        and len(groups) in (0, len(weights))
        and (groups <= np.arange(len(groups))).all()
        and _is_count(sampling.n_draws, 1, LARGEST)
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
        and _is_count(cohort.n_fitted, 1, LARGEST)
        and type(cohort.oob_unavailable) is bool
        and (cohort.smoothing is None or (type(cohort.smoothing) is Smoothing and weights.any())),
        "a cohort is impossible",
    )


def check_provenance(it: Provenance) -> None:
    texts = (it.file, it.sha256, it.command, it.groups, it.weights, it.test_after)
    require(
        all(text is None or type(text) is str for text in texts)
        and _is_count(it.rows, 1, 2**63)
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
        _is_count(profile.n_rows, 1, LARGEST)
        and len(columns)
        and 0 <= columns.min() <= columns.max() < schema.n_columns
        and all(
            np.isin(points[~np.isnan(points)], range(len(schema.levels[column]))).all()
            for column, points in zip(columns.tolist(), profile.points, strict=True)
            if column in schema.levels
        ),
        "the profile does not match the columns",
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
    schema, forest, bags = model.schema, model.forest, model.bags
    require(
        (type(schema), type(forest), type(model.seed)) == (Schema, Trees, int)
        and isinstance(model.target, Task)
        and isinstance(model.smoothing, Smoothing | None),
        "a part of the model is of the wrong kind",
    )
    if (plan := model.boosting) is not None:
        require(
            type(plan) is Boosting
            and all(
                _is_count(it, 0, LARGEST) for it in (plan.n_rounds, plan.n_leaves, plan.n_plain)
            )
            and model.n_trees % plan.member_size == 0
            and model.calibration is not None
            and model.smoothing is None
            and model.target.n_outputs == 1,
            "the members do not match the trees",
        )
    features = forest.nodes["feature"]
    n_projections = np.diff(forest.first_projection)
    require(
        (np.maximum.reduceat(features, forest.roots[:-1]) < schema.width + n_projections).all()
        and np.isin(forest.basis["column"], np.arange(schema.width)).all(),
        "a split is on a column that does not exist",
    )
    for smoothing in filter(None, [model.smoothing, *(one.smoothing for one in model.cohorts)]):
        _check_smoothing_of(model, smoothing)
    require(model.mixture is None or type(model.mixture) is dict, "the mixture has no names")
    require(
        np.isin(features[forest.split_types == BY_LEVEL], list(schema.flat.unordered)).all(),
        "a split by categories is on a column that has none",
    )
    require(
        forest.slots.max(initial=0) < model.target.n_slots,
        "a leaf holds a class or output that does not exist",
    )
    require(
        bags is None or (type(bags) is Bags and len(bags.streams) == model.n_members),
        "the bags do not match the trees",
    )
    require(type(model.n_tops) is int and 0 <= model.n_tops <= 128, "the top trees are impossible")
    if (calibration := model.calibration) is not None:
        slopes = require_array(calibration.slopes, np.float64, (model.target.n_outputs,), "slopes")
        require_array(calibration.offsets, np.float64, (model.target.n_slots,), "offsets")
        require((slopes > 0).all(), "the calibration is not monotone")
        if calibration.bounds is not None:
            require_array(calibration.bounds, np.float64, (2, len(slopes)), "bounds")
    if model.target.power:
        bounds = calibration.bounds if calibration else None
        require(
            bounds is not None and np.all(np.greater(bounds, 0)), "predictions are not positive"
        )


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


def check_conformity(conformity: Conformity) -> None:
    scores = require_array(conformity.conformity_scores, np.float64, (None,), "conformity scores")
    require_array(conformity.cumulative, np.float64, scores.shape, "their weights")


def check_intervals(found: Intervals, model: Model) -> None:
    width, scales = model.schema.width, found.scale_model
    columns = require_array(found.columns, np.int64, (None,), "the intervals' columns")
    require(
        type(found) is Intervals
        and np.isin(columns, np.arange(width)).all()
        and _is_count(found.time_column, 0, width - 1)
        and (scales is None or (type(scales) is Model and scales.schema.width == len(columns) + 1))
        and type(found.usual) is Ladder,
        "the intervals do not match the model",
    )
    for ladder in filter(None, (found.usual, found.later)):
        n_strata = len(require_array(ladder.borders, np.float64, (None,), "strata")) + 1
        n_steps = len(require_array(ladder.coverages, np.float64, (None,), "coverages"))
        require_array(ladder.ends, np.float32, (n_steps or -1, n_strata, 2), "interval ends")
        require_array(ladder.bounds, np.float64, (2,), "the target's bounds")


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
