"""Plots of what a model makes of its columns."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from steadyforest.evaluation.access import fitted_forest
from steadyforest.explain.outline import outline
from steadyforest.plots.style import (
    FAINT,
    MAIN,
    axes_for,
    band_of,
    note,
    plain,
)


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
