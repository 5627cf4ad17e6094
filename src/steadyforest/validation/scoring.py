"""Tables of scores, each with its seed SD and its sampling interval."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from steadyforest.evaluation.intervals import interval, sd
from steadyforest.evaluation.metrics import Metric, no_skill
from steadyforest.evaluation.predicted import Predicted
from steadyforest.kernels.arrays import Floats, Ints

COLUMNS = ["value", "seed_sd", "low", "high", "sampling_se", "baseline"]
_WITHOUT_BASELINE = ("recall", "precision", "calibration_error")


def score_tables(
    rows: Predicted,
    metrics: Sequence[Metric],
    reseeded: Iterable[Floats],
    parts: Sequence[Ints | slice] = (slice(None),),
) -> list[pd.DataFrame]:
    """Score each part of the rows. `reseeded` holds the outputs that other seeds might give."""
    subsets = [rows.take(part) for part in parts]
    tables = [
        pd.DataFrame([_figures(subset, metric) for metric in metrics], columns=COLUMNS)
        for subset in subsets
    ]
    by_seed = np.array(
        [
            [
                _values(one.with_outputs(outputs[p]), metrics)
                for one, p in zip(subsets, parts, strict=True)
            ]
            for outputs in reseeded
        ]
    ).reshape(-1, len(parts), len(metrics))
    for place, table in enumerate(tables):
        table.index = pd.Index([metric.name for metric in metrics], name="metric")
        table["seed_sd"] = np.where(table["value"].isna(), np.nan, [*map(sd, by_seed[:, place].T)])
    return tables


def _values(rows: Predicted, metrics: Sequence[Metric]) -> list[float]:
    return [metric.on(rows) for metric in metrics]


def _figures(rows: Predicted, metric: Metric) -> tuple[float, ...]:
    found, error = metric.estimate(rows), metric.sampling_se(rows)
    low, high = interval(rows, found, error, metric.score and metric.score.scale)
    baseline = np.nan if metric.name in _WITHOUT_BASELINE else no_skill(rows, metric)
    return found.value, np.nan, low, high, error, baseline
