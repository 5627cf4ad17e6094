"""The plot of survival curves."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadyforest.data.matrix import Matrix
from steadyforest.evaluation.access import fitted_forest
from steadyforest.explain.halves import Halves
from steadyforest.kernels.arrays import Bytes
from steadyforest.learners.survival import FittedSurvival
from steadyforest.plots.style import (
    COLOURS,
    SAMPLING_BAND,
    SEED_BAND,
    axes_for,
    legend,
    note,
    plain,
)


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
        fitted, fitted.conform(X), labels, Halves.of(model) if sampling else None, ax=ax
    )


def draw_curves(
    fitted: FittedSurvival,
    matrix: Matrix,
    labels: Any,
    halves: Halves | None = None,
    in_bag: Bytes | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Given `in_bag`, trees by these rows, each is drawn by the trees that lack it."""
    ax = axes_for(ax)
    times = np.unique(np.append(0, np.quantile(fitted.times, np.linspace(0, 1, 200))))

    def figure(forest: Any) -> Any:
        return forest.curves(matrix, times, hazard=False, with_seed_se=True, in_bag=in_bag)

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
