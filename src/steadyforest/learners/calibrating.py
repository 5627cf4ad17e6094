"""Fitting a forest's calibration to its out-of-bag predictions."""

from itertools import pairwise

import numpy as np

from steadyforest.forest.calibration import Calibration, log_shares
from steadyforest.forest.tally import Tally
from steadyforest.kernels.arrays import Floats

_SLOPES = (0.25, 20.0)
_LEAST_SIGNAL = 0.5
_CLIPPING_ROUNDS = 8
_SLOPE_STIFFNESS = 0.5  # of its logarithm, beside an offset's
_DOUBT = 2.0  # as many rows' worth of belief that the forest is calibrated as it is


def fit_calibration(tally: Tally, y: Floats, weights: Floats) -> Calibration:
    """`y` and `weights` are those of the tally's rows."""
    target, judged = tally.target, tally.counts > 1
    slopes, offsets = np.ones(target.n_outputs), np.zeros(target.n_slots)
    bounds = None if target.classes else np.array([y.min(axis=1), y.max(axis=1)])
    if judged.sum() < 2:
        return Calibration(slopes, offsets, bounds)
    means, y, shares = (
        tally.mean_votes[judged],
        y[:, judged],
        weights[judged] / weights[judged].sum(),
    )
    doubt = _DOUBT * np.square(shares).sum()
    # A row out of bag has fewer votes than a new one, and the noise of that would flatten the map.
    spreads = tally.spreads[judged] * np.sqrt(1 / tally.counts[judged] - 1 / tally.n_trees)[:, None]
    for output, (start, stop) in enumerate(pairwise(target.slot_bounds)):
        if target.classes is None:
            fit = _line(means[:, output], spreads[:, output], y[output], shares, doubt)
        else:
            expected = _without_noise(means[:, start:stop], spreads[:, start:stop], shares)
            fit = _softmax(expected, y[output].astype(np.intp) - start, shares, doubt)
        slopes[output], offsets[start:stop] = fit
    return Calibration(slopes, offsets, bounds)


def is_faultless(tally: Tally, y: Floats) -> bool:
    """Tell whether every tree was sure and right, so that a map could only add doubt."""
    judged = tally.counts > 0
    errors = tally.mean_votes[judged] - tally.target.perfect_outputs(y)[judged]
    return bool(tally.target.classes and judged.any() and np.abs(errors).max() < 1e-9)


def _line(
    means: Floats, noise: Floats, y: Floats, shares: Floats, doubt: float
) -> tuple[float, Floats]:
    scale = np.abs(y).max() or 1.0
    means, noise, y = means / scale, noise / scale, y / scale
    centre, aim = np.average(means, weights=shares), np.average(y, weights=shares)
    prior = doubt * np.average(np.square(y - aim), weights=shares) + 1e-300
    signal = max(np.average(np.square(means - centre) - np.square(noise), weights=shares), 0)
    agreement = np.average((means - centre) * (y - aim), weights=shares)
    slope = float(np.clip((agreement + prior) / (signal + prior), *_SLOPES))
    offset = aim - slope * centre
    for _ in range(
        _CLIPPING_ROUNDS
    ):  # What is cut off at the target's ends must not move the mean.
        offset += aim - np.average((offset + slope * means).clip(y.min(), y.max()), weights=shares)
    return slope, np.atleast_1d(offset * scale)


def _without_noise(means: Floats, noise: Floats, shares: Floats) -> Floats:
    """Return what the whole forest would say, by shrinking each row as far as it is noise."""
    centre, variances = np.average(means, 0, shares), np.square(noise).sum(axis=1)
    seen = np.average(np.square(means - centre).sum(axis=1), weights=shares)
    signal = max(seen - np.average(variances, weights=shares), _LEAST_SIGNAL * seen, 1e-300)
    return centre + (means - centre) * (signal / (signal + variances))[:, None]


def _softmax(
    means: Floats, labels: np.ndarray, shares: Floats, doubt: float
) -> tuple[float, Floats]:
    from scipy.optimize import minimize

    logs = np.ascontiguousarray(log_shares(means).T)  # NumPy sums long rows far faster.
    logs -= logs.max(axis=0)
    seen = np.append(
        (shares * logs[labels, np.arange(len(means))]).sum(),
        np.bincount(labels, shares, len(logs)),
    )
    usual = np.append(1.0, np.zeros(means.shape[1]))
    stiffness = doubt * np.append(_SLOPE_STIFFNESS, np.ones(means.shape[1]))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        top = parameters[1:].max()
        odds = np.exp(parameters[0] * logs + (parameters[1:, None] - top))
        totals = np.maximum(odds.sum(axis=0), 1e-300)
        value = (shares * np.log(totals)).sum() + top - (seen * parameters).sum()
        odds *= shares / totals
        moved = np.append(np.log(parameters[0]), parameters[1:])
        strain = stiffness * moved / np.append(parameters[0], usual[1:] + 1)
        gradient = np.append(np.einsum("ki,ki->", odds, logs), odds.sum(axis=1)) - seen + strain
        return value + (stiffness * np.square(moved)).sum() / 2, gradient

    bounds = [_SLOPES, *[(None, None)] * means.shape[1]]
    found = minimize(loss, usual, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return float(found[0]), found[1:]
