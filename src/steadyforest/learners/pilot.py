"""Choosing how much to smooth, out of bag, on a small forest that is then thrown away.

The pilot's randomness is fixed. The choice thus depends on the data alone and adds no seed noise,
and the trees that are kept stay independent.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.forest.bags import Bags
from steadyforest.forest.noise import row_noise
from steadyforest.forest.smoothing import Smoother, Smoothing
from steadyforest.forest.streams import tree_streams
from steadyforest.forest.tally import Tally
from steadyforest.forest.traversal import leaves_of
from steadyforest.forest.votes import leaf_votes, out_of_bag_only
from steadyforest.growing.grower import Grower
from steadyforest.growing.settings import Settings, make_grower
from steadyforest.growing.stopping import residuals
from steadyforest.kernels.arrays import Floats

_MOST_ROWS = 8000
_ROWS_TIMES_TREES = 24_000
_FEWEST_TREES, _MOST_TREES = 24, 80
_FIRST_STREAM = 1 << 49  # beyond those that any forest uses


class _Ladder(NamedTuple):
    strengths: tuple[float, ...]  # descending
    sharpnesses: tuple[float, ...]  # The earliest wins unless a later one is clearly better.
    allowance: float  # the share by which the loss may exceed that of leaves that are only refitted


_CLASSES = _Ladder((50, 25, 12, 5, 2), (0.7, 0.95, 0.35, 0.0), 0.02)
_VALUES = _Ladder((30, 12, 5, 2), (0.03, 0.08, 0.0), 0.1)
_MIDDLE = 12
_CLEARLY = 0.98
_MASKED = 1.05
_WORTH_IT = 0.95  # Shrinkage that leaves more of the churn than this is all cost.
_GROUPS = 8
_LOST_ACCURACY, _LOST_BALANCED_ACCURACY = 0.001, 0.01
_WORSE_MEDIAN = 1.25
_EXACT = 0.75  # With this share of values exactly right, there is no noise to smooth.


class _Candidate(NamedTuple):
    loss: float  # squared error or Brier score, as an endless forest would have it
    misses: Floats  # by row: whether its label is wrong, or its absolute error
    slots: Floats  # by row: its class in the first output
    tally: Tally


def choose_smoothing(
    examples: Examples, settings: Settings, grower: Grower, strength: float | None, n_threads: int
) -> Smoothing | None:
    """Return the strongest smoothing that costs next to nothing, or recalibrate a given strength.

    None stands for the leaves as they were grown, where even refitting them does harm.
    """
    eligible = np.flatnonzero(grower.sampling.weights)
    if len(eligible) > _MOST_ROWS or grower.sampling.n_draws == len(eligible):
        rows = eligible[:: -(-len(eligible) // _MOST_ROWS)]
        share = min(grower.sampling.n_draws / len(eligible), 0.8)
        examples = examples.take(rows)
        grower = make_grower(examples, replace(settings, max_samples=share), n_threads)
    weights, rows = grower.sampling.weights, np.flatnonzero(grower.sampling.weights)
    # With few trees, shrinkage looks better than it is. On a part of the rows, more cost little.
    n_trees = max(_ROWS_TIMES_TREES // len(rows), _FEWEST_TREES * len(eligible) // len(rows))
    n_trees = min(n_trees, _MOST_TREES)
    streams = tree_streams(0, _FIRST_STREAM, _FIRST_STREAM + n_trees)
    forest, in_bag = (
        grower.grow(streams, n_threads),
        Bags(grower.sampling, streams, Fingerprint(())).membership(),
    )
    leaves = leaves_of(forest, examples.matrix, examples.schema, n_threads)
    smoother = Smoother.of(examples, weights, Smoothing(0, 0), n_threads)
    left_out = out_of_bag_only(leaves.take(rows, axis=1), in_bag, rows)
    as_grown = Tally(examples.target, len(rows), 1).add([leaf_votes(forest, left_out)])
    if not (as_grown.counts > 1).any():
        return Smoothing(strength or 0.0, 0.0)

    classifying = examples.target.classes is not None
    ladder = _CLASSES if classifying else _VALUES

    def judge(tally: Tally) -> _Candidate:
        return _judge(tally, examples.y[:, rows], weights[rows], smoother.targets.unit)

    @cache
    def trial(strength: float, sharpness: float) -> _Candidate:
        votes = smoother.set_to(Smoothing(strength, sharpness)).held_out(
            forest, leaves, in_bag, rows
        )
        return judge(Tally(examples.target, len(rows), _GROUPS if classifying else 1).add(votes))

    def sharpness_at(strength: float) -> float:
        best = min(trial(strength, sharpness).loss for sharpness in ladder.sharpnesses)
        return next(s for s in ladder.sharpnesses if trial(strength, s).loss * _CLEARLY <= best)

    if strength is not None:
        return Smoothing(strength, sharpness_at(strength))
    if not classifying and (judge(as_grown).misses == 0).mean() > _EXACT:
        return None
    plain, sharpness = trial(0, 0), sharpness_at(_MIDDLE)
    # In regression a few rows can make most of the loss, so the typical row is guarded too.
    typical = np.inf if classifying else _WORSE_MEDIAN * np.median(judge(as_grown).misses)
    for rung in ladder.strengths:
        tried = trial(rung, sharpness)
        if tried.loss > plain.loss * (1 + ladder.allowance) or np.median(tried.misses) > typical:
            continue
        if not classifying or (
            # Sharpening may gain so much that it would hide what shrinkage loses.
            tried.loss <= trial(ladder.strengths[-1], sharpness).loss * _MASKED
            and _keeps_labels(tried, plain)
            and _churn(tried) < _churn(plain) * _WORTH_IT
        ):
            return Smoothing(rung, sharpness)
    return Smoothing(0.0, 0.0) if np.median(plain.misses) <= typical else None


def _judge(tally: Tally, y: Floats, weights: Floats, unit: float) -> _Candidate:
    judged, errors = tally.counts > 1, residuals(tally, y) / unit
    luck = np.square(tally.spreads / unit).sum(axis=1) / np.maximum(tally.counts, 1)
    losses = (np.square(errors).sum(axis=1) - luck)[judged]
    if tally.target.classes is None:
        misses = np.abs(errors).max(axis=1)
    else:
        wrong = tally.target.decide(np.nan_to_num(tally.means)) != tally.target.restore(y)
        misses = wrong.reshape(len(wrong), -1).mean(axis=1)
    loss = max(float(np.average(losses, weights=weights[judged])), 0.0)
    return _Candidate(loss, misses[judged], y[0, judged], tally)


def _churn(trial: _Candidate) -> float:
    return float(np.nansum(row_noise(trial.tally).flips))


def _keeps_labels(tried: _Candidate, plain: _Candidate) -> bool:
    """Tell whether the accuracy lost, plain and balanced, is slight beyond its standard error."""
    lost, slots = tried.misses - plain.misses, plain.slots.astype(np.intp)
    sizes = np.bincount(slots)
    balanced = lost * len(lost) / (sizes[slots] * np.count_nonzero(sizes))
    return all(
        part.mean() <= slight + part.std() / np.sqrt(len(part))
        for part, slight in ((lost, _LOST_ACCURACY), (balanced, _LOST_BALANCED_ACCURACY))
    )
