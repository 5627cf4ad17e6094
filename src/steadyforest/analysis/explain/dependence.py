"""Partial dependence, with its seed noise and its sampling noise."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import limit, whole
from steadyforest._utils.parallel import in_order, slices
from steadyforest.analysis.noise.sampling import HalfSampling, interval
from steadyforest.data.dataset import encode_weights, representative_rows
from steadyforest.data.features.text import OTHER_TEXT
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import (
    Matrix,
    dense_floats,
    is_sparse,
    take_rows,
    with_columns,
)
from steadyforest.data.schema import Schema, find_columns, one_or_several, values_as_given
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.kernels.permuting import add_over_grid
from steadyforest.model.fitted import FittedForest, fitted_forest
from steadyforest.model.forest import Model
from steadyforest.model.traversal import narrowed
from steadyforest.tasks.intervals import sd

_TREES_IN_A_TASK = 16
_TAIL = 0.025  # of the rows, beyond each end of the grid
_GROUPS, _RESEEDINGS = 64, 64
_TWINS = 0.97  # a rank correlation


def partial_dependence(
    model: Any,
    column: Any,
    X: Any = None,
    *,
    sample_weight: Any = None,
    n_values: int = 25,
    max_rows: int = 1000,
    sampling: bool = False,
    accumulated: bool = False,
) -> pd.DataFrame:
    """Return the mean prediction when all rows are given the same value in a column, or in two.

    Parameters
    ----------
    model : fitted forest or tree
        The model to explain.
    column : str or int, or a pair of those
        A name or a position. Of a pair, every combination of values is tried, even those that no
        row has, where the model can only guess. The name of a derived column, such as
        "opened: its weekday", changes that part alone.
    X : table, optional
        The rows to average over. By default the training rows.
    sample_weight : array_like, optional
        How much each row counts, in the mean and in the choice of values. Training rows count as
        they did in `fit`.
    n_values : int, default=25
        The most values to try: quantiles from 2.5% to 97.5%, or the commonest categories.
    max_rows : int, default=1000
        A larger X is sampled down to this, in the same way for every seed.
    sampling : bool, default=False
        Also estimate the sampling noise, by refitting as `sampling_noise` does. The model must
        hold its training rows, which a saved one does not.
    accumulated : bool, default=False
        Give accumulated local effects (Apley and Zhu, 2020), for one ordered column. Each row is
        moved only between the two values around its own, and the mean changes are added up. Use it
        where the column goes closely with others, since it makes no impossible rows.

    Returns
    -------
    DataFrame
        Indexed by the column's values, or by those of both. `output` is the class or the target; of
        two classes only the positive one is listed. `dependence` is its mean probability or value,
        and `seed_se` the SD of that between seeds. With `sampling`, `sampling_se` is its SD between
        training samples, and `low` to `high` a 95% interval. Neither covers bias: a forest flattens
        slopes, most of all at the ends of a column.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> table = sf.partial_dependence(model, "bmi", n_values=3)
    >>> list(table.columns)
    ['output', 'dependence', 'seed_se']
    >>> table["dependence"].is_monotonic_increasing
    True
    """
    fitted = fitted_forest(model)
    matrix = fitted.rows(X)
    weights = encode_weights(sample_weight, matrix.shape[0])
    if weights is None:
        weights = _weights_in_training(fitted, None if X is None else matrix)
    columns = find_columns(fitted.schema.flat, one_or_several(fitted.schema, column))
    if len(columns) not in (1, 2) or len(set(columns)) < len(columns):
        raise ValueError(f"Give one column, or a pair of different ones, not {column!r}.")
    n_values, max_rows = whole("n_values", n_values, 2, 1000), limit("max_rows", max_rows, 1)
    grids = {j: _grid(matrix, weights, fitted.schema.flat, j, n_values) for j in columns}
    if accumulated and (len(columns) > 1 or columns[0] in fitted.schema.flat.unordered):
        raise ValueError("Accumulated effects take one column of numbers, dates or ordered levels.")
    measure = _accumulated if accumulated else _surface
    values, seed_se = measure(fitted.model, matrix, weights, grids, max_rows, fitted.n_threads)
    figures = {"dependence": values, "seed_se": seed_se}
    if sampling:

        def figure(part: FittedForest) -> tuple[Floats, Floats]:
            own = part.training if X is None and sample_weight is None else None
            rows, counts = (matrix, weights) if own is None else (own.matrix, own.weights)
            return measure(part.model, rows, counts, grids, max_rows, part.n_threads)

        errors = HalfSampling.of(model).sampling_se(figure, seed_se)
        figures |= interval(values, errors, fitted.target.output_range)
    return _tabulated(fitted.model, grids, figures)


def _weights_in_training(fitted: FittedForest, matrix: Matrix | None) -> Floats | None:
    """Return the weights of the fit, unless other rows than its own are given."""
    if matrix is None:
        training = fitted.on_sample().training
        return None if training is None else training.weights
    bags = fitted.model.bags
    if bags is None or bags.weights is None or bags.n_rows != matrix.shape[0]:
        return None
    return bags.sample_weight if bags.fingerprint.same_cells(Fingerprint.of(matrix)) else None


def dependence_in(
    model: Model,
    matrix: Matrix,
    weights: Floats | None,
    column: int,
    n_values: int,
    max_rows: int,
    n_threads: int,
) -> pd.DataFrame:
    """Return the table for one of the matrix's columns. A date's calendar parts are held."""
    model = replace(model, schema=model.schema.flat) if column in model.schema.dates else model
    grids = {column: _grid(matrix, weights, model.schema.flat, column, n_values)}
    values, seed_se = _surface(model, matrix, weights, grids, max_rows, n_threads)
    return _tabulated(model, grids, {"dependence": values, "seed_se": seed_se})


def _surface(
    model: Model,
    matrix: Matrix,
    weights: Floats | None,
    grids: dict[int, Floats],
    max_rows: int,
    n_threads: int,
) -> tuple[Floats, Floats]:
    """Return points by slots, and their seed SEs. The last column's values change fastest."""
    rows, shares = representative_rows(weights, matrix.shape[0], max_rows)
    matrix, (*held, (column, grid)) = take_rows(matrix, rows), grids.items()
    edits: Iterable[Matrix] = (
        _with_point(model.schema, matrix, [other], [value])
        for other, values in held
        for value in values
    )
    tables = edits if held else [matrix]
    curves = [_curve(model, one, shares, column, grid, n_threads) for one in tables]
    values, seed_se = np.concatenate(curves, axis=1)
    return values, seed_se


def _accumulated(
    model: Model,
    matrix: Matrix,
    weights: Floats | None,
    grids: dict[int, Floats],
    max_rows: int,
    n_threads: int,
) -> tuple[Floats, Floats]:
    """Return accumulated local effects around the mean prediction, and their seed SEs."""
    [(column, grid)] = grids.items()
    rows, shares = representative_rows(weights, matrix.shape[0], max_rows)
    matrix = take_rows(matrix, rows)
    cells = dense_floats(matrix[:, [column]]).ravel()

    def means(table: Matrix, counts: Floats) -> Floats:
        return np.average(outputs_by_seed(model, table, _RESEEDINGS, n_threads), 1, counts)

    level = means(matrix, shares)
    steps, sizes = np.zeros((len(grid), *level.shape)), np.zeros(len(grid))
    places = np.abs(cells[:, None] - grid).argmin(axis=1)
    np.add.at(sizes, places, shares * ~np.isnan(cells))
    for place, (low, high) in enumerate(pairwise(grid), 1):
        if len(own := np.flatnonzero((low <= cells) & (cells <= high))):
            moved = (
                _with_point(model.schema, take_rows(matrix, own), [column], [it])
                for it in (low, high)
            )
            below, above = (means(table, shares[own]) for table in moved)
            steps[place] = above - below
    curves = steps.cumsum(axis=0)
    curves += level - np.average(curves, 0, sizes)
    return curves[:, 0], curves[:, 1:].std(axis=1, ddof=1) + (0 if model.n_members > 1 else np.nan)


def outputs_by_seed(model: Model, matrix: Matrix, n_seeds: int, n_threads: int) -> Floats:
    """Return (1 + n_seeds, n_rows, n_slots): the outputs, and those that other seeds might give."""
    votes = model.accumulator(matrix.shape[0], _GROUPS).add(model.votes(matrix, n_threads))
    return np.array([votes.means, *votes.resampled(n_seeds)])


def _curve(
    model: Model, matrix: Matrix, weights: Floats, column: int, grid: Floats, n_threads: int
) -> tuple[Floats, Floats]:
    has_parts = any(column in feature.columns for feature in model.schema.derived)
    if model.calibration or len(model.forest.basis) or has_parts:
        return curve_by_votes(model, matrix, weights, column, grid, n_threads)
    rows = np.arange(matrix.shape[0])
    narrow = narrowed(model.forest, matrix.shape[1])
    cells = narrow.cells(matrix.tocsr() if is_sparse(matrix) else matrix, rows, model.schema)
    place = int(np.searchsorted(narrow.columns, column)) if column in narrow.columns else -1

    def by_tree(trees: slice) -> Floats:
        sums = np.zeros((trees.stop - trees.start, len(grid), model.target.n_slots))
        order, stack = np.arange(len(grid)), np.empty((len(grid), 3), np.int64)
        add_over_grid(narrow.forest, trees.start, cells, weights, place, grid, order, stack, sums)
        return sums / weights.sum()

    # Measured from the first tree, so that an offset in the target costs no accuracy.
    first = by_tree(slice(0, 1))[0]
    total, squares, n_trees = np.zeros_like(first), np.zeros_like(first), model.n_trees
    unit = power_of_two(np.abs(model.forest.values).max(initial=0))
    for part in in_order(by_tree, slices(n_trees, _TREES_IN_A_TASK), n_threads):
        total += ((part - first) / unit).sum(axis=0)
        squares += np.square((part - first) / unit).sum(axis=0)
    variance = np.maximum(squares - total**2 / n_trees, 0) / (n_trees - 1 or np.nan)
    return first + total / n_trees * unit, np.sqrt(variance / n_trees) * unit


def _tabulated(model: Model, grids: dict[int, Floats], figures: dict[str, Floats]) -> pd.DataFrame:
    schema, target = model.schema.flat, model.target
    outputs = target.output_names()
    shown = target.reported_slots
    axes = [
        pd.Index(values_as_given(schema, j, it), name=schema.name(j)) for j, it in grids.items()
    ]
    points = axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes)
    table = pd.DataFrame(
        {"output": pd.Series(outputs[shown]).repeat(len(points)).to_numpy()}
        | {name: figure[:, shown].T.ravel() for name, figure in figures.items()},
        points[np.tile(np.arange(len(points)), len(outputs[shown]))],
    )
    table.attrs["probability"] = model.target.has_classes
    return table


def _grid(
    matrix: Matrix, weights: Floats | None, schema: Schema, column: int, n_values: int
) -> Floats:
    if column in schema.left_out:
        raise ValueError(
            f"Column {schema.name(column)!r} was left out as an identifier, so nothing depends on "
            "it. To learn from it, fit with keep_features (--keep)."
        )
    cells = matrix.tocsc()[:, [column]].toarray() if is_sparse(matrix) else matrix[:, column]
    cells, weights = cells.ravel(), np.ones(len(cells)) if weights is None else weights
    known = np.isfinite(cells) & (weights > 0)
    if column in schema.text and OTHER_TEXT in schema.levels[column]:
        known &= cells != schema.levels[column].index(OTHER_TEXT)
        if not known.any():
            raise ValueError(
                f"Column {schema.name(column)!r} holds text of which no string is common. Ask for "
                "one of its parts, which derived_features_ lists."
            )
    cells, weights = cells[known].astype(np.float64), weights[known]
    if not len(cells):
        raise ValueError(f"Column {schema.name(column)!r} has no values in these rows.")
    distinct, places = np.unique(cells, return_inverse=True)
    counts = np.bincount(places, weights / weights.mean())
    if len(distinct) <= n_values:
        return distinct
    if column in schema.levels:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:n_values]])
    # A value that fills most of a column, often 0, would take up the whole grid.
    ceiling = max(1, (len(cells) - counts.max()) // n_values)
    shares = np.linspace(_TAIL, 1 - _TAIL, n_values)
    capped = np.minimum(counts, max(ceiling, np.sort(counts)[-2]))
    return np.unique(np.quantile(distinct, shares, weights=capped, method="inverted_cdf"))


def _with_point(schema: Schema, matrix: Matrix, columns: Any, point: Any) -> Matrix:
    """Return a copy in which every row has these values in these columns."""
    if not schema.derived:
        return with_columns(matrix, columns, np.tile(point, (matrix.shape[0], 1)))
    for column, cell in zip(columns, point, strict=True):
        matrix = schema.with_cell(matrix, int(column), cell)
    return matrix


def curve_by_votes(
    model: Model, matrix: Matrix, weights: Floats, column: int, grid: Floats, n_threads: int
) -> tuple[Floats, Floats]:
    """Return values by slots, and their seed SEs."""
    means, seed_se = np.empty((2, len(grid), model.target.n_slots))
    columns, points = _with_twins(model, matrix, column, grid)
    for place, point in enumerate(points):
        cells = _with_point(model.schema, matrix, columns, point)
        found = np.average(outputs_by_seed(model, cells, _RESEEDINGS, n_threads), 1, weights)
        means[place], others = found[0], found[1:]
        seed_se[place] = [*map(sd, others.T)] if model.n_members > 1 else np.nan
    return means, seed_se


def _with_twins(model: Model, matrix: Matrix, column: int, grid: Floats) -> tuple[Ints, Floats]:
    """Return the columns to set, and the grid by those. Twins are set to the same quantile.

    A twin has nearly the column's ranks, as an area has those of a side. A projection may weigh the
    two against each other, so that moving one alone shows a slope that no row has.
    """
    numbers = np.setdiff1d(model.forest.basis["column"], list(model.schema.flat.unordered))
    numbers = numbers[numbers < model.schema.n_columns]
    if column not in numbers:
        return np.array([column]), grid[:, None]
    cells = pd.DataFrame(dense_floats(matrix[:, numbers]), columns=numbers)
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = cells.rank().corrwith(cells[column].rank()).drop(column)
    twins = likeness[likeness.abs() > _TWINS]
    levels = np.array([(cells[column].dropna() <= value).mean() for value in grid])
    others = [cells[j].quantile(levels if sign > 0 else 1 - levels) for j, sign in twins.items()]
    return np.append(column, twins.index).astype(np.int64), np.column_stack([grid, *others])
