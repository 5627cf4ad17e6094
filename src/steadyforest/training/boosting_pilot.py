"""Choosing a boosted forest's members on held-out rows, with chains that are then thrown away.

The members themselves never stop on their left-out rows, so their out-of-bag votes are honest. As
in `pilot.py`, choices are weighted means, and the pilot's seed is fixed.

One chain's loss includes its own noise, which a forest averages away. So the pilot grows pairs of
chains on different bags, and takes the product of their errors.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from steadyforest._utils.parallel import in_order
from steadyforest.data.dataset import sizes_by_row
from steadyforest.data.matrix import take_rows
from steadyforest.kernels.arrays import Floats, Ints, Singles, Words
from steadyforest.kernels.chains import LOGISTIC, SQUARED, TWEEDIE
from steadyforest.model.bags import tree_streams
from steadyforest.model.boosting import Boosting
from steadyforest.model.traversal import mean_outputs
from steadyforest.tasks.amounts import deviances
from steadyforest.training.members import MemberParts
from steadyforest.training.pilot import slack_for_new_groups, softmin_weights

_FIRST_STREAM = 1 << 50  # beyond those of any forest, and of the steady pilot
_MOST_FOLDS, _HELD_ROWS, _MOST_ROWS = 5, 2000, 60_000
_LEAVES, _LEAVES_FOR_RARE_COUNTS, _RARE = (5, 16, 50), (2, 5, 16), 3.0  # by the dispersion
_PILOT_RATE, _MOST_PILOT_ROUNDS = 0.3, 400
_MEMBERS = 25  # Losses are those of a forest of this size.
_CONFIDENCE = 150.0  # On 1,000 held-out rows, a candidate's weight is exp(−this × its cost).
_PRICE_OF_TIME = 0.004  # the relative loss that a relative fall in the rounds is worth
_LONGER = 1.3  # A member has more rows than a pilot's chain, and so supports more rounds.
_LOSS_FLOOR = 0.01  # of the target's variance
_USUAL_ROUNDS, _RATES = 120, (0.05, 0.3)
_SHARES, _SCALES = np.linspace(0, 1, 11), np.geomspace(0.7, 2.4, 8)
_PILOT_PLAIN, _MOST_PLAIN = 4, 8  # trees for a member that has nothing else
_LEAST_SHARE = 0.12  # A part with less of the vote is left out.
_COSTLY_CHAIN = 1e8  # rounds times rows times scores. Such a chain must earn half of the vote.
_FAIR_TRIAL, _USEFUL_GAP = 20, 0.25  # Chains this far behind the plain trees' log error add little.


class _Fold(NamedTuple):
    held: Ints
    bags: tuple[Ints, Ints]
    streams: Words


class _Candidate(NamedTuple):
    n_leaves: int
    n_rounds: int
    cost: float
    scores: Singles  # (2, n_held, n_scores) of the two chains of each fold


def choose_boosting(parts: MemberParts, n_threads: int, deadline: float = math.inf) -> Boosting:
    """Return the plan for each member. One without rounds means that boosting does not help.

    No chain is lengthened after `deadline`, a reading of `time.monotonic`.
    """
    strength, folds = parts.smoothing.strength, list(_folds(parts))
    plain_only = Boosting(_PILOT_RATE, 0, 2, _MOST_PLAIN, 1.0, 1.0, strength)
    if not folds or not len(parts.data.table.codes):
        return plain_only
    held = _HeldOut.of(parts, np.concatenate([fold.held for fold in folds]))
    plain = _by_fold(in_order(lambda it: _plain_scores(parts, *it), _members(folds), n_threads))
    start = parts.data.start.astype(np.float32)
    to_reach = (
        min(held.log_error_of(start + np.float32(it) * plain) for it in _SCALES) + _USEFUL_GAP
    )
    leaves = _LEAVES_FOR_RARE_COUNTS if parts.data.dispersion > _RARE else _LEAVES
    by_size = in_order(
        lambda it: _candidates(parts, folds, held, it, to_reach, deadline), leaves, n_threads
    )
    candidates = list(chain.from_iterable(by_size))
    weights = softmin_weights(np.array([it.cost for it in candidates]), held.confidence)
    sizes = np.log([(it.n_leaves, it.n_rounds) for it in candidates])
    n_leaves, n_rounds = np.exp(np.average(sizes, 0, weights))
    chains = sum(w * it.scores for w, it in zip(weights / weights.sum(), candidates, strict=True))

    share, scale = _blend(parts, held, chains - parts.data.start, plain)
    n_rounds *= _LONGER
    work = n_rounds * parts.dataset.n_rows * len(start)
    if 1 - share < max(_LEAST_SHARE, min(work / _COSTLY_CHAIN, 1) / 2):
        return plain_only
    share = share if share > _LEAST_SHARE else 0.0
    # A lower rate with more rounds gives the same fit with less seed noise.
    rate = float(np.clip(_PILOT_RATE * n_rounds / _USUAL_ROUNDS, *_RATES))
    n_rounds, n_plain = math.ceil(n_rounds * _PILOT_RATE / rate), math.ceil(share * _MOST_PLAIN)
    rate, share, scale = (round(it, 3) for it in (rate, share, scale))
    return Boosting(rate, n_rounds, round(n_leaves), n_plain, share, scale, strength)


def _folds(parts: MemberParts) -> Iterator[_Fold]:
    """Hold out fifths of the rows or groups, which are in a random order, up to enough rows."""
    sampling = parts.plain.sampling
    rows = np.flatnonzero(sampling.weights)[:_MOST_ROWS]
    units = sampling.groups[rows] if len(sampling.groups) else np.arange(len(rows))
    n_held = _HELD_ROWS * max(parts.data.dispersion, 1)
    for number in range(min(math.ceil(n_held * _MOST_FOLDS / len(rows)), _MOST_FOLDS)):
        is_held = units % _MOST_FOLDS == number
        sixths = units // _MOST_FOLDS % 6
        first, second = (rows[~is_held & (sixths != k)] for k in (sixths.max() - 1, sixths.max()))
        if is_held.any() and len(first) and len(second):
            start = _FIRST_STREAM + 2 * number
            yield _Fold(rows[is_held], (first, second), tree_streams(0, start, start + 2))


def _members(folds: list[_Fold]) -> list[tuple[Words, Ints, Ints]]:
    """List the stream, the bag and the held-out rows of both members of each fold."""
    return [(*pair, it.held) for it in folds for pair in zip(it.streams, it.bags, strict=True)]


def _by_fold(scores: Iterator[Floats]) -> Singles:
    """Join the scores of `_members` into (2, n_held, n_scores)."""
    listed = list(scores)
    return np.array([np.vstack(listed[0::2]), np.vstack(listed[1::2])], np.float32)


@dataclass(frozen=True)
class _HeldOut:
    loss: int
    targets: Singles  # (n_rows, n_scores) the outputs of a model that is never wrong
    shares: Singles  # of the rows' weight
    floor: float
    power: float
    weakness: float  # Of rare counts little can be explained, so a gap counts this much more.

    @classmethod
    def of(cls, parts: MemberParts, rows: Ints) -> Self:
        data = parts.data
        y, weights = data.table.y[rows, None], data.table.weights[rows]
        targets = (y if len(data.start) == 1 else y == np.arange(len(data.start))).astype(
            np.float32
        )
        variance = np.average(
            np.square(targets - np.average(targets, 0, weights)), 0, weights
        ).sum()
        shares = (weights / weights.sum()).astype(np.float32)
        if data.power:
            variance = np.average(deviances(y[:, 0], np.ones(1), data.power), weights=weights)
        floor, weakness = _LOSS_FLOOR * float(variance) + 1e-12, min(max(data.dispersion, 1), _RARE)
        return cls(data.loss, targets, shares, floor, data.power, weakness)

    @property
    def confidence(self) -> float:
        return _CONFIDENCE * self.weakness / math.sqrt(1000 * np.square(self.shares).sum())

    def log_error_of(self, scores: Singles) -> float:
        """Return the logarithm of a forest's loss, from a pair of members' scores."""
        if self.loss == TWEEDIE:
            return math.log(max(self._deviance_of(scores[:, :, 0]), 0) + self.floor)
        outputs = scores
        if self.loss == LOGISTIC:
            outputs = _logistic(scores + self._offset(_logistic(scores)))
        elif self.loss != SQUARED:
            outputs = _softmax(scores + self._offset(_softmax(scores)))
        one, other = outputs - self.targets
        losses = (one * other + np.square(one - other) / (2 * _MEMBERS)).sum(axis=1)
        return math.log(max(float((losses * self.shares).sum()), 0) + self.floor)

    def _offset(self, outputs: Singles) -> Singles:
        """Return the log odds that calibration will add, to give the classes their true shares."""
        wanted, found = (
            (self.shares @ it).clip(1e-4, 1 - 1e-4) for it in (self.targets, outputs.mean(axis=0))
        )
        return np.log(wanted / found * ((1 - found) / (1 - wanted) if self.loss == LOGISTIC else 1))

    def _deviance_of(self, scores: Singles) -> float:
        """Extrapolate from single members and their mean, which has half of their noise."""
        y, found = self.targets[:, 0].astype(np.float64), []
        for logs in (*scores, scores.mean(axis=0)):
            means = np.exp(np.clip(logs, -30, 30), dtype=np.float64)
            means /= (means * self.shares).sum()  # The forest's total will be set right.
            found.append(
                (deviances(y, means * (y * self.shares).sum(), self.power) * self.shares).sum()
            )
        one, other, both = found
        return float(both - ((one + other) / 2 - both) * (1 - 2 / _MEMBERS))


def _logistic(scores: Singles) -> Singles:
    return (1 + np.tanh(scores / 2)) / 2


def _softmax(scores: Singles) -> Singles:
    odds = np.exp(scores - scores.max(axis=2, keepdims=True))
    return odds / odds.sum(axis=2, keepdims=True)


def _candidates(
    parts: MemberParts,
    folds: list[_Fold],
    held: _HeldOut,
    n_leaves: int,
    to_reach: float,
    deadline: float,
) -> list[_Candidate]:
    """Lengthen the chains of one size of tree, by a quarter at a time, until they stop gaining.

    They are given up sooner if, at half their present pace, their cost would never fall `to_reach`.
    """
    chains = [parts.chain(_PILOT_RATE, n_leaves, *member) for member in _members(folds)]
    found: list[_Candidate] = []
    n_rounds = best = 0
    while n_rounds < min(1.4 * best + 6, _MOST_PILOT_ROUNDS):
        step = max(2, n_rounds // 4)
        for own in chains:
            deque(own.extend(step), 0)
        n_rounds, scores = n_rounds + step, _by_fold(own.other_scores for own in chains)
        price = _PRICE_OF_TIME / held.weakness * math.log(n_rounds * math.sqrt(n_leaves))
        cost = held.log_error_of(scores) + price
        found.append(_Candidate(n_leaves, n_rounds, cost, scores))
        best = min(found, key=lambda it: it.cost).n_rounds
        if n_rounds >= _FAIR_TRIAL:
            before = found[-3]
            pace = (before.cost - cost) / math.log(n_rounds / before.n_rounds)
            if cost - pace * math.log(_MOST_PILOT_ROUNDS / n_rounds) / 2 > to_reach:
                break
        if time.monotonic() > deadline:
            break
    return found


def _plain_scores(parts: MemberParts, stream: Words, bag: Ints, held: Ints) -> Floats:
    trees, dataset = parts.plain_trees(_PILOT_PLAIN, stream, bag).trees, parts.dataset
    matrix, n_scores = take_rows(dataset.matrix, held), len(parts.data.start)
    return mean_outputs(trees, matrix, dataset.schema, dataset.target.n_slots)[:, -n_scores:]


def _blend(
    parts: MemberParts, held: _HeldOut, chains: Floats, plain: Singles
) -> tuple[float, float]:
    """Return the plain trees' share, and the scale, from both parts' distances to the baseline."""
    start, boosted = parts.data.start.astype(np.float32), chains.astype(np.float32)
    mixes = (boosted + np.float32(share) * (plain - boosted) for share in _SHARES)
    costs = np.array(
        [[held.log_error_of(start + np.float32(s) * it) for s in _SCALES] for it in mixes]
    )
    weights = softmin_weights(costs, held.confidence)
    share = float(np.average(_SHARES, weights=weights.sum(axis=1)))
    if parts.dataset.found_by:
        # Groups that were found may recur, and plain trees predict those far better than chains do.
        assert parts.dataset.groups is not None
        explained = -math.expm1(costs.min() - held.log_error_of(start + 0 * plain))
        slack = slack_for_new_groups(explained) * np.mean(sizes_by_row(parts.dataset.groups) > 1)
        excess = np.minimum.accumulate(costs.min(axis=1)[::-1])[::-1] - costs.min()
        share = max(share, float(np.interp(slack, excess, _SHARES)))
    return float(share), float(np.exp(np.average(np.log(_SCALES), weights=weights.sum(axis=0))))
