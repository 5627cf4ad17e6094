"""The chance that a forest with another seed gives a row another label.

Members are independent, so their mean vote is close to normal. A label flips if that mean crosses a
threshold, or falls behind the vote for a rival class.
"""

import math
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints

_RIVALS = 3
_FAR = 12  # standard errors, which no seed crosses
# Margins over several rivals share the leader, so they tend to vanish together. This discount on
# all but the nearest is exact for a tie among three classes, and among four.
_OVERLAP = 2 / 3
_N_SHARES, _EM_ROUNDS = 160, 60
_erfc = np.frompyfunc(math.erfc, 1, 1)


class VoteSummary(Protocol):
    """What is needed of a `VoteAccumulator`, which describes these."""

    target: Task
    calibration: Any
    n_members: int

    @property
    def counts(self) -> Ints: ...
    @property
    def mean_votes(self) -> Floats: ...
    @property
    def spreads(self) -> Floats: ...
    def correlations(self, rows: Ints, slots: Ints, others: Ints) -> Floats: ...


def forecast_flips(accumulator: VoteSummary) -> tuple[Ints, Floats]:
    """Return the predicted slots and their flip probabilities, both (n_rows, n_outputs)."""
    target, means, spreads = accumulator.target, accumulator.mean_votes, accumulator.spreads
    threshold, positive, calibration = target.threshold, target.positive, accumulator.calibration
    if calibration:
        means, spreads, threshold = calibration.margins(target, means, spreads)
    parts = [
        _against_rivals(accumulator, means, spreads, slice(start, stop))
        if threshold is None
        else _against_threshold(accumulator, means[:, positive], spreads[:, positive], threshold)
        for start, stop in pairwise(target.slot_bounds)
    ]
    choices, flips = (np.column_stack(columns) for columns in zip(*parts, strict=True))
    # Out of bag a row has the votes of few members. Churn falls as 1 / √members.
    fall = np.sqrt(accumulator.counts / accumulator.n_members) if threshold is None else 1.0
    return choices, flips * np.where(accumulator.counts > 1, fall, np.nan)[:, None]


def _against_threshold(
    accumulator: VoteSummary, means: Floats, spreads: Floats, threshold: float
) -> tuple[Ints, Floats]:
    """Return each row's predicted slot, and its chance of crossing the threshold.

    Margins are taken on the arcsine scale, since near 0 or 1 votes are skewed. Out of bag a mean
    already has the noise of few votes, so no more is added to it.
    """
    positive = accumulator.target.positive
    counts = accumulator.counts
    n_members = accumulator.n_members
    choices, means = np.where(means >= threshold, positive, 1 - positive), means.clip(0, 1)
    if not 0 < threshold <= 1:
        return choices, np.zeros(len(means))
    votes = np.nan_to_num(means * counts)
    if 0 < counts.max() < n_members and np.allclose(votes, votes.round()):
        return choices, _of_whole_votes(votes.round(), counts, n_members, threshold)
    most = means * (1 - means) * counts / np.maximum(counts - 1, 1)  # if all votes are 0 or 1
    purity = np.divide(spreads**2, most, out=np.ones(len(means)), where=most > 0)
    # Whole votes cross half a vote short of the first count that reaches the threshold.
    whole = (math.ceil(threshold * n_members * (1 - 1e-12)) - 0.5) / n_members
    cuts = np.where(purity > 0.95, whole, threshold)
    margins = 2 * np.abs(np.arcsin(np.sqrt(means)) - np.arcsin(np.sqrt(cuts)))
    return choices, _crossing(margins, np.sqrt(purity), np.full(len(means), n_members))


def _of_whole_votes(votes: Floats, counts: Ints, n_members: int, threshold: float) -> Floats:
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
    reaching = bdtrc(math.ceil(threshold * n_members * (1 - 1e-12)) - 1, n_members, shares)
    return (posteriors @ (2 * reaching * (1 - reaching)))[rows.ravel()]


def _against_rivals(
    accumulator: VoteSummary, means: Floats, spreads: Floats, classes: slice
) -> tuple[Ints, Floats]:
    """Return each row's leading class, and the chance that one of the next three overtakes it."""
    rows, shares = np.arange(len(means)), np.nan_to_num(means[:, classes])
    leaders = classes.start + shares.argmax(axis=1)
    nearest, staying = np.zeros(len(rows)), np.ones(len(rows))
    rivals = leaders
    for _ in range(min(_RIVALS, shares.shape[1] - 1)):
        shares[rows, rivals - classes.start] = -np.inf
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
    """Return Φ(−margin / (√2 SE)). The √2 is there because both seeds have an error."""
    chances = np.zeros(len(margins))
    near = margins * np.sqrt(counts) < _FAR * spreads
    chances[near] = _erfc(margins[near] * np.sqrt(counts[near]) / spreads[near] / 2) / 2
    return chances
