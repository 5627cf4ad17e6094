"""The steady forest's leaves: refitted on all rows, and shrunk toward the nodes above them.

The shrinkage is hierarchical (Agarwal et al., 2022). A row's out-of-bag vote comes from a leaf
that is refitted without that row and its group.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import in_order, slices
from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import (
    Bytes,
    Floats,
    Indices,
    Ints,
    aligned,
    power_of_two,
    read_only,
)
from steadyforest.kernels.holding_out import hold_out, hold_out_alike
from steadyforest.kernels.layout import ABSENT, Trees, Votes
from steadyforest.kernels.leaf_refit import EXTRA_LANES, LeafTargets, Scratch, refit_leaves
from steadyforest.kernels.voting import list_votes
from steadyforest.model.rounding import VALUE_BITS, rounded
from steadyforest.model.storage import count_trees, take_trees

Result = TypeVar("Result")
MOST_SHARPNESS = 3.0
_LARGEST_SHARE = 0.025
_FEW_ROWS = 1000
_CELLS_IN_A_CALL = 1 << 18
# Weights are subtracted, so one that is lost in the rounding of another would leave a node empty.
_LEAST_WEIGHT = 2.0**-36


@dataclass(frozen=True)
class Smoothing:
    """How a steady forest's leaves were refitted."""

    strength: float  # A split in a node of this many rows counts half.
    # Shares are then raised to the power 1 + this, and values stretched from the mean by as much.
    sharpness: float = 0.0
    # By class, a factor on the share after that. Empty if all are 1, and None in model format 1.
    class_factors: tuple[float, ...] | None = ()
    directions: tuple[int, ...] = ()  # of monotone constraints, by column
    # Without a row, the others have less of its class, so its out-of-bag votes lean the other way.
    # On few rows that can hide a weak signal. If set, each such vote gets the row's share back.
    # One large claim does the same to the mean of amounts.
    keeps_prior: bool = False


class HeldOut(NamedTuple):
    """Some trees' votes on training rows, each from leaves that lack the row and its group."""

    picks: Indices  # (n_trees, n_rows): a place in `values`, or ABSENT for a row in the bag
    values: Floats  # votes by strengths by slots

    def as_votes(self, classifying: bool) -> Votes:
        """Convert votes that were taken at a single strength."""
        cells = self.values.reshape(len(self.values), self.values.shape[2])
        starts = np.zeros(len(self.picks) + 1, np.int64)
        first_value, slots = np.empty(len(cells) + 1, np.uint32), np.empty(cells.size, np.uint16)
        votes = Votes(starts, self.picks, first_value, slots, np.empty(cells.size))
        list_votes(cells, classifying, votes)
        size = first_value[-1]
        return votes._replace(slots=slots[:size].copy(), values=votes.values[:size].copy())


def needs_prior_kept(dataset: Dataset) -> bool:
    """Tell whether leaving a row out moves the class shares or the mean enough to bias it."""
    is_small = dataset.n_rows <= _FEW_ROWS and dataset.groups is None
    return (is_small and dataset.target.has_classes) or bool(dataset.target.power)


@dataclass(frozen=True)
class LeafRefitter:
    """Fits leaves to the training rows. `leaves` is always trees by those rows."""

    targets: LeafTargets
    smoothing: Smoothing
    groups: Indices | None
    n_threads: int

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        weights: Floats,
        smoothing: Smoothing,
        n_threads: int,
        groups: Indices | None = None,
    ) -> Self:
        y, classifying = dataset.y, dataset.target.has_classes
        unit, (centres, lows, highs) = 1.0, np.zeros((3, len(y)))
        class_factors = np.ones(dataset.target.n_slots)
        weights = np.where(weights > 0, np.maximum(weights, weights.max() * _LEAST_WEIGHT), 0)
        if classifying:
            lifts = smoothing.class_factors is None
            class_factors = (
                _format1_factors(dataset, weights)
                if lifts
                else class_factors * (smoothing.class_factors or 1.0)
            )
        else:
            unit = power_of_two(np.abs(y).max())
            counted = y[:, weights > 0] / unit
            lows, highs = counted.min(axis=1), counted.max(axis=1)
            centres = lows + np.average(counted - lows[:, None], 1, weights[weights > 0])
            y = y / unit - centres[:, None]
        targets = LeafTargets(
            read_only(np.ascontiguousarray(y)), read_only(weights), classifying,
            np.array(dataset.target.slot_bounds), class_factors, smoothing.class_factors is None,
            centres, lows, highs, unit, np.array(smoothing.directions, np.int64),
        )  # fmt: skip
        return cls(targets, smoothing, groups, n_threads)

    def refitted(
        self, forest: Trees, leaves: Indices, in_bag: Bytes | None = None
    ) -> Iterator[Trees]:
        """Yield the trees in order, with new leaves. Given `in_bag`, each sees only its own bag."""
        bags = np.empty((len(leaves), 0), np.uint8) if in_bag is None else in_bag
        strength, sharpness = float(self.smoothing.strength), float(self.smoothing.sharpness)

        def refit(trees: Trees, part: slice, work: Scratch) -> Trees:
            room = (len(trees.nodes) + count_trees(trees)) // 2 * self._n_slots + 1
            first_value = np.empty(len(trees.nodes) + 1, np.uint32)
            out = Votes(
                trees.roots, leaves[:0], first_value, np.empty(room, np.uint16), np.empty(room)
            )
            refit_leaves(
                trees, leaves[part], bags[part], self.targets, strength, sharpness, work, out
            )
            slots = out.slots[: first_value[-1]].copy()
            values = out.values[: first_value[-1]].copy()
            return trees._replace(first_value=first_value, slots=slots, values=values)

        return self._run(refit, forest, leaves.shape[1])

    def rounded(self, trees: Trees) -> Trees:
        """Round each value's distance from the median. Class shares are on a grid already."""
        targets = self.targets
        if targets.classifying or len(targets.y) > 1:
            return trees
        low, high = targets.lows[0], targets.highs[0]
        span, values = high - low or 1.0, trees.values / targets.unit - self._origin
        values = (self._origin + rounded(values / span, VALUE_BITS) * span).clip(low, high)
        return trees._replace(values=values * targets.unit)

    @cached_property
    def _origin(self) -> float:
        """Amounts may be tiny beside their median, so they are measured from the least."""
        targets = self.targets
        if self.smoothing.keeps_prior:
            return float(targets.lows[0])
        return float(np.median(targets.y[0, targets.weights > 0]) + targets.centres[0])

    def held_out(
        self,
        forest: Trees,
        leaves: Indices,
        in_bag: Bytes,
        rows: Ints,
        strengths: Floats | None = None,
    ) -> Iterator[HeldOut]:
        """Yield the votes on these rows, at each of `strengths` or else at its own."""
        tried = np.array([self.smoothing.strength] if strengths is None else strengths, float)
        sharpness = float(self.smoothing.sharpness)
        listed, starts, places = self._by_group(rows, leaves.shape[1])
        alike = self._are_alike(rows)

        def vote(trees: Trees, part: slice, work: Scratch) -> HeldOut:
            inside = np.unpackbits(in_bag[part], axis=1, bitorder="little").take(rows, axis=1)
            shape = (inside.size - np.count_nonzero(inside), len(tried), self._n_slots)
            out = HeldOut(np.empty(inside.shape, np.uint32), np.zeros(shape))
            given = trees, leaves[part], in_bag[part], self.targets, tried, sharpness, listed
            if alike:
                hold_out_alike(*given, work, *out)
            else:
                hold_out(*given, starts, places, work, *out)
            if self.smoothing.keeps_prior:
                self._restore_prior(out, rows)
            return out

        return self._run(vote, forest, max(leaves.shape[1], len(rows) * len(tried)))

    @property
    def _n_slots(self) -> int:
        return int(self.targets.slot_bounds[-1])

    def _are_alike(self, rows: Ints) -> bool:
        """Tell whether taking out any of these rows changes the nodes above it in the same way."""
        if self.groups is not None or self.smoothing.directions or not len(rows):
            return False
        return bool(0 < self.targets.weights[rows].min() == self.targets.weights[rows].max())

    def _restore_prior(self, votes: HeldOut, rows: Ints) -> None:
        """Give each vote its row's share back, so that without a signal it is the prior."""
        given, weights = votes.picks != ABSENT, self.targets.weights
        voted = np.empty(len(votes.values), np.int64)
        voted[votes.picks[given]] = rows[given.nonzero()[1]]
        if not self.targets.classifying:
            votes.values[:] *= self._mean_over_others[voted, None, None]
            return
        shares = np.minimum(weights[voted] / weights.sum(), _LARGEST_SHARE) * (1 - 1e-6)
        votes.values[:] *= 1 - shares[:, None, None]
        for slots in self.targets.y[:, voted].astype(np.intp):
            votes.values[np.arange(len(voted)), :, slots] += shares[:, None]

    @cached_property
    def _mean_over_others(self) -> Floats:
        """By row: the mean amount of all rows, over that without the row and its group."""
        weights, units = self.targets.weights, self.groups
        amounts = weights * (self.targets.y[0] + self.targets.centres[0])
        amount, weight = (
            (it if units is None else np.bincount(units, it)[units]) / (it.sum() or 1)
            for it in (amounts, weights)
        )
        return (1 - np.minimum(weight, 0.5)) / (1 - np.minimum(amount, 0.5))

    def _by_group(self, scored: Ints, n_rows: int) -> tuple[Ints, Ints, Ints]:
        """Return the rows by group, each group's start, and each row's place in `scored`."""
        if self.groups is None:
            return scored.astype(np.int64), np.arange(len(scored) + 1), np.arange(len(scored))
        rows, places = np.argsort(self.groups, kind="stable"), np.full(n_rows, -1)
        places[scored] = np.arange(len(scored))
        return rows, np.append(0, np.bincount(self.groups).cumsum()), places[rows]

    def _run(
        self, task: Callable[[Trees, slice, Scratch], Result], forest: Trees, rows_per_tree: int
    ) -> Iterator[Result]:
        """Yield `task` for a few trees at a time, in order, on threads."""
        n_slots, largest = self._n_slots, int(np.diff(forest.roots).max())
        what = f"A steady tree of {largest:,} nodes and {n_slots:,} classes or outputs"
        check_memory(16 * largest * n_slots * self.n_threads, what, "Use a classical forest")

        def run(part: slice) -> Result:
            width = (EXTRA_LANES + n_slots + 3) // 4 * 4
            work = Scratch(
                aligned(largest * width).reshape(largest, width),
                aligned(largest * width).reshape(largest, width),
                np.zeros(largest, np.uint32),
                np.empty(largest, np.uint32),
                np.empty((largest if len(self.targets.directions) else 0, 2)),
                np.empty(largest),
                np.empty(largest),
                np.empty(largest),
                np.empty(width),
                np.empty(len(self.targets.weights) + 1, np.uint32),
                np.empty(n_slots + 1, np.uint32),
                np.empty(n_slots),
            )
            return task(take_trees(forest, part.start, part.stop), part, work)

        parts = slices(count_trees(forest), max(1, _CELLS_IN_A_CALL // (rows_per_tree * n_slots)))
        for wave in slices(len(parts), 2 * self.n_threads):  # So that few results wait.
            yield from in_order(run, parts[wave], self.n_threads)


def _format1_factors(dataset: Dataset, weights: Floats) -> Floats:
    """Return the class factors that a model of format 1 used but did not save."""
    bounds, class_factors = dataset.target.slot_bounds, []
    for slots, start, stop in zip(dataset.y.astype(np.intp), bounds, bounds[1:], strict=False):
        priors = np.bincount(slots, weights, stop)[start:] / weights.sum()
        class_factors.append((priors @ priors / np.maximum(priors, 1e-9)) ** 0.6)
    return np.concatenate(class_factors)
