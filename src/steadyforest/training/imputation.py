"""Filling each column's gaps from the other columns, with a forest for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.checks import limit
from steadyforest._utils.parallel import progress_bar, slices
from steadyforest.data.dataset import Dataset
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Bytes, Floats, Ints, Singles
from steadyforest.model.bags import tree_streams
from steadyforest.model.fitted import Fit
from steadyforest.model.forest import Model
from steadyforest.model.traversal import EVERY_TREE, mean_outputs
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.training.grower import grow_model
from steadyforest.training.method import count_of_trees
from steadyforest.training.settings import Settings, make_grower

_PARTS = 4
_MOST_ROWS = 20_000  # Enough to tell any tie that is worth using.
_COLUMNS_AT_ONCE = 256
MAX_LEVELS = 1000  # A column of more holds names or codes, which cannot be guessed.
_DAY = 86_400
_SWEEPS = 4  # over the columns of new rows; more change next to nothing
_BLOCK_ROWS = 1 << 14  # Bounds the memory for class shares. A multiple of 8, as bags are bits.


def choose_predictors(schema: Schema, matrix: Floats, most: int) -> dict[int, Ints]:
    """Return, by column, those most closely tied to it, but for copies of ones already taken."""
    ties = _ties(schema, matrix[:: -(-len(matrix) // _MOST_ROWS)])
    chosen = {}
    for column, own in enumerate(ties):
        taken, repeated = [column], np.zeros_like(own)
        for _ in range(most):
            worth = own * (1 - repeated)
            worth[taken] = -np.inf
            taken.append(int(worth.argmax()))
            repeated = np.maximum(repeated, ties[taken[-1]])
        chosen[column] = np.sort(taken[1:])
    return chosen


def _ties(schema: Schema, matrix: Floats) -> Singles:
    """Return columns by columns: Cramér's V squared, of their parts, in the rows that have both."""
    n_rows, n_columns = matrix.shape
    parts = np.array([_parts(column, j in schema.unordered) for j, column in enumerate(matrix.T)])
    # Counts are whole numbers, which BLAS adds exactly on any number of threads.
    marks = (parts[:, None] == np.arange(_PARTS)[:, None]).astype(np.float32)
    ties = np.empty((n_columns, n_columns), np.float32)
    for some in slices(n_columns, _COLUMNS_AT_ONCE):
        counts = marks[some].reshape(-1, n_rows) @ marks.reshape(-1, n_rows).T
        counts = counts.reshape(-1, _PARTS, n_columns, _PARTS)
        mine, theirs = counts.sum(axis=3, keepdims=True), counts.sum(axis=1, keepdims=True)
        phi_squared = (counts**2 / np.maximum(mine * theirs, 1)).sum(axis=(1, 3)) - 1
        free = [np.maximum((side > 0).sum(axis=(1, 3)) - 1, 1) for side in (mine, theirs)]
        # Chance alone ties columns that share few rows (Bergsma, 2013).
        by_chance = free[0] * free[1] / np.maximum(mine.sum(axis=(1, 3)) - 1, 1)
        ties[some] = np.minimum((phi_squared - by_chance) / np.minimum(*free), 1)
    return ties


def _parts(column: Floats, unordered: bool) -> Floats:
    """Number the quarters of a column, or its three commonest levels and the rest. Gaps stay."""
    values = pd.Series(column)
    if unordered:
        places = values.value_counts().rank(method="first", ascending=False) - 1
        return np.minimum(values.map(places).to_numpy(float), _PARTS - 1)
    return ((values.rank().to_numpy() - 0.5) * _PARTS) // max(values.count(), 1)


@dataclass(frozen=True)
class Imputation:
    schema: Schema
    starts: Floats  # each column's median or commonest level; NaN if it is not to be filled
    steps: Floats  # 1 for a column of whole numbers, 86,400 for one of whole days, and else 0
    models: dict[int, Model]  # by column
    chosen: dict[int, Ints] = field(default_factory=dict)  # by column, unless it takes all others

    def predictors(self, column: int) -> Ints:
        """Return the columns that this one's forest takes."""
        return _predictors(self.chosen, self.schema, column)

    def fill(self, matrix: Floats, n_threads: int = 1) -> Floats:
        """Return a filled copy. No row depends on another."""
        gaps = np.isnan(matrix)
        filled = np.where(gaps, self.starts, matrix)
        unsettled = gaps
        for _ in range(_SWEEPS):
            for column, model in self.models.items():
                _refill(
                    filled, column, self.predictors(column), unsettled[:, column], model, n_threads
                )
            unsettled = gaps & (gaps.sum(axis=1) > 1)[:, None]
        steps = np.maximum(self.steps, 1)
        return np.where(gaps & (self.steps > 0), np.round(filled / steps) * steps + 0.0, filled)


@dataclass(frozen=True, eq=False)
class FittedImputer(Fit):
    imputation: Imputation
    # Columns by two: the out-of-bag error, and that of the median or mode. They are the first
    # round's. In later ones a row's other cells were filled with the help of the very cell to be
    # predicted, which flatters the forest.
    errors: Floats
    n_rounds: int

    @property
    def schema(self) -> Schema:
        return self.imputation.schema


def learn_imputation(
    schema: Schema, matrix: Floats, parameters: Mapping[str, Any], seed: int, n_threads: int
) -> FittedImputer:
    settings = Settings.of(parameters, criterion="gini", bootstrap=True)
    n_trees, n_rounds = count_of_trees(parameters), limit("max_iter", parameters["max_iter"], 1)
    verbose = bool(parameters["verbose"])
    gaps, n_columns = np.isnan(matrix), schema.n_columns
    starts = np.array([_start(schema, j, matrix[~gaps[:, j], j]) for j in range(n_columns)])
    fillable = np.flatnonzero(~np.isnan(starts) & (n_columns > 1)).tolist()
    gappy = sorted((j for j in fillable if gaps[:, j].any()), key=lambda j: gaps[:, j].sum())
    # Complete columns need their forests only for new rows.
    rounds = [fillable]
    if gappy and n_rounds > 1:
        rounds += [gappy] * (n_rounds - 2) + [gappy + [j for j in fillable if j not in gappy]]
    most, scored = parameters["max_predictors"], np.ones(len(matrix), bool)
    chosen: dict[int, Ints] = {}
    first_chosen = chosen
    if most is not None and limit("max_predictors", most, 1) < n_columns - 1:
        # Rows that chose the predictors would flatter them, so the first round keeps half to score.
        scored = np.random.RandomState(0).permutation(len(matrix)) < len(matrix) // 2
        chosen = first_chosen = choose_predictors(schema, matrix[~scored], most)
        if len(rounds) > 1:
            chosen = choose_predictors(schema, matrix, most)
    first = np.where(gaps, starts, matrix)
    filled, errors, models = first.copy(), np.full((n_columns, 2), np.nan), {}
    with progress_bar("Growing forests", sum(map(len, rounds)), verbose) as advance:
        for number, columns in enumerate(rounds):
            for j in columns:
                others = _predictors(chosen if number else first_chosen, schema, j)
                dataset = column_dataset(
                    schema, filled if number else first, ~gaps[:, j], j, others
                )
                criterion = "gini" if j in schema.levels else "squared_error"
                grower = make_grower(dataset, replace(settings, criterion=criterion), n_threads)
                tree = (number * n_columns + j) * n_trees
                streams = tree_streams(seed, tree, tree + n_trees)
                model = grow_model(dataset, grower, streams, seed, n_threads)
                if not number:
                    errors[j] = _errors(model, dataset, starts[j], scored[~gaps[:, j]], n_threads)
                if number == len(rounds) - 1:
                    models[j] = replace(model, bags=None)
                _refill(filled, j, others, gaps[:, j], model, n_threads)
                advance(1)
    steps = (gaps | (matrix == np.round(matrix))).all(axis=0) * 1.0
    for j in schema.dates:
        steps[j] = steps[j] if np.nansum(matrix[:, j] % _DAY) else _DAY
    return FittedImputer(
        Imputation(schema, starts, steps, models, chosen), errors, n_rounds, n_threads=n_threads
    )


def _start(schema: Schema, column: int, known: Floats) -> float:
    if not known.size or len(schema.levels.get(column, ())) > MAX_LEVELS:
        return np.nan
    if column in schema.levels:
        return float(np.bincount(known.astype(np.intp)).argmax())
    return float(np.median(known))


def _predictors(chosen: dict[int, Ints], schema: Schema, column: int) -> Ints:
    return chosen[column] if chosen else np.delete(np.arange(schema.n_columns), column)


def column_dataset(
    schema: Schema, matrix: Floats, rows: NDArray[np.bool_], column: int, others: Ints
) -> Dataset:
    own = schema.levels.get(column)
    target = Classification(1, (np.arange(len(own)),)) if own else Regression(1)
    return Dataset(
        schema.take(others), matrix[np.ix_(rows, others)], target, matrix[rows, column][None]
    )


def _guess(model: Model, others: Floats, n_threads: int, in_bag: Bytes = EVERY_TREE) -> Floats:
    """Return each row's value or level; NaN for one that was in every bag."""
    guesses = np.empty(len(others))
    for rows in slices(len(others), _BLOCK_ROWS):
        bags = np.ascontiguousarray(in_bag[:, rows.start // 8 : (rows.stop + 7) // 8])
        outputs = mean_outputs(
            model.forest, others[rows], model.schema, model.target.n_slots, n_threads, bags
        )
        guesses[rows] = np.where(np.isnan(outputs[:, 0]), np.nan, model.target.decide(outputs))
    return guesses


def _refill(
    filled: Floats, column: int, others: Ints, rows: NDArray[np.bool_], model: Model, n_threads: int
) -> None:
    if rows.any():
        filled[rows, column] = _guess(model, filled[np.ix_(rows, others)], n_threads)


def _errors(
    model: Model, dataset: Dataset, start: float, fair: NDArray[np.bool_], n_threads: int
) -> Floats:
    guesses = _guess(model, dataset.matrix, n_threads, model.usable_bags().membership())
    scored = fair & ~np.isnan(guesses)
    if not scored.any():
        return np.full(2, np.nan)
    misses = (np.array([guesses, np.full(len(guesses), start)]) - dataset.y[0])[:, scored]
    if model.target.has_classes:
        return (misses != 0).mean(axis=1)
    return np.hypot.reduce(np.abs(misses), axis=1) / np.sqrt(scored.sum())
