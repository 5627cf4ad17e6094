"""How common a category's level is, and two categories taken as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest.data.features.base import DerivedColumn, Feature, Texts
from steadyforest.kernels.arrays import Floats, Ints

PAIR_FACTOR = 2**32  # The key of two levels is the first times this, plus the second.


@dataclass(frozen=True, eq=False)
class LevelCount(Feature):
    counts: Floats  # the training rows of each level; the last is for missing and unseen levels

    def parts(self, names: Sequence[str], levels: Sequence[Sequence[Any]]) -> list[DerivedColumn]:
        return [DerivedColumn("how common it is")]

    def values(self, matrix: Floats, texts: Texts) -> Floats:
        places = np.fmin(matrix[:, self.columns], len(self.counts) - 1)
        return self.counts[places.astype(np.intp)]


@dataclass(frozen=True, eq=False)
class LevelPair(Feature):
    """A category whose levels are pairs of levels. A pair that is not listed counts as missing."""

    keys: Ints  # ascending

    def parts(self, names: Sequence[str], levels: Sequence[Sequence[Any]]) -> list[DerivedColumn]:
        pairs = zip(*np.divmod(self.keys, PAIR_FACTOR), strict=True)
        joined = tuple(f"{levels[0][a]} & {levels[1][b]}" for a, b in pairs)
        return [DerivedColumn(f"together with {names[1]}", joined)]

    def values(self, matrix: Floats, texts: Texts) -> Floats:
        keys = pair_keys(matrix, self.columns)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, np.nan)[:, None]


def pair_keys(matrix: Floats, columns: tuple[int, ...]) -> Ints:
    """Return each row's key for two categories, or -1 if either is missing."""
    first, second = np.nan_to_num(matrix[:, columns], nan=-1).astype(np.int64).T
    return np.where((first < 0) | (second < 0), -1, first * PAIR_FACTOR + second)
