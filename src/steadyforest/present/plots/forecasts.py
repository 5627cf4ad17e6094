"""Plots for counts, amounts and forecasts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from steadyforest.analysis.validation.evaluate import Performance
from steadyforest.present.plots.style import (
    ACCENT,
    COLOURS,
    FAINT,
    MAIN,
    axes_for,
    in_full,
    legend,
    note,
    plain,
)

_RULES = {"naive": "latest value", "seasonal": "seasonal mean", "constant": "past mean"}


def lift(result: Performance, *, ax: Axes | None = None) -> Axes:
    """Draw what happened against what was predicted, from the lowest tenth to the highest.

    Parameters
    ----------
    result : Performance
        From `evaluate`, for counts or amounts. The bars are 95% sampling intervals.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> claims = rng.poisson(np.exp(X[:, 0]))
    >>> model = sf.SteadyForestRegressor(30, criterion="poisson").fit(X, claims)
    >>> ax = sf.plots.lift(sf.evaluate(model))
    """
    if (table := result.lift) is None:
        raise ValueError(
            "This plot is for a model of counts or amounts, such as criterion='poisson'."
        )
    ax, target = axes_for(ax), result.predicted.target
    low, high = (
        table[end].mask(table["high"] == np.inf, 0) * table["predicted"] for end in ("low", "high")
    )
    reach = [(table["observed"] - low).clip(0), (high - table["observed"]).clip(0)]
    seen = ax.errorbar(table.index, table["observed"], reach, fmt="o", color=MAIN, ms=5, lw=1)
    [said] = ax.plot(table.index, table["predicted"], color=ACCENT)
    legend(ax, [seen, said], ["observed", "predicted"], loc="upper left")
    unit = f" per unit of {plain(target.exposure, 16)}" if target.exposure else ""
    ax.set(xlabel="Tenths, from the lowest prediction to the highest", xticks=table.index)
    ax.set(ylabel=plain(target.subject, 20) + unit, ylim=(0, None))
    in_full(ax.yaxis)
    return ax


def backtest(result: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the model's score in each period, beside those of the simple rules.

    Parameters
    ----------
    result : DataFrame
        From `backtest`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import steadyforest as sf
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> found = sf.backtest(sf.RandomForestRegressor(20), X, X[:, 0], time=np.arange(200))
    >>> ax = sf.plots.backtest(found)
    """
    ax, rules = axes_for(ax), [name for name in _RULES if result[name].notna().any()]
    lines = ax.plot(result["start"], result["score"], "o-", color=MAIN, lw=2, zorder=3)
    for name, colour in zip(rules, (ACCENT, COLOURS[2], FAINT), strict=False):
        lines += ax.plot(result["start"], result[name], ".--", color=colour, lw=1.2)
    legend(ax, lines, ["model", *map(_RULES.get, rules)], loc="upper left", bbox_to_anchor=(1, 1))
    label = result.attrs.get("label", "score")
    ax.set(xlabel="Start of the period", ylabel=plain(label[0].upper() + label[1:]))
    if result["start"].dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    note(ax, "Each period is predicted from the rows before it")
    return ax
