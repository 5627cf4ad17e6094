"""Measuring whether some rows share their errors, as one person's do, or those of one day.

A forest that has seen one such row can predict the other, which flatters its out-of-bag score by
about the covariance of their errors. That is measured with trees that saw neither.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest.data.dataset import Dataset, sizes_by_row
from steadyforest.data.fingerprint import cell_words, content_hashes, mixed
from steadyforest.kernels.arrays import Floats, Ints, Words
from steadyforest.model.bags import tree_streams
from steadyforest.model.votes import out_of_bag_outputs
from steadyforest.tasks.regression import Regression
from steadyforest.training.canonical import Canonical
from steadyforest.training.grower import grow_model
from steadyforest.training.settings import Settings, make_grower

_MOST_ROWS, _N_TREES, _MOST_CANDIDATES = 4000, 10, 30
_LEAST_SHARE = 0.02  # of the target's variance
_LEAST_Z = 3.0


class BlockErrors(NamedTuple):
    """The errors of two small forests on blocks of rows that they did not see.

    Each is (n_rows, n_slots), in SDs of the target, and 0 for a row that was not scored. The
    product of one forest's error and the other's holds none of the trees' own noise.
    """

    one: Floats
    other: Floats

    @classmethod
    def of(cls, dataset: Dataset, blocks: Ints) -> Self:
        """Fit the two forests. `blocks` labels the rows that go into a bag together."""
        dataset = replace(dataset, groups=blocks, linked=None, weights=None)
        if not dataset.target.has_classes:
            ranks = pd.Series(dataset.y[0]).rank().to_numpy()
            dataset = replace(dataset, target=Regression(1), y=ranks[None])
        ordered = Canonical.of(dataset, 1)
        dataset, n_columns = ordered.dataset, dataset.schema.n_columns
        settings = Settings(
            dataset.target.criteria[0],
            min_samples_leaf=5,
            max_features=min((n_columns + 1) // 2, _MOST_CANDIDATES),
            max_samples=0.5,
        )
        grower, truth = make_grower(dataset, settings), dataset.target.perfect_outputs(dataset.y)
        errors, unit = np.zeros((2, *truth.shape)), np.sqrt(truth.var(axis=0).sum()) or 1.0
        for seed, own in enumerate(errors):
            model = grow_model(dataset, grower, tree_streams(seed, 0, _N_TREES), seed)
            own[ordered.rows] = np.nan_to_num(truth - out_of_bag_outputs(model, dataset)) / unit
        return cls(*errors)

    def products(self, rows: Ints, mates: Ints) -> Floats:
        """Return the covariance that each pair of rows shows."""
        one, other = self
        return (one[rows] * other[mates] + other[rows] * one[mates]).sum(axis=1) / 2


def content_order(dataset: Dataset) -> Words:
    """Return a key for each row that is as good as random, and that the rows' content decides.

    Equal rows get unequal keys. Side by side, they would seem to share their errors.
    """
    y = dataset.y[0]
    keys = mixed(content_hashes(dataset.matrix, y)[0] + mixed(cell_words(y)))
    repeats = pd.Series(keys).groupby(keys).cumcount()
    return mixed(keys + mixed(repeats.to_numpy(np.uint64)))


def explained_share(dataset: Dataset) -> float:
    """Return about how much of the variance of the target's ranks a small forest can explain."""
    rows = dataset.counted[np.argsort(content_order(dataset)[dataset.counted])[:_MOST_ROWS]]
    errors = BlockErrors.of(
        dataset.take(rows).leaving_out(dataset.schema.text), np.arange(len(rows))
    )
    return 1 - float((errors.one * errors.other).mean())


def is_clear(products: Floats, share_of_rows: float = 1.0) -> bool:
    """Tell whether covariances are beyond chance, and large enough to move a score."""
    if len(products) < 10:
        return False
    mean, error = products.mean(), products.std() / np.sqrt(len(products))
    return bool(mean > _LEAST_Z * error and mean * share_of_rows > _LEAST_SHARE)


def groups_share_errors(dataset: Dataset, groups: Ints, beyond_next: bool) -> bool:
    """Tell whether the rows of a group share the errors of a forest that saw none of them.

    With `beyond_next`, what adjacent groups share is taken off. That tells a column of codes from a
    quantity, whose near values have like effects.
    """
    step = -(-dataset.n_rows // _MOST_ROWS)
    rows = np.flatnonzero(groups // 8 % step == 0)  # Whole groups, and mostly with the next.
    dataset, groups = dataset.take(rows).leaving_out(dataset.schema.text), groups[rows]
    if not 1 < len(np.unique(groups)) < len(groups):
        return False
    errors = BlockErrors.of(dataset, groups)
    order = np.lexsort((content_order(dataset), groups))
    products = errors.products(order[:-1], order[1:])
    is_inside = np.diff(groups[order]) == 0
    baseline = 0.0
    if beyond_next:
        means = BlockErrors(*(pd.DataFrame(it).groupby(groups).mean().to_numpy() for it in errors))
        numbers = np.arange(len(means.one))
        baseline = max(means.products(numbers[:-1], numbers[1:]).mean(), 0)
    if baseline > products[is_inside].mean() / 2:
        return False
    return is_clear(products[is_inside] - baseline, float(np.mean(sizes_by_row(groups) > 1)))
