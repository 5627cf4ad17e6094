"""Choosing how far to undo what shrinkage does to calibration.

This judges the very kinds, bags and strength that the forest will have, on all its rows.
"""

from itertools import pairwise

import numpy as np

from steadyforest._parallel import in_order
from steadyforest.forest.smoothing import MOST_SHARPNESS
from steadyforest.kernels.arrays import Floats
from steadyforest.learners.moments import Ballots, Jury, Moments
from steadyforest.learners.pilot import merits_of

_FOR_CLASSES = np.array([0, 0.15, 0.35, 0.7, 1.2, 2, MOST_SHARPNESS])
_FOR_VALUES = np.array([0, 0.05, 0.12, 0.25, 0.5, 1])
_PRICE = 0.25  # the relative loss that a relative fall in noise is worth, if all is explained
_CONFIDENCE = 0.1  # for each row
_USUAL = 1 / 3  # the sharpness that is expected where the rows say little
_DOUBT = 2.0  # as many rows' worth of belief that the classes need no tilt
_TILTING_ROUNDS = 5


def choose_sharpening(
    jury: Jury, strength: float, given: float | None
) -> tuple[float, tuple[float, ...]]:
    """Return the sharpness, unless it is `given`, and the tilts that go with it."""
    classifying = jury.examples.target.classes is not None
    tried = _FOR_CLASSES if classifying else _FOR_VALUES
    by_bag = list(jury.ballots(np.array([strength])))
    places = np.concatenate([ballots.places for ballots in by_bag])
    votes = np.concatenate([ballots.votes[0, :, 0] for ballots in by_bag])
    del by_bag
    weights = (jury.shares / jury.counts)[places]

    def sharpened(sharpness: float) -> tuple[Floats, Floats]:
        if not classifying:
            return _stretched(jury, votes, sharpness), np.empty(0)
        parts = [
            _tilted(votes[:, start:stop], weights, jury, slice(start, stop), sharpness)
            for start, stop in pairwise(jury.examples.target.slot_bounds)
        ]
        return np.hstack([shares for shares, _ in parts]), np.hstack([tilts for _, tilts in parts])

    def moments_at(sharpness: float) -> Moments:
        return jury.moments([Ballots(places, sharpened(sharpness)[0][None, :, None])])

    if given is None:
        by_sharpness = in_order(moments_at, tried.tolist(), jury.smoother.n_threads)
        moments = Moments._make(map(np.concatenate, zip(*by_sharpness, strict=True)))
        costs = moments.costs(np.ones((1, 1)))
        # Sharpening costs steadiness, but may gain none: pushed to 0 and 1, all trees would agree.
        noise = np.maximum.accumulate(costs.noise[:, 0]) * costs.explained
        between, cost = _refined(tried, costs.loss[:, 0] + _PRICE * noise)
        if not classifying:
            cost += np.interp(between, tried, moments.harm_to_typical_rows)
        merits = merits_of(cost, _CONFIDENCE * jury.n_effective) * np.exp(-between / _USUAL)
        given = round(float(np.average(between, weights=merits)), 3)
    return given, tuple(sharpened(given)[1].tolist())


def _stretched(jury: Jury, votes: Floats, sharpness: float) -> Floats:
    centre = np.einsum("i,ik->k", jury.shares, jury.targets)
    with np.errstate(over="ignore"):
        stretched = votes + (votes * sharpness - centre * sharpness)
    return np.clip(stretched, jury.targets.min(axis=0), jury.targets.max(axis=0))


def _tilted(
    votes: Floats, weights: Floats, jury: Jury, slots: slice, sharpness: float
) -> tuple[Floats, Floats]:
    """Sharpen shares, and find the tilts with which each class's mean is its share of the rows.

    A power alone would take from rare classes, and small leaves all but ignore weights.
    """
    doubt = _DOUBT / jury.n_effective
    wanted = np.einsum("i,ik->k", jury.shares, jury.targets[:, slots])
    powers = np.power(votes, 1 + sharpness, out=np.zeros(votes.shape), where=votes > 0)
    usual, squares = -sharpness * np.log(wanted + doubt) / 2, np.square(powers)
    logs, damping = usual - usual.max(), 1 - 1 / max(len(wanted), 2)
    for _ in range(_TILTING_ROUNDS):  # Newton's method, for all classes at once but each apart
        tilts = np.exp(logs)
        totals = powers @ tilts
        means = (weights / totals) @ powers * tilts
        slopes = means - (weights / np.square(totals)) @ squares * np.square(tilts)
        strain = logs - usual - (logs - usual).mean()
        logs += np.clip(damping * (wanted - means - doubt * strain) / (slopes + doubt), -1, 1)
    tilts = np.exp(logs - logs.max())
    return powers * tilts / (powers @ tilts)[:, None], tilts


def _refined(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Add points by cubic interpolation. On many rows, the choice would jump along a ladder."""
    t, slopes, widths = np.arange(16)[:, None] / 16, np.gradient(y, x, edge_order=2), np.diff(x)
    rises = np.diff(y)
    bends = (1 - t) * (slopes[:-1] * widths - rises) - t * (slopes[1:] * widths - rises)
    return (x[:-1] + t * widths).ravel(), (y[:-1] + t * rises + t * (1 - t) * bends).ravel()
