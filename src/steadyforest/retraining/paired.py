"""The change in a score between two models on the same rows."""

import numpy as np

from steadyforest.evaluation.intervals import resampled_error, standard_error, student
from steadyforest.evaluation.metrics import RESAMPLES, Metric
from steadyforest.evaluation.predicted import Predicted


def paired_change(metric: Metric, old: Predicted, new: Predicted) -> dict[str, float]:
    """Return both scores, the change, and its sampling SE and 95% interval."""
    before, after = metric.estimate(old), metric.estimate(new)
    change, error = after.value - before.value, np.nan
    if before.influence is not None and after.influence is not None:
        error = standard_error(old, after.influence - before.influence)
    elif metric.score is None:

        def difference(rows: Predicted) -> float:
            first, second = np.hsplit(rows.outputs, 2)
            return metric.on(rows.with_outputs(second)) - metric.on(rows.with_outputs(first))

        both = old.with_outputs(np.hstack([old.outputs, new.outputs]))
        error = resampled_error(both, difference, RESAMPLES)
    reach = student(old.count_units() - 1) * error
    ends = {"low": change - reach, "high": change + reach, "sampling_se": error}
    return {"old": before.value, "new": after.value, "change": change, **ends}
