"""Partial dependence for models whose prediction is not a mean of axis-aligned trees."""

import numpy as np

from steadyforest.forest.model import Model
from steadyforest.forest.votes import votes_on
from steadyforest.kernels.arrays import Floats

_GROUPS, _RESEEDINGS = 64, 64


def needs_votes(model: Model) -> bool:
    return bool(model.calibration or len(model.forest.basis))


def curve_by_votes(
    model: Model, cells: Floats, weights: Floats, column: int, grid: Floats, n_threads: int
) -> tuple[Floats, Floats]:
    """Return values by slots, and their seed SEs. `cells` is a copy of the rows, to write on."""
    means, seed_se = np.empty((2, len(grid), model.target.n_slots))
    for place, value in enumerate(grid):
        cells[:, column] = value
        tally = model.tally(len(cells), _GROUPS).add(votes_on(model, cells, n_threads))
        means[place] = np.average(tally.means, 0, weights)
        others = np.array([np.average(other, 0, weights) for other in tally.resampled(_RESEEDINGS)])
        seed_se[place] = (others - means[place]).std(axis=0) if model.n_trees > 1 else np.nan
    return means, seed_se
