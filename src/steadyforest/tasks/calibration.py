"""Calibration: a monotone map from the members' mean vote to what the model predicts.

There is one class for each `Task.link`. Arrays of means and of outputs are (n_rows, n_slots).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints

TRACE = 2.0**-10  # shared among the classes, so that one that got no vote has a logarithm


Margins = tuple[Floats, Floats, float | None]
_SLOPES = (0.25, 20.0)
_LEAST_SIGNAL = 0.5
_CLIPPING_ROUNDS = _NEWTON_ROUNDS = 8
_FLATTEST, _STEEPEST = 0.02, 4.0  # slopes on a logarithm
_LEAST_OF_MEAN = 1e-6
_SLOPE_STIFFNESS = 0.5  # of its logarithm, beside an offset's


@dataclass(frozen=True, eq=False)
class Calibration(ABC):
    slopes: Floats  # (n_outputs,) above 0
    offsets: Floats  # (n_slots,)
    bounds: Floats | None = None  # (2, n_outputs) the least and the greatest target, if any

    @classmethod
    def identity(cls, target: Task, y: Floats) -> Self:
        """Return the map that changes nothing, for these training targets."""
        return cls(np.ones(target.n_outputs), np.zeros(target.n_slots))

    @classmethod
    @abstractmethod
    def fit_output(
        cls, target: Task, means: Floats, noise: Floats, y: Floats, shares: Floats, doubt: float
    ) -> tuple[float, Floats]:
        """Return the slope and the offsets of one output.

        `means` are out-of-bag votes for its slots, and `noise` their SDs. `y` is its target, with
        classes numbered from 0. The rows' `shares` sum to 1, and the identity weighs `doubt`.
        """

    @abstractmethod
    def apply(self, target: Task, means: Floats) -> Floats:
        """Return the outputs for these mean votes."""

    @abstractmethod
    def derivatives(self, target: Task, means: Floats) -> Floats:
        """Return how fast each slot's output rises with its own mean vote."""

    def output_spreads(self, target: Task, means: Floats, spreads: Floats) -> Floats:
        """Return the SD of one member's vote on the scale of the outputs, by the delta method."""
        return spreads * self.derivatives(target, means)

    @abstractmethod
    def share_out(self, target: Task, parts: Floats, means: Floats, base: Floats) -> Floats:
        """Turn parts of `means` − `base` into parts that add up to the gap between their outputs.

        `parts` is (n_rows, n_parts, n_slots). Each step of the map is replaced by its secant.
        """


class LinearCalibration(Calibration):
    """offset + slope × mean, clipped to the range of the training targets."""

    @classmethod
    def identity(cls, target: Task, y: Floats) -> Self:
        bounds = np.array([y.min(axis=1), y.max(axis=1)])
        return replace(super().identity(target, y), bounds=bounds)

    @classmethod
    def fit_output(
        cls, target: Task, means: Floats, noise: Floats, y: Floats, shares: Floats, doubt: float
    ) -> tuple[float, Floats]:
        """Use least squares, corrected for the noise in the means (errors in variables)."""
        scale = np.abs(y).max() or 1.0
        means, noise, y = means[:, 0] / scale, noise[:, 0] / scale, y / scale
        centre, aim = np.average(means, weights=shares), np.average(y, weights=shares)
        prior = doubt * np.average(np.square(y - aim), weights=shares) + 1e-300
        signal = max(np.average(np.square(means - centre) - np.square(noise), weights=shares), 0)
        agreement = np.average((means - centre) * (y - aim), weights=shares)
        slope = float(np.clip((agreement + prior) / (signal + prior), *_SLOPES))
        offset = aim - slope * centre
        for _ in range(_CLIPPING_ROUNDS):  # Clipping must not move the mean.
            clipped = (offset + slope * means).clip(y.min(), y.max())
            offset += aim - np.average(clipped, weights=shares)
        return slope, np.atleast_1d(offset * scale)

    def apply(self, target: Task, means: Floats) -> Floats:
        line = self.offsets + self.slopes * means
        return line if self.bounds is None else line.clip(*self.bounds)

    def derivatives(self, target: Task, means: Floats) -> Floats:
        return self.slopes * (self.apply(target, means) == self.offsets + self.slopes * means)

    def share_out(self, target: Task, parts: Floats, means: Floats, base: Floats) -> Floats:
        gaps, slopes = means - base, self.derivatives(target, means)
        is_clipped = (slopes == 0) | (self.derivatives(target, base[None]) == 0)
        increases = self.apply(target, means) - self.apply(target, base[None])
        secants = increases / np.where(gaps == 0, 1, gaps)
        return parts * np.where(is_clipped, secants, slopes)[:, None]


class SoftmaxCalibration(Calibration):
    """The softmax of offset + slope × log(mean): temperature scaling with a bias by class."""

    @classmethod
    def fit_output(
        cls, target: Task, means: Floats, noise: Floats, y: Floats, shares: Floats, doubt: float
    ) -> tuple[float, Floats]:
        logs = cls.logits(_without_noise(means, noise, shares))
        return _fit_softmax(logs, y.astype(np.intp), shares, doubt)

    def apply(self, target: Task, means: Floats) -> Floats:
        mapped = np.empty_like(means)
        for slope, (start, stop) in zip(self.slopes, pairwise(target.slot_bounds), strict=True):
            logits = slope * self.logits(means[:, start:stop]) + self.offsets[start:stop]
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            mapped[:, start:stop] = odds / odds.sum(axis=1, keepdims=True)
        return mapped

    def derivatives(self, target: Task, means: Floats) -> Floats:
        """A class's mean vote rises at the expense of the others'."""
        sizes, mapped = np.diff(target.slot_bounds), self.apply(target, means)
        own = means + TRACE / sizes.repeat(sizes)
        rest = np.maximum(1 + TRACE - own, TRACE / 2)
        return self.slopes.repeat(sizes) * mapped * (1 - mapped) * (1 / own + 1 / rest)

    def share_out(self, target: Task, parts: Floats, means: Floats, base: Floats) -> Floats:
        """For a softmax, that is the logarithmic mean Divisia index (Ang, 2005)."""
        mapped, mapped_base = self.apply(target, means), self.apply(target, base[None])
        sizes, starts = np.diff(target.slot_bounds), target.slot_bounds[:-1]
        per_vote = self.slopes.repeat(sizes) / self._secants(means, base, sizes)
        logits, weights = parts * per_vote[:, None], log_mean(mapped, mapped_base)[:, None]
        totals, sums = (np.add.reduceat(it, starts, axis=2) for it in (weights, weights * logits))
        return weights * (logits - (sums / totals).repeat(sizes, axis=2))

    @staticmethod
    def logits(means: Floats) -> Floats:
        """Return the logits of the (n_rows, n_classes) mean votes of one output."""
        return np.log(means + TRACE / means.shape[1])

    @staticmethod
    def _secants(means: Floats, base: Floats, sizes: Ints) -> Floats:
        """Return the rise in the mean vote for a unit of `logits`, between `base` and `means`."""
        trace = TRACE / sizes.repeat(sizes)
        return log_mean(means + trace, base + trace)

    def margins(self, target: Task, means: Floats, spreads: Floats) -> Margins:
        """Return scores whose errors are still normal, their SDs, and the threshold on their scale.

        Without a threshold, the class of the highest score is predicted.
        """
        if target.threshold is not None:
            return means, spreads, self.mean_at(target.threshold, target.positive)
        sizes = np.diff(target.slot_bounds)
        factors = np.exp(self.offsets / self.slopes.repeat(sizes))
        return (means + TRACE / sizes.repeat(sizes)) * factors, spreads * factors, None

    def mean_at(self, probability: float, slot: int) -> float:
        """Of two classes: return the mean vote for `slot` that is mapped to this probability."""
        with np.errstate(divide="ignore", over="ignore"):
            logit = np.log(probability) - np.log1p(-probability)
            logit = (logit - self.offsets[slot] + self.offsets[1 - slot]) / self.slopes[0]
            return float((1 + TRACE) / (1 + np.exp(-logit)) - TRACE / 2)


class LogitCalibration(SoftmaxCalibration):
    """The softmax of offset + slope × mean, for votes that are logits already.

    It has one output.
    """

    @staticmethod
    def logits(means: Floats) -> Floats:
        return means

    @staticmethod
    def _secants(means: Floats, base: Floats, sizes: Ints) -> Floats:
        return np.ones_like(means)

    def derivatives(self, target: Task, means: Floats) -> Floats:
        mapped = self.apply(target, means)
        return self.slopes * mapped * (1 - mapped)

    def output_spreads(self, target: Task, means: Floats, spreads: Floats) -> Floats:
        """A class's logit is taken to rise as the others' fall, which for two classes is exact."""
        mapped = self.apply(target, means)
        of_others = (mapped * spreads).sum(axis=1, keepdims=True) - mapped * spreads
        return self.slopes * mapped * ((1 - mapped) * spreads + of_others)

    def margins(self, target: Task, means: Floats, spreads: Floats) -> Margins:
        scores = self.offsets + self.slopes * means
        if target.threshold is not None:
            threshold = np.clip(target.threshold, 1e-300, 1 - 1e-16)
            scores[:, target.positive] -= np.log(threshold) - np.log1p(-threshold)
        return scores, self.slopes * spreads, None


class PowerCalibration(Calibration):
    """exp(offset + slope × log(mean)), within the bounds. It has one output, and is positive."""

    @classmethod
    def identity(cls, target: Task, y: Floats) -> Self:
        least = _LEAST_OF_MEAN * min(y.mean(), y[y > 0].min(initial=np.inf)) or 1e-300
        return replace(super().identity(target, y), bounds=np.array([[least], [y.max() or least]]))

    @classmethod
    def fit_output(
        cls, target: Task, means: Floats, noise: Floats, y: Floats, shares: Floats, doubt: float
    ) -> tuple[float, Floats]:
        """Minimise the deviance, and then flatten the slope as far as chance could explain it."""
        if not (aim := (shares * y).sum()):
            return 1.0, np.zeros(1)
        plain = cls.identity(target, y)
        logs, noise = plain.logs(means), noise * plain.log_derivatives(means)
        slope, error = fit_log_slope(
            _without_noise(logs, noise, shares)[:, 0], y / aim, shares, target.power
        )
        slope = max(slope * slope**2 / (slope**2 + error**2 + 1e-300), _FLATTEST)
        top = logs.max()
        level = np.log((shares * np.exp(slope * (logs[:, 0] - top))).sum()) + slope * top
        return slope, np.atleast_1d(np.log(aim) - level)

    def logs(self, means: Floats) -> Floats:
        assert self.bounds is not None
        return np.log(np.maximum(means, self.bounds[0]))

    def log_derivatives(self, means: Floats) -> Floats:
        return np.exp(-self.logs(means))

    def apply(self, target: Task, means: Floats) -> Floats:
        assert self.bounds is not None
        return np.exp((self.offsets + self.slopes * self.logs(means)).clip(*np.log(self.bounds)))

    def derivatives(self, target: Task, means: Floats) -> Floats:
        return self.slopes * self.apply(target, means) * self.log_derivatives(means)

    def share_out(self, target: Task, parts: Floats, means: Floats, base: Floats) -> Floats:
        increases, gaps = self.apply(target, means) - self.apply(target, base[None]), means - base
        is_close = np.abs(self.logs(means) - self.logs(base[None])) < 1e-7
        secants = increases / np.where(is_close, 1, gaps)
        return parts * np.where(is_close, self.derivatives(target, means), secants)[:, None]

    def with_mean(self, target: Task, means: Floats, weights: Floats, aim: float) -> Self:
        """Return the map with the offset at which these rows' outputs average `aim`."""
        found = self
        for _ in range(_CLIPPING_ROUNDS if aim else 0):
            mean = np.average(found.apply(target, means), 0, weights)
            found = replace(found, offsets=found.offsets + np.log(aim / mean))
        return found


class ExponentialCalibration(PowerCalibration):
    """exp(offset + slope × mean), for votes that are logarithms already."""

    def logs(self, means: Floats) -> Floats:
        return means

    def log_derivatives(self, means: Floats) -> Floats:
        return np.ones_like(means)


# For plain trees, and for boosted members, which vote on the scale of the link.
_BY_LINK: dict[str, tuple[type[Calibration], type[Calibration]]] = {
    "identity": (LinearCalibration, LinearCalibration),
    "softmax": (SoftmaxCalibration, LogitCalibration),
    "log": (PowerCalibration, ExponentialCalibration),
}

CALIBRATIONS = tuple(dict.fromkeys(kind for pair in _BY_LINK.values() for kind in pair))


def calibration_type(target: Task, boosted: bool = False) -> type[Calibration]:
    return _BY_LINK[target.link][boosted]


def fit_log_slope(logs: Floats, y: Floats, shares: Floats, power: float) -> tuple[float, float]:
    """Return the slope on `logs` that gives the least deviance, and its standard error.

    It is a log-linear model, fitted by Newton's method. The mean of `y` is 1.
    """
    x, slope, offset, error = logs - (shares * logs).sum(), 1.0, 0.0, np.inf
    for _ in range(_NEWTON_ROUNDS):
        means = np.exp(np.clip(offset + slope * x, -30, 30))
        factors = shares * means ** (1 - power)
        errors = factors * (y - means)
        curvatures = factors * ((2 - power) * means + (power - 1) * y)
        centre = (curvatures * x).sum() / curvatures.sum()
        information = (curvatures * np.square(x - centre)).sum() + 1e-100
        error = np.sqrt(np.square(errors * (x - centre)).sum()) / information
        step = np.clip((errors * (x - centre)).sum() / information, -1, 1)
        step = np.clip(slope + step, _FLATTEST, _STEEPEST) - slope
        offset += np.clip(errors.sum() / curvatures.sum(), -1, 1) - step * centre
        slope += step
        if abs(step) < 1e-3:
            break
    return float(slope), float(error)


def _without_noise(means: Floats, noise: Floats, shares: Floats) -> Floats:
    """Return what the whole forest would say, by shrinking each row as far as it is noise."""
    centre, variances = np.average(means, 0, shares), np.square(noise).sum(axis=1)
    seen = np.average(np.square(means - centre).sum(axis=1), weights=shares)
    signal = max(seen - np.average(variances, weights=shares), _LEAST_SIGNAL * seen, 1e-300)
    return centre + (means - centre) * (signal / (signal + variances))[:, None]


def _fit_softmax(
    means: Floats, labels: np.ndarray, shares: Floats, doubt: float
) -> tuple[float, Floats]:
    """Minimise the log loss, with a penalty for leaving the identity."""
    from scipy.optimize import minimize

    logs = np.ascontiguousarray(means.T)  # NumPy sums long rows far faster.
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


def log_mean(a: Floats, b: Floats) -> Floats:
    """Return (a − b) / (log a − log b), or a where they are equal."""
    a, b = np.maximum(a, 1e-300), np.maximum(b, 1e-300)
    logs = np.log(a) - np.log(b)
    is_close = np.abs(logs) < 1e-6
    return np.where(is_close, (a + b) / 2, (a - b) / np.where(is_close, 1, logs))
