"""What another seed would make of columns whose importance is not clearly above seed noise.

Such a column's own rises say little: one that no tree used has none, and the highest of a thousand
is mostly lucky. So the columns are taken together, to learn how often one is used and what a use
is worth (empirical Bayes).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints, power_of_two

_FEWEST_COLUMNS, _FEWEST_USES = 10, 20
_RATES, _STEPS = 48, 200
_PRIOR_USES = 4  # that the common spread of a rise counts for, in a column's own


@dataclass(frozen=True)
class Faint:
    """A *use* is a tree whose error changed. Arrays are by column."""

    n_trees: int
    uses: Ints
    rates: Floats  # a grid of chances that a tree uses a column
    chances: Floats  # (most uses + 1, rates) of each rate, given so many uses
    worth: Floats  # the mean rise in a use
    doubt: Floats  # the SD of our knowledge of that
    spread: Floats  # the SD of the rise in a use

    @classmethod
    def of(cls, by_tree: Floats, n_unused: int) -> Self | None:
        """Take trees by columns, to which those that no tree used are added. None if too few."""
        n_trees, unit = len(by_tree), power_of_two(np.abs(by_tree).max(initial=0))
        uses, totals, squares = (
            np.pad(values.sum(axis=0), (0, n_unused))
            for values in (by_tree != 0, by_tree / unit, np.square(by_tree / unit))
        )
        if len(uses) < _FEWEST_COLUMNS or uses.sum() < _FEWEST_USES:
            return None
        rates, chances = _rates(uses, n_trees)
        freedom, divisor = np.maximum(uses - 1, 0), np.maximum(uses, 1)
        means, residues = totals / divisor, np.maximum(squares - totals**2 / divisor, 0)
        # Columns that are used more often tend to be worth more, and to vary more.
        usual = np.column_stack([np.ones(len(uses)), np.sqrt(chances @ rates)[uses]])
        expected = usual @ _fitted(usual, means, uses)
        deviations = (residues + uses * np.square(means - expected)) / divisor
        least = deviations @ uses / uses.sum() / 100
        common = np.exp(usual @ _fitted(usual, np.log(deviations + least + 1e-300), uses))
        common *= (deviations / common) @ uses / uses.sum()
        variance = (residues + _PRIOR_USES * common) / (freedom + _PRIOR_USES)
        excess = (uses * np.square(means - expected) - variance)[uses > 0]
        apart = max(excess.sum() / uses.sum(), least)
        trust = uses * apart / np.maximum(uses * apart + variance, 1e-300)
        worth, doubt = expected + trust * (means - expected), np.sqrt(apart * (1 - trust))
        return cls(n_trees, uses, rates, chances, unit * worth, unit * doubt, unit * variance**0.5)

    @property
    def seed_se(self) -> Floats:
        rate = (self.chances @ self.rates)[self.uses]
        size = np.hypot(self.spread, self.worth * np.sqrt(1 - rate))
        return size * np.sqrt(rate / self.n_trees)

    def draw(self, n_seeds: int, generator: np.random.RandomState) -> Floats:
        """Return seeds by columns of importances."""
        shape, n_rates = (n_seeds, len(self.uses)), len(self.rates)
        # All the distributions in one ascending list, so that one search draws from each.
        steps = (self.chances.cumsum(axis=1) + np.arange(len(self.chances))[:, None]).ravel()
        picks = np.searchsorted(steps, self.uses + generator.random_sample(shape))
        rates = self.rates[np.clip(picks - self.uses * n_rates, 0, n_rates - 1)]
        uses = generator.binomial(self.n_trees, rates)
        error = np.hypot(uses * self.doubt, np.sqrt(uses) * self.spread)
        return (uses * self.worth + error * generator.standard_normal(shape)) / self.n_trees


def _rates(uses: Ints, n_trees: int) -> tuple[Floats, Floats]:
    """Fit a mixture of binomials by EM (Kiefer and Wolfowitz, 1956)."""
    columns, counts = np.bincount(uses), np.arange(uses.max() + 1)[:, None]
    highest = min((uses.max() + 2 * uses.max() ** 0.5) / n_trees, 0.999)
    rates = np.linspace((0.02 / n_trees) ** 0.5, highest**0.5, _RATES) ** 2
    logs = counts * np.log(rates) + (n_trees - counts) * np.log1p(-rates)
    likelihood, prior = np.exp(logs - logs.max(axis=1, keepdims=True)), np.ones(_RATES)
    for _ in range(_STEPS):
        chances = likelihood * prior
        chances /= chances.sum(axis=1, keepdims=True)
        prior = columns @ chances + 1 / _RATES  # One more column, spread over all rates.
    return rates, chances


def _fitted(given: Floats, values: Floats, weights: Ints) -> np.ndarray:
    roots = np.sqrt(weights)
    return np.linalg.lstsq(given * roots[:, None], values * roots)[0]
