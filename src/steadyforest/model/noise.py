"""From the spread of the trees' votes to what another seed would change."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.calibration import TRACE

_RIVALS = 3
_FAR = 12  # standard errors, which no seed crosses
# Margins over several rivals share the leader, so they tend to vanish together. This discount on
# all but the nearest is exact for a tie among three classes, and among four.
_OVERLAP = 2 / 3
_N_SHARES, _EM_ROUNDS = 160, 60
_erfc = np.frompyfunc(math.erfc, 1, 1)


class RowNoise(NamedTuple):
    """Rows by outputs, for a forest of all the tallied trees. NaN if under two judged the row."""

    choices: Ints  # the slot of the predicted class, or of the output
    seed_se: Floats  # of the value in that slot
    flips: Floats  # the probability that another seed gives another label; NaN in regression


def row_noise(accumulator: VoteAccumulator) -> RowNoise:
    """Judge labels as the tally's target decides them."""
    target, means, spreads = accumulator.target, accumulator.mean_votes, accumulator.spreads
    threshold, positive = target.threshold, target.positive
    calibration, output_spreads = accumulator.calibration, spreads
    if calibration:  # Labels are judged before it, where a margin's error is still normal.
        output_spreads = spreads * calibration.derivatives(target, means)
        if threshold is not None:
            threshold = calibration.mean_at(threshold, positive)
        elif target.classes:
            sizes, class_factors = np.diff(target.slot_bounds), calibration.class_factors(target)
            means, spreads = (
                (means + TRACE / sizes.repeat(sizes)) * class_factors,
                spreads * class_factors,
            )
    if target.classes is None:
        choices = np.broadcast_to(np.arange(target.n_outputs), means.shape)
        flips = np.full(means.shape, np.nan)
    else:
        bounds = target.slot_bounds
        parts = [
            _against_rivals(accumulator, means, spreads, slice(start, stop))
            if threshold is None
            else _against_threshold(
                accumulator, means[:, positive], spreads[:, positive], threshold
            )
            for start, stop in pairwise(bounds)
        ]
        choices, flips = (np.column_stack(columns) for columns in zip(*parts, strict=True))
        # A row that is out of bag was judged by few trees. Churn falls as 1 / √trees.
        fall = np.sqrt(accumulator.counts / accumulator.n_trees) if threshold is None else 1.0
        flips *= np.where(accumulator.counts > 1, fall, np.nan)[:, None]
    seed_se = np.take_along_axis(output_spreads, choices, axis=1) / math.sqrt(accumulator.n_trees)
    return RowNoise(choices, seed_se, flips)


def mean_flips(flips: Floats, weights: Floats | None = None) -> float:
    """Return the churn of rows by outputs, over those that have a flip probability."""
    known = ~np.isnan(flips[:, 0])
    if not known.any():
        return np.nan
    weights = None if weights is None else weights[known]
    return float(np.average(flips[known].mean(axis=1), weights=weights))


def trees_needed(n_trees: int, noise: float, tolerance: float) -> int:
    """Return the trees at which churn, or a seed SE, falls to the tolerance."""
    return max(1, math.ceil(n_trees * min(noise / tolerance, 1e6) ** 2))


def relative_se(seed_se: Floats, values: Floats, weights: Floats | None = None) -> float:
    """Return the root mean square seed SE over the SD of `values`; both are rows by outputs."""
    deviations = values - values[0]
    unit = np.abs(deviations).max(axis=0)
    varied = unit > 0
    if not varied.any():
        return 0.0
    deviations, errors = deviations[:, varied] / unit[varied], seed_se[:, varied] / unit[varied]
    variances = np.average(np.square(deviations - np.average(deviations, 0, weights)), 0, weights)
    return float(np.sqrt((np.average(np.square(errors), 0, weights) / variances).mean()))


def _against_threshold(
    accumulator: VoteAccumulator, means: Floats, spreads: Floats, threshold: float
) -> tuple[Ints, Floats]:
    """Judge on the arcsine scale: near 0 or 1 votes are skewed, and their spread follows the mean.

    Out of bag a mean is blurred by the few trees behind it. A threshold for a rare class lies on a
    steep slope of the rows' density, so the margins are taken as they are, not blurred again.
    """
    positive, counts, n_trees = accumulator.target.positive, accumulator.counts, accumulator.n_trees
    choices, means = np.where(means >= threshold, positive, 1 - positive), means.clip(0, 1)
    if not 0 < threshold <= 1:
        return choices, np.zeros(len(means))
    votes = np.nan_to_num(means * counts)
    if 0 < counts.max() < n_trees and np.allclose(votes, votes.round()):
        return choices, _of_whole_votes(votes.round(), counts, n_trees, threshold)
    most = means * (1 - means) * counts / np.maximum(counts - 1, 1)  # if all votes are 0 or 1
    purity = np.divide(spreads**2, most, out=np.ones(len(means)), where=most > 0)
    # Whole votes cross half a vote short of the first count that reaches the threshold.
    whole = (math.ceil(threshold * n_trees * (1 - 1e-12)) - 0.5) / n_trees
    cuts = np.where(purity > 0.95, whole, threshold)
    margins = 2 * np.abs(np.arcsin(np.sqrt(means)) - np.arcsin(np.sqrt(cuts)))
    return choices, _crossing(margins, np.sqrt(purity), np.full(len(means), n_trees))


def _of_whole_votes(votes: Floats, counts: Ints, n_trees: int, threshold: float) -> Floats:
    """Return each row's chance that two forests decide differently, from its few whole votes.

    So few are too coarse to tell a row's margin. The distribution of the rows' true shares is
    estimated instead, as a mixture of binomials (Laird, 1978).
    """
    from scipy.special import bdtrc, xlog1py, xlogy

    shares = np.sin(np.linspace(0, np.pi / 2, _N_SHARES)) ** 2
    kinds, rows, sizes = np.unique([votes, counts], return_inverse=True, return_counts=True, axis=1)
    logs = xlogy(kinds[0, :, None], shares) + xlog1py((kinds[1] - kinds[0])[:, None], -shares)
    likelihoods, prior = np.exp(logs - logs.max(axis=1, keepdims=True)), np.ones(_N_SHARES)
    for _ in range(_EM_ROUNDS):
        posteriors = likelihoods * prior / (likelihoods @ prior)[:, None]
        prior = sizes @ posteriors
    reaching = bdtrc(math.ceil(threshold * n_trees * (1 - 1e-12)) - 1, n_trees, shares)
    return (posteriors @ (2 * reaching * (1 - reaching)))[rows.ravel()]


def _against_rivals(
    accumulator: VoteAccumulator, means: Floats, spreads: Floats, classes: slice
) -> tuple[Ints, Floats]:
    rows, shares = np.arange(len(means)), np.nan_to_num(means[:, classes])
    leaders = classes.start + shares.argmax(axis=1)
    nearest, staying = np.zeros(len(rows)), np.ones(len(rows))
    rivals = leaders
    for _ in range(min(_RIVALS, shares.shape[1] - 1)):
        shares[rows, rivals - classes.start] = -1
        rivals = classes.start + shares.argmax(axis=1)
        a, b = spreads[rows, leaders], spreads[rows, rivals]
        margins, together = means[rows, leaders] - means[rows, rivals], np.full(len(rows), -1.0)
        if shares.shape[1] > 2:
            near = np.flatnonzero(margins * np.sqrt(accumulator.counts) < _FAR * (a + b))
            together[near] = accumulator.correlations(near, leaders[near], rivals[near])
        spread = np.sqrt(np.maximum(a * a + b * b - 2 * together * a * b, 0))
        chance = _crossing(margins, spread, accumulator.counts)
        nearest, staying = np.maximum(nearest, chance), staying * (1 - chance)
    return leaders, nearest + _OVERLAP * np.maximum(1 - staying - nearest, 0)


def _crossing(margins: Floats, spreads: Floats, counts: Ints) -> Floats:
    """Return Φ(−margin / (√2 SE)): another seed differs from this one by its error and by ours."""
    chances = np.zeros(len(margins))
    near = margins * np.sqrt(counts) < _FAR * spreads
    chances[near] = _erfc(margins[near] * np.sqrt(counts[near]) / spreads[near] / 2) / 2
    return chances
