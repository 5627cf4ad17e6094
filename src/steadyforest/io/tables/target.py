"""A table's target: which rows have one, whether it holds classes, and their balance."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadyforest._utils.text import listed, shown
from steadyforest.io.tables.numerals import narrowed, number_text
from steadyforest.io.tables.options import notify, type_option
from steadyforest.tasks.targets import MOST_NUMBERED_CLASSES, are_class_codes


def as_target(column: pd.Series, task: str | None = None) -> tuple[pd.Series, bool]:
    """Return a column without gaps as a target, and whether it holds classes.

    `task` is "classification", "regression", or None to go by the values.
    """
    name, numeric = shown(column.name), column.dtype.kind in "iuf"
    if column.dtype.kind == "M":
        raise ValueError(
            f"The target {name} holds dates. Choose another column, or for classes use "
            f"{type_option(str(column.name), 'category')}."
        )
    if column.dtype.kind == "m":
        raise ValueError(
            f"The target {name} holds times. For seconds use "
            f"{type_option(str(column.name), 'number')}, and for classes "
            f"{type_option(str(column.name), 'category')}."
        )
    if task == "regression" and not numeric:
        raise ValueError(
            f"Regression needs numbers, but the target {name} holds {listed(column.unique())}. "
            f"If they stand for numbers, use {type_option(str(column.name), 'number')}."
        )
    if column.dtype.kind == "f":  # Gaps had made floats of whole numbers.
        column = pd.Series(narrowed(column.to_numpy()), column.index, name=column.name)
    n_distinct = column.nunique()
    if task == "regression" or (task is None and numeric and not are_class_codes(column)):
        return column, False
    if n_distinct == 1:
        notify(f"The target {name} is the same in every row, so there is nothing to learn.")
    elif n_distinct > max(MOST_NUMBERED_CLASSES, len(column) / 2):
        notify(
            f"The target {name} has {n_distinct:,} classes in {len(column):,} rows. Check that "
            "it is the right column."
        )
    elif task is None and numeric and n_distinct > 2:
        notify(
            f"The {n_distinct} whole numbers in {name} were taken as classes. If they are a "
            "quantity, use --task regression."
        )
    return (column.map(number_text) if column.dtype.kind == "f" else column), True


def rows_with_target(frame: pd.DataFrame, target: Hashable) -> np.ndarray:
    """Return which rows have a target, with a notice if some have none."""
    known = frame[target].notna().to_numpy()
    if not known.any():
        raise ValueError(f"The target {shown(target)} has no values. Choose another column.")
    if not known.all():
        notify(f"Left out {(~known).sum():,} of {len(known):,} rows that have no {shown(target)}.")
    return known


def profile(X: Any, y: Any) -> pd.Series:
    """Describe a classification data set as Table 1 of the SARF paper does.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (rows, attributes)
        The table, without its target.
    y : array_like of shape (rows,)
        Class labels. Missing labels belong to no class.

    Returns
    -------
    Series
        `attributes`, `rows`, `missing_share` (of the cells of `X`), `classes` (those that occur),
        and the unbalance index in two forms. With the mean and sample SD of the counts of the
        k classes, `unbalance_formula` is SD / (mean √k), as the paper prints it, and `unbalance`
        is its square, as the paper's table lists it. Both run from 0, for classes of one size,
        to 1, for all rows in one class.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> sf.profile(X, y)[["rows", "classes", "unbalance"]].tolist()
    [150, 3, 0.0]
    """
    if sparse.issparse(X):
        cells = X.tocoo().data
    else:
        X = cells = X.to_pandas() if hasattr(X, "to_pandas") else X
    if np.ndim(X) != 2 or 0 in np.shape(X):
        raise ValueError(f"X must be a table with rows and columns, not of shape {np.shape(X)}.")
    n_rows, n_columns = np.shape(X)
    labels = np.asarray(y, dtype=object)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y must hold one label for each of {n_rows} rows, not {labels.shape}.")
    counts = pd.Series(labels.ravel()).value_counts().to_numpy()
    if not len(counts):
        raise ValueError("Every label in y is missing.")
    unbalance = counts.var(ddof=1) / counts.mean() ** 2 / len(counts) if len(counts) > 1 else 1.0
    figures = {
        "attributes": n_columns,
        "rows": n_rows,
        "missing_share": int(pd.DataFrame(cells).isna().sum().sum()) / (n_rows * n_columns),
        "classes": len(counts),
        "unbalance": float(unbalance),
        "unbalance_formula": float(np.sqrt(unbalance)),
    }
    return pd.Series(figures, dtype=object)
