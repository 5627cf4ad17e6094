"""Which new rows lie outside what a model has seen."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.parallel import slices
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.data.schema import column_names
from steadyforest.model.fitted import FittedForest, fitted_forest, last_step
from steadyforest.model.profile import cells_of

_ROWS_AT_ONCE = 4096


def novelty(model: Any, X: Any) -> pd.DataFrame:
    """Tell which rows lie outside what the model has seen, where its prediction is a guess.

    Seed noise cannot tell this: far from the data, all trees give their last value, and so agree.

    Parameters
    ----------
    model : fitted tree or forest
        Or a pipeline or a search that ends in one.
    X : table
        New rows.

    Returns
    -------
    DataFrame
        For each row of X, the `distance` to the nearest cluster of training rows. It is in SDs, and
        columns count by their importance. A row is `outside` if that exceeds ``attrs["limit"]``, as
        it does for about 2.5% of ordinary rows. `column` then names the one that is furthest out.

    Raises
    ------
    ValueError
        If the model is from before version 0.3, or was fitted on under 40 rows.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> sf.novelty(model, X[:2].assign(bmi=[0.05, 0.5]))["outside"].tolist()
    [False, True]
    """
    model, X = last_step(model, X)
    fitted = fitted_forest(model)
    table = novelty_table(fitted, fitted.validate_input(X))
    if table is None:
        raise ValueError(
            "This model does not know where its training rows lay. That takes at least 40 rows, "
            "and a model from before version 0.3 must be fitted again."
        )
    return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table


def novelty_table(fitted: FittedForest, matrix: Matrix) -> pd.DataFrame | None:
    if fitted.profile is None or (support := fitted.profile.support) is None:
        return None
    columns, rows = fitted.profile.columns[: support.places.max() + 1], np.arange(matrix.shape[0])
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    parts = [
        support.distances(cells_of(matrix, rows[part], columns))
        for part in slices(len(rows), _ROWS_AT_ONCE)
    ]
    distances, places = map(np.concatenate, zip(*parts, strict=True))
    names = pd.Series(np.array(column_names(fitted.schema), object)[columns[places]])
    outside = distances > support.limit
    table = pd.DataFrame(
        {"distance": distances, "outside": outside, "column": names.where(outside)}
    )
    table.attrs["limit"] = support.limit
    return table
