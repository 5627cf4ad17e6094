"""The population stability index (PSI) of columns and of predictions."""

import numpy as np

from steadyforest.data.dataset import sizes_by_row, typical_rows
from steadyforest.data.matrix import take_rows
from steadyforest.kernels.arrays import Floats
from steadyforest.model.fitted import FittedForest
from steadyforest.model.profile import Shares
from steadyforest.model.votes import out_of_bag_outputs
from steadyforest.tasks.scores import POOLED_ROWS, cells_in

USUAL_LIMIT = 0.25
_FALSE_ALARMS = 0.001  # for one index
_MOST_OUTPUTS, _MOST_ROWS, _FEWEST_ROWS = 20, 50_000, 50
_HEAP_WIDTH, _BESIDE_A_HEAP = 0.1, 0.02  # in SDs of the outputs, and as a share of its rows
_TENTHS = np.arange(1, 10) / 10


def stability_index(then: Floats, now: Floats, n_then: int, n_now: int) -> tuple[Floats, Floats]:
    """Return the PSI of each line of shares by bin, and the most that chance alone would give."""
    from scipy.special import chdtri

    used = (then > 1e-9) | (now > 1e-9)
    # An empty bin counts as half a row, or as the other side's share if that is less.
    a = np.where(then > 1e-9, then, np.minimum(0.5 / n_then, now) + 1e-12)
    b = np.where(now > 1e-9, now, np.minimum(0.5 / n_now, then) + 1e-12)
    index = (used * (b - a) * np.log(np.where(used, b / a, 1))).sum(axis=1)
    freedom = np.maximum(used.sum(axis=1) - 1, 1)
    return index, chdtri(freedom, _FALSE_ALARMS) * (1 / n_then + 1 / n_now)


def shares_by_bin(shares: Shares, points: Floats, is_category: np.ndarray) -> Floats:
    """Return (n_columns, n_bins): gaps, zeros, and the ranges between points or else the levels."""
    reached = np.where(np.isnan(points), 0, shares.below + shares.at)
    reached = np.where(is_category[:, None], shares.at.cumsum(axis=1), reached)
    rest = np.diff(reached, axis=1, prepend=0, append=1)
    known = np.column_stack([shares.zero, (1 - shares.zero)[:, None] * rest])
    return np.column_stack([shares.missing, (1 - shares.missing)[:, None] * known])


def usual_predictions(fitted: FittedForest) -> Floats | None:
    """Return (n_outputs, 2, 10) for the out-of-bag predictions, or None if there are none.

    The first line has the nine deciles and the mean, and the second the share of rows up to each
    decile and the number of rows.
    """
    if fitted.profile and fitted.profile.predictions is not None:
        return fitted.profile.predictions
    fitted = fitted.on_sample()
    try:
        dataset = fitted.training_data()
        outputs = out_of_bag_outputs(fitted.model, dataset, fitted.n_threads)
    except ValueError:
        return None
    # Many equal rows take the model's own prediction, as new ones will. No single row sways it.
    if dataset.units is None and (cells := cells_in(dataset.matrix)) is not None:
        rows = np.flatnonzero(sizes_by_row(cells) >= POOLED_ROWS)
        if len(rows):
            outputs[rows] = fitted.outputs(take_rows(dataset.matrix, rows))
    outputs = outputs[typical_rows(dataset.n_rows, dataset.weights, _MOST_ROWS)]
    outputs = outputs[~np.isnan(outputs[:, 0]), :_MOST_OUTPUTS]
    if (n_rows := min(len(outputs), len(dataset.counted))) < _FEWEST_ROWS:
        return None
    deciles = _above_heaps(np.quantile(outputs, _TENTHS, axis=0).T, outputs)
    first = np.column_stack([deciles, (outputs / len(outputs)).sum(axis=0)])
    second = np.column_stack([shares_up_to(deciles, outputs), np.full(len(deciles), n_rows)])
    return np.stack([first, second], axis=1)


def _above_heaps(deciles: Floats, outputs: Floats) -> Floats:
    """Move each decile that lies in a lone heap of nearly equal outputs to just above it.

    Out of bag such a heap is a little spread out, and new rows would all fall on one side.
    """
    unit = np.abs(outputs).max(axis=0) + np.finfo(float).tiny
    width = (_HEAP_WIDTH * (outputs / unit).std(axis=0) * unit)[:, None]
    below, inside, beyond = (shares_up_to(deciles + k * width, outputs) for k in (-1, 1, 3))
    return np.sort(deciles + width * (beyond - inside < _BESIDE_A_HEAP * (inside - below)))


def shares_up_to(deciles: Floats, outputs: Floats) -> Floats:
    return (outputs.T[:, None, :] <= deciles[:, :, None]).mean(axis=2)


def prediction_drift(
    fitted: FittedForest, outputs: Floats, n_rows: int, limit: float
) -> dict[str, object] | None:
    """Compare new rows' outputs with those out of bag. Of several, take the most changed."""
    if (usual := usual_predictions(fitted)) is None:
        return None
    outputs = outputs[:, : len(usual)]
    then, now = (
        np.diff(it, axis=1, prepend=0, append=1)
        for it in (usual[:, 1, :-1], shares_up_to(usual[:, 0, :-1], outputs))
    )
    index, by_chance = stability_index(then, now, int(usual[0, 1, -1]), n_rows)
    slot = fitted.target.positive if fitted.target.is_binary else int(index.argmax())
    return {
        "output": fitted.target.output_names()[slot],
        "psi": float(index[slot]),
        "over_limit": bool(index[slot] > max(limit, by_chance[slot])),
        "mean_then": float(usual[slot, 0, -1]),
        "mean": float(outputs[:, slot].mean()),
    }
