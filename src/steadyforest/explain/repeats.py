"""Which of a row's contributions lead, and how often they would with another seed.

Trees are independent, so random mixtures of the deviations of groups of trees vary, and vary
together, as the forest's mean does between seeds. That alone is too hopeful where many columns
compete, since the leaders were picked partly for their luck. So the same forecast is made from half
of the trees and checked against the other half, and the odds are corrected by what that shows.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Floats

_MOST_GROUPS = 32
_DRAWS, _SPLITS = 200, 100  # each is used with its mirror image
# Added to both sides of the halves' odds, which are noisy, and more misled than the whole forest.
# Values from 0.1 to 0.2 matched refits about equally well.
_MARGIN = 0.15


@dataclass(frozen=True)
class Rule:
    """A row's reasons are its `top` largest contributions, if they are more than rounding."""

    top: int
    rounding: float
    either_way: bool  # If not, only contributions above 0 count.

    def sizes(self, contributions: Floats) -> Floats:
        return np.abs(contributions) if self.either_way else contributions

    def directions(self, contributions: Floats) -> Floats:
        """Return the sign of each reason, and 0 for the other columns."""
        sizes, last = self.sizes(contributions), -min(self.top, contributions.shape[-1])
        bar = np.partition(sizes, last, axis=-1)[..., [last]]
        return np.sign(contributions) * ((sizes >= bar) & (sizes > self.rounding))


@dataclass(frozen=True)
class Mixtures:
    """Draws by groups of trees: weights that turn the groups' deviations into imagined forests."""

    other_seeds: Floats
    halves: Floats  # Draws that are _SPLITS apart are the two halves of one split.
    other_seeds_of_halves: Floats

    @classmethod
    def of(cls, n_trees: int) -> Self | None:
        """Return None if there are too few trees for each half to have a spread."""
        half = min(n_trees, _MOST_GROUPS) // 2
        if half < 2:
            return None
        generator, n_groups = np.random.RandomState(0), 2 * half
        whole = generator.standard_normal((_DRAWS, n_groups))
        inside = np.array([generator.permutation(n_groups) < half for _ in range(_SPLITS)])
        inside = np.vstack([inside, ~inside])
        within = generator.standard_normal(inside.shape) * inside
        within -= inside * within.sum(axis=1, keepdims=True) / half
        return cls(
            np.vstack([whole, -whole]) * _to_another_seed(n_groups),
            inside / half,
            inside / half + within * _to_another_seed(half),
        )

    @property
    def n_groups(self) -> int:
        return self.halves.shape[1]

    def chances(
        self, rule: Rule, mean: Floats, deviations: Floats, same_class: NDArray[np.bool_]
    ) -> Floats:
        """Return by column the chance that another seed names it, pushing the same way.

        `deviations` is groups by columns. `same_class` tells which of `other_seeds` explain the
        class that this seed does.
        """
        others, halves, forecasts = (
            rule.directions(mean + weights @ deviations)
            for weights in (self.other_seeds, self.halves, self.other_seeds_of_halves)
        )
        chances = (others * np.sign(mean) > 0)[same_class].sum(axis=0) / max(same_class.sum(), 1)
        found, forecast = _odds(halves, np.roll(halves, _SPLITS, axis=0)), _odds(halves, forecasts)
        corrected = chances * found / forecast
        return same_class.mean() * corrected / (corrected + 1 - chances)


def _to_another_seed(n_groups: int) -> float:
    """Another seed differs from this one by its own error and by ours."""
    return math.sqrt(2 / (n_groups * (n_groups - 1)))


def _odds(reasons: Floats, others: Floats) -> float:
    """Return the odds that one of these reasons is among the others."""
    share = np.count_nonzero(reasons * others > 0) / (np.count_nonzero(reasons) or 1)
    return float(share + _MARGIN) / float(1 - share + _MARGIN)
