"""Plots of how forests behave as trees, settings and seeds change."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from steadyforest.present.plots.style import ACCENT, COLOURS, MAIN, axes_for, in_full, legend, plain


def oob_curve(table: pd.DataFrame, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the error in `sf.oob_curve`, from where nearly all rows are scored.

    Parameters
    ----------
    table : DataFrame
        What `sf.oob_curve` returned.
    label : str, optional
        The curve's name in the legend, for drawing several on the same axes.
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
    >>> ax = sf.plots.oob_curve(sf.oob_curve(model), label="random forest")
    """
    ax = axes_for(ax)
    part = table[table["rows_judged"] >= 0.95 * table["rows_judged"].max()]
    ax.plot(part.index, part["error"], color=COLOURS[len(ax.lines) % len(COLOURS)], label=label)
    ax.set_xlabel(table.attrs.get("units", "trees").capitalize())
    ax.set(ylabel=table.attrs.get("error", "error").capitalize())
    in_full(ax.xaxis, ax.yaxis)
    if label:
        ax.legend(frameon=False)
    return ax


def seed_noise(noise: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each row's flip probability, or its seed SE, with the least steady rows first.

    Parameters
    ----------
    noise : SeedNoise
        What `sf.seed_noise` returned.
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
    >>> ax = sf.plots.seed_noise(sf.seed_noise(model))
    """
    ax, labelled = axes_for(ax, 3), not np.isnan(noise.churn)
    values = np.sort(noise.rows["flip_probability" if labelled else "seed_se"].dropna())[::-1]
    ranks = np.unique(np.geomspace(1, len(values), 600).astype(int))
    ax.fill_between(ranks, values[ranks - 1], color=MAIN, alpha=0.25, lw=0)
    ax.plot(ranks, values[ranks - 1], color=MAIN)
    ax.set(xscale="log", xlabel="Rows, the least steady first", ylim=(0, None))
    ax.set_ylabel("Chance of another label" if labelled else "Seed SE of the prediction")
    in_full(ax.xaxis, ax.yaxis)
    ax.xaxis.set_minor_locator(NullLocator())
    return ax


def tree_correlation(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw ρ from `sf.tree_correlation` against m, with ±2 SEs.

    Parameters
    ----------
    table : DataFrame
        What `sf.tree_correlation` returned.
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
    >>> forest = sf.RandomForestRegressor(random_state=0)
    >>> table = sf.tree_correlation(forest, X, y, max_features=[1, 3, 10], n_samples=3)
    >>> ax = sf.plots.tree_correlation(table)
    """
    ax, error = axes_for(ax), 2 * table["correlation_se"]
    ax.errorbar(table.index, table["correlation"], error, fmt="o-", color=MAIN)
    _candidates_axis(ax, table.index, table.index)
    ax.set(ylabel="Correlation ρ between trees", ylim=(0, None))
    return ax


def forest_variance(table: pd.DataFrame, *, max_trees: int = 500, ax: Axes | None = None) -> Axes:
    """Draw ρσ² + (1 − ρ)σ²/B from `sf.tree_correlation`, for each m.

    Parameters
    ----------
    table : DataFrame
        What `sf.tree_correlation` returned.
    max_trees : int, default=500
        The largest B to draw.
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
    >>> forest = sf.RandomForestRegressor(random_state=0)
    >>> table = sf.tree_correlation(forest, X, y, max_features=[1, 3, 10], n_samples=3)
    >>> ax = sf.plots.forest_variance(table, max_trees=200)
    """
    ax, sizes = axes_for(ax), np.geomspace(1, max_trees, 100)
    for (m, row), colour in zip(table.iterrows(), cycle(COLOURS)):
        variance = row["sampling_variance"] + row["seed_variance"] / sizes
        ax.plot(sizes, variance, color=colour, label=f"m = {m}")
    ax.set(xscale="log", xlabel="Trees B", ylabel="Variance of a prediction", ylim=(0, None))
    in_full(ax.xaxis)
    ax.legend(frameon=False)
    return ax


def tuning(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the largest forests of `sf.tune`, with ±2 seed SDs. The band is the best one's.

    Parameters
    ----------
    table : DataFrame
        What `sf.tune` returned.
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
    >>> forest = sf.RandomForestClassifier(random_state=0)
    >>> ax = sf.plots.tuning(sf.tune(forest, X, y, min_samples_leaf=[1, 10], n_estimators=[30]))
    """
    ax, best = axes_for(ax), table.iloc[0]
    reach = 2 * best["seed_sd"]
    ax.axhspan(best["score"] - reach, best["score"] + reach, color="0.93")
    largest = table[table["n_estimators"] == table["n_estimators"].max()]
    counts = sorted(set(table["max_features"]) - {"auto"})
    places = {m: m for m in counts} | {"auto": 2 * max(counts, default=1)}
    largest = largest.assign(place=largest["max_features"].map(places)).sort_values("place")
    for (leaf, part), colour in zip(largest.groupby("min_samples_leaf"), cycle(COLOURS)):
        ax.errorbar(part["place"], part["score"], 2 * part["seed_sd"], fmt="o", ms=4, color=colour)
        numbers = part[part["max_features"] != "auto"]  # "auto" is no point on their line.
        ax.plot(numbers["place"], numbers["score"], color=colour, label=f"leaves of {leaf}")
    tried = table["max_features"].unique()
    _candidates_axis(ax, [places[m] for m in tried], tried)
    ax.set_ylabel(f"Out-of-bag {table.attrs.get('metric', 'score')}")
    ax.legend(frameon=False)
    return ax


def audit(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each run's score in `sf.audit`, or for several data sets each method's SD.

    Parameters
    ----------
    result : AuditResult
        What `sf.audit` returned.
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
    >>> ax = sf.plots.audit(sf.audit(sf.RandomForestClassifier(5), X, y, n_seeds=5, cv=2))
    """
    methods, sets = result.runs["method"].unique(), list(result.n_folds)
    names = sets if len(sets) > 1 else methods
    ax = axes_for(ax, 1.3 + (0.24 if len(sets) > 1 else 0.45) * len(names))
    if len(sets) > 1:
        sds = result.summary["sd"].unstack().loc[sets]
        dots = [
            ax.plot(sds[method], range(len(sets)), marker, color=colour, ms=5, alpha=0.8)[0]
            for method, colour, marker in zip(methods, cycle(COLOURS), cycle("osD^v<>"))
        ]
        legend(ax, dots, methods, loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
        ax.set_xlabel(f"SD of {plain(result.scoring)} over seeds")
        ax.grid(axis="y", color="0.92")
    else:
        for place, (_, scores) in enumerate(result.runs.groupby("method", sort=False)["score"]):
            heights = place + np.linspace(-0.25, 0.25, len(scores))
            ax.plot(scores, heights, ".", color=MAIN, alpha=0.5)
            ax.plot([scores.mean()] * 2, [place - 0.35, place + 0.35], color=ACCENT)
        ax.set_xlabel(f"{plain(result.scoring)} with each seed, and the mean")
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _candidates_axis(ax: Axes, places: Any, labels: Any) -> None:
    ax.set(xscale="log", xlabel="Candidate columns m")
    ax.set_xticks(list(places), [str(label) for label in labels])
    ax.xaxis.set_minor_locator(NullLocator())
