"""What other thresholds would do, for a model of two classes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from steadyforest.evaluation.metrics import metric_for
from steadyforest.evaluation.predicted import Predicted
from steadyforest.forest.noise import mean_flips, row_noise
from steadyforest.forest.tally import Tally
from steadyforest.kernels.arrays import Ints

_ROUND = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_COLUMNS = ["flagged", "recall", "precision", "false_positive_rate", "churn"]


def own_rate(rows: Predicted, slot: int) -> float:
    """Return a class's share of the rows, to the two digits that a threshold is typed with."""
    return float(f"{rows.class_shares[slot]:.2g}")


def threshold_table(tally: Tally, places: Ints, rows: Predicted) -> pd.DataFrame:
    """`rows` are those at these `places` of the tally."""
    target, rate = rows.target, own_rate(rows, rows.target.positive)
    usual = [cut for cut in _ROUND if cut >= min(rate, 1 - rate) / 5]
    usual += [0.6, 0.7, 0.8, 0.9] if rate > 0.15 else [0.7]
    usual = [round(1 - cut, 3) for cut in usual] if rate > 0.5 else usual
    lines = {}
    for cut in sorted({*usual, rate, target.threshold or rate} - {0}):
        at = replace(rows, target=target.at(cut))
        flagged, others = (
            at.choices == target.positive,
            rows.shares * (rows.slots != target.positive),
        )
        lines[cut] = (
            rows.shares[flagged].sum(),
            *(metric_for(at.target, name).on(at) for name in ("recall", "precision")),
            others[flagged].sum() / others.sum() if others.any() else np.nan,
            churn_at(tally, places, at),
        )
        if not flagged.any() and cut >= (target.threshold or rate):
            break
    return pd.DataFrame.from_dict(lines, "index", columns=_COLUMNS).rename_axis("threshold")


def churn_at(tally: Tally, places: Ints, rows: Predicted) -> float:
    """Forecast the churn under the decision of `rows`."""
    return mean_flips(row_noise(tally.with_target(rows.target)).flips[places], rows.weights)
