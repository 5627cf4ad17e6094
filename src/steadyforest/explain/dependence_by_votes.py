"""Partial dependence for models whose prediction is not a mean of axis-aligned trees."""

import numpy as np
import pandas as pd

from steadyforest.data.matrix import Matrix, dense_floats, with_columns
from steadyforest.evaluation.intervals import sd
from steadyforest.forest.model import Model
from steadyforest.forest.votes import votes_on
from steadyforest.kernels.arrays import Floats, Ints

_GROUPS, _RESEEDINGS = 64, 64
_TWINS = 0.97  # a rank correlation


def needs_votes(model: Model) -> bool:
    return bool(model.calibration or len(model.forest.basis))


def curve_by_votes(
    model: Model, matrix: Matrix, weights: Floats, column: int, grid: Floats, n_threads: int
) -> tuple[Floats, Floats]:
    """Return values by slots, and their seed SEs."""
    means, seed_se = np.empty((2, len(grid), model.target.n_slots))
    columns, points = _with_twins(model, matrix, column, grid)
    for place, point in enumerate(points):
        cells = with_columns(matrix, columns, np.tile(point, (len(weights), 1)))
        tally = model.tally(len(weights), _GROUPS).add(votes_on(model, cells, n_threads))
        means[place] = np.average(tally.means, 0, weights)
        others = np.array([np.average(other, 0, weights) for other in tally.resampled(_RESEEDINGS)])
        seed_se[place] = [*map(sd, others.T)] if model.n_trees > 1 else np.nan
    return means, seed_se


def _with_twins(model: Model, matrix: Matrix, column: int, grid: Floats) -> tuple[Ints, Floats]:
    """Return the columns to set, and the grid by those. Twins are set to the same quantile.

    A twin has nearly the column's ranks, as an area has those of a side. A projection may weigh the
    two against each other, so that moving one alone shows a slope that no row has.
    """
    numbers = np.setdiff1d(model.forest.basis["column"], list(model.schema.unordered))
    if column not in numbers:
        return np.array([column]), grid[:, None]
    cells = pd.DataFrame(dense_floats(matrix[:, numbers]), columns=numbers)
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = cells.rank().corrwith(cells[column].rank()).drop(column)
    twins = likeness[likeness.abs() > _TWINS]
    levels = np.array([(cells[column].dropna() <= value).mean() for value in grid])
    others = [cells[j].quantile(levels if sign > 0 else 1 - levels) for j, sign in twins.items()]
    return np.append(column, twins.index).astype(np.int64), np.column_stack([grid, *others])
