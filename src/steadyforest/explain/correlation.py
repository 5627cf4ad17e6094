"""Why averaging trees works: their variance and their correlation (Hastie et al., 15.4)."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._checks import whole
from steadyforest._parallel import progress_bar
from steadyforest.data.examples import Examples
from steadyforest.explain.refits import Refits
from steadyforest.forest.model import Model
from steadyforest.forest.storage import take_trees
from steadyforest.kernels.arrays import Floats

_TREES = 20  # on each half
_MOST_PROBES = 500
_FEWEST_ROWS = 20


def tree_correlation(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    max_features: Iterable[Any] | None = None,
    n_samples: int = 10,
    verbose: bool = False,
) -> pd.DataFrame:
    """Estimate the variance σ² of one tree's prediction, and the correlation ρ between two trees.

    A forest of B trees has the variance ρσ² + (1 − ρ)σ²/B at a given row. Both figures are taken
    over training samples: two trees are correlated because they see the same one. So each round
    sets some rows aside, grows trees on two disjoint halves of the rest, and compares them on the
    rows set aside. The figures are thus those of a sample of just under half the size of X.

    Parameters
    ----------
    model : forest
        Its settings, seed and threads are used. It need not be fitted, and is left unchanged.
    X, y : table and target
        The rows to resample.
    sample_weight : array_like, optional
        How much each row counts, in the trees and in the averages over rows.
    max_features : list, optional
        The numbers m of candidate columns to try. By default several, up to all columns.
    n_samples : int, default=10
        The number of rounds.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    DataFrame
        Indexed by m. `tree_variance` is σ², averaged over rows and summed over classes or outputs.
        `correlation` is ρ, and `correlation_se` its error from the limited number of rounds.
        `sampling_variance` is ρσ², which no number of trees removes, and `seed_variance` is
        (1 − ρ)σ², which B trees divide by B.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = sf.RandomForestRegressor(random_state=0)
    >>> table = sf.tree_correlation(forest, X, y, max_features=[1, 10], n_samples=5)
    >>> print(table["correlation"].idxmax())  # Trees that try every column are most alike.
    10
    """
    refits = Refits.of(model, X, y, sample_weight)
    examples, counts = refits.examples, refits.candidate_counts(max_features)
    n_samples, n_rows = whole("n_samples", n_samples, 2), examples.n_rows
    if n_rows < _FEWEST_ROWS:
        raise ValueError(f"Resampling takes at least {_FEWEST_ROWS} rows, but X has {n_rows}.")
    n_probes = min(_MOST_PROBES, n_rows // 10)
    half = (n_rows - n_probes) // 2
    generator = np.random.RandomState(np.random.SeedSequence(refits.seed).generate_state(1))
    seeds = generator.randint(2**32, size=(n_samples, 2), dtype=np.int64).tolist()
    within, between = np.empty((2, len(counts), n_samples))
    with progress_bar("Resampling", n_samples * len(counts), verbose) as advance:
        for sample in range(n_samples):
            order = generator.permutation(n_rows)
            probes = examples.take(order[2 * half :])
            halves = [
                replace(refits, examples=examples.take(np.sort(rows)))
                for rows in (order[:half], order[half : 2 * half])
            ]
            for place, m in enumerate(counts):
                (first, spread), (second, other_spread) = (
                    _moments(part.fit(seed, _TREES, max_features=m).model, probes)
                    for part, seed in zip(halves, seeds[sample], strict=True)
                )
                within[place, sample] = (spread + other_spread) / 2
                # The two forests differ by their samples, and by the luck of their few trees.
                apart = np.average(np.square(first - second).sum(axis=1), 0, probes.weights) / 2
                between[place, sample] = apart - within[place, sample] / _TREES
                advance(1)
    sampling, seed = np.maximum(between.mean(axis=1), 0), within.mean(axis=1)
    total = sampling + seed
    divisor = np.where(total > 0, total, np.nan)
    rho = sampling / divisor
    residuals = between - rho[:, None] * (between + within)
    columns = {
        "tree_variance": total,
        "correlation": rho,
        "correlation_se": residuals.std(axis=1, ddof=1) / np.sqrt(n_samples) / divisor,
        "sampling_variance": sampling,
        "seed_variance": seed,
    }
    return pd.DataFrame(columns, pd.Index(counts, name="max_features"))


def _moments(model: Model, probes: Examples) -> tuple[Floats, float]:
    """Return the trees' mean output for each row, and their variance about it."""
    trees = (take_trees(model.forest, tree, tree + 1) for tree in range(model.n_trees))
    outputs = np.array([replace(model, forest=tree).outputs(probes.matrix) for tree in trees])
    variances = outputs.var(axis=0, ddof=1).sum(axis=1)
    return outputs.mean(axis=0), float(np.average(variances, weights=probes.weights))
