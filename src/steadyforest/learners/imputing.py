"""Filling gaps with one forest for each column, in rounds (Stekhoven and Bühlmann, 2012)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._checks import limit
from steadyforest._parallel import progress_bar, slices
from steadyforest.data.examples import Examples
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Classes, Values
from steadyforest.forest.fitted import Fit
from steadyforest.forest.model import Model
from steadyforest.forest.streams import tree_streams
from steadyforest.forest.traversal import EVERY_TREE, mean_outputs
from steadyforest.growing.grower import grow_model
from steadyforest.growing.settings import Settings, make_grower
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.learners.learner import count_of_trees
from steadyforest.learners.predictors import choose_predictors

_MAX_LEVELS = 1000  # A column of more holds names or codes, which cannot be guessed.
_DAY = 86_400
_SWEEPS = 4  # over the columns of new rows; more change next to nothing
_BLOCK_ROWS = 1 << 14  # Bounds the memory for class shares. A multiple of 8, as bags are bits.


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
    most, judged = parameters["max_predictors"], np.ones(len(matrix), bool)
    chosen: dict[int, Ints] = {}
    first_chosen = chosen
    if most is not None and limit("max_predictors", most, 1) < n_columns - 1:
        # Rows that chose the predictors would flatter them, so the first round keeps half to judge.
        judged = np.random.RandomState(0).permutation(len(matrix)) < len(matrix) // 2
        chosen = first_chosen = choose_predictors(schema, matrix[~judged], most)
        if len(rounds) > 1:
            chosen = choose_predictors(schema, matrix, most)
    first = np.where(gaps, starts, matrix)
    filled, errors, models = first.copy(), np.full((n_columns, 2), np.nan), {}
    with progress_bar("Growing forests", sum(map(len, rounds)), verbose) as advance:
        for number, columns in enumerate(rounds):
            for j in columns:
                others = _predictors(chosen if number else first_chosen, schema, j)
                examples = _examples(schema, filled if number else first, ~gaps[:, j], j, others)
                criterion = "gini" if j in schema.levels else "squared_error"
                grower = make_grower(examples, replace(settings, criterion=criterion), n_threads)
                tree = (number * n_columns + j) * n_trees
                streams = tree_streams(seed, tree, tree + n_trees)
                model = grow_model(examples, grower, streams, seed, n_threads)
                if not number:
                    errors[j] = _errors(model, examples, starts[j], judged[~gaps[:, j]], n_threads)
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
    if not known.size or len(schema.levels.get(column, ())) > _MAX_LEVELS:
        return np.nan
    if column in schema.levels:
        return float(np.bincount(known.astype(np.intp)).argmax())
    return float(np.median(known))


def _predictors(chosen: dict[int, Ints], schema: Schema, column: int) -> Ints:
    return chosen[column] if chosen else np.delete(np.arange(schema.n_columns), column)


def _examples(
    schema: Schema, matrix: Floats, rows: NDArray[np.bool_], column: int, others: Ints
) -> Examples:
    own = schema.levels.get(column)
    target = Classes(1, (np.arange(len(own)),)) if own else Values(1)
    return Examples(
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
    model: Model, examples: Examples, start: float, fair: NDArray[np.bool_], n_threads: int
) -> Floats:
    guesses = _guess(model, examples.matrix, n_threads, model.usable_bags().membership())
    judged = fair & ~np.isnan(guesses)
    if not judged.any():
        return np.full(2, np.nan)
    misses = (np.array([guesses, np.full(len(guesses), start)]) - examples.y[0])[:, judged]
    if model.target.classes is not None:
        return (misses != 0).mean(axis=1)
    return np.hypot.reduce(np.abs(misses), axis=1) / np.sqrt(judged.sum())
