"""Plots of rows: how they were predicted, and which are alike."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from steadyforest.analysis.explain.proximity import coordinates_of
from steadyforest.analysis.noise.sampling import HalfSampling
from steadyforest.data.matrix import Matrix, some_rows
from steadyforest.kernels.arrays import Bytes
from steadyforest.model.fitted import fitted_forest
from steadyforest.present.plots.style import (
    ACCENT,
    COLOURS,
    MAIN,
    SAMPLING_BAND,
    SEED_BAND,
    axes_for,
    in_full,
    legend,
    note,
    plain,
)
from steadyforest.training.clustering import Clustering
from steadyforest.training.survival import FittedSurvival

_MOST_CLASSES = 30
_MOST_POINTS = 3000


def confusion(y_true: Any, y_pred: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the counts, shaded by their share of the true class. Of many classes, the commonest.

    Parameters
    ----------
    y_true, y_pred : array_like of shape (n_rows,)
        The true and the predicted classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> ax = sf.plots.confusion(["bad", "good", "good"], ["bad", "bad", "good"])
    """
    truth, predicted = pd.Series(np.asarray(y_true)), pd.Series(np.asarray(y_pred))
    classes = sorted(pd.concat([truth, predicted]).value_counts().index[:_MOST_CLASSES])
    shown = truth.isin(classes) & predicted.isin(classes)
    counts = pd.crosstab(truth[shown], predicted[shown])
    counts = counts.reindex(index=classes, columns=classes, fill_value=0).to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2.4 + 0.35 * len(classes), 7.5)
    ax, size = axes_for(ax, side, side + 0.6), 10 if len(classes) <= 8 else 6.5
    ax.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white")
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.6 else "black"
        spot: dict[str, Any] = {"ha": "center", "va": "center", "color": colour, "size": size}
        ax.text(column + 0.5, row + 0.5, f"{counts[row, column]:,}", **spot)
    names, places = [plain(label, 16) for label in classes], np.arange(len(classes)) + 0.5
    crowded = max(map(len, names)) * len(names) > 40
    ax.set_xticks(places, names, rotation=90 * crowded)
    ax.set_yticks(places, names)
    ax.set(xlabel="Predicted", ylabel="True", ylim=(len(classes), 0), frame_on=False)
    ax.tick_params(length=0)
    return ax


def residuals(y_true: Any, y_pred: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the errors against the predictions, for at most 3,000 rows.

    Parameters
    ----------
    y_true, y_pred : array_like of shape (n_rows,)
        The true and the predicted values.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    >>> ax = sf.plots.residuals(y, model.oob_prediction_)
    """
    rows = some_rows(len(y_true), _MOST_POINTS)
    ax, predicted = axes_for(ax), np.asarray(y_pred, float)[rows]
    errors = np.asarray(y_true, float)[rows] - predicted
    ax.plot(predicted, errors, ".", color=MAIN, alpha=0.35, mew=0, rasterized=True)
    ax.axhline(0, color=ACCENT, lw=1)
    ax.set(xlabel="Predicted", ylabel="True less predicted")
    ax.locator_params(axis="x", nbins=6)
    in_full(ax.xaxis, ax.yaxis)
    return ax


def scaling(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw rows so that those of high proximity lie close, coloured by `y` or by their cluster.

    A tree parts the rows that it was grown on by their labels, even random ones. So the training
    rows are placed only by the trees that did not see them.

    Parameters
    ----------
    model : fitted forest
        The forest whose proximities are used.
    X : table, optional
        By default the training rows.
    y : array_like, optional
        A label for each row.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> ax = sf.plots.scaling(model, X, y)
    """
    fitted = fitted_forest(model)
    if X is None and isinstance(fitted, Clustering) and fitted.embedding.shape[1] > 1:
        points, y = fitted.embedding, fitted.labels if y is None else y
    else:
        points = coordinates_of(fitted, fitted.rows(X))
    ax, rows = axes_for(ax, 4.4), some_rows(len(points), _MOST_POINTS)
    labels = np.zeros(len(rows)) if y is None else np.asarray(y)[rows]
    groups = pd.DataFrame(points[rows, :2]).groupby(labels)
    dots = [
        ax.plot(part[0], part[1], ".", color=colour, alpha=0.7, mew=0, ms=8, rasterized=True)[0]
        for (_, part), colour in zip(groups, cycle(COLOURS))
    ]
    if 1 < len(dots) <= len(COLOURS):
        legend(ax, dots, groups.groups)
    ax.set(xlabel="First scaling coordinate", ylabel="Second scaling coordinate")
    return ax


def survival(
    model: Any, X: Any, *, labels: Any = None, sampling: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the survival curve of each row of X, with a band of seed noise or of sampling noise.

    Parameters
    ----------
    model : SurvivalForest
        A fitted one.
    X : table
        The rows to draw.
    labels : list, optional
        Their names in the legend.
    sampling : bool, default=False
        Show sampling noise, by refitting as `sf.sampling_noise` does. The model must hold its
        training rows, which a saved one does not.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import steadyforest as sf
    >>> X = pd.DataFrame({"age": np.linspace(40, 80, 200)})
    >>> time = np.random.RandomState(0).exponential(np.exp(6 - X["age"] / 15))
    >>> y = pd.DataFrame({"event": time < 20, "time": np.minimum(time, 20)})
    >>> model = sf.SurvivalForest(min_samples_leaf=20, random_state=0).fit(X, y)
    >>> ax = sf.plots.survival(model, pd.DataFrame({"age": [45, 75]}), labels=["45", "75"])
    """
    fitted = fitted_forest(model)
    if not isinstance(fitted, FittedSurvival):
        raise ValueError(f"Survival curves take a SurvivalForest, not a {type(model).__name__}.")
    return draw_curves(
        fitted,
        fitted.validate_input(X),
        labels,
        HalfSampling.of(model) if sampling else None,
        ax=ax,
    )


def draw_curves(
    fitted: FittedSurvival,
    matrix: Matrix,
    labels: Any,
    halves: HalfSampling | None = None,
    in_bag: Bytes | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw survival curves. Given `in_bag`, each row's comes from the trees that lack it."""
    ax = axes_for(ax)
    times = np.unique(np.append(0, np.quantile(fitted.times, np.linspace(0, 1, 200))))

    def figure(forest: Any) -> Any:
        return forest.curves(matrix, times, with_seed_se=True, in_bag=in_bag)

    curves, errors = figure(fitted)
    if halves:
        errors = halves.sampling_se(figure, errors)
    note(ax, SAMPLING_BAND if halves else SEED_BAND)
    lines = []
    for curve, error, colour in zip(curves, errors, cycle(COLOURS)):
        band = np.clip([curve - 2 * error, curve + 2 * error], 0, 1)
        ax.fill_between(times, band[0], band[1], step="post", color=colour, alpha=0.2, lw=0)
        lines += ax.step(times, curve, where="post", color=colour)
    if len(lines) <= len(COLOURS):
        legend(ax, lines, [f"row {k}" for k in range(len(lines))] if labels is None else labels)
    ax.set(xlabel=plain(fitted.target.name), ylabel="Chance of no event yet", ylim=(0, 1.02))
    return ax
