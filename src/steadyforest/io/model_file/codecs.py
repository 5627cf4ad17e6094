"""Every record that a model file may hold.

The tags, the keys that `write` gives and the arguments that `read` takes are the file format, and
are kept for ever. The names of classes and fields are not. A key that is added needs a default.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.table_format import TableFormat
from steadyforest.data.features.categories import LevelCount, LevelPair
from steadyforest.data.features.dates import DateGap, DateParts
from steadyforest.data.features.text import TextFeatures
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.io.model_file import checks
from steadyforest.io.model_file.trees import read_trees, write_trees
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.leaf_samples import LeafSamples
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.boosting import Boosting
from steadyforest.model.fitted import Provenance
from steadyforest.model.forest import Model
from steadyforest.model.intervals import Intervals, Ladder
from steadyforest.model.leaf_refit import Smoothing
from steadyforest.model.profile import Profile, Shares
from steadyforest.tasks.amounts import Amounts
from steadyforest.tasks.calibration import (
    CALIBRATIONS,
    Calibration,
    LinearCalibration,
    calibration_type,
)
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.survival import Survival
from steadyforest.training.imputation import Imputation
from steadyforest.training.quantiles import Conformity

_NO_GROUPS = np.empty(0, np.uint32)


class Codec(NamedTuple):
    tag: str
    kinds: tuple[type, ...]
    write: Callable[[Any], dict[str, Any]]
    read: Callable[..., Any]  # takes the keys by name
    # Raises ValueError unless what was read is safe for the kernels. Its parts have been checked.
    check: Callable[[Any], None] = lambda _: None


def _by_fields(tag: str, kind: type) -> Codec:
    """Return the codec of a dataclass whose fields are its keys, and so must keep their names."""
    return Codec(tag, (kind,), lambda it: {f.name: getattr(it, f.name) for f in fields(it)}, kind)


def _read_target(
    n_outputs: int, classes: Any, name: str | None, exposure: str | None = None, power: float = 0.0
) -> Task:
    if classes is not None:
        return Classification(n_outputs, classes, name)
    return (Amounts if power else Regression)(n_outputs, None, name, exposure=exposure, power=power)


def _write_target(target: Task) -> dict[str, Any]:
    return {"n_outputs": target.n_outputs, "classes": target.classes, "name": target.name}


def _read_schema(
    n_columns: int,
    names: Any,
    levels: Any,
    dates: Any,
    empty: Any,
    ordered: Any = frozenset(),
    durations: Any = frozenset(),
    zoned: Any = frozenset(),
    verbatim: bool = True,
    reading: Any = None,
    left_out: Any = frozenset(),
    text: Any = frozenset(),
    derived: Any = (),
) -> Schema:
    sets = (dates, empty, ordered, durations, zoned)
    return Schema(n_columns, names, levels, *sets, verbatim, reading, left_out, text, derived)


def _read_model(
    schema: Schema,
    target: Task,
    forest: Trees,
    bags: Bags | None,
    seed: int,
    smoothing: Smoothing | None,
    calibration: Calibration | None = None,
    mixture: dict[str, float] | None = None,
    n_tops: int = 0,
    boosting: Boosting | None = None,
) -> Model:
    if calibration is not None:  # Its record does not say which link it is for.
        calibration = calibration_type(target, boosting is not None)(**vars(calibration))
    model = Model(schema, target, forest, bags, seed, smoothing, mixture, n_tops)
    return replace(model, calibration=calibration, boosting=boosting)


def _read_bags(
    sampling: Sampling,
    streams: Any,
    fingerprint: tuple[int, ...],
    order: Any,
    digest: int | None = None,
    hashes: Any = None,  # Format 2 has a sample of the keys here.
    weights: Any = None,
    keys: Any = None,
    cohorts: tuple[RetainedTrees, ...] = (),
    linked: Any = None,
    found_by: str | None = None,
    total: int | None = None,
) -> Bags:
    known = Fingerprint(fingerprint, digest, keys, total)
    return Bags(sampling, streams, known, order, weights, cohorts, linked, found_by)


CODECS = [
    Codec("trees", (Trees,), write_trees, read_trees),
    Codec(
        "model",
        (Model,),
        lambda it: {
            "schema": it.schema,
            "target": it.target,
            "forest": it.forest,
            "bags": it.bags,
            "seed": it.seed,
            "smoothing": it.smoothing,
            "calibration": it.calibration,
            "mixture": it.mixture,
            "n_tops": it.n_tops,
            "boosting": it.boosting,
        },
        _read_model,
        checks.check_model,
    ),
    Codec(
        "schema",
        (Schema,),
        lambda it: {
            "n_columns": it.n_columns,
            "names": it.names,
            "levels": it.levels,
            "dates": it.dates,
            "empty": it.empty,
            "ordered": it.ordered,
            "durations": it.durations,
            "zoned": it.zoned,
            "verbatim": it.verbatim,
            "reading": it.table_format,
            "left_out": it.left_out,
            "text": it.text,
            "derived": it.derived,
        },
        _read_schema,
        checks.check_schema,
    ),
    _by_fields("reading", TableFormat),
    _by_fields("boosting", Boosting),  # It is checked with its model.
    _by_fields("date-parts", DateParts),  # These are checked with their schema.
    _by_fields("date-gap", DateGap),
    _by_fields("level-count", LevelCount),
    _by_fields("level-pair", LevelPair),
    _by_fields("text-features", TextFeatures),
    _by_fields("intervals", Intervals),  # These two are checked with their model.
    _by_fields("ladder", Ladder),
    Codec(
        "target",
        (Classification, Regression, Amounts),
        lambda it: _write_target(it) | {"exposure": it.exposure, "power": it.power},
        _read_target,
        checks.check_target,
    ),
    Codec(
        "survival-target",
        (Survival,),
        lambda it: _write_target(it) | {"times": it.times},
        lambda n_outputs, classes, name, times: Survival(n_outputs, classes, name, times),
        checks.check_survival,
    ),
    Codec(
        "smoothing",
        (Smoothing,),
        lambda it: {
            "strength": it.strength,
            "sharpness": it.sharpness,
            "tilts": it.class_factors,
            "directions": it.directions,
            "keeps_prior": it.keeps_prior,
        },
        lambda strength, sharpness, tilts=None, directions=(), keeps_prior=False: Smoothing(
            strength, sharpness, tilts, directions, bool(keeps_prior)
        ),
        checks.check_smoothing,
    ),
    Codec(  # It is checked with the model that it belongs to.
        "mean-calibration",
        CALIBRATIONS,
        lambda it: {"slopes": it.slopes, "offsets": it.offsets, "bounds": it.bounds},
        lambda slopes, offsets, bounds=None: LinearCalibration(slopes, offsets, bounds),
    ),
    Codec(
        "provenance",
        (Provenance,),
        lambda it: {
            "version": it.version,
            "rows": it.rows,
            "file": it.file,
            "sha256": it.sha256,
            "command": it.command,
            "groups": it.groups,
            "weights": it.weights,
            "test_after": it.test_after,
            "notices": it.notices,
        },
        lambda version, rows, file, sha256, command, groups, weights, test_after, notices: (
            Provenance(version, rows, file, sha256, command, groups, weights, test_after, notices)
        ),
        checks.check_provenance,
    ),
    Codec(  # It is checked with the model that it belongs to.
        "profile",
        (Profile,),
        lambda it: {
            "columns": it.columns,
            "importances": it.importances,
            "n_rows": it.n_rows,
            "points": it.points,
            "missing": it.shares.missing,
            "zero": it.shares.zero,
            "below": it.shares.below,
            "at": it.shares.at,
            "novel": it.novel,
        },
        lambda columns, importances, n_rows, points, missing, zero, below, at, novel: Profile(
            columns, importances, n_rows, points, Shares(missing, zero, below, at), novel
        ),
    ),
    Codec(
        "bags",
        (Bags,),
        lambda it: {
            "sampling": it.sampling,
            "streams": it.streams,
            "fingerprint": it.fingerprint.checksums,
            "digest": it.fingerprint.digest,
            "order": it.order,
            "weights": it.weights,
            "keys": it.fingerprint.keys,
            "cohorts": it.cohorts,
            "linked": it.linked,
            "total": it.fingerprint.total,
            "found_by": it.found_by,
        },
        _read_bags,
        checks.check_bags,
    ),
    Codec(  # It is checked with the bags that it belongs to.
        "cohort",
        (RetainedTrees,),
        lambda it: {
            "in_bag": it.in_bag,
            "seen": it.seen,
            "weights": it.weights,
            "n_fitted": it.n_fitted,
            "smoothing": it.smoothing,
            "opaque": it.oob_unavailable,
        },
        lambda in_bag, seen, weights, n_fitted, smoothing, opaque: RetainedTrees(
            in_bag, seen, weights, n_fitted, smoothing, opaque
        ),
    ),
    Codec(
        "sampling",
        (Sampling,),
        lambda it: {
            "n_draws": it.n_draws,
            "replace": it.replace,
            "weights": it.weights,
            "cumulative": it.cumulative,
            "groups": it.groups,
        },
        lambda n_draws, replace, weights, cumulative, groups=_NO_GROUPS: Sampling(
            n_draws, replace, weights, cumulative, groups
        ),
        checks.check_sampling,
    ),
    Codec(  # These are checked with the trees that they belong to.
        "members",
        (LeafSamples,),
        lambda it: {"first": it.first, "places": it.places, "y": it.y, "weights": it.weights},
        lambda first, places, y, weights: LeafSamples(first, places, y, weights),
    ),
    Codec(
        "calibration",
        (Conformity,),
        lambda it: {"offsides": it.conformity_scores, "cumulative": it.cumulative, "unit": it.unit},
        lambda offsides, cumulative, unit: Conformity(offsides, cumulative, unit),
        checks.check_conformity,
    ),
    Codec(
        "imputation",
        (Imputation,),
        lambda it: {
            "schema": it.schema,
            "starts": it.starts,
            "steps": it.steps,
            "models": it.models,
            "chosen": it.chosen,
        },
        Imputation,
        checks.check_imputation,
    ),
]
