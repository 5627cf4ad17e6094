"""The sampling noise of predictions."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._checks import number
from steadyforest.explain.halves import N_SAMPLES, Halves, interval, predictions_on


def sampling_noise(
    model: Any,
    X: Any,
    *,
    coverage: float = 0.95,
    n_samples: int = N_SAMPLES,
    X_train: Any = None,
    y_train: Any = None,
) -> pd.DataFrame:
    """Estimate how far each prediction would move if the model were fitted on another sample.

    The model's settings, with what a steady forest chose for itself, are refitted on disjoint
    halves and quarters of its training rows: 80 forests of 64 trees. Groups stay whole.

    The interval is for what such a model predicts on average over samples. It does not cover bias,
    so it need not hold the truth, and it says nothing of how far one outcome strays: for that see
    `prediction_sets` and `QuantileForestRegressor.predict_interval`.

    Parameters
    ----------
    model : fitted forest
        For classes, numbers or survival.
    X : table
        New rows. A training row's interval is too wide, since only one half knows its outcome.
    coverage : float, default=0.95
        The level of the interval.
    n_samples : int, default=20
        The pairs of halves. With 20, luck moves a row's SE by about a sixth.
    X_train, y_train : table and target, optional
        The training rows, for a saved model, which does not hold them.

    Returns
    -------
    DataFrame
        A row for each of X, and with several outputs for each of those. `prediction` is the value,
        the risk, or the probability of the class in `output`: the positive one of two, or else the
        predicted one. `sampling_se` is its SD over training samples, which includes the smaller
        `seed_se`. `low` and `high` are the ends of the interval.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X[:200], y[:200])
    >>> noise = sf.sampling_noise(model, X[200:], n_samples=10)
    >>> print(noise["sampling_se"].mean() > 2 * noise["seed_se"].mean())
    True
    """
    coverage = number("coverage", coverage, 0.01, 0.9999)
    halves = Halves.of(model, X_train, y_train, "X_train and y_train")
    target, figure = halves.fitted.target, predictions_on(halves.fitted.conform(X))
    values, seed_se = figure(halves.fitted)
    errors = halves.sampling_se(figure, seed_se, n_samples, predictions_on)
    bounds = target.slot_bounds
    parts = np.split(values, bounds[1:-1], axis=1)
    slots = np.column_stack([part.argmax(axis=1) for part in parts]) + bounds[:-1]
    if target.is_binary:
        slots[:] = target.positive
    values, errors, seed_se = (
        np.take_along_axis(figures, slots, axis=1).ravel() for figures in (values, errors, seed_se)
    )
    columns = {"prediction": values} | interval(values, errors, bool(target.classes), coverage)
    columns |= {"seed_se": seed_se, "output": pd.Index(target.output_names())[slots.ravel()]}
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(slots))
    table = pd.DataFrame(columns, index.repeat(target.n_outputs))
    table.attrs = {"coverage": coverage, "n_samples": n_samples}
    return table
