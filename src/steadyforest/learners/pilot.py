"""Choosing the mixture and the strength out of bag, on trees that are then thrown away.

No candidate wins. Each gets a weight that falls smoothly with its cost, and the choice is their
weighted mean. So it moves little when the data do, and when the pilot's trees do. Their randomness
is fixed, which leaves the trees that are kept as the only luck in a fit, and independent.
"""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.forest.bags import count_units
from steadyforest.forest.streams import tree_streams
from steadyforest.growing.grower import Grower
from steadyforest.kernels.arrays import Floats, Ints, Words
from steadyforest.kernels.draws import Sampling
from steadyforest.learners.moments import Jury

_FIRST_STREAM = 1 << 49  # beyond those that any forest uses
_ENOUGH_ROWS, _FEWEST_GROUPS, _LEAST_INFORMATION = 4000, 50, 0.2
_MANY_ROWS = 3000
_BAG_SHARE = 0.6  # A smaller bag than the forest's gives twice the votes for each tree.
_STRENGTHS = np.array([0.0, 2.5, 7, 20, 55, 160, 500])
_STRENGTH_OFFSET = 2.0  # Strengths are averaged as log(strength + this).
_PARTS = 6  # Mixtures are tried in sixths.
_BAGS = (16, 24, 36)
# Where less than this is explained, as of a rare outcome, a small loss is much of the signal.
_WELL_EXPLAINED = 0.25
_FAULTLESS = 0.005
_LARGE_STRENGTH = 0.1  # of the rows. Larger ones all do much the same, and must not count as many.


class _Terms(NamedTuple):
    price: float  # the relative loss that a relative fall in noise is worth
    confidence: float  # on 1,000 rows, a candidate's weight is exp(−this × its cost)


_FOR_CLASSES, _FOR_VALUES = _Terms(0.13, 35), _Terms(0.095, 60)


def _information(examples: Examples, weights: Floats) -> float:
    """Return what a row tells, from 1 for values or even classes to near 0 for a rare outcome."""
    if examples.target.classes is None:
        return 1.0
    slots = examples.y[0, weights > 0].astype(np.intp)
    shares = np.bincount(slots) / len(slots)
    return float(np.clip(2 * (1 - np.square(shares).sum()), _LEAST_INFORMATION, 1))


def count_bags(examples: Examples, sampling: Sampling, fewest: int, usual: int, most: int) -> int:
    """Many rows need fewer bags than `usual`, and rows that each tell little need more."""
    wanted = usual * min(1, _MANY_ROWS / examples.n_rows) / _information(examples, sampling.weights)
    return int(np.clip(wanted, fewest, most))


def pilot_rows(examples: Examples, sampling: Sampling) -> Ints:
    """Return a sample of the rows, which are in a random order. Groups stay whole if many."""
    rows = np.flatnonzero(sampling.weights)
    size = int(_ENOUGH_ROWS / _information(examples, sampling.weights))
    if len(sampling.groups):
        n_groups = max(count_units(sampling) * size // len(rows), _FEWEST_GROUPS)
        rows = rows[sampling.groups[rows] < n_groups]
    return rows[:size]


def choose_trees(
    examples: Examples,
    growers: list[Grower],
    mixture: Floats | None,
    strength: float | None,
    n_threads: int,
) -> tuple[Floats, float]:
    """Return the mixture and the strength. What is given stays, and the other is chosen for it."""
    n_kinds, classifying = len(growers), growers[0].task.classifying
    strengths = _STRENGTHS if strength is None else np.array([strength])
    mixtures = _mixtures(n_kinds) if mixture is None else mixture[None] / mixture.sum()
    used = np.flatnonzero(mixtures.any(axis=0))
    growers = [with_bag_share(growers[kind], _BAG_SHARE) for kind in used]
    streams = pilot_streams(count_bags(examples, growers[0].sampling, *_BAGS))
    jury = Jury.of(examples, growers[0].sampling, streams, len(growers) * len(strengths))
    if jury is None:
        return mixtures.mean(axis=0), float(strengths[0])
    moments = jury.moments(jury.ballots(growers, strengths, n_threads))
    costs = moments.costs(mixtures[:, used])
    price, confidence = _FOR_CLASSES if classifying else _FOR_VALUES
    cost = costs.stretched_loss + price * np.tanh(costs.explained / _WELL_EXPLAINED) * costs.noise
    cost += 0 if classifying else moments.harm_to_typical_rows[:, None]
    merits = merits_of(cost, confidence * np.sqrt(jury.n_effective / 1000))
    merits /= 1 + np.square(strengths[:, None] / (_LARGE_STRENGTH * examples.n_rows))
    logs = np.average(np.log(strengths + _STRENGTH_OFFSET), weights=merits.sum(axis=1))
    chosen = float(np.exp(logs) - _STRENGTH_OFFSET)
    chosen *= np.tanh(costs.unsmoothed_loss / _FAULTLESS)  # Trees that never err need no smoothing.
    return np.average(
        mixtures, axis=0, weights=merits.sum(axis=0)
    ), chosen if strength is None else strength


def merits_of(costs: Floats, confidence: float) -> Floats:
    return np.exp((costs.min() - costs) * confidence)


def _mixtures(n_kinds: int) -> Floats:
    parts = combinations_with_replacement(range(n_kinds), _PARTS)
    return np.array([np.bincount(one, minlength=n_kinds) for one in parts]) / _PARTS


def pilot_streams(n_trees: int, first: int = 0) -> Words:
    return tree_streams(0, _FIRST_STREAM + first, _FIRST_STREAM + first + n_trees)


def with_bag_share(grower: Grower, most: float) -> Grower:
    sampling = grower.sampling
    n_draws = min(sampling.n_draws, max(1, int(most * count_units(sampling))))
    return replace(grower, sampling=sampling._replace(n_draws=n_draws))
