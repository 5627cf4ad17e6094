"""Whether a grown forest can be calibrated, and making its predicted amounts add up."""

from dataclasses import replace

import numpy as np

from steadyforest.data.dataset import Dataset, representative_rows
from steadyforest.data.matrix import take_rows
from steadyforest.model.forest import Model
from steadyforest.tasks.calibration import PowerCalibration, calibration_type

_TOTALLED_ROWS = 200_000


def check_for_calibration(model: Model) -> None:
    if model.bags is None:
        raise ValueError(
            "calibrate=True needs out-of-bag results, and there are none once warm_start adds "
            "trees with other rows, weights or settings. Set calibrate=False or warm_start=False."
        )
    if not model.bags.leave_rows_out:
        raise ValueError(
            "calibrate=True needs trees that leave rows out. Lower max_samples, or set "
            "calibrate=False."
        )


def with_total(model: Model, dataset: Dataset, n_threads: int, mean: float | None = None) -> Model:
    """Scale a model of amounts so that its predictions for these rows add up to their targets.

    Given a `mean`, they average that.
    """
    if not model.target.power:
        return model
    target = model.target
    plain = calibration_type(target, bool(model.boosting)).identity(target, dataset.y)
    calibration = replace(model.calibration or plain, bounds=plain.bounds)
    assert isinstance(calibration, PowerCalibration)
    rows, weights = representative_rows(dataset.weights, dataset.n_rows, _TOTALLED_ROWS)
    votes = model.mean_votes(take_rows(dataset.matrix, rows), n_threads)
    mean = float(np.average(dataset.y[0], weights=dataset.weights)) if mean is None else mean
    return replace(model, calibration=calibration.with_mean(target, votes, weights, mean))
