"""A monotone map from the mean of a forest's trees to what the model predicts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats

TRACE = 2.0**-10  # shared among the classes, so that one that got no vote has a logarithm


@dataclass(frozen=True, eq=False)
class Calibration:
    """A value becomes offset + slope × mean, within bounds.

    Classes get the softmax of that of log(mean).
    """

    slopes: Floats  # by output; above 0
    offsets: Floats  # by slot
    bounds: Floats | None = None  # of values: the least and the greatest target, by output

    def apply(self, target: Task, means: Floats) -> Floats:
        """Map rows by slots."""
        if target.classes is None:
            line = self.offsets + self.slopes * means
            return line if self.bounds is None else line.clip(*self.bounds)
        mapped = np.empty_like(means)
        for slope, (start, stop) in zip(self.slopes, pairwise(target.slot_bounds), strict=True):
            logits = slope * log_shares(means[:, start:stop]) + self.offsets[start:stop]
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            mapped[:, start:stop] = odds / odds.sum(axis=1, keepdims=True)
        return mapped

    def derivatives(self, target: Task, means: Floats) -> Floats:
        """Return how fast each slot's result rises with its own mean, at the others' expense."""
        if target.classes is None:
            return self.slopes * (self.apply(target, means) == self.offsets + self.slopes * means)
        sizes, mapped = np.diff(target.slot_bounds), self.apply(target, means)
        own = means + TRACE / sizes.repeat(sizes)
        rest = np.maximum(1 + TRACE - own, TRACE / 2)
        return self.slopes.repeat(sizes) * mapped * (1 - mapped) * (1 / own + 1 / rest)

    def share_out(self, target: Task, parts: Floats, means: Floats, base: Floats) -> Floats:
        """Turn parts of `means` − `base` into parts that add up to the gap between their maps.

        `parts` is rows by any number by slots. Each step of the map is replaced by its secant,
        which for a softmax is the logarithmic mean Divisia index (Ang, 2005).
        """
        mapped, mapped_base = self.apply(target, means), self.apply(target, base[None])
        if target.classes is None:
            gaps, slopes = means - base, self.derivatives(target, means)
            is_clipped = (slopes == 0) | (self.derivatives(target, base[None]) == 0)
            secants = (mapped - mapped_base) / np.where(gaps == 0, 1, gaps)
            return parts * np.where(is_clipped, secants, slopes)[:, None]
        sizes, starts = np.diff(target.slot_bounds), target.slot_bounds[:-1]
        trace = TRACE / sizes.repeat(sizes)
        per_vote = self.slopes.repeat(sizes) / _log_mean(means + trace, base + trace)
        logits, weights = parts * per_vote[:, None], _log_mean(mapped, mapped_base)[:, None]
        totals, sums = (np.add.reduceat(it, starts, axis=2) for it in (weights, weights * logits))
        return weights * (logits - (sums / totals).repeat(sizes, axis=2))

    def class_factors(self, target: Task) -> Floats:
        """Return factors by class. The likeliest class has the greatest mean times its factor."""
        return np.exp(self.offsets / self.slopes.repeat(np.diff(target.slot_bounds)))

    def mean_at(self, probability: float, slot: int) -> float:
        """Of two classes: return the mean vote for `slot` that is mapped to this probability."""
        with np.errstate(divide="ignore", over="ignore"):
            logit = np.log(probability) - np.log1p(-probability)
            logit = (logit - self.offsets[slot] + self.offsets[1 - slot]) / self.slopes[0]
            return float((1 + TRACE) / (1 + np.exp(-logit)) - TRACE / 2)


def log_shares(means: Floats) -> Floats:
    """Take rows by the classes of one output."""
    return np.log(means + TRACE / means.shape[1])


def _log_mean(a: Floats, b: Floats) -> Floats:
    """Return (a − b) / (log a − log b), or a where they are equal."""
    a, b = np.maximum(a, 1e-300), np.maximum(b, 1e-300)
    logs = np.log(a) - np.log(b)
    is_close = np.abs(logs) < 1e-6
    return np.where(is_close, (a + b) / 2, (a - b) / np.where(is_close, 1, logs))
