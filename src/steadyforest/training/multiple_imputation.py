"""Multiple imputation by chained equations: each gap takes the value of a row in the same leaf.

Each forest is grown on a new bootstrap sample, so that the tables differ by as much as the model is
in doubt (Doove et al., 2014; Shah et al., 2014).
"""

from dataclasses import replace

import numpy as np

from steadyforest._utils.parallel import one_blas_thread
from steadyforest._utils.text import listed
from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.bags import tree_streams
from steadyforest.model.traversal import leaves_of
from steadyforest.training.imputation import MAX_LEVELS, Imputation, column_dataset
from steadyforest.training.settings import Settings, make_grower

_TREES, _FEWEST_KNOWN = 10, 2
_SETTINGS = Settings("gini", min_samples_leaf=10, max_features=0.8, bootstrap=True, max_samples=0.5)
_RIDGE = 1.0  # in rows, on standardised columns


def columns_to_draw(imputation: Imputation, matrix: Floats) -> list[int]:
    """Return the columns with gaps that can be filled, those with the fewest first."""
    schema, n_known = imputation.schema, (~np.isnan(matrix)).sum(axis=0)
    columns = [
        j
        for j in np.argsort(-n_known, kind="stable").tolist()
        if n_known[j] < len(matrix)
        and j not in schema.left_out
        and len(schema.levels.get(j, ())) <= MAX_LEVELS
    ]
    if empty := [schema.name(j) for j in columns if n_known[j] < _FEWEST_KNOWN]:
        raise ValueError(
            f"{listed(empty)} has no values to draw from, or only one. Leave it out of the table."
        )
    if columns and schema.n_columns < 2:
        raise ValueError("Gaps are drawn with the help of other columns, and the table has none.")
    return columns


@one_blas_thread()
def draw_table(imputation: Imputation, matrix: Floats, n_rounds: int, seed: list[int]) -> Floats:
    """Return a completed copy of the matrix."""
    generator = np.random.RandomState(np.random.SeedSequence(seed).generate_state(4))
    filled, gaps, columns = matrix.copy(), np.isnan(matrix), columns_to_draw(imputation, matrix)
    for j in columns:
        filled[gaps[:, j], j] = generator.choice(matrix[~gaps[:, j], j], gaps[:, j].sum())
    for j in columns * (n_rounds if len(columns) > 1 else 1):
        others = imputation.predictors(j)
        known = column_dataset(imputation.schema, filled, ~gaps[:, j], j, others)
        sample = known.take(generator.randint(known.n_rows, size=known.n_rows))
        cells = filled[np.ix_(gaps[:, j], others)]
        donors = _donors(sample, cells, generator)
        values = sample.y[0, donors]
        if not known.target.has_classes:
            values = _nearest(np.unique(known.y[0]), values + _shifts(sample, donors, cells))
        filled[gaps[:, j], j] = values
    return filled


def _donors(sample: Dataset, cells: Floats, generator: np.random.RandomState) -> Ints:
    """Pick a tree for each row of `cells`, and then a row of the sample from its leaf there."""
    settings = replace(_SETTINGS, criterion=sample.target.criteria[0])
    streams = tree_streams(int(generator.randint(2**62, dtype=np.int64)), 0, _TREES)
    trees = make_grower(sample, settings).grow(streams)
    known, wanted = (
        leaves_of(trees, it, sample.schema) + trees.roots[:-1, None]
        for it in (sample.matrix, cells)
    )
    order = np.argsort(known, axis=None, kind="stable")
    own = wanted[generator.randint(_TREES, size=len(cells)), np.arange(len(cells))]
    first, stop = (known.ravel()[order].searchsorted(own, side) for side in ("left", "right"))
    return order[generator.randint(first, stop)] % sample.n_rows


def _shifts(sample: Dataset, donors: Ints, cells: Floats) -> Floats:
    """Return what a linear fit says of the step from each donor to its row.

    A leaf is level, so without this every slope in the completed table would be too flat.
    """
    numbers = np.setdiff1d(np.arange(cells.shape[1]), list(sample.schema.unordered))
    known, wanted = (np.nan_to_num(it[:, numbers]) for it in (sample.matrix, cells))
    units, unit = np.abs(known).max(axis=0) + ~known.any(axis=0), np.abs(sample.y).max() or 1.0
    known, wanted, y = known / units, wanted / units, sample.y[0] / unit
    y -= y.mean()
    scales = known.std(axis=0) + (np.ptp(known, axis=0) == 0)
    design = (known - known.mean(axis=0)) / scales
    inverse = np.linalg.inv(design.T @ design + _RIDGE * np.eye(len(numbers)))
    slopes = inverse @ (design.T @ y)
    # Slopes on noise would add noise, so all are shrunk by the share of the fit that is chance.
    explained = np.square(design @ slopes).sum()
    chance = 2 * len(numbers) * np.square(y - design @ slopes).sum() / max(len(y) - len(numbers), 1)
    steps = (wanted - known[donors]) / scales
    return unit * (steps @ slopes) * (1 - chance / explained if explained > chance else 0)


def _nearest(ascending: Floats, values: Floats) -> Floats:
    """Return the closest of the values that occur, so that no impossible one is drawn."""
    return ascending[(ascending[1:] / 2 + ascending[:-1] / 2).searchsorted(values)]
