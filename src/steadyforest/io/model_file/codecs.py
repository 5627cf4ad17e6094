"""Every record that a model file may hold.

The tags, the keys that `write` gives and the arguments that `read` takes are the file format, and
are kept for ever. The names of classes and fields are not. A key that is added needs a default.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.io.model_file import checks
from steadyforest.io.model_file.decoding import Codec, by_fields
from steadyforest.io.model_file.predictor_codecs import PREDICTOR_CODECS, write_target
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.leaf_samples import LeafSamples
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.boosting import Boosting
from steadyforest.model.fitted import Provenance
from steadyforest.model.forest import Model
from steadyforest.model.hazards import Hazards
from steadyforest.model.leaf_refit import Smoothing
from steadyforest.model.profile import Profile, Shares
from steadyforest.model.support import Support
from steadyforest.tasks.calibration import (
    Calibration,
    calibration_type,
)
from steadyforest.tasks.survival import Survival
from steadyforest.training.imputation import Imputation
from steadyforest.training.quantiles import Conformity

_NO_GROUPS = np.empty(0, np.uint32)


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


def _read_profile(
    columns: Any,
    importances: Any,
    n_rows: int,
    points: Any,
    missing: Any,
    zero: Any,
    below: Any,
    at: Any,
    novel: Any,
    support: Support | None = None,
    predictions: Any = None,
) -> Profile:
    shares = Shares(missing, zero, below, at)
    return Profile(columns, importances, n_rows, points, shares, novel, support, predictions)


CODECS: list[Codec] = [
    *PREDICTOR_CODECS,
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
    by_fields("boosting", Boosting),  # It is checked with its model.
    by_fields("hazards", Hazards),  # It is checked with its forest.
    Codec(
        "survival-target",
        (Survival,),
        lambda it: write_target(it) | {"times": it.times, "causes": it.causes, "entry": it.entry},
        lambda n_outputs, classes, name, times, causes=(1,), entry=None: Survival(
            n_outputs, classes, name, times, causes, entry
        ),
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
            "support": it.support,
            "predictions": it.predictions,
        },
        _read_profile,
    ),
    by_fields("support", Support),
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
