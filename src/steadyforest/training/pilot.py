"""Choosing the mixture and the strength out of bag, on a pilot forest that is then thrown away.

No candidate wins outright. Each gets a weight that falls smoothly with its cost, and the choice is
the weighted mean, so it moves little when the data do. The pilot's seed is fixed, which leaves the
members that are kept as the only luck in a fit.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Floats, Ints, Words
from steadyforest.kernels.draws import Sampling
from steadyforest.model.bags import count_units, tree_streams
from steadyforest.tasks.amounts import dispersion_of
from steadyforest.training.grower import Grower
from steadyforest.training.pilot_deviance import deviance_costs
from steadyforest.training.pilot_forest import PilotForest

_FIRST_STREAM = 1 << 49  # beyond those that any forest uses
_ENOUGH_ROWS, _FEWEST_GROUPS, _LEAST_INFORMATION = 4000, 50, 0.2
_MANY_ROWS = 3000
# New groups may give up this share of their loss for known ones, and this share of what is
# explained.
_SLACK_OF_LOSS, _SLACK_OF_SKILL = 0.025, 0.25
_BAG_SHARE = 0.6  # A smaller bag than the forest's gives twice the votes for each tree.
_STRENGTHS = np.array([0.0, 2.5, 7, 20, 55, 160, 500, 1500])
_STRENGTH_OFFSET = 2.0  # Strengths are averaged as log(strength + this).
_PARTS, _PARTS_BY_DEVIANCE = 6, 2  # Mixtures are tried in sixths, or in halves.
_BAGS, _PILOT_TREES = (16, 24, 36), (10, 36, 96)  # the fewest, the usual and the most
# Where less than this is explained, as of a rare outcome, a small loss is much of the signal.
_WELL_EXPLAINED = 0.25
_FAULTLESS = 0.005
_LEAST_DOUBT = 0.3
# Of the rows. Larger strengths are discounted, or a table of a dozen rows would learn nothing.
_LARGE_STRENGTH = 0.1
_PRICE_OF_NOISE = 0.125  # the relative loss that a relative fall in seed variance is worth
# On 1,000 rows, a candidate's weight is exp(−this × its cost).
_CONFIDENCE_FOR_CLASSES, _CONFIDENCE_FOR_NUMBERS = 35.0, 110.0
_PRIOR_FOR_FEW = 5.0
_CONFIDENCE_FOR_AMOUNTS = 0.5  # Their costs are log-likelihoods, and so count all rows.


def _information(dataset: Dataset, weights: Floats) -> float:
    found = dataset.target.information(dataset.y[:, weights > 0])
    return float(np.clip(found, _LEAST_INFORMATION, 1))


def _strengths_for(dataset: Dataset) -> Floats:
    """Return the strengths to try. Rare counts need far more rows to support a split."""
    if not dataset.target.power:
        return _STRENGTHS
    return _STRENGTHS * max(dispersion_of(dataset.y[0], dataset.weights) / 3, 1)


def _count_bags(dataset: Dataset, sampling: Sampling, fewest: int, usual: int, most: int) -> int:
    """Return the size of a pilot: below `usual` for many rows, and above it for a rare class."""
    wanted = usual * min(1, _MANY_ROWS / dataset.n_rows) / _information(dataset, sampling.weights)
    return int(np.clip(wanted, fewest, most))


def pilot_rows(dataset: Dataset, sampling: Sampling) -> Ints:
    """Return a sample of the rows, which are in a random order. Groups stay whole if many."""
    rows = np.flatnonzero(sampling.weights)
    size = int(_ENOUGH_ROWS / _information(dataset, sampling.weights))
    if len(sampling.groups):
        n_groups = max(count_units(sampling) * size // len(rows), _FEWEST_GROUPS)
        rows = rows[sampling.groups[rows] < n_groups]
        # One group may fill the sample, and then no bag could leave another out.
        return np.union1d(rows[:size], rows[sampling.groups[rows] == 1][:1])
    return rows[:size]


def choose_trees(
    dataset: Dataset,
    growers: list[Grower],
    mixture: Floats | None,
    strength: float | None,
    n_threads: int,
    halved: bool = False,
) -> tuple[Floats, float]:
    """Return the mixture and the strength. If one is given, the other is chosen for it.

    A `halved` pilot has half the bags.
    """
    strengths = _strengths_for(dataset) if strength is None else np.array([strength])
    n_parts = _PARTS_BY_DEVIANCE if dataset.target.power else _PARTS
    mixtures = (
        _mixtures(len(growers), n_parts) if mixture is None else mixture[None] / mixture.sum()
    )
    used = np.flatnonzero(mixtures.any(axis=0))
    growers = [with_bag_share(growers[tree_type], _BAG_SHARE) for tree_type in used]
    streams = _streams(0, _count_bags(dataset, growers[0].sampling, *_BAGS) // (1 + halved))
    pilot_forest = PilotForest.of(
        dataset, growers, streams, len(growers) * len(strengths), n_threads
    )
    if pilot_forest is None:
        return mixtures.mean(axis=0), float(strengths[0])
    candidate_weights, chosen = _weigh(pilot_forest, mixtures[:, used], strengths)
    if dataset.target.power and mixture is None:
        # Where rows tell little, trees that try few columns are the safer choice.
        tried = np.array([it.limits.n_candidates / it.limits.n_columns for it in growers])
        candidate_weights *= np.exp(-_PRIOR_FOR_FEW * mixtures @ tried)
    return np.average(mixtures, axis=0, weights=candidate_weights), chosen


def grow_pilot(dataset: Dataset, grower: Grower, n_threads: int) -> PilotForest | None:
    """Grow a few trees just as the forest will, on all its rows. None for a constant target."""
    n_trees = _count_bags(dataset, grower.sampling, *_PILOT_TREES)
    streams = _streams(1 << 20, n_trees)
    return PilotForest.of(
        dataset, [grower], streams, len(_STRENGTHS) * max(1, n_trees // 8), n_threads
    )


def strength_for_all_rows(pilot_forest: PilotForest, sampled: float, share: float) -> float:
    """Revise a strength that was chosen on this share of the rows.

    More rows may show finer detail, or only more noise. The pilot on all rows has few trees, so it
    counts for more the smaller that share was.
    """
    own = _weigh(pilot_forest, np.ones((1, 1)), _strengths_for(pilot_forest.dataset))[1]
    return _mean_strength(np.array([sampled, own]), np.array([share**2, 1 - share**2]))


def strength_for_new_groups(pilot_forest: PilotForest, for_rows: float) -> float:
    """Raise a strength that was chosen without groups, until new groups lose little by it.

    Groups that were found, and not given, may well recur in new rows. A low strength predicts
    those far better, and often costs new groups nothing.
    """
    strengths, whole = _strengths_for(pilot_forest.dataset), np.ones((1, 1))
    costs = pilot_forest.moments(pilot_forest.oob_votes(strengths)).costs(whole)
    losses, slack = costs.stretched_loss[:, 0], slack_for_new_groups(costs.explained)
    excess = np.minimum.accumulate(losses) - losses.min()
    least = np.interp(-slack, -excess, np.log(strengths + _STRENGTH_OFFSET))
    return max(for_rows, float(np.exp(least) - _STRENGTH_OFFSET))


def slack_for_new_groups(explained: float) -> float:
    """Return how far the logarithm of the loss on new groups may rise."""
    return float(np.clip(_SLACK_OF_SKILL * explained, 0, _SLACK_OF_LOSS))


def _weigh(pilot_forest: PilotForest, mixtures: Floats, strengths: Floats) -> tuple[Floats, float]:
    """Return each mixture's weight, and the weighted mean of the strengths."""
    if pilot_forest.dataset.target.power:
        cost = deviance_costs(pilot_forest, mixtures, strengths)
        weights = softmin_weights(cost, _CONFIDENCE_FOR_AMOUNTS)
        return weights.sum(axis=0), _mean_strength(strengths, weights.sum(axis=1))
    dataset, moments = pilot_forest.dataset, pilot_forest.moments(pilot_forest.oob_votes(strengths))
    costs = moments.costs(mixtures)
    explained = costs.explained / _WELL_EXPLAINED
    cost = costs.stretched_loss + _PRICE_OF_NOISE * np.tanh(explained) * costs.noise
    cost += moments.harm_to_typical_rows[:, None]
    confidence = _CONFIDENCE_FOR_CLASSES if dataset.target.has_classes else _CONFIDENCE_FOR_NUMBERS
    # Where little is explained, all candidates predict much the same, and small gaps are sure.
    confidence /= np.clip(np.sqrt(explained), _LEAST_DOUBT, 1)
    weights = softmin_weights(cost, confidence * np.sqrt(pilot_forest.n_effective / 1000))
    weights /= 1 + np.square(strengths[:, None] / (_LARGE_STRENGTH * dataset.n_rows))
    needed = np.tanh(costs.unsmoothed_loss / _FAULTLESS)  # Trees that never err need no smoothing.
    return weights.sum(axis=0), _mean_strength(strengths, weights.sum(axis=1)) * float(needed)


def _mean_strength(strengths: Floats, weights: Floats) -> float:
    logs = np.average(np.log(strengths + _STRENGTH_OFFSET), weights=weights)
    return float(np.exp(logs) - _STRENGTH_OFFSET)


def softmin_weights(costs: Floats, confidence: float) -> Floats:
    return np.exp((costs.min() - costs) * confidence)


def _mixtures(n_types: int, n_parts: int) -> Floats:
    parts = combinations_with_replacement(range(n_types), n_parts)
    return np.array([np.bincount(one, minlength=n_types) for one in parts]) / n_parts


def _streams(first: int, n_trees: int) -> Words:
    return tree_streams(0, _FIRST_STREAM + first, _FIRST_STREAM + first + n_trees)


def with_bag_share(grower: Grower, most: float) -> Grower:
    """Return the grower with bags of at most this share of the rows."""
    sampling = grower.sampling
    n_draws = min(sampling.n_draws, max(1, int(most * count_units(sampling))))
    return replace(grower, sampling=sampling._replace(n_draws=n_draws))
