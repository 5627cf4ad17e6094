"""Choosing the sharpness, which undoes in each leaf some of what shrinkage does to the outputs.

The pilot forest for this has the very tree types, bags and strength that the forest will have.
"""

from itertools import pairwise

import numpy as np

from steadyforest._utils.parallel import in_order
from steadyforest.kernels.arrays import Floats
from steadyforest.model.leaf_refit import MOST_SHARPNESS
from steadyforest.training.pilot import softmin_weights
from steadyforest.training.pilot_forest import Moments, OobVotes, PilotForest

_FOR_CLASSES = np.array([0, 0.15, 0.35, 0.7, 1.2, 2, MOST_SHARPNESS])
_FOR_VALUES = np.array([0, 0.05, 0.12, 0.25, 0.5, 1])
_CONFIDENCE = 0.1  # for each row
_USUAL = 1 / 3  # the sharpness that is expected where the rows say little
_FACTOR_PRIOR_ROWS = 2.0  # as many rows' worth of belief that the classes need no tilt
_NEWTON_ROUNDS = 5


def choose_sharpening(
    pilot_forest: PilotForest, strength: float, given: float | None
) -> tuple[float, tuple[float, ...]]:
    """Return the sharpness, unless it is `given`, and the class factors that go with it."""
    classifying = pilot_forest.dataset.target.has_classes
    tried = _FOR_CLASSES if classifying else _FOR_VALUES
    by_bag = list(pilot_forest.oob_votes(np.array([strength])))
    places = np.concatenate([oob_votes.places for oob_votes in by_bag])
    votes = np.concatenate([oob_votes.votes[0, :, 0] for oob_votes in by_bag])
    del by_bag
    weights = (pilot_forest.shares / pilot_forest.counts)[places]

    def sharpened(sharpness: float) -> tuple[Floats, Floats]:
        if not classifying:
            return _stretched(pilot_forest, votes, sharpness), np.empty(0)
        parts = [
            _with_class_factors(
                votes[:, start:stop], weights, pilot_forest, slice(start, stop), sharpness
            )
            for start, stop in pairwise(pilot_forest.dataset.target.slot_bounds)
        ]
        return np.hstack([shares for shares, _ in parts]), np.hstack(
            [class_factors for _, class_factors in parts]
        )

    def moments_at(sharpness: float) -> Moments:
        return pilot_forest.moments([OobVotes(places, sharpened(sharpness)[0][None, :, None])])

    if given is None:
        by_sharpness = in_order(moments_at, tried.tolist(), pilot_forest.refitter.n_threads)
        moments = Moments._make(map(np.concatenate, zip(*by_sharpness, strict=True)))
        between, cost = _refined(tried, moments.costs(np.ones((1, 1))).loss[:, 0])
        if not classifying:
            cost += np.interp(between, tried, moments.harm_to_typical_rows)
        candidate_weights = softmin_weights(cost, _CONFIDENCE * pilot_forest.n_effective) * np.exp(
            -between / _USUAL
        )
        given = round(float(np.average(between, weights=candidate_weights)), 3)
    return given, tuple(sharpened(given)[1].tolist())


def _stretched(pilot_forest: PilotForest, votes: Floats, sharpness: float) -> Floats:
    centre = np.einsum("i,ik->k", pilot_forest.shares, pilot_forest.targets)
    with np.errstate(over="ignore"):
        stretched = votes + (votes * sharpness - centre * sharpness)
    return np.clip(stretched, pilot_forest.targets.min(axis=0), pilot_forest.targets.max(axis=0))


def _with_class_factors(
    votes: Floats, weights: Floats, pilot_forest: PilotForest, slots: slice, sharpness: float
) -> tuple[Floats, Floats]:
    """Sharpen class shares, and fit a factor for each class that keeps its mean right.

    A power alone would take from rare classes, and small leaves all but ignore weights.
    """
    doubt = _FACTOR_PRIOR_ROWS / pilot_forest.n_effective
    wanted = np.einsum("i,ik->k", pilot_forest.shares, pilot_forest.targets[:, slots])
    powers = np.power(votes, 1 + sharpness, out=np.zeros(votes.shape), where=votes > 0)
    usual, squares = -sharpness * np.log(wanted + doubt) / 2, np.square(powers)
    logs, damping = usual - usual.max(), 1 - 1 / max(len(wanted), 2)
    for _ in range(_NEWTON_ROUNDS):  # Newton's method, for all classes at once but each apart
        class_factors = np.exp(logs)
        totals = powers @ class_factors
        means = (weights / totals) @ powers * class_factors
        slopes = means - (weights / np.square(totals)) @ squares * np.square(class_factors)
        strain = logs - usual - (logs - usual).mean()
        logs += np.clip(damping * (wanted - means - doubt * strain) / (slopes + doubt), -1, 1)
    class_factors = np.exp(logs - logs.max())
    return powers * class_factors / (powers @ class_factors)[:, None], class_factors


def _refined(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Add points by cubic interpolation. On many rows, the choice would jump along a ladder."""
    t, slopes, widths = np.arange(16)[:, None] / 16, np.gradient(y, x, edge_order=2), np.diff(x)
    increases = np.diff(y)
    bends = (1 - t) * (slopes[:-1] * widths - increases) - t * (slopes[1:] * widths - increases)
    return (x[:-1] + t * widths).ravel(), (y[:-1] + t * increases + t * (1 - t) * bends).ravel()
