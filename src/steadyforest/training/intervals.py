"""Fitting the prediction intervals that `model/intervals.py` describes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from steadyforest._utils.parallel import on_this_machine
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import is_sparse
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.bags import tree_streams
from steadyforest.model.forest import Model
from steadyforest.model.intervals import ZERO_SCORE, Expected, Intervals, NestedIntervals
from steadyforest.model.rounding import STEP_BITS, rounded
from steadyforest.model.structure import importances_of
from steadyforest.model.votes import out_of_bag_outputs, out_of_bag_votes
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.scores import cells_in, pooled_in
from steadyforest.training.grower import grow_model
from steadyforest.training.method import Method
from steadyforest.training.settings import Settings, make_grower
from steadyforest.training.time_order import fit_to_earlier, time_column, times_in

# The share of rows beyond each end, from the narrowest interval to the widest.
_TAILS = np.r_[0.5:0.155:-0.01, 0.15:0.011:-0.0025, np.geomspace(0.01, 0.0001, 12), 0]
_FEWEST_ROWS, _ROWS_IN_A_STRATUM, _MOST_STRATA = 5, 200, 8
_MANY_ZEROS = 0.25
_N_TREES, _MOST_LEAVES, _LEAST_LEAF, _MOST_DRAWN, _MOST_COLUMNS = 24, 100, 12, 5000, 40
_FIRST_STREAM = 1 << 51  # beyond those of any forest or pilot
_LEAST_ROOT = 0.15  # of the mean one. A row that happened to be right is not sure to be.
_ORIGINS = (0.6, 0.8, 1.0)  # Rows up to each of these shares of time predict those up to the next.
_LATER_MEMBERS, _LATER_TREES = 4, 24
_AT_A_BOUND = 0.01  # A limit that this share of the targets reaches will hold in future too.


def has_intervals(dataset: Dataset) -> bool:
    return isinstance(dataset.target, Regression) and dataset.target.n_outputs == 1


def fit_intervals(
    model: Model, dataset: Dataset, rows: Ints, votes: VoteAccumulator | None, n_threads: int
) -> Intervals | None:
    """Calibrate on these rows out of bag. `votes` may hold the members' votes on them already."""
    if model.bags is None or model.bags.obstacle or not has_intervals(dataset):
        return None
    if votes is None or votes.n_members != model.n_members:
        votes = model.accumulator(len(rows), 1)
        votes.add(out_of_bag_votes(model, dataset, n_threads, rows))
    if np.count_nonzero(scored := votes.counts > 0) < _FEWEST_ROWS:
        return None
    outputs, known = model.calibrated(votes.mean_votes[scored]), dataset.take(rows[scored])
    # Among equal rows, an out-of-bag prediction would tell the row's own error.
    outputs = pooled_in(cells_in(known.matrix), outputs)
    y, in_logs = known.totals, bool(model.target.power)
    are_counts = in_logs and not (y % 1).any()
    found = Intervals(None, np.empty(0, np.int64), 1.0, in_logs, are_counts)
    expected = found.expected(known.matrix, outputs, known.exposure)
    if not in_logs or np.mean(y == 0) < _MANY_ZEROS:
        found = replace(found, columns=_columns(model, dataset))
        found, expected = _with_scales(found, known, expected, n_threads)
        excess = votes.spreads[scored, 0] * np.sqrt(1 / votes.counts[scored] - 1 / votes.n_members)
        if model.calibration:
            excess *= model.calibration.derivatives(model.target, votes.mean_votes[scored])[:, 0]
        expected = _with_all_votes(found, y, expected, excess / (outputs[:, 0] if in_logs else 1))
    counted = dataset.y[0, dataset.counted]
    bounds = np.array([counted.min(), counted.max()])
    return replace(found, usual=_nested_intervals(found, known, expected, bounds))


def with_later_rows(
    found: Intervals, method: Method, model: Model, dataset: Dataset, n_threads: int
) -> Intervals:
    """Add the intervals for future rows, if neighbours in time share their errors.

    Their widths come from small forests that predict the later training rows from the earlier.
    """
    if (column := time_column(dataset)) is None:
        return found
    times = times_in(dataset, column)
    parts = list(_forecasts(found, method, model, dataset, times, n_threads))
    if sum(len(rows) for rows, _ in parts) < _FEWEST_ROWS:
        return found
    later = dataset.take(np.concatenate([rows for rows, _ in parts]))
    expected = Expected(*map(np.concatenate, zip(*(it for _, it in parts), strict=True)))
    nested = _nested_intervals(
        found, later, expected, _lasting_bounds(dataset.y[0, dataset.counted]), True
    )
    return replace(found, later=nested, time_column=column, last_time=float(np.nanmax(times)))


def _forecasts(
    found: Intervals, method: Method, model: Model, dataset: Dataset, times: Floats, n_threads: int
) -> Iterator[tuple[Ints, Expected]]:
    size = _LATER_MEMBERS if model.boosting else _LATER_TREES
    small = replace(method.as_chosen_for(model), size=size, verbose=False)
    counted, cuts = dataset.counted, np.nanquantile(times, _ORIGINS, method="lower")
    for start, stop in pairwise(cuts):
        rows = counted[(times[counted] > start) & (times[counted] <= stop)]
        if len(rows) and np.ptp(dataset.y[0, counted[times[counted] <= start]]):
            fitted, seen = fit_to_earlier(small, dataset, ~(times > start), 0, n_threads)
            later = seen.take(rows)
            yield rows, found.expected(later.matrix, fitted.outputs(later.matrix), later.exposure)


def _lasting_bounds(y: Floats) -> Floats:
    """Return the limits that a trend cannot cross: 0, and any at which targets pile up."""
    low, high = (np.sum(y == end) > max(_AT_A_BOUND * len(y), 2) for end in (y.min(), y.max()))
    floor = 0 if y.min() >= 0 else -np.inf
    return np.array([y.min() if low else floor, y.max() if high else np.inf])


def _errors(found: Intervals, y: Floats, expected: Expected) -> Floats:
    """Return each row's error. It is NaN where that would be the logarithm of 0."""
    if not found.in_logs:
        return y - expected.totals
    return np.log(np.where(y > 0, y, np.nan) / expected.totals)


def _columns(model: Model, dataset: Dataset) -> Ints:
    """Return the columns that scales may go by: of many, those that the model uses most."""
    if dataset.schema.width <= _MOST_COLUMNS and not is_sparse(dataset.matrix):
        return np.arange(dataset.schema.width)
    return np.sort(np.argsort(-importances_of(model), kind="stable")[:_MOST_COLUMNS])


def _with_scales(
    found: Intervals, known: Dataset, expected: Expected, n_threads: int
) -> tuple[Intervals, Expected]:
    """Grow the forest of scales, and give the rows their own from it, out of bag."""
    sizes = np.abs(_errors(found, known.totals, expected))
    unit = float(np.nanmean(sizes)) if np.isfinite(sizes).any() else 0.0
    if not unit or (known.groups is not None and not np.ptp(known.groups)):
        return found, expected
    roots = np.sqrt(np.nan_to_num(sizes / unit, nan=1.0)).clip(_LEAST_ROOT)
    unordered = known.schema.flat.unordered
    levels: dict[int, Any] = {
        k: tuple(range(len(unordered[j])))
        for k, j in enumerate(found.columns.tolist())
        if j in unordered
    }
    schema = Schema(len(found.columns) + 1, None, levels)
    cells = found.cells(known.matrix, expected.totals)
    dataset = Dataset(
        schema, cells, Regression(1), roots[None], _own_weights(known), groups=known.groups
    )
    share = min(0.5, _MOST_DRAWN / known.n_rows)
    leaf = max(_LEAST_LEAF, int(share * known.n_rows / _MOST_LEAVES))
    settings = Settings(
        "squared_error", min_samples_leaf=leaf, max_features=0.5, max_samples=share, max_bins=64
    )
    grower = make_grower(dataset, settings, n_threads)
    grower = replace(grower, limits=grower.limits._replace(level_prior=10.0))
    streams = tree_streams(0, _FIRST_STREAM, _FIRST_STREAM + _N_TREES)
    with on_this_machine():
        model = grow_model(dataset, grower, streams, 0, n_threads)
    trees = model.forest
    values, gains = rounded(trees.values, STEP_BITS), np.zeros_like(trees.gains)
    model = replace(model, forest=trees._replace(values=values, gains=gains))
    own = np.nan_to_num(out_of_bag_outputs(model, dataset, n_threads)[:, 0], nan=roots.mean())
    found = replace(found, scale_model=replace(model, bags=None), unit=unit)
    return found, expected._replace(scales=unit * np.square(own))


def _with_all_votes(found: Intervals, y: Floats, expected: Expected, noise: Floats) -> Expected:
    """Shrink each error by as much as it owes to `noise`, the SD that comes of having few votes."""
    errors = np.nan_to_num(_errors(found, y, expected))
    usual = expected.scales * np.sqrt(np.square(errors / expected.scales).mean() or 1.0)
    gains = errors * (1 - np.sqrt(1 - np.square(np.nan_to_num(noise) / usual).clip(max=0.5)))
    totals = expected.totals * np.exp(gains) if found.in_logs else expected.totals + gains
    return expected._replace(totals=totals)


def _own_weights(rows: Dataset) -> Floats:
    """Return the weights as the user gave them. Intervals are for rows, whatever their exposure."""
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    weights = weights if rows.exposure is None else weights / rows.exposure
    return weights / weights.max()


def _nested_intervals(
    found: Intervals, known: Dataset, expected: Expected, bounds: Floats, mirrored: bool = False
) -> NestedIntervals:
    """Take the quantiles of the rows' conformity scores, and measure what each step covers.

    `mirrored` counts each error in both directions, since the next drift may go the other way.
    """
    y, weights, keys = known.totals, _own_weights(known), found.keys(expected)
    n_rows = weights.sum() ** 2 / np.square(weights).sum()
    n_strata = int(np.clip(n_rows // _ROWS_IN_A_STRATUM, 1, _MOST_STRATA))
    shares = np.arange(1, n_strata) / n_strata
    borders = np.unique(np.quantile(keys, shares, method="inverted_cdf", weights=weights))
    borders = borders[borders < keys.max()]
    scores, strata = _errors(found, y, expected) / expected.scales, borders.searchsorted(keys)
    ends = np.empty((len(_TAILS), len(borders) + 1, 2), np.float32)
    for stratum in range(len(borders) + 1):
        own, counts = scores[strata == stratum], weights[strata == stratum]
        if mirrored:
            own, counts = np.append(own, -own), np.tile(counts, 2)
        own = np.nan_to_num(own, nan=ZERO_SCORE).clip(ZERO_SCORE, -ZERO_SCORE)
        for side, sign in enumerate((-1, 1)):
            reach = np.quantile(sign * own, 1 - _TAILS, method="inverted_cdf", weights=counts)
            ends[:, stratum, side] = sign * (reach + 1e-6 * np.abs(reach))  # beyond any rounding
    nested = NestedIntervals(borders, ends, np.empty(0), bounds)
    n_missed = np.zeros(len(y), np.int64)
    for power in reversed(range(len(_TAILS).bit_length())):  # a binary search for each row
        tried = np.minimum(n_missed + (1 << power), len(_TAILS))
        low, high = found.ends(expected, nested, tried - 1).T
        n_missed = np.where((low <= y) & (y <= high), n_missed, tried)
    covered = np.bincount(n_missed, weights, len(_TAILS) + 1).cumsum()[:-1] / weights.sum()
    # An interval between the ranks i and j of n holds a new row with the chance (j − i) / (n + 1).
    n_strata = len(borders) + 1
    return replace(nested, coverages=(covered * n_rows - n_strata) / (n_rows + n_strata))
