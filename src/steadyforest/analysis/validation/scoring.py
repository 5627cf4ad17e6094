"""Tables of scores, overall and by threshold or segment, with seed SDs and sampling intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.text import figure
from steadyforest.data.matrix import dense_floats
from steadyforest.data.schema import column_names, find_columns, is_name, values_as_given
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.noise import mean_flips, row_noise
from steadyforest.tasks.intervals import interval, sd, standard_error
from steadyforest.tasks.metrics import Metric, metric_for, no_skill, without_vote_noise
from steadyforest.tasks.scores import Estimate, Predicted, mean_over

_COLUMNS = ["value", "seed_sd", "low", "high", "sampling_se", "baseline"]
_WITHOUT_BASELINE = ("recall", "precision", "calibration_error")
_SEEDS_FOR_ALL_SEGMENTS, _FEWEST_SEEDS = 1000, 12
_ROUND = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_COVERAGES = (0.5, 0.8, 0.9, 0.95)
_THRESHOLD_COLUMNS = ["flagged", "recall", "precision", "false_positive_rate", "churn"]
_MOST_VALUES, _RANGES, _MOST_SEGMENTS = 12, 4, 60


def score_tables(
    rows: Predicted,
    metrics: Sequence[Metric],
    reseeded: Iterable[Floats],
    parts: Sequence[Ints | slice] = (slice(None),),
    absent: float = 0.0,
    is_forecast: bool = False,
    noise: float = 0.0,
) -> list[pd.DataFrame]:
    """Score each part of the rows. `reseeded` holds the outputs that other seeds might give.

    `absent` is the share of the trees that had no vote on a row, which is 0 unless out of bag.
    `noise` is what `without_vote_noise` is to take out of each score.
    A forecast's interval is for the next stretch of time, which strays as far as these rows do.
    """
    metrics = [_lenient(metric, rows) for metric in metrics]
    subsets = [rows.take(part) for part in parts]
    by_seed: list[list[list[float]]] = [[] for _ in parts]
    n_for_segments = max(_SEEDS_FOR_ALL_SEGMENTS // len(parts), _FEWEST_SEEDS)
    for seed, outputs in enumerate(reseeded):
        for place in range(len(parts) if seed < n_for_segments else 1):
            by_seed[place].append(
                _values(subsets[place].with_outputs(outputs[parts[place]]), metrics)
            )
    scores = [np.reshape(own, (-1, len(metrics))) for own in by_seed]
    index = pd.Index([metric.name for metric in metrics], name="metric")
    return [
        pd.DataFrame(
            [
                _figures(subset, m, scores[place][:, k], absent, is_forecast, noise)
                for k, m in enumerate(metrics)
            ],
            index,
            _COLUMNS,
        )
        for place, subset in enumerate(subsets)
    ]


def _lenient(metric: Metric, rows: Predicted) -> Metric:
    """Return a scorer that can score all these rows as one that gives NaN where a part fails it."""
    if metric.score:
        return metric
    metric.on(rows)

    def estimate(part: Predicted) -> Estimate:
        try:
            return metric.estimate(part)
        except ValueError:
            return Estimate(np.nan)

    return metric._replace(estimate=estimate)


def _values(rows: Predicted, metrics: Sequence[Metric]) -> list[float]:
    return [metric.on(rows) for metric in metrics]


def _figures(
    rows: Predicted, metric: Metric, by_seed: Floats, absent: float, is_forecast: bool, noise: float
) -> tuple[float, ...]:
    found, error = metric.estimate(rows), metric.sampling_se(rows)
    value, scale = without_vote_noise(metric, found.value, by_seed, noise), metric.scale
    found = found._replace(value=value)
    widening = math.sqrt(2) if is_forecast else _widening(rows) if absent else 1
    low, high = interval(rows, found, error * widening, scale)
    if absent and not noise and not found.bias and np.isfinite(by_seed).any():
        # The interval is for the whole forest, which scores better than the part of it that scored
        # a row. Reseeding adds that part's noise once more, and so shows what it costs.
        gain = absent * (value - np.nanmean(by_seed))
        least, most = metric.bounds
        low, high = np.clip([low + gain, high + gain], [least, value], [value, most])
    baseline = (
        np.nan if scale == "ratio" or metric.name in _WITHOUT_BASELINE else no_skill(rows, metric)
    )
    return value, np.nan if np.isnan(value) else sd(by_seed), low, high, error, baseline


def _widening(rows: Predicted) -> float:
    """Return the factor on an out-of-bag SE: the rows help to predict each other."""
    return math.sqrt(1 + 1 / (1 + math.sqrt(rows.count_units() / 1000)))


def own_rate(rows: Predicted, slot: int) -> float:
    """Return a class's share of the rows, to the two digits that a threshold is typed with."""
    return float(f"{rows.class_shares[slot]:.2g}")


def threshold_table(accumulator: VoteAccumulator, places: Ints, rows: Predicted) -> pd.DataFrame:
    """Return the effects of each threshold. `rows` are at these `places` of the accumulator."""
    target, rate = rows.target, own_rate(rows, rows.target.positive)
    usual = [cut for cut in _ROUND if cut >= min(rate, 1 - rate) / 5]
    usual += [0.6, 0.7, 0.8, 0.9] if rate > 0.15 else [0.7]
    usual = [round(1 - cut, 3) for cut in usual] if rate > 0.5 else usual
    lines = {}
    for cut in sorted({*usual, rate, target.threshold or rate} - {0}):
        at = replace(rows, target=target.at(cut))
        flagged = at.choices == target.positive
        others = rows.shares * (rows.slots != target.positive)
        lines[cut] = (
            rows.shares[flagged].sum(),
            *(metric_for(at.target, name).on(at) for name in ("recall", "precision")),
            others[flagged].sum() / others.sum() if others.any() else np.nan,
            churn_at(accumulator, places, at),
        )
        if not flagged.any() and cut >= (target.threshold or rate):
            break
    return pd.DataFrame.from_dict(lines, "index", columns=_THRESHOLD_COLUMNS).rename_axis(
        "threshold"
    )


def churn_at(accumulator: VoteAccumulator, places: Ints, rows: Predicted) -> float:
    """Forecast the churn under the decision of `rows`."""
    return mean_flips(row_noise(accumulator.with_target(rows.target)).flips[places], rows.weights)


def column_for(by: Any, evaluation: Evaluation) -> pd.Series:
    """Read a column's name or position, or a label for each row."""
    dataset, places = evaluation.dataset, evaluation.places
    if np.ndim(by) and not is_name(dataset.schema, by):
        n_rows = dataset.n_rows if places is None else len(places)
        if np.shape(by) != (n_rows,):
            raise ValueError(
                f"by must be one column's name, or a label for each of the {n_rows:,} "
                f"rows, but has shape {np.shape(by)}."
            )
        labels = by if isinstance(by, pd.Series) else pd.Series(by)
        return evaluation.aligned(labels.reset_index(drop=True))
    if isinstance(by, str) and by not in column_names(dataset.schema):
        raise ValueError(f"The rows have no column {by!r}. Add it to X, or give its values as by.")
    [column] = find_columns(dataset.schema, [by])
    cells = dense_floats(dataset.matrix[:, [column]]).ravel()
    known = np.flatnonzero(~np.isnan(cells))
    values = pd.Series(values_as_given(dataset.schema, column, cells[known]), known)
    return values.reindex(range(len(cells))).rename(dataset.schema.name(column))


def segments_of(labels: pd.Series) -> dict[Any, Ints]:
    """Return each segment's rows. Many numbers or dates are cut at their quartiles."""
    if labels.dtype.kind in "iufM" and labels.nunique() > _MOST_VALUES:
        codes, names = _quartiles(labels)
    else:
        codes, distinct = pd.factorize(labels, sort=True)
        names = distinct.tolist()
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_SEGMENTS])
    found = {names[code]: codes == code for code in kept}
    for name, rows in ("other", (codes >= 0) & ~np.isin(codes, kept)), ("missing", codes < 0):
        while (name := f"({name})") in names:  # The user's own label keeps its spelling.
            pass
        found[name] = rows
    return {name: np.flatnonzero(rows) for name, rows in found.items() if rows.any()}


def _quartiles(values: pd.Series) -> tuple[Ints, list[str]]:
    ranks = values.rank(method="average") - 0.5
    codes = pd.factorize(ranks * _RANGES // values.count(), sort=True)[0]
    ends = values[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"])

    def written(value: Any) -> str:
        return str(value).removesuffix(" 00:00:00") if values.dtype.kind == "M" else figure(value)

    names = [f"{written(low)} to {written(high)}" for low, high in ends.itertuples(index=False)]
    if len(set(names)) < len(names):
        names = [f"{low} to {high}" for low, high in ends.itertuples(index=False)]
    return codes, names


def tenths_of(rows: Predicted) -> list[Ints]:
    """Return the rows in ten parts of equal weight, by rising prediction. Ties stay together."""
    ranks = np.unique(rows.sort_keys[:, 0], return_inverse=True)[1]
    weights = np.bincount(ranks, rows.shares)
    tenths = np.minimum(((weights.cumsum() - weights / 2) * 10).astype(np.int64), 9)[ranks]
    return [np.flatnonzero(tenths == tenth) for tenth in np.unique(tenths)]


def lift_table(rows: Predicted, reseeded: Iterable[Floats]) -> pd.DataFrame:
    """Set what happened beside what was expected, for each tenth of the rows."""
    parts, ratio = tenths_of(rows), metric_for(rows.target, "actual_over_expected")
    overall, lines = (rows.shares * rows.truth).sum() or np.nan, []
    for part, table in zip(parts, score_tables(rows, [ratio], reseeded, parts), strict=True):
        own, figures = rows.take(part), table.iloc[0]
        observed, predicted = (own.shares @ it for it in (own.truth, own.outputs[:, 0]))
        line = {"rows": len(part), "observed": observed, "predicted": predicted}
        line |= {"lift": observed / overall, ratio.name: figures["value"]}
        lines.append(line | figures[["low", "high", "seed_sd"]].to_dict())
    return pd.DataFrame(lines, pd.RangeIndex(1, len(lines) + 1, name="decile"))


def interval_table(evaluation: Evaluation, outputs: Floats, places: Ints) -> pd.DataFrame | None:
    """Measure the model's prediction intervals on the rows at `places`. `outputs` are of all."""
    fitted, dataset, lines = evaluation.fitted, evaluation.dataset, {}
    if not fitted.has_intervals or (fitted.target.exposure and dataset.exposure is None):
        return None
    in_bag = evaluation.model.usable_bags().membership() if evaluation.out_of_bag else None
    truth, weights = dataset.totals[places], evaluation.weights
    if weights is not None:
        weights = weights[places] / (1 if dataset.exposure is None else dataset.exposure[places])
    groups = None if evaluation.groups is None else evaluation.groups[places]
    rows = Predicted(fitted.target, truth, outputs[places], weights, groups)
    outputs = np.where(np.isnan(outputs), outputs[places[0]], outputs)
    for coverage in _COVERAGES:
        try:
            ends = fitted.intervals_around(
                dataset.matrix, outputs, coverage, dataset.exposure, in_bag
            )
        except ValueError:  # There were too few rows for so high a coverage.
            break
        low, high = ends[places].T
        found = mean_over(rows, (low <= truth) & (truth <= high))
        assert found.influence is not None
        reach = interval(rows, found, standard_error(rows, found.influence), "share")
        lines[coverage] = (found.value, *reach, mean_over(rows, high - low).value)
    table = pd.DataFrame.from_dict(lines, "index", columns=["covered", "low", "high", "width"])
    return table.rename_axis("coverage") if lines else None
