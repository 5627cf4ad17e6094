"""How far a score could be from that on endless rows: its sampling error and interval."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from steadyforest.kernels.arrays import Floats
from steadyforest.tasks.scores import Estimate, Predicted

LEVEL = 0.95
_MOST_RESAMPLED = 5000


def standard_error(rows: Predicted, influence: Floats) -> float:
    """Return the sampling SE of a score, or of a difference of two, from the rows' influences."""
    terms, n_units = rows.by_unit(influence), rows.count_units()
    if n_units < 1.5:
        return np.nan
    unit = np.abs(terms).max() or 1.0
    return float(np.sqrt(np.square(terms / unit).sum() * n_units / (n_units - 1)) * unit)


def resampled_error(rows: Predicted, score: Callable[[Predicted], float], n_times: int) -> float:
    """Return the SD of any score over resamples of whole groups, or else of rows."""
    units = np.arange(len(rows)) if rows.groups is None else pd.factorize(rows.groups)[0]
    sizes, members = np.bincount(units), np.argsort(units, kind="stable")
    starts, generator = sizes.cumsum() - sizes, np.random.RandomState(0)
    # Fewer units than there are cost less, and the SD scales with the root of their number.
    n_drawn = min(len(sizes), max(_MOST_RESAMPLED * len(sizes) // len(rows), 100))
    scores = []
    for _ in range(n_times):
        drawn = generator.randint(len(sizes), size=n_drawn)
        ends = sizes[drawn].cumsum()
        places = np.arange(ends[-1]) + np.repeat(starts[drawn] + sizes[drawn] - ends, sizes[drawn])
        try:
            scores.append(score(rows.take(members[places])))
        except ValueError:  # A resample may lack a class that the metric needs.
            continue
    return sd(scores) * math.sqrt(n_drawn / len(sizes))


def interval(
    rows: Predicted, found: Estimate, error: float, scale: str | None
) -> tuple[float, float]:
    """Return a 95% interval that stays within what the score can be."""
    value, reach = found.value, student(rows.count_units() - 1)
    if math.isnan(value + error):
        return np.nan, np.nan
    if scale == "share":
        spread = value * (1 - value)
        if spread > 1e-12 and error < 1e-12:
            return value, value
        size = spread / error**2 if spread > 1e-12 else rows.count_units(found.basis)
        return wilson(value, size, reach)
    if scale == "ratio" and not value:  # Nothing happened, so there is no spread to go by.
        return 0.0, np.inf
    if found.bias:
        return max(value - found.bias - reach * error, 0), value + reach * error
    if scale in ("loss", "ratio") and value > 0:
        factor = math.exp(min(reach * error / value, 50))
        return value / factor, value * factor
    if scale == "skill" and value < 1:
        factor = math.exp(min(reach * error / (1 - value), 50))
        return 1 - (1 - value) * factor, 1 - (1 - value) / factor
    return value - reach * error, value + reach * error


def wilson(share: float, size: float, reach: float) -> tuple[float, float]:
    """Return Wilson's interval for a share of `size` independent trials."""
    pull = reach**2 / size
    half = math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)


def student(freedom: float) -> float:
    """Return the number of SEs that 95% of Student's t stay within."""
    from scipy.special import stdtrit

    return float(stdtrit(max(freedom, 1), (1 + LEVEL) / 2))


def sd(scores: Floats | list[float]) -> float:
    """Return the SD of those that are known."""
    known = np.asarray(scores)[np.isfinite(scores)]
    if len(known) < 2:
        return np.nan
    unit = np.abs(known - known[0]).max() or 1.0
    return float(((known - known[0]) / unit).std(ddof=1) * unit)
