"""Undoing what shrinkage does to a forest's outputs: by a map of their mean, or in each leaf.

This judges the very kinds, bags and strength that the forest will have, on all its rows.
"""

from itertools import pairwise

import numpy as np

from steadyforest._utils.parallel import in_order
from steadyforest.kernels.arrays import Floats
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.calibration import Calibration, log_shares
from steadyforest.model.leaf_refit import MOST_SHARPNESS
from steadyforest.training.pilot import softmin_weights
from steadyforest.training.pilot_forest import Moments, OobVotes, PilotForest

_SLOPES = (0.25, 20.0)
_LEAST_SIGNAL = 0.5
_CLIPPING_ROUNDS = 8
_SLOPE_STIFFNESS = 0.5  # of its logarithm, beside an offset's
_DOUBT = 2.0  # as many rows' worth of belief that the forest is calibrated as it is
_FOR_CLASSES = np.array([0, 0.15, 0.35, 0.7, 1.2, 2, MOST_SHARPNESS])
_FOR_VALUES = np.array([0, 0.05, 0.12, 0.25, 0.5, 1])
_PRICE = 0.25  # the relative loss that a relative fall in noise is worth, if all is explained
_CONFIDENCE = 0.1  # for each row
_USUAL = 1 / 3  # the sharpness that is expected where the rows say little
_FACTOR_PRIOR_ROWS = 2.0  # as many rows' worth of belief that the classes need no tilt
_NEWTON_ROUNDS = 5


def fit_calibration(accumulator: VoteAccumulator, y: Floats, weights: Floats) -> Calibration:
    """`y` and `weights` are those of the tally's rows."""
    target, judged = accumulator.target, accumulator.counts > 1
    slopes, offsets = np.ones(target.n_outputs), np.zeros(target.n_slots)
    bounds = None if target.classes else np.array([y.min(axis=1), y.max(axis=1)])
    if judged.sum() < 2:
        return Calibration(slopes, offsets, bounds)
    means, y, shares = (
        accumulator.mean_votes[judged],
        y[:, judged],
        weights[judged] / weights[judged].sum(),
    )
    doubt = _DOUBT * np.square(shares).sum()
    # A row out of bag has fewer votes than a new one, and the noise of that would flatten the map.
    spreads = (
        accumulator.spreads[judged]
        * np.sqrt(1 / accumulator.counts[judged] - 1 / accumulator.n_trees)[:, None]
    )
    for output, (start, stop) in enumerate(pairwise(target.slot_bounds)):
        if target.classes is None:
            fit = _line(means[:, output], spreads[:, output], y[output], shares, doubt)
        else:
            expected = _without_noise(means[:, start:stop], spreads[:, start:stop], shares)
            fit = _softmax(expected, y[output].astype(np.intp) - start, shares, doubt)
        slopes[output], offsets[start:stop] = fit
    return Calibration(slopes, offsets, bounds)


def is_faultless(accumulator: VoteAccumulator, y: Floats) -> bool:
    """Tell whether every tree was sure and right, so that a map could only add doubt."""
    judged = accumulator.counts > 0
    errors = accumulator.mean_votes[judged] - accumulator.target.perfect_outputs(y)[judged]
    return bool(accumulator.target.classes and judged.any() and np.abs(errors).max() < 1e-9)


def _line(
    means: Floats, noise: Floats, y: Floats, shares: Floats, doubt: float
) -> tuple[float, Floats]:
    scale = np.abs(y).max() or 1.0
    means, noise, y = means / scale, noise / scale, y / scale
    centre, aim = np.average(means, weights=shares), np.average(y, weights=shares)
    prior = doubt * np.average(np.square(y - aim), weights=shares) + 1e-300
    signal = max(np.average(np.square(means - centre) - np.square(noise), weights=shares), 0)
    agreement = np.average((means - centre) * (y - aim), weights=shares)
    slope = float(np.clip((agreement + prior) / (signal + prior), *_SLOPES))
    offset = aim - slope * centre
    for _ in range(
        _CLIPPING_ROUNDS
    ):  # What is cut off at the target's ends must not move the mean.
        offset += aim - np.average((offset + slope * means).clip(y.min(), y.max()), weights=shares)
    return slope, np.atleast_1d(offset * scale)


def _without_noise(means: Floats, noise: Floats, shares: Floats) -> Floats:
    """Return what the whole forest would say, by shrinking each row as far as it is noise."""
    centre, variances = np.average(means, 0, shares), np.square(noise).sum(axis=1)
    seen = np.average(np.square(means - centre).sum(axis=1), weights=shares)
    signal = max(seen - np.average(variances, weights=shares), _LEAST_SIGNAL * seen, 1e-300)
    return centre + (means - centre) * (signal / (signal + variances))[:, None]


def _softmax(
    means: Floats, labels: np.ndarray, shares: Floats, doubt: float
) -> tuple[float, Floats]:
    from scipy.optimize import minimize

    logs = np.ascontiguousarray(log_shares(means).T)  # NumPy sums long rows far faster.
    logs -= logs.max(axis=0)
    seen = np.append(
        (shares * logs[labels, np.arange(len(means))]).sum(),
        np.bincount(labels, shares, len(logs)),
    )
    usual = np.append(1.0, np.zeros(means.shape[1]))
    stiffness = doubt * np.append(_SLOPE_STIFFNESS, np.ones(means.shape[1]))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        top = parameters[1:].max()
        odds = np.exp(parameters[0] * logs + (parameters[1:, None] - top))
        totals = np.maximum(odds.sum(axis=0), 1e-300)
        value = (shares * np.log(totals)).sum() + top - (seen * parameters).sum()
        odds *= shares / totals
        moved = np.append(np.log(parameters[0]), parameters[1:])
        strain = stiffness * moved / np.append(parameters[0], usual[1:] + 1)
        gradient = np.append(np.einsum("ki,ki->", odds, logs), odds.sum(axis=1)) - seen + strain
        return value + (stiffness * np.square(moved)).sum() / 2, gradient

    bounds = [_SLOPES, *[(None, None)] * means.shape[1]]
    found = minimize(loss, usual, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return float(found[0]), found[1:]


def choose_sharpening(
    pilot_forest: PilotForest, strength: float, given: float | None
) -> tuple[float, tuple[float, ...]]:
    """Return the sharpness, unless it is `given`, and the tilts that go with it."""
    classifying = pilot_forest.dataset.target.classes is not None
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
        costs = moments.costs(np.ones((1, 1)))
        # Sharpening costs steadiness, but may gain none: pushed to 0 and 1, all trees would agree.
        noise = np.maximum.accumulate(costs.noise[:, 0]) * costs.explained
        between, cost = _refined(tried, costs.loss[:, 0] + _PRICE * noise)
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
    """Sharpen shares, and find the tilts with which each class's mean is its share of the rows.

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
    rises = np.diff(y)
    bends = (1 - t) * (slopes[:-1] * widths - rises) - t * (slopes[1:] * widths - rises)
    return (x[:-1] + t * widths).ravel(), (y[:-1] + t * rises + t * (1 - t) * bends).ravel()
