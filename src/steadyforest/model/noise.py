"""From the spread of the members' votes to what another seed would change."""

import math
from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator


class RowNoise(NamedTuple):
    """Arrays of (n_rows, n_outputs), for the whole forest. NaN for a row with under two votes."""

    choices: Ints  # the slot of the predicted class, or of the output
    seed_se: Floats  # of the value in that slot
    flips: Floats  # the probability that another seed gives another label; NaN in regression


def row_noise(accumulator: VoteAccumulator) -> RowNoise:
    """Return each row's prediction with its seed SE and flip probability."""
    choices, flips = accumulator.target.flip_probabilities(accumulator)
    spreads = np.take_along_axis(accumulator.output_spreads, choices, axis=1)
    return RowNoise(choices, spreads / math.sqrt(accumulator.n_members), flips)


def mean_flips(flips: Floats, weights: Floats | None = None) -> float:
    """Return the churn: the mean of the (n_rows, n_outputs) flip probabilities that are known."""
    known = ~np.isnan(flips[:, 0])
    if not known.any():
        return np.nan
    weights = None if weights is None else weights[known]
    return float(np.average(flips[known].mean(axis=1), weights=weights))


def trees_needed(n_members: int, noise: float, tolerance: float) -> int:
    """Return the members at which churn, or a seed SE, falls to the tolerance, as 1 / √members."""
    return max(1, math.ceil(n_members * min(noise / tolerance, 1e6) ** 2))


def relative_se(seed_se: Floats, reference: Floats, weights: Floats | None = None) -> float:
    """Return the root mean square seed SE over that of `Task.noise_reference`.

    Both are (n_rows, n_outputs).
    """
    unit = np.abs(reference).max(axis=0)
    varied = unit > 0
    if not varied.any():
        return 0.0
    noise, size = (
        np.average(np.square(it[:, varied] / unit[varied]), 0, weights)
        for it in (seed_se, reference)
    )
    return float(np.sqrt((noise / size).mean()))
