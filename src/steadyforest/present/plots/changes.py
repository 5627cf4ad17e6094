"""Plots of what has changed: between two models, and in the columns."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from steadyforest.analysis.retraining.compare import Comparison
from steadyforest.model.drift import BAD
from steadyforest.present.plots.style import ACCENT, FAINT, MAIN, axes_for, in_full, legend, plain

_MOST_POINTS = 3000


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each row's new probability or value against its old one, and mark those that moved.

    Parameters
    ----------
    result : Comparison
        From `compare`. Of many rows, 3,000 of each colour are drawn.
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
    >>> X, y = load_diabetes(return_X_y=True)
    >>> old, new = (sf.RandomForestRegressor(random_state=0).fit(X[:n], y[:n]) for n in (200, 300))
    >>> ax = sf.plots.comparison(sf.compare(old, new, X[300:]))
    """
    rows, target, ax = result.rows, result.target, axes_for(ax, 4.4, 5)
    moved, names, what = rows["moved"], ["old", "new"], "prediction"
    kinds = {"Within seed noise": (~moved, FAINT)}
    if result.flows is not None:
        names = ["old_probability", "new_probability"]
        what = f"probability of {plain(target.pos_label) if target.is_binary else 'the new label'}"
        kinds = {
            "Same decision": (~rows["changed"], FAINT),
            "Changed within seed noise": (rows["changed"] & ~moved, MAIN),
        }
    kinds["Really moved"] = (moved, ACCENT)
    marks = []
    for among, colour in kinds.values():
        some = rows.loc[among.to_numpy(), names].to_numpy()[:: 1 + among.sum() // _MOST_POINTS]
        marks.append(
            ax.scatter(some[:, 0], some[:, 1], 10, color=colour, linewidths=0, rasterized=True)
        )
    ends = [rows[names].min(axis=None), rows[names].max(axis=None)]
    ax.plot(ends, ends, color="0.35", ls="--", lw=0.8)
    labels = [f"{name}: {among.sum():,}" for name, (among, _) in kinds.items()]
    ax.legend(marks, labels, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), markerscale=2)
    ax.set(xlabel=f"Old {what}", ylabel=f"New {what}")
    in_full(ax.xaxis, ax.yaxis)
    return ax


def drift(table: pd.DataFrame, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw how far each column's values have moved, and how many more of its cells are missing.

    Parameters
    ----------
    table : DataFrame
        From `drift`. The dashes mark the quarter of the rows that counts as drift.
    top : int, default=15
        How many columns to draw: those that have drifted, and then the most important.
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
    >>> ax = sf.plots.drift(sf.drift(model, X * 1.2))
    """
    rows = table.sort_values("drifted", ascending=False, kind="stable").head(top)
    ax, places = axes_for(ax, 1.3 + 0.3 * len(rows)), np.arange(len(rows))
    gaps = (rows["missing"] + rows["unknown"] - rows["missing_then"]).clip(lower=0)
    bars = {"Values moved": (rows["distance"], MAIN), "More blank or unknown": (gaps, ACCENT)}
    for offset, (sizes, colour) in zip((-0.2, 0.2), bars.values(), strict=True):
        ax.barh(places + offset, sizes, 0.4, color=colour)
    ax.axvline(BAD, color=FAINT, ls="--")
    ax.set_yticks(places, list(map(plain, rows.index)))
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="Share of the rows")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    patches = [Patch(color=colour) for _, colour in bars.values()]
    legend(ax, patches, bars, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax
