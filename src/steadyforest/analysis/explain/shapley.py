"""SHAP values: each prediction, shared out among the columns."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import require
from steadyforest.data.frames import in_schema_order
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.kernels.arrays import Floats
from steadyforest.model.fitted import exportable
from steadyforest.model.forest import Model
from steadyforest.model.structure import Contributions


def shap_values(model: Any, X: Any) -> Any:
    """Share out each row's prediction among the columns, by their exact Shapley values.

    A column that is left out is averaged over the training rows that reached each split on it
    (path-dependent TreeSHAP). A column of categories gets one value, like any other, and the values
    of derived columns are added to their column's. For a calibrated model, the values are exact for
    the mean of the trees, and are rescaled to the calibrated output. For a boosted classifier, that
    mean is the log odds.

    Parameters
    ----------
    model : fitted forest or tree
        One for classes or numbers.
    X : table
        The rows to explain.

    Returns
    -------
    shap.Explanation
        `values` is rows by columns, and then by classes or outputs if the model has those. Summed
        over the columns and added to `base_values`, it gives `predict_proba` or `predict`.
        A classifier of several outputs gives a list, with one for each output.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> found = sf.shap_values(model, X[:5])
    >>> found.values.shape
    (5, 10)
    >>> total = found.base_values + found.values.sum(axis=1)
    >>> print(abs(total - model.predict(X[:5])).max() < 1e-9)
    True
    """
    fitted = exportable(model, "shap_values")
    model = fitted.model.as_mean_of_leaves("Exact Shapley values")
    shap = require("shap", "shap")
    schema, target = fitted.schema, fitted.target
    matrix = fitted.validate_input(X)
    values, mean = _shapley_values(model, matrix, fitted.n_threads)
    if calibration := fitted.model.calibration:
        values = calibration.share_out(target, values, mean + values.sum(axis=1), mean)
        mean = calibration.apply(target, mean[None])[0]
    base_values = np.tile(mean, (len(values), 1))
    shown = None
    if isinstance(X, pd.DataFrame) and (schema.levels or schema.dates):
        shown = in_schema_order(X, schema).to_numpy(object)

    def explanation(slots: int | slice, names: Any = None) -> Any:
        return shap.Explanation(
            values[:, :, slots],
            base_values[:, slots],
            data=matrix.toarray()
            if is_sparse(matrix)
            else np.array(matrix[:, : schema.n_columns], np.float64),
            display_data=shown,
            feature_names=[schema.name(column) for column in range(schema.n_columns)],
            output_names=names,
        )

    if target.classes is None:
        return explanation(0 if target.n_outputs == 1 else slice(None))
    bounds = target.slot_bounds
    by_output = [
        explanation(slice(bounds[output], bounds[output + 1]), [str(label) for label in labels])
        for output, labels in enumerate(target.classes)
    ]
    return by_output[0] if target.n_outputs == 1 else by_output


def _shapley_values(fitted: Model, matrix: Matrix, n_threads: int) -> tuple[Floats, Floats]:
    """Return rows by columns by slots, and each slot's mean over the training rows."""
    shares, n_trees = Contributions(fitted), fitted.n_trees
    values = np.zeros((matrix.shape[0], fitted.schema.width, fitted.target.n_slots))

    def explain(rows: slice, cells: Floats) -> None:
        values[rows, shares.columns] = shares.summed(cells, range(n_trees)) / n_trees

    list(shares.by_block(explain, matrix, n_threads))
    return fitted.schema.by_input(values, axis=1), shares.bases.mean(axis=0)
