"""A monotone map from the mean of a forest's trees to what the model predicts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from steadyforest.data.targets import Target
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

    def apply(self, target: Target, means: Floats) -> Floats:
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

    def derivatives(self, target: Target, means: Floats) -> Floats:
        """Return how fast each slot's result rises with its own mean, at the others' expense."""
        if target.classes is None:
            return self.slopes * (self.apply(target, means) == self.offsets + self.slopes * means)
        sizes, mapped = np.diff(target.slot_bounds), self.apply(target, means)
        own = means + TRACE / sizes.repeat(sizes)
        rest = np.maximum(1 + TRACE - own, TRACE / 2)
        return self.slopes.repeat(sizes) * mapped * (1 - mapped) * (1 / own + 1 / rest)

    def tilts(self, target: Target) -> Floats:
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
