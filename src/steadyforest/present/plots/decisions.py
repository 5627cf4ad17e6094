"""Plots of a classifier's probabilities, from the result of `evaluate`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from steadyforest.analysis.validation.evaluate import Performance
from steadyforest.present.plots.style import ACCENT, FAINT, MAIN, axes_for, legend, plain
from steadyforest.tasks.intervals import student, wilson
from steadyforest.tasks.scores import Predicted, binned, ranked

_MOST_POINTS = 1000


def roc(result: Performance, *, ax: Axes | None = None) -> Axes:
    """Draw recall against the false positive rate, for each threshold.

    Parameters
    ----------
    result : Performance
        From `evaluate`, for a model of two classes. A dot marks the model's own decision.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> ax = sf.plots.roc(sf.evaluate(model))
    """
    rows, (hits, others), (own_hits, own_others) = _flagged(result)
    ax = axes_for(ax, 3.6, 4)
    ax.plot([0, 1], [0, 1], color=FAINT, ls="--")
    ax.plot(np.append(0, others / others[-1]), np.append(0, hits / hits[-1]), color=MAIN)
    _mark(ax, rows, own_others / others[-1], own_hits / hits[-1], "lower right")
    ax.set(xlabel="False positive rate", ylabel=f"Recall of {plain(result.pos_label)}")
    return _in_percent(ax)


def precision_recall(result: Performance, *, ax: Axes | None = None) -> Axes:
    """Draw precision against recall, for each threshold. The dashes are the class's rate.

    Parameters
    ----------
    result : Performance
        From `evaluate`, for a model of two classes. A dot marks the model's own decision.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> ax = sf.plots.precision_recall(sf.evaluate(model))
    """
    rows, (hits, others), (own_hits, own_others) = _flagged(result)
    ax, precision = axes_for(ax, 3.6, 4), hits / (hits + others)
    ax.axhline(precision[-1], color=FAINT, ls="--")
    ax.step(np.append(0, hits / hits[-1]), np.append(precision[0], precision), color=MAIN)
    if own_hits + own_others:
        corner = "upper right" if precision.mean() < 0.5 else "lower left"
        _mark(ax, rows, own_hits / hits[-1], own_hits / (own_hits + own_others), corner)
    ax.set(xlabel=f"Recall of {plain(result.pos_label)}", ylabel="Precision", ylim=(0, 1.03))
    return _in_percent(ax)


def calibration(result: Performance, *, ax: Axes | None = None) -> Axes:
    """Draw observed shares against stated probabilities, by tenths of the rows.

    Parameters
    ----------
    result : Performance
        From `evaluate`, for classes. Of more than two, the probability is the likeliest one's.
        The bars are 95% sampling intervals.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> ax = sf.plots.calibration(sf.evaluate(model))
    """
    rows = result.predicted
    if not rows.target.has_classes or rows.target.n_outputs > 1:
        raise ValueError("This plot is for a model of one output with classes.")
    bins, stated, happened = binned(rows)
    points = []
    for among in (bins == one for one in np.unique(bins)):
        said, seen = (np.average(v[among], weights=rows.counts[among]) for v in (stated, happened))
        points.append((said, seen, *wilson(seen, rows.count_units(among), student(np.inf))))
    said, seen, low, high = np.array(points).T
    ax, ends = axes_for(ax, 3.6, 4), [min(said.min(), low.min()), max(said.max(), high.max())]
    ax.plot(ends, ends, color=FAINT, ls="--")
    ax.errorbar(said, seen, [seen - low, high - seen], fmt="o", color=MAIN, ms=4, lw=1)
    label = plain(result.pos_label) if rows.target.is_binary else "the likeliest class"
    ax.set(xlabel=f"Stated probability of {label}", ylabel="Observed share")
    return _in_percent(ax)


def _flagged(result: Performance) -> tuple[Predicted, Any, Any]:
    """Return the weights of flagged positives and negatives: at each threshold, and at its own."""
    rows = result.predicted
    if not rows.target.is_binary or not rows.class_shares.all():
        raise ValueError("This plot is for a model of two classes, and for rows that hold both.")
    slot = rows.target.positive
    running = np.cumsum(ranked(rows, slot)[1:], axis=1)
    # Many points are thinned evenly along the curve.
    along = (running / running[:, -1:]).sum(axis=0) * _MOST_POINTS // 2
    kept = np.append(np.flatnonzero(np.diff(along, prepend=-1)), len(along) - 1)
    own, flagged = rows.slots == slot, rows.counts * (rows.choices == slot)
    return rows, running[:, kept], (flagged[own].sum(), flagged[~own].sum())


def _mark(ax: Axes, rows: Predicted, x: float, y: float, corner: str) -> None:
    threshold = rows.target.threshold
    label = "the likelier class" if threshold is None else f"threshold {threshold:g}"
    legend(ax, ax.plot(x, y, "o", color=ACCENT), [label], loc=corner)


def _in_percent(ax: Axes) -> Axes:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(nbins=5)
    return ax
