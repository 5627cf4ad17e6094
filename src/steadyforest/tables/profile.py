"""The size, gaps and class balance of a data set."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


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
