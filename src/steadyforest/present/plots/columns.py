"""Plots of what a model makes of its columns: importance, one tree, and partial dependence."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from steadyforest._utils.text import figure
from steadyforest.analysis.explain.outline import outline
from steadyforest.model.fitted import fitted_forest
from steadyforest.present.plots.style import (
    COLOURS,
    FAINT,
    MAIN,
    axes_for,
    band_of,
    in_full,
    legend,
    note,
    plain,
)

_MOST_CURVES = 5


def importance(table: pd.DataFrame, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the first rows of `sf.importance`, with the intervals of the ranks.

    The bars show sampling noise if the table has that, or else seed noise.

    Parameters
    ----------
    table : DataFrame
        What `sf.importance` returned.
    top : int, default=20
        The most columns to draw.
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
    >>> ax = sf.plots.importance(sf.importance(model), top=3)
    """
    table = table.head(top)
    ax, places = axes_for(ax, 1 + 0.27 * len(table)), np.arange(len(table))
    values = table["importance"]
    low, high, said = band_of(table, values)
    ax.barh(places, values, 0.65, xerr=(values - low, high - values), color=MAIN, ecolor="0.15")
    ax.set_yticks(places, [plain(name) for name in table.index])
    ax.set_ylim(len(table) - 0.4, -0.6)
    pairs = zip(table["rank_low"], table["rank_high"], strict=True)
    ranks = ax.secondary_yaxis("right")
    ranks.set_yticks(places, [f"{low}" if low == high else f"{low}–{high}" for low, high in pairs])
    ranks.tick_params(length=0)
    ranks.spines["right"].set_visible(False)
    ranks.set_ylabel("Rank with another seed")
    how = " among like rows" if "given" in table.attrs else ""
    ax.set_xlabel(f"Rise in error when permuted{how}")
    note(ax, said)
    return ax


def tree(model: Any, tree: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """Draw the top of one tree from left to right, with the names of columns and categories.

    Parameters
    ----------
    model : fitted forest or tree
        The model that holds the tree.
    tree : int, default=0
        Which of a forest's trees.
    max_depth : int, default=3
        The most splits to follow.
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
    >>> ax = sf.plots.tree(model, max_depth=2)
    """
    branches = outline(fitted_forest(model).model, tree, max_depth)
    deepest = max(branch.depth for branch in branches)
    # From the last line up, a node's children are the two latest that no parent has claimed.
    heights: dict[int, float] = {}
    unclaimed: list[int] = []
    links, n_ends = [], 0
    for index in reversed(range(len(branches))):
        if index + 1 < len(branches) and branches[index + 1].depth > branches[index].depth:
            children = [unclaimed.pop(), unclaimed.pop()]
            heights[index] = (heights[children[0]] + heights[children[1]]) / 2
            links += [(index, child) for child in children]
        else:
            heights[index], n_ends = float(n_ends), n_ends + 1
        unclaimed.append(index)
    ax = axes_for(ax, 0.5 + 0.62 * n_ends, 0.4 + 2.5 * (deepest + 1))
    for parent, child in links:
        xs = branches[parent].depth + np.array([0, 0, 1])
        ax.plot(xs, [heights[parent], heights[child], heights[child]], color=FAINT, zorder=0)
    box = {"boxstyle": "round,pad=0.35", "facecolor": "#eef4f6", "edgecolor": MAIN}
    for index, branch in enumerate(branches):
        said = f"{branch.outcome}, {branch.share:.0%} of rows{' …' * branch.cut_off}"
        lines = [line for line in (branch.column, branch.condition, said) if line]
        label = "\n".join(plain(line, 34) for line in lines)
        ax.text(branch.depth, heights[index], label, ha="center", va="center", size=8, bbox=box)
    ax.set(xlim=(-0.5, deepest + 0.5), ylim=(-0.6, n_ends - 0.4))
    ax.set_axis_off()
    return ax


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
    """Tell whether a date such as 9999-12-31 would squeeze all others into a point."""
    return isinstance(grid, pd.DatetimeIndex) and (grid.min().year < 1000 or grid.max().year > 2500)


def _label_dates(axis: Axis, grid: pd.Index) -> None:
    places = np.unique(np.linspace(0, len(grid) - 1, 5).round().astype(int))
    axis.set_ticks(places, np.datetime_as_string(grid.to_numpy()[places], "D"))
    axis.set_label_text(f"{axis.get_label_text()} (not to scale)".strip())


def _edges(grid: pd.Index) -> Any:
    """Return the edges of cells that reach halfway to the next value."""
    if _is_discrete(grid):
        return np.arange(len(grid) + 1) - 0.5
    values = grid.to_numpy()
    return np.concatenate([values[:1], values[:-1] + np.diff(values) / 2, values[-1:]])


def _named(table: pd.DataFrame, what: str) -> str:
    return f"Probability of {what}" if table.attrs.get("probability") else what
