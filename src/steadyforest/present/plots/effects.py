"""Plots of whether the two arms of a study can be compared."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from steadyforest.present.plots.style import ACCENT, FAINT, MAIN, axes_for, legend, note, plain

if TYPE_CHECKING:  # It loads scikit-learn, which the report on a forest can do without.
    from steadyforest.analysis.studies.effect import Effect

_MOST_COLUMNS, _GOOD_BALANCE = 15, 0.1


def overlap(result: "Effect", *, ax: Axes | None = None) -> Axes:
    """Draw the chance of treatment in each arm. Rows can be compared where both arms have some.

    Parameters
    ----------
    result : Effect
        From `effect`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import steadyforest as sf
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> found = sf.effect(X[:, 1:], X.sum(axis=1), X[:, 0] > 0, n_estimators=100)
    >>> ax = sf.plots.overlap(found)
    """
    ax, rows, edges, bars = axes_for(ax), result.rows, np.linspace(0, 1, 41), []
    for arm, sign, colour in ((True, 1, ACCENT), (False, -1, MAIN)):
        own = rows[rows["treated"] == arm]
        for chances, shade in ((own, FAINT), (own[own["included"]], colour)):
            counts = sign * np.histogram(chances["propensity"], edges)[0]
            bars.append(ax.stairs(counts, edges, fill=True, color=shade))
    names = ["treated", "not treated", "left out"][: 2 + bool(result.applies_to)]
    legend(ax, [bars[1], bars[3], bars[0]][: len(names)], names)
    ax.set(xlabel="Chance of treatment, given the columns", ylabel="Rows", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{abs(count):,.0f}"))
    return ax


def balance(result: "Effect", *, ax: Axes | None = None) -> Axes:
    """Draw how far the arms differ in each column, before and after weighting.

    Parameters
    ----------
    result : Effect
        From `effect`. The 15 columns that differ most are drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import steadyforest as sf
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> found = sf.effect(X[:, 1:], X.sum(axis=1), X[:, 0] > 0, n_estimators=100)
    >>> ax = sf.plots.balance(found)
    """
    table = result.balance[:_MOST_COLUMNS][::-1]
    ax, places = axes_for(ax, 1.4 + 0.25 * len(table)), np.arange(len(table))
    ax.axvspan(-_GOOD_BALANCE, _GOOD_BALANCE, color=FAINT, alpha=0.3, lw=0)
    dots = ax.plot(table["before"], places, "o", color=ACCENT, mfc="none")
    dots += ax.plot(table["after"], places, "o", color=MAIN)
    legend(ax, dots, ["as observed", "after weighting"], loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_yticks(places, list(map(plain, table.index)))
    ax.set(xlabel="Treated less untreated, in SDs")
    note(ax, "Within the band, the arms are alike")
    return ax
