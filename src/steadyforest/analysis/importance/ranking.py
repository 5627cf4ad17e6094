"""From each tree's figures to importances, and to how far another seed would reorder them.

Such a column's own rises say little: one that no tree used has none, and the highest of a thousand
is mostly lucky. So the columns are taken together, to learn how often one is used and what a use
is worth (empirical Bayes).
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd

from steadyforest._utils.parallel import slices
from steadyforest.analysis.importance.permuting import LossIncreases
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.tasks.intervals import LEVEL

_FEWEST_COLUMNS, _FEWEST_USES = 10, 20
_RATES, _STEPS = 48, 200
_PRIOR_USES = 4  # that the common spread of a rise counts for, in a column's own
_CLEARLY = 4  # seed SEs
_DRAWS = 1000
_DRAWS_AT_ONCE = 100


@dataclass(frozen=True)
class ImportancePrior:
    """An empirical Bayes prior for columns that few trees use. Arrays are by column."""

    n_trees: int
    uses: Ints
    rates: Floats  # a grid of chances that a tree uses a column
    chances: Floats  # (most uses + 1, rates) of each rate, given so many uses
    worth: Floats  # the mean rise in a use
    doubt: Floats  # the SD of our knowledge of that
    spread: Floats  # the SD of the rise in a use

    @classmethod
    def of(cls, by_tree: Floats, n_unused: int) -> Self | None:
        """Fit it to (n_trees, n_columns) increases in loss. Return None if there are too few."""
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
        """Return (n_seeds, n_columns) importances, as other seeds might give them."""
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


def ranked(increases: LossIncreases, names: list[str], top_k: int) -> pd.DataFrame:
    """Return the table that `importance` documents, with a row for each of `names` in order."""
    n_trees = len(increases.by_tree)
    if n_trees < 2:
        raise ValueError(
            "Importance takes at least 2 trees that each have 2 rows to be judged on. Grow more "
            "trees, or give more rows."
        )
    # Groups that no tree uses are all alike. One more column of zeros stands for them.
    n_unused = len(names) - len(increases.groups)
    place = np.full(len(names), len(increases.groups))
    place[increases.groups] = np.arange(len(increases.groups))
    mean = np.append(increases.by_tree.mean(axis=0), 0.0)
    deviations = np.pad(increases.by_tree, ((0, 0), (0, 1))) - mean
    deviations /= math.sqrt(n_trees * (n_trees - 1))
    # Trees are independent, so random mixtures of their deviations vary, and vary together, as
    # the means do between seeds.
    generator = np.random.RandomState(0)
    parts = slices(_DRAWS, _DRAWS_AT_ONCE)
    errors = [generator.standard_normal((_DRAWS_AT_ONCE, n_trees)) @ deviations for _ in parts]
    seed_se, rank = np.sqrt(np.square(deviations).sum(axis=0)), _ranks(mean[None], n_unused)[0]
    # Another seed differs from this one by its own error and by ours.
    others = [mean + math.sqrt(2) * part for part in errors]
    weak = np.flatnonzero(np.abs(mean[:-1]) <= _CLEARLY * seed_se[:-1])
    pooled = ImportancePrior.of(increases.by_tree[:, weak], n_unused)
    if pooled is None:
        ranks = np.vstack([_ranks(part, n_unused) for part in others])
    else:
        seed_se[[*weak, -1][: len(pooled.uses)]] = pooled.seed_se[: len(weak) + 1]
        ranks = np.vstack([_pooled_ranks(part, weak, pooled, generator) for part in others])
    tail = (1 - LEVEL) / 2
    low, high = np.quantile(ranks, [tail, 1 - tail], axis=0, method="inverted_cdf")
    if pooled is not None:
        # Pooling is right on average, but is hard on a real cause among a crowd of noise.
        reach = NormalDist().inv_cdf(1 - tail) * math.sqrt(2) * seed_se
        ordered = np.sort(mean[place])
        best, worst = (len(names) - np.searchsorted(ordered, mean + s * reach) for s in (1, -1))
        low, high = np.minimum(low, best + 1), np.maximum(high, worst)
    columns = {
        "importance": mean,
        "seed_se": seed_se,
        "rank": rank,
        "rank_low": np.minimum(low, rank),
        "rank_high": np.maximum(high, rank),
        "top_k_probability": (ranks <= top_k).mean(axis=0),
    }
    table = pd.DataFrame({k: v[place] for k, v in columns.items()}, pd.Index(names, name="column"))
    table = table.astype(dict.fromkeys(["rank", "rank_low", "rank_high"], np.int64))
    in_use = slice(None if n_unused else -1)
    errors = [sign * part[:, in_use] for part in errors for sign in (1, -1)]
    needed = _trees_needed(mean[in_use], errors, rank[in_use] <= top_k, n_trees)
    table.attrs = {"n_trees": n_trees, "top_k": top_k, "trees_needed": needed}
    return table


def _ranks(values: Floats, n_last: int) -> np.ndarray:
    """Rank each row from the largest down. The last column counts `n_last` times.

    Equal values share their worst rank, so that no column is in the top k for being tied at 0.
    """
    ranks = pd.DataFrame(values[:, :-1]).rank(axis=1, method="max", ascending=False).to_numpy()
    last = values[:, -1:]
    last_rank = (values[:, :-1] >= last).sum(axis=1, keepdims=True)
    return np.hstack([ranks + n_last * (values[:, :-1] <= last), last_rank + n_last]).astype("i4")


def _pooled_ranks(
    others: Floats, weak: Ints, pooled: ImportancePrior, generator: np.random.RandomState
) -> np.ndarray:
    """Rank as `_ranks` does, with the `weak` columns and the unused ones drawn from `pooled`."""
    drawn, n_used = pooled.draw(len(others), generator), others.shape[1] - 1
    values = np.hstack([others[:, :-1], drawn[:, len(weak) :]])
    values[:, weak] = drawn[:, : len(weak)]
    ranks = _ranks(np.pad(values, ((0, 0), (0, 1))), 0)
    return ranks[:, : n_used + 1].copy()


def _trees_needed(mean: Floats, errors: list[Floats], top: np.ndarray, n_trees: int) -> float:
    """Return the trees with which 95% of seeds find `top`, if `mean` is the truth."""
    if top.all():
        return 1.0
    if not top.any():
        return math.inf
    # In each draw, the largest error for its gap among all pairs of one inside and one outside.
    strains = []
    for part in errors:
        strain = np.zeros(len(part))
        for inside in np.flatnonzero(top):
            closing = (part[:, ~top] - part[:, [inside]]) / (mean[inside] - mean[~top])
            strain = np.maximum(strain, closing.max(axis=1))
        strains.append(strain)
    return float(max(1, math.ceil(n_trees * np.quantile(strains, LEVEL) ** 2)))
