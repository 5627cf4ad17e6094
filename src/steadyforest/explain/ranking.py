"""From each tree's figures to importances, and to how far another seed would reorder them."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from steadyforest._parallel import slices
from steadyforest.evaluation.intervals import LEVEL
from steadyforest.explain.faint import Faint
from steadyforest.explain.permuting import Rises
from steadyforest.kernels.arrays import Floats, Ints

_CLEARLY = 4  # seed SEs
_DRAWS = 1000
_DRAWS_AT_ONCE = 100


def ranked(rises: Rises, names: list[str], top_k: int) -> pd.DataFrame:
    """Return the table that `importance` documents, with a row for each of `names` in order."""
    n_trees = len(rises.by_tree)
    if n_trees < 2:
        raise ValueError(
            "Importance takes at least 2 trees that each have 2 rows to be judged on. Grow more "
            "trees, or give more rows."
        )
    # Groups that no tree uses are all alike. One more column of zeros stands for them.
    n_unused = len(names) - len(rises.groups)
    place = np.full(len(names), len(rises.groups))
    place[rises.groups] = np.arange(len(rises.groups))
    mean = np.append(rises.by_tree.mean(axis=0), 0.0)
    deviations = np.pad(rises.by_tree, ((0, 0), (0, 1))) - mean
    deviations /= math.sqrt(n_trees * (n_trees - 1))
    # Trees are independent, so random mixtures of their deviations vary, and vary together, as
    # the means do between seeds.
    generator = np.random.RandomState(0)
    parts = slices(_DRAWS, _DRAWS_AT_ONCE)
    errors = [generator.standard_normal((_DRAWS_AT_ONCE, n_trees)) @ deviations for _ in parts]
    seed_se, rank = np.sqrt(np.square(deviations).sum(axis=0)), _ranks(mean[None], n_unused)[0]
    # Another seed differs from this one by its own error and by ours.
    others = [mean + math.sqrt(2) * part for part in errors]
    faint = np.flatnonzero(np.abs(mean[:-1]) <= _CLEARLY * seed_se[:-1])
    pooled = Faint.of(rises.by_tree[:, faint], n_unused)
    if pooled is None:
        ranks = np.vstack([_ranks(part, n_unused) for part in others])
    else:
        seed_se[[*faint, -1][: len(pooled.uses)]] = pooled.seed_se[: len(faint) + 1]
        ranks = np.vstack([_pooled_ranks(part, faint, pooled, generator) for part in others])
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
    others: Floats, faint: Ints, pooled: Faint, generator: np.random.RandomState
) -> np.ndarray:
    """Rank as `_ranks` does, with the `faint` columns and the unused ones drawn from `pooled`."""
    drawn, n_used = pooled.draw(len(others), generator), others.shape[1] - 1
    values = np.hstack([others[:, :-1], drawn[:, len(faint) :]])
    values[:, faint] = drawn[:, : len(faint)]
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
