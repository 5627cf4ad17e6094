"""Conditional quantiles (Meinshausen, 2006), and intervals that are calibrated out of bag.

The intervals of a row are nested: first between levels ever further from 1/2, then ever further
beyond its outermost members. A training row's *conformity score* is the first of these that holds
its target, when only the trees that lack the row are asked. An interval for new rows reaches as far
as the wanted share of those scores.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest._utils.checks import number
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import Matrix
from steadyforest.kernels.arrays import Bytes, Floats, Ints, read_only
from steadyforest.kernels.leaf_samples import (
    SHIFT,
    LeafSamples,
    add_up_weights,
    find_conformity_scores,
    find_quantiles,
)
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.intervals import checked_coverage
from steadyforest.model.leaf_samples import (
    for_each_leaves,
    for_kernels,
    list_leaf_samples,
    summarise,
)
from steadyforest.training.classical import ClassicalMethod
from steadyforest.training.method import BinnedDataset

_JUST_PAST = 1e-9  # A target is the quantile just past the share of members below it.


@dataclass(frozen=True)
class Conformity:
    conformity_scores: Floats  # ascending
    cumulative: Floats  # running sum of their rows' weights, whose mean is 1
    unit: float  # of distances beyond the outermost members

    def reach(self, coverage: float) -> float:
        """Return the score that a new row stays within with at least this probability."""
        n_rows = len(self.conformity_scores)
        index = np.searchsorted(self.cumulative, coverage * (n_rows + 1) - _JUST_PAST)
        if index == n_rows:
            raise ValueError(
                f"A coverage of {coverage:g} cannot be calibrated on {n_rows} out-of-bag rows. "
                f"Ask for at most {n_rows / (n_rows + 1):.4g}, or fit on more rows."
            )
        return float(self.conformity_scores[index])


def read_levels(quantiles: Any) -> Floats:
    levels = np.atleast_1d(np.asarray(quantiles, dtype=object))
    if levels.ndim != 1 or not levels.size:
        raise ValueError(f"quantiles must be a number or a list of numbers, not {quantiles!r}.")
    return np.array([number("Each of quantiles", level, 0, 1) for level in levels])


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedQuantiles(FittedForest):
    samples: LeafSamples
    conformity: Conformity

    def quantiles(
        self,
        matrix: Matrix,
        levels: Floats,
        in_bag: Bytes | None = None,
        with_seed_se: bool = False,
    ) -> Any:
        """Return rows by levels. Given `in_bag`, a row that was in every bag gets NaN."""
        samples, order = for_kernels(self.samples), np.argsort(levels)
        if "running weights" not in self.cache:
            self.cache["running weights"] = _running_weights(samples)
        running = self.cache["running weights"]

        def find(leaves: Ints) -> Floats:
            by_place, by_run = np.zeros(len(samples.y)), np.zeros((len(samples.y) >> SHIFT) + 1)
            found = np.full((len(leaves), len(levels)), np.nan)
            find_quantiles(samples, running, leaves, levels[order], by_place, by_run, found)
            return found[:, np.argsort(order)]

        return summarise(
            find, len(levels), self.model, matrix, self.n_threads, in_bag, with_seed_se
        )

    @property
    def has_intervals(self) -> bool:
        return True

    def intervals_around(
        self,
        matrix: Matrix,
        outputs: Any,
        coverage: float,
        exposure: Any,
        in_bag: Bytes | None = None,
    ) -> Floats:
        self.model.usable_bags()
        reach, sides = self.conformity.reach(checked_coverage(coverage)), np.array([-1.0, 1.0])
        ends = self.quantiles(matrix, np.clip(0.5 + sides * (reach + _JUST_PAST), 0, 1), in_bag)
        return ends + sides * max(reach - 0.5, 0) * self.conformity.unit


@dataclass(frozen=True)
class QuantileMethod(ClassicalMethod):
    takes_partitions = False
    bags_found_groups = True

    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedQuantiles:
        dataset = binned.dataset
        if dataset.target.n_outputs > 1:
            raise ValueError(
                f"Quantiles need one target, but y has {dataset.target.n_outputs} columns. Fit "
                "a model for each."
            )
        grown = super().fit(binned, seed, n_threads)
        samples = list_leaf_samples(grown.model, dataset, n_threads)
        return FittedQuantiles(
            grown.model,
            dataset,
            grown.converged,
            samples=samples,
            conformity=_conformity(grown.model, samples, dataset, n_threads),
            n_threads=n_threads,
        )


def _running_weights(samples: LeafSamples) -> Floats:
    """Return each member's weight with those before it in its leaf; nothing if all weigh alike."""
    weights = samples.weights[samples.weights > 0]
    running = np.empty(len(samples.places) if (weights != weights[:1]).any() else 0)
    if len(running):
        add_up_weights(samples, running)
    return running


def _conformity(model: Model, samples: LeafSamples, dataset: Dataset, n_threads: int) -> Conformity:
    """Score each training row by the trees that lack it."""
    assert model.bags is not None
    samples, y = for_kernels(samples), read_only(dataset.y[0])
    weights = np.ones(len(y)) if dataset.weights is None else dataset.weights
    # The mean distance from the median: unlike the SD, it cannot overflow or underflow.
    unit = float(np.abs(y[weights > 0] - np.median(y[weights > 0])).mean()) or 1.0
    scores, running = np.full(len(y), np.nan), _running_weights(samples)
    ties = np.column_stack([samples.y.searchsorted(y), samples.y.searchsorted(y, "right")])

    def find(rows: slice, leaves: Ints) -> None:
        find_conformity_scores(samples, running, leaves, y[rows], ties[rows], unit, scores[rows])

    in_bag = model.bags.membership(n_threads=n_threads)
    for_each_leaves(find, model, dataset.matrix, n_threads, in_bag)
    scored = np.flatnonzero(~np.isnan(scores) & (weights > 0))
    scored = scored[np.argsort(scores[scored], kind="stable")]
    weights = weights[scored] / weights[scored].mean() if scored.size else weights[scored]
    return Conformity(scores[scored], np.cumsum(weights), unit)
