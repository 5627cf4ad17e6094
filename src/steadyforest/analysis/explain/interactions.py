"""Pairs of columns in which the effect of one depends on the other."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import whole
from steadyforest._utils.parallel import one_blas_thread
from steadyforest.analysis.explain.dependence import outputs_by_seed
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import dense_floats, some_rows, with_columns
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.evaluation import Evaluation, evaluation_of
from steadyforest.model.forest import Model
from steadyforest.model.structure import impurity_importances, split_nodes, tree_of_nodes

_MOST_ROWS, _RESEEDINGS = 2000, 12
_DONORS = 2  # for each row and column
_GENERATIONS = 3  # A split is paired with so many splits above it.
_FALSE_ALARMS = 0.01  # at most, over all pairs of the table
_KNOTS, _PARTS, _MOST_CURVES = 10, 3, 12
_NEAR_0 = 0.005


@one_blas_thread()
def interactions(model: Any, X: Any = None, y: Any = None, *, n_pairs: int = 15) -> pd.DataFrame:
    """Rank the pairs of columns in which the effect of one depends on the other.

    Only the pairs that most often follow one another in the trees are measured. A forest shows some
    interaction by chance, so each is then tested on the targets. Classes are measured in log odds,
    and counts and amounts as factors, so effects that merely multiply do not count.

    Parameters
    ----------
    model : fitted forest
        For classes or numbers.
    X, y : table and target, optional
        By default the training rows, out of bag. Up to 2,000 are used.
    n_pairs : int, default=15
        How many pairs to measure.

    Returns
    -------
    DataFrame
        The strongest first. `first` and `second` name the columns. `strength` is the SD of what the
        pair does beyond each column alone, as a share of the SD of the predictions, and `seed_se`
        its SD between seeds. `p_value` allows for the number of pairs in the table. Unless it is
        below 0.01, the strength is given as 0.

    Examples
    --------
    >>> import numpy as np
    >>> import steadyforest as sf
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> model = sf.SteadyForestRegressor(50, random_state=0).fit(X, X[:, 0] + X[:, 1] * X[:, 3])
    >>> sf.interactions(model).loc[0, ["first", "second"]].tolist()
    ['x1', 'x3']
    """
    evaluation = evaluation_of(model, X, y)
    forest, schema, target = evaluation.model, evaluation.model.schema, evaluation.model.target
    if target.scored_in_pairs or forest.n_members < 2:
        raise ValueError("interactions takes a forest of several trees, for classes or numbers.")
    votes = evaluation.accumulator(1)
    rows = some_rows(evaluation.scored(votes)[0], _MOST_ROWS)
    swaps, lines = _Swaps(evaluation, rows), []
    means = votes.means[rows][:, target.reported_slots]
    errors = target.perfect_outputs(evaluation.y[:, rows])[:, target.reported_slots] - means
    slopes = means * (1 - means) if target.has_classes else means ** bool(target.power)
    n_columns = schema.n_columns - len(schema.empty)
    pairs = _candidates(forest, whole("n_pairs", n_pairs, 1, 1000))
    # A column is tested by the part that the trees use most, such as a date's weekday.
    gains = impurity_importances(forest.forest, schema.width, pooled=True)
    used = {j: int(np.where(schema.sources[0] == j, gains, -1).argmax()) for j in chain(*pairs)}
    leading = list(used.values())[: min(_MOST_CURVES, len(rows) // 50)]
    for pair in pairs:
        joint = swaps.joint_part(*pair)
        # The four terms of a double difference are uncorrelated, so it has twice their SD.
        strengths = swaps.spread(joint) / 2 / swaps.spread(swaps.own - swaps.mean)
        own = joint[0].reshape(_DONORS, len(rows), -1).mean(axis=0)
        parts = zip((errors + slopes * own).T, slopes.T, strict=True)
        tested = used[pair[0]], used[pair[1]]
        least = min(_p_value(evaluation, rows, tested, leading, *part) for part in parts)
        p = min(least * means.shape[1] * n_columns * (n_columns - 1) / 2, 1)
        figures = np.array([strengths[0], strengths[1:].std(ddof=1)]) * (p < _FALSE_ALARMS)
        lines.append((*map(schema.name, pair), *np.nan_to_num(figures), p))
    table = pd.DataFrame(lines, columns=["first", "second", "strength", "seed_se", "p_value"])
    return table.sort_values(["strength", "p_value"], ascending=[False, True], ignore_index=True)


def _candidates(model: Model, n_pairs: int) -> list[tuple[int, int]]:
    """Return the pairs of input columns whose splits gain most just below one another."""
    trees, schema = model.forest, model.schema
    splits = np.flatnonzero(split_nodes(trees))
    left = trees.nodes["child"][splits] + trees.roots[tree_of_nodes(trees)[splits]]
    parents = np.full(len(trees.nodes) + 1, -1)
    parents[left] = parents[left + 1] = splits
    # A projection, and the parent of a root, have no column.
    features = np.append(trees.nodes["feature"], schema.width).clip(0, schema.width)
    first, last = np.pad(schema.sources, ((0, 0), (0, 1)), constant_values=-1)[:, features]
    above, pairs = splits, [(first[splits], last[splits])]
    for _ in range(_GENERATIONS):
        above = parents[above]
        pairs.append((first[splits], first[above]))
    low, high = np.sort(np.hstack(pairs), axis=0)
    gains = pd.Series(np.tile(trees.gains[splits].astype(np.float64), len(pairs)))
    totals = (
        gains[(low >= 0) & (low < high)].groupby(pd.Series(low * schema.n_columns + high)).sum()
    )
    return [divmod(int(key), schema.n_columns) for key in totals.nlargest(n_pairs).index]


class _Swaps:
    """A model's scores for some rows, when columns are taken from other rows."""

    def __init__(self, evaluation: Evaluation, rows: Ints) -> None:
        self.model, self.n_threads = evaluation.model, evaluation.n_threads
        self.dataset: Dataset = evaluation.dataset.take(np.tile(rows, _DONORS))
        weights = np.ones(len(rows)) if evaluation.weights is None else evaluation.weights[rows]
        self.shares = np.tile(weights, _DONORS) / weights.sum() / _DONORS
        self.own = self.scores()
        self.mean = np.average(self.own, 1, self.shares, keepdims=True)
        self._singles: dict[int, Floats] = {}

    def scores(self, *columns: int) -> Floats:
        """Return (1 + n_seeds, n_rows, n_slots), on the scale on which effects add up."""
        dataset, target = self.dataset, self.model.target
        for column in columns:
            donors = np.random.RandomState(column).choice(
                dataset.n_rows, dataset.n_rows, p=self.shares
            )
            cells = dense_floats(dataset.matrix[:, [column]])[donors]
            texts = {j: own[donors] if j == column else own for j, own in dataset.texts.items()}
            dataset = replace(
                dataset, matrix=with_columns(dataset.matrix, [column], cells), texts=texts
            )
        matrix = dataset.under(self.model.schema).matrix
        found = outputs_by_seed(self.model, matrix, _RESEEDINGS, self.n_threads)
        found = found[:, :, target.reported_slots]
        if target.has_classes:
            return np.log((found + _NEAR_0) / (1 - found + _NEAR_0))
        return np.log(found + _NEAR_0 * found.mean()) if target.power else found

    def joint_part(self, first: int, second: int) -> Floats:
        """Return the double difference, in which all that is additive in the two cancels."""
        for column in {first, second} - set(self._singles):
            self._singles[column] = self.scores(column)
        return self.own - self._singles[first] - self._singles[second] + self.scores(first, second)

    def spread(self, values: Floats) -> Floats:
        """Return the root mean square over rows and slots, for each seed."""
        return np.sqrt(np.square(values).sum(axis=2) @ self.shares) + 1e-300


def _p_value(
    evaluation: Evaluation,
    rows: Ints,
    pair: tuple[int, int],
    others: list[int],
    residuals: Floats,
    slopes: Floats,
) -> float:
    """Test whether what the rest of the model leaves unexplained has a term in both columns.

    It is a score test with robust errors, of a coarse grid beyond a fine curve in each of the
    two and of the `others`.
    """
    from scipy.special import chdtrc

    def basis(column: int, size: int) -> Floats:
        cells = dense_floats(evaluation.dataset.matrix[:, [column]]).ravel()[rows]
        return _basis(cells, column in evaluation.dataset.schema.flat.unordered, size)

    fine = np.hstack([basis(j, _KNOTS) for j in sorted({*pair, *others})])
    one, other = (basis(j, _PARTS) for j in pair)
    grid = (one[:, :, None] * other[:, None, :]).reshape(len(rows), -1)
    weights = np.ones(len(rows)) if evaluation.weights is None else evaluation.weights[rows]
    roots = np.sqrt(weights * slopes + 1e-12)[:, None]
    both = np.column_stack([grid * roots, residuals * weights / roots[:, 0]])
    both -= fine * roots @ np.linalg.lstsq(fine * roots, both, rcond=None)[0]
    axes, sizes, _ = np.linalg.svd(both[:, :-1], full_matrices=False)
    terms = axes[:, sizes > 1e-6 * np.linalg.norm(roots)] * both[:, -1:]
    if evaluation.groups is not None:
        terms = pd.DataFrame(terms).groupby(evaluation.groups[rows]).sum().to_numpy()
    if not terms.size:
        return 1.0
    total = terms.sum(axis=0)
    return float(chdtrc(terms.shape[1], total @ np.linalg.pinv(terms.T @ terms) @ total))


def _basis(cells: Floats, is_category: bool, size: int) -> Floats:
    """Return flags for the commonest levels, or hat functions on quantiles; and one for gaps."""
    known = pd.Series(cells).dropna()
    if is_category or known.nunique() <= size:
        flags = cells[:, None] == known.value_counts().index[: 3 * size].to_numpy()
    else:
        knots = np.unique(known.quantile(np.linspace(0, 1, size + 1)))
        flags = np.nan_to_num([np.interp(cells, knots, peak) for peak in np.eye(len(knots))]).T
    return np.column_stack([flags, 1 - flags.sum(axis=1)])
