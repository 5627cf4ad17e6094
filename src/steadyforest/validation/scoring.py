"""Tables of scores, each with its seed SD and its sampling interval."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from steadyforest.evaluation.intervals import interval, sd
from steadyforest.evaluation.metrics import Metric, no_skill
from steadyforest.evaluation.predicted import Predicted
from steadyforest.evaluation.scores import Estimate
from steadyforest.kernels.arrays import Floats, Ints

_COLUMNS = ["value", "seed_sd", "low", "high", "sampling_se", "baseline"]
_WITHOUT_BASELINE = ("recall", "precision", "calibration_error")
_SEEDS_FOR_ALL_SEGMENTS, _FEWEST_SEEDS = 1000, 12
_BOUNDS = {"share": (0, 1), "loss": (0, np.inf), "skill": (-np.inf, 1)}


def score_tables(
    rows: Predicted,
    metrics: Sequence[Metric],
    reseeded: Iterable[Floats],
    parts: Sequence[Ints | slice] = (slice(None),),
    absent: float = 0.0,
    is_forecast: bool = False,
) -> list[pd.DataFrame]:
    """Score each part of the rows. `reseeded` holds the outputs that other seeds might give.

    `absent` is the share of the trees that had no vote on a row, which is 0 unless out of bag.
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
            [_figures(subset, m, scores[place][:, k], absent, is_forecast) for k, m in enumerate(metrics)],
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


def _figures(rows: Predicted, metric: Metric, by_seed: Floats, absent: float, is_forecast: bool) -> tuple[float, ...]:
    found, error = metric.estimate(rows), metric.sampling_se(rows)
    value, scale = found.value, metric.scale
    widening = math.sqrt(2) if is_forecast else _widening(rows) if absent else 1
    low, high = interval(rows, found, error * widening, scale)
    if absent and not found.bias and np.isfinite(by_seed).any():
        # The interval is for the whole forest, which scores better than the part of it that judged
        # a row. Reseeding adds that part's noise once more, and so shows what it costs.
        gain = absent * (value - np.nanmean(by_seed))
        least, most = _BOUNDS.get(scale or "", (-np.inf, np.inf))
        low, high = np.clip([low + gain, high + gain], [least, value], [value, most])
    baseline = np.nan if metric.name in _WITHOUT_BASELINE else no_skill(rows, metric)
    return value, np.nan if np.isnan(value) else sd(by_seed), low, high, error, baseline


def _widening(rows: Predicted) -> float:
    """Out of bag, rows help to predict each other, so their errors are not independent.

    That raises the true error by a factor between √2, for a model of mere noise, and 1, for one
    that no row sways. The path between the two is fitted to simulations.
    """
    return math.sqrt(1 + 1 / (1 + math.sqrt(rows.count_units() / 1000)))
