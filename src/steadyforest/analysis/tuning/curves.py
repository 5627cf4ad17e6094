"""How a forest's error falls as trees are added, and how alike its trees are."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import whole
from steadyforest._utils.parallel import progress_bar
from steadyforest.analysis.tuning.refits import Refits
from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Floats
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import Evaluation, evaluation_of
from steadyforest.model.forest import Model
from steadyforest.model.storage import take_trees
from steadyforest.tasks.metrics import metric_for
from steadyforest.tasks.wording import wording

_TREES = 20  # on each half
_MOST_PROBES = 500
_FEWEST_ROWS = 20


def oob_curve(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    metric: Any = None,
    n_points: int = 200,
) -> pd.DataFrame:
    """Score the first tree, the first two and so on, in one pass over the forest.

    Parameters
    ----------
    model : fitted forest
        The forest whose trees are asked.
    X, y : table and target, optional
        The training rows, which are the default, are scored out of bag. Other rows are scored by
        all the trees so far, which gives a test curve.
    sample_weight : array_like, optional
        How much each row counts. Training rows count as they did in `fit`.
    metric : str, scorer or function, optional
        A scikit-learn scorer or its name, or ``metric(y_true, y_pred)``.
    n_points : int, default=200
        A forest of more trees is scored at this many sizes, closer together at the start.

    Returns
    -------
    DataFrame
        Indexed by `n_trees`. `error` is the share of wrong labels, the root mean square error, or
        1 less the concordance. `score` is the metric. `rows_judged` counts the rows that some tree
        had left out by then.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> error = sf.oob_curve(model)["error"]
    >>> print(error[100] < error[5])
    True
    """
    evaluation = evaluation_of(model, X, y, sample_weight)
    return curve_in(evaluation, metric, whole("n_points", n_points, 2))


def curve_in(evaluation: Evaluation, metric: Any = None, n_points: int = 200) -> pd.DataFrame:
    target, n_trees, rows = evaluation.model.target, evaluation.model.n_members, evaluation.rows
    n_points = min(n_points, n_trees)
    # Even steps of one tree, plus a part that grows as a cube.
    sizes = np.arange(1, n_points + 1) + np.linspace(0, 1, n_points) ** 3 * (n_trees - n_points)
    scorer, points = metric_for(target, metric), {}
    truth, weights = evaluation.truth, evaluation.weights
    for accumulator in growing_accumulator(evaluation, np.rint(sizes).astype(int), most_groups=1):
        scored = rows[accumulator.counts[rows] > 0]
        seen = (
            truth[scored],
            accumulator.means[scored],
            None if weights is None else weights[scored],
        )
        scores = [score(*seen) if len(scored) else np.nan for score in (target.error, scorer.of)]
        points[accumulator.n_members] = (*scores, len(scored))
    table = pd.DataFrame.from_dict(points, "index", columns=["error", "score", "rows_judged"])
    table.attrs = {"error": wording(target).error, "score": scorer.name}
    table.attrs |= {"out_of_bag": evaluation.out_of_bag, "units": evaluation.model.units_in_words}
    return table.rename_axis("n_trees")


def growing_accumulator(
    evaluation: Evaluation, sizes: Iterable[int], most_groups: int
) -> Iterator[VoteAccumulator]:
    """Yield the same accumulator each time that it reaches one of the ascending sizes."""
    accumulator = evaluation.model.accumulator(evaluation.dataset.n_rows, most_groups)
    waiting = [*sizes][::-1]
    for votes in evaluation.votes():
        while waiting and len(votes.picks):
            n_taken = min(waiting[-1] - accumulator.n_members, len(votes.picks))
            accumulator.add([votes._replace(picks=votes.picks[:n_taken])])
            votes = votes._replace(starts=votes.starts[n_taken:], picks=votes.picks[n_taken:])
            if accumulator.n_members == waiting[-1]:
                waiting.pop()
                yield accumulator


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
    dataset, counts = refits.dataset, refits.candidate_counts(max_features)
    n_samples, n_rows = whole("n_samples", n_samples, 2), dataset.n_rows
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
            probes = dataset.take(order[2 * half :])
            halves = [
                replace(refits, dataset=dataset.take(np.sort(rows)))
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


def _moments(model: Model, probes: Dataset) -> tuple[Floats, float]:
    """Return the trees' mean output for each row, and their variance about it."""
    trees = (take_trees(model.forest, tree, tree + 1) for tree in range(model.n_trees))
    outputs = np.array([replace(model, forest=tree).outputs(probes.matrix) for tree in trees])
    variances = outputs.var(axis=0, ddof=1).sum(axis=1)
    return outputs.mean(axis=0), float(np.average(variances, weights=probes.weights))
