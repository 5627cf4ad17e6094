"""Estimating, from a pilot forest's out-of-bag votes, the deviance of a whole forest."""

import numpy as np

from steadyforest.kernels.arrays import Floats
from steadyforest.tasks.amounts import deviances
from steadyforest.tasks.calibration import fit_log_slope
from steadyforest.training.pilot_forest import PilotForest

_FLOOR = 0.002  # of the target's deviance, so that gains that nobody could notice do not count


def deviance_costs(pilot: PilotForest, mixtures: Floats, strengths: Floats) -> Floats:
    """Return (n_strengths, n_mixtures) negative log-likelihoods, after the best calibrations."""
    y, shares, power = pilot.targets[:, 0], pilot.shares, pilot.dataset.target.power
    mean = (shares * y).sum()
    totals, squares = np.zeros((2, len(y), len(strengths), mixtures.shape[1]))
    for places, votes in pilot.oob_votes(strengths):
        for tree_type, own in enumerate(votes[..., 0] / mean):
            for k, values in enumerate(own.T):
                totals[:, k, tree_type] += np.bincount(places, values, len(y))
                squares[:, k, tree_type] += np.bincount(places, values**2, len(y))
    counts, y = pilot.counts[:, None, None], y / mean
    means = totals / counts
    variances = np.maximum(squares / counts - means**2, 0) / (counts - 1)  # of those means
    losses, dispersions = np.empty((2, len(strengths), len(mixtures)))
    for k, j in np.ndindex(losses.shape):
        mixed = np.maximum(means[:, k] @ mixtures[j], 1e-6)
        slope = fit_log_slope(np.log(mixed), y, shares, power)[0]
        outputs = mixed**slope / (shares * mixed**slope).sum()
        # A whole forest lacks the noise of these few votes, which adds about so much.
        noise = slope**2 * (variances[:, k] @ mixtures[j] ** 2) / mixed**2
        added = np.minimum(noise, 1) * outputs ** (2 - power)
        losses[k, j] = (shares * (deviances(y, outputs, power) - added)).sum()
        dispersions[k, j] = (np.square(shares * (y - outputs)) / outputs**power).sum()
    floor = _FLOOR * (shares * deviances(y, np.ones(1), power)).sum() / pilot.n_effective
    return losses / (2 * (dispersions.min() + floor))
