"""Columns that name the subject of each row, such as a customer's ID."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.data.dataset import Dataset, sizes_by_row
from steadyforest.data.identifiers import is_measured
from steadyforest.data.linkage.sketch import unevenness
from steadyforest.data.matrix import in_model_order, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Ints

_SUBJECT = re.compile(
    r"(id|key|[psu]id|cust(omer)?|client|patient|subj(ect)?|person|participant|respondent|user"
    r"|account|member|household|borrower|student|employee)(id|no|nr|num(ber)?|key|code|name)?"
)
_ANY_ID = re.compile(r"(?i:[\W_](id|key))$|[a-z]I[Dd]$")
_FEWEST_SUBJECTS = 20
_MOST_UNEVEN = 1.6  # Sizes of 1 + Poisson reach 1.25, and geometric ones 2.
_MOST_ROWS_IF_NAMED, _MOST_ROWS_IF_REGULAR, _TOO_FEW_TO_LEARN = 50, 12, 7  # for each value
_LEAST_REPEATED = 0.05


def names_a_subject(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def named_ids(dataset: Dataset) -> Iterator[tuple[int, Ints]]:
    """Yield each column whose name says that it is an ID, with its groups, if its cells agree."""
    for column, name in enumerate(dataset.schema.names or ()):
        if names_a_subject(name) and (groups := _codes(dataset, column)) is not None:
            yield column, groups


def possible_ids(dataset: Dataset, columns: Iterable[int]) -> Iterator[tuple[int, Ints]]:
    """Yield each column whose values repeat as IDs do, with its groups in the order of values.

    The levels of a real predictor are drawn by chance or are unequally common. A study that follows
    its subjects has much the same number of rows for each.
    """
    for column in columns:
        if (groups := _codes(dataset, column)) is None:
            continue
        sizes = np.bincount(groups)
        mean = sizes.mean()
        if mean < 1.5 or unevenness(sizes[groups]) > _MOST_UNEVEN:
            continue
        is_named = _ANY_ID.search(dataset.schema.name(column)) and mean <= _MOST_ROWS_IF_NAMED
        # Chance would give a variance of at least a third of the mean, even if 0 cannot be seen.
        is_regular = sizes.var() < mean / 4 or np.count_nonzero(np.diff(groups)) < len(sizes)
        if is_named or mean <= (_MOST_ROWS_IF_REGULAR if is_regular else _TOO_FEW_TO_LEARN):
            yield column, groups


def ids_of(groups: Ints, dataset: Dataset, columns: Iterable[int]) -> list[int]:
    """Return those of the columns that hold a code for each of these groups, and nothing else."""
    n_groups = groups.max() + 1
    found = {j: _codes(dataset, j) for j in columns}
    return [j for j, own in found.items() if own is not None and own.max() + 1 >= 0.95 * n_groups]


def left_out_ids(X: Any, schema: Schema) -> Iterator[tuple[int, Ints]]:
    """Yield each identifier that repeats in X, with its groups. The matrix lacks its cells."""
    if X is None or is_sparse(X):
        return
    for column in sorted(schema.left_out):
        cells = in_model_order(X, schema).iloc[:, column]
        groups = _alone_if_missing(pd.factorize(cells.astype(str).mask(cells.isna()), sort=True)[0])
        least = _LEAST_REPEATED if names_a_subject(schema.name(column)) else 0.5
        if np.mean(sizes_by_row(groups) > 1) >= least and groups.any():
            yield column, groups


def _codes(dataset: Dataset, column: int) -> Ints | None:
    """Number a column's values, if they could be IDs: many labels, or whole numbers handed out."""
    schema = dataset.schema
    if column in schema.converted - schema.unordered.keys() or is_sparse(dataset.matrix):
        return None
    cells = dataset.matrix[:, column].astype(np.float64)
    if (np.floor(cells) < cells).any():
        return None
    codes, values = pd.factorize(cells, sort=True)
    if len(values) < _FEWEST_SUBJECTS:
        return None
    name = schema.name(column)
    is_counted = values[-1] - values[0] < 2 * len(values) and not is_measured(name)
    return _alone_if_missing(codes) if is_counted or _is_id_name(name) else None


def _is_id_name(name: str) -> bool:
    return names_a_subject(name) or bool(_ANY_ID.search(name))


def _alone_if_missing(codes: Ints) -> Ints:
    missing = codes < 0
    return np.where(missing, codes.max() + missing.cumsum(), codes).astype(np.int64)
