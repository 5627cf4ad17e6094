"""The plot of survival curves."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadyforest.evaluation.access import fitted_forest
from steadyforest.learners.survival import FittedSurvival
from steadyforest.plots.style import COLOURS, axes_for, legend, plain


def survival(model: Any, X: Any, *, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the survival curve of each row of X, with ±2 seed SEs."""
    fitted = fitted_forest(model)
    if not isinstance(fitted, FittedSurvival):
        raise ValueError(f"Survival curves take a SurvivalForest, not a {type(model).__name__}.")
    ax = axes_for(ax)
    times = np.unique(np.append(0, np.quantile(fitted.times, np.linspace(0, 1, 200))))
    curves, errors = fitted.curves(fitted.conform(X), times, hazard=False, with_seed_se=True)
    lines = []
    for curve, error, colour in zip(curves, errors, cycle(COLOURS)):
        band = curve - 2 * error, curve + 2 * error
        ax.fill_between(times, *band, step="post", color=colour, alpha=0.2, lw=0)
        lines += ax.step(times, curve, where="post", color=colour)
    if len(lines) <= len(COLOURS):
        legend(ax, lines, [f"row {k}" for k in range(len(lines))] if labels is None else labels)
    ax.set(xlabel=plain(fitted.target.name), ylabel="Chance of no event yet", ylim=(0, 1.02))
    return ax
