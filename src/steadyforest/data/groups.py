"""Rows that belong together, such as those of one customer."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest.data.matrix import as_array
from steadyforest.kernels.arrays import Indices, Ints


def encode_groups(groups: Any, n_rows: int) -> Ints | None:
    """Number the groups in the order of their labels, which the order of rows does not change."""
    if groups is None or isinstance(groups, bool):
        return None
    labels = as_array(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows.")
    numbers = pd.factorize(labels.ravel(), sort=True)[0].astype(np.int64)
    if (missing := np.flatnonzero(numbers < 0)).size:
        raise ValueError(
            f"The group is missing at index {missing[0]} ({missing.size} in all). Fill it in, or "
            "drop those rows."
        )
    return numbers


def spread_to_groups(marks: NDArray[np.bool_], groups: Any) -> NDArray[np.bool_]:
    """Spread each mark, in trees by rows, to the row's whole group."""
    if groups is None:
        return marks
    marked = np.zeros((len(marks), int(groups.max()) + 1), bool)
    trees, rows = marks.nonzero()
    marked[trees, groups[rows]] = True
    return marked[:, groups]


def sizes_by_row(groups: Ints | Indices) -> Ints:
    return np.bincount(groups)[groups]
