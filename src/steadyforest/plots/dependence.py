"""Plots of partial dependence."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from steadyforest._words import figure
from steadyforest.plots.style import COLOURS, axes_for, band_of, in_full, legend, note, plain

_MOST_CURVES = 5


def partial_dependence(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw `sf.partial_dependence`, with its sampling noise if it has that, or else seed noise.

    Of many classes, the five that move most are drawn. Two columns give a heat map, of the one
    that moves most.

    Parameters
    ----------
    table : DataFrame
        What `sf.partial_dependence` returned.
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
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> ax = sf.plots.partial_dependence(sf.partial_dependence(model, "bmi"))
    """
    ax, groups = axes_for(ax), table.groupby(table["output"].to_numpy(), sort=False)
    moved = groups["dependence"].agg(np.ptp).nlargest(_MOST_CURVES).index
    if table.index.nlevels == 2:
        _heat_map(groups.get_group(moved[0]), moved[0], ax)
        return ax
    categories = isinstance(table.index, pd.CategoricalIndex)
    handles: list[Any] = []
    for output, colour in zip(moved, COLOURS, strict=False):
        part = groups.get_group(output)
        if categories and len(moved) == 1 and not table.index.ordered:
            part = part.sort_values("dependence")
        values = part["dependence"]
        low, high, said = band_of(part, values)
        if categories:
            places = np.arange(len(part))
            band = values - low, high - values
            handles.append(ax.errorbar(values, places, xerr=band, fmt="o", ms=4, color=colour))
            ax.set_yticks(places, [plain(level, 22) for level in part.index])
        else:
            x = np.arange(len(part)) if _has_far_dates(part.index) else part.index
            ax.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
            handles += ax.plot(x, values, ".-", color=colour, ms=4)
    what = plain(moved[0]) if len(moved) == 1 else "each class"
    ax.set_title(plain(table.index.name), loc="left", pad=16)
    note(ax, said)
    (ax.xaxis if categories else ax.yaxis).set_label_text(_named(table, what))
    in_full(ax.xaxis if categories else ax.yaxis)
    if isinstance(table.index, pd.DatetimeIndex):
        ax.tick_params(axis="x", labelrotation=30)
        if _has_far_dates(table.index):
            _label_dates(ax.xaxis, table.index.unique())
    else:
        ax.locator_params(axis="x", nbins=4)
        in_full(ax.xaxis)
    if len(moved) > 1:
        legend(ax, handles, moved, fontsize="small")
    return ax


def _heat_map(table: pd.DataFrame, output: Any, ax: Axes) -> None:
    down, across = (table.index.unique(level) for level in (1, 0))
    values = table["dependence"].to_numpy().reshape(len(across), len(down)).T
    mesh = ax.pcolormesh(_edges(across), _edges(down), values, cmap="viridis", rasterized=True)
    bar = ax.figure.colorbar(mesh, ax=ax, label=_named(table, plain(output)))
    in_full(bar.ax.yaxis)
    for axis, grid in (ax.xaxis, across), (ax.yaxis, down):
        axis.set_label_text(plain(grid.name))
        if _has_far_dates(grid):
            _label_dates(axis, grid)
        elif _is_discrete(grid):
            names = [figure(it) if isinstance(it, float) else plain(it, 16) for it in grid]
            axis.set_ticks(np.arange(len(grid)), names)
        elif not isinstance(grid, pd.DatetimeIndex):
            in_full(axis)
    if isinstance(across, pd.DatetimeIndex) or (_is_discrete(across) and len(across) > 4):
        ax.tick_params(axis="x", labelrotation=90)
    elif not _is_discrete(across):
        ax.locator_params(axis="x", nbins=5)
    kind = "sampling" if "sampling_se" in table else "seed"
    largest = table[f"{kind}_se"].max()
    note(ax, "" if np.isnan(largest) else f"{kind.capitalize()} noise: SE up to {largest:,.2g}")


def _is_discrete(grid: pd.Index) -> bool:
    return isinstance(grid, pd.CategoricalIndex) or len(grid) <= 2 or _has_far_dates(grid)


def _has_far_dates(grid: pd.Index) -> bool:
    """On a true scale, 9999-12-31 would squeeze all other dates into a point, or be refused."""
    return isinstance(grid, pd.DatetimeIndex) and (grid.min().year < 1000 or grid.max().year > 2500)


def _label_dates(axis: Axis, grid: pd.Index) -> None:
    places = np.unique(np.linspace(0, len(grid) - 1, 5).round().astype(int))
    axis.set_ticks(places, np.datetime_as_string(grid.to_numpy()[places], "D"))
    axis.set_label_text(f"{axis.get_label_text()} (not to scale)".strip())


def _edges(grid: pd.Index) -> Any:
    """Each cell reaches halfway to the next value."""
    if _is_discrete(grid):
        return np.arange(len(grid) + 1) - 0.5
    values = grid.to_numpy()
    return np.concatenate([values[:1], values[:-1] + np.diff(values) / 2, values[-1:]])


def _named(table: pd.DataFrame, what: str) -> str:
    return f"Probability of {what}" if table.attrs.get("probability") else what
