"""The steady forest's leaves: refitted on all rows, shrunk, and recalibrated."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from steadyforest._limits import check_memory
from steadyforest._parallel import in_order, slices
from steadyforest.data.examples import Examples
from steadyforest.forest.storage import count_trees, take_trees
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, power_of_two, read_only
from steadyforest.kernels.smoothing import (
    ALL_ROWS,
    BAG_ONLY,
    EXTRA_LANES,
    HELD_OUT,
    LeafTargets,
    smooth_trees,
)
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.voting import Votes

_CELLS_IN_A_CALL = 1 << 19
_TILT = 0.6


@dataclass(frozen=True)
class Smoothing:
    strength: float  # A split in a node of this many rows counts half.
    sharpness: float  # How far values are pushed back toward the extremes afterwards; 0 is not.


@dataclass(frozen=True)
class Smoother:
    """Fits leaves to the training rows. `leaves` is always trees by those rows."""

    targets: LeafTargets
    n_threads: int

    @classmethod
    def of(cls, examples: Examples, weights: Floats, smoothing: Smoothing, n_threads: int) -> Self:
        y, classifying = examples.y, examples.target.classes is not None
        unit, (centres, lows, highs) = 1.0, np.zeros((3, len(y)))
        tilts = np.ones(examples.target.n_slots)
        if classifying:
            # Shrinkage pulls toward the common classes, so sharpening leans toward the rare ones.
            bounds = examples.target.slot_bounds
            for slots, start, stop in zip(y.astype(np.intp), bounds, bounds[1:], strict=False):
                priors = np.bincount(slots, weights, stop)[start:] / weights.sum()
                tilts[start:stop] = (priors @ priors / np.maximum(priors, 1e-9)) ** _TILT
        else:
            unit = power_of_two(np.abs(y).max())
            counted = y[:, weights > 0] / unit
            lows, highs = counted.min(axis=1), counted.max(axis=1)
            centres = lows + np.average(counted - lows[:, None], 1, weights[weights > 0])
            y = y / unit - centres[:, None]
        targets = LeafTargets(
            read_only(np.ascontiguousarray(y)), read_only(np.ascontiguousarray(weights)),
            classifying, np.array(examples.target.slot_bounds), tilts, centres, lows, highs, unit,
            0.0, 0.0,
        )  # fmt: skip
        return cls(targets, n_threads).set_to(smoothing)

    def set_to(self, smoothing: Smoothing) -> Self:
        strength, sharpness = float(smoothing.strength), float(smoothing.sharpness)
        return replace(self, targets=self.targets._replace(strength=strength, sharpness=sharpness))

    def refitted(
        self, forest: Trees, leaves: Indices, in_bag: Bytes | None = None
    ) -> Iterator[Trees]:
        """Yield the trees in order, with new leaves. Given `in_bag`, each sees only its own bag."""
        mode = ALL_ROWS if in_bag is None else BAG_ONLY
        in_bag = np.empty((len(leaves), 0), np.uint8) if in_bag is None else in_bag
        for trees, out in self._run(forest, leaves, in_bag, mode, np.empty(0, np.int64)):
            yield trees._replace(first_value=out.first_value, slots=out.slots, values=out.values)

    def held_out(
        self, forest: Trees, leaves: Indices, in_bag: Bytes, rows: Ints
    ) -> Iterator[Votes]:
        """Yield the votes on these training rows, each by the trees and leaves that lack it."""
        return (out for _, out in self._run(forest, leaves, in_bag, HELD_OUT, rows))

    def _run(
        self, forest: Trees, leaves: Indices, in_bag: Bytes, mode: int, rows: Ints
    ) -> Iterator[tuple[Trees, Votes]]:
        n_slots, largest = int(self.targets.slot_bounds[-1]), int(np.diff(forest.roots).max())
        what = f"A steady tree of {largest:,} nodes and {n_slots:,} classes or outputs"
        check_memory(8 * largest * n_slots * self.n_threads, what, "Use a classical forest")

        def smooth(part: slice) -> tuple[Trees, Votes]:
            trees = take_trees(forest, part.start, part.stop)
            n_trees = count_trees(trees)
            n_entries = n_trees * len(rows) if mode == HELD_OUT else len(trees.nodes)
            out = Votes(
                np.empty(n_trees + 1, np.int64),
                np.empty((n_trees, len(rows)), np.uint32),
                np.empty(n_entries + 1, np.uint32),
                np.empty(n_entries * n_slots + 1, np.uint16),
                np.empty(n_entries * n_slots + 1),
            )
            sums = np.zeros((largest + 1, EXTRA_LANES + n_slots))
            smooth_trees(trees, leaves[part], in_bag[part], self.targets, mode, rows, sums, out)
            first_value = out.first_value[: out.starts[-1] + 1]
            used = slice(first_value[-1])
            return trees, Votes(
                out.starts, out.picks, first_value, out.slots[used], out.values[used]
            )

        step = max(1, _CELLS_IN_A_CALL // (leaves.shape[1] * n_slots))
        for wave in slices(len(leaves), 4 * step * self.n_threads):  # So that few results wait.
            parts = slices(wave.stop - wave.start, step)
            parts = [slice(wave.start + part.start, wave.start + part.stop) for part in parts]
            yield from in_order(smooth, parts, self.n_threads)
