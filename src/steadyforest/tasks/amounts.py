"""Counts and amounts of money: targets that cannot be negative, and whose loss is a deviance.

The deviances are Tweedie's family (Jørgensen, 1987), in which the variance is the mean to some
*power*: 1 for Poisson counts, 2 for Gamma amounts, and between those for amounts with many zeros.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.tasks.regression import Regression

USUAL_POWER = 1.5
DEVIANCES = ("poisson", "tweedie", "gamma")
_MANY_ZEROS, _LARGE_SKEW = 0.25, 1.5
_LARGEST_USUAL_COUNT = 20  # Whole numbers whose median is above it are money.


@dataclass(frozen=True)
class Amounts(Regression):
    """One output, which is predicted by a positive number."""

    score_name, loss_name = "deviance_explained", "mean_deviance"
    link, output_range = "log", (0, np.inf)

    @property
    def plain_score_name(self) -> str:
        return Regression.score_name

    @property
    def criterion(self) -> str:
        return {1: "poisson", 2: "gamma"}.get(self.power, "tweedie")  # type: ignore[call-overload]

    def check_values(self, y: Floats, given: Any) -> None:
        from steadyforest.data.exposure import refuse_rows

        said = f"The {self.criterion.capitalize()} deviance needs a target"
        way_out = "Correct those rows, or use the criterion 'squared_error'."
        refuse_rows(y[0] < 0, given, f"{said} of 0 or more", way_out)
        if self.power == 2:
            way_out = "Leave out the zeros, or use the criterion 'tweedie'."
            refuse_rows(y[0] == 0, given, f"{said} above 0", way_out)

    def information(self, y: Floats) -> float:
        return 1 / max(dispersion_of(y[0]), 1)

    def losses(self, y: Floats, outputs: Floats) -> Floats:
        return deviances(y[0], outputs[:, 0], self.power)

    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        guesses = np.full(outputs.shape, np.average(truth, weights=weights))
        left, total = (self.error(truth, it, weights) for it in (outputs, guesses))
        return 1 - left / total if total else float(left == 0)

    def error(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        return float(np.average(self.losses(truth[None], outputs), weights=weights))

    def noise_reference(self, truth: Any, outputs: Floats, weights: Floats | None) -> Floats:
        return outputs

    def winsorized(self, y: Floats) -> Floats:
        return np.sqrt(y)


def deviances(y: Floats, means: Floats, power: float) -> Floats:
    """Return each row's deviance. The arrays are broadcast, and a mean of 0 counts as tiny."""
    means = np.maximum(means, 1e-150)
    ratios = y / means
    if power in (1, 2):
        logs = np.log(np.where(ratios > 0, ratios, 1))
        halves = y * logs - y + means if power == 1 else ratios - logs - 1
    else:
        rest = 2 - power
        halves = ratios**rest / ((1 - power) * rest) - ratios / (1 - power) + 1 / rest
        halves *= means**rest
    return 2 * np.maximum(halves, 0)


def dispersion_of(y: Floats, weights: Floats | None = None) -> float:
    """Return the variance over the squared mean. A mean of so many rows is about 100% off."""
    mean = np.average(y, weights=weights)
    if not mean:
        return 1.0
    counts = 1 if weights is None else weights / weights[weights > 0].mean()
    return float(np.average(np.square(y / mean - 1) * counts, weights=weights))


def skew_of(y: Floats) -> float:
    gaps = y / np.abs(y).max() - (y / np.abs(y).max()).mean()
    return float((gaps**3).mean() / max(np.square(gaps).mean(), 1e-100) ** 1.5)


def criterion_by_shape(y: Floats, has_exposure: bool) -> str:
    """Choose a deviance for a target with exposure, or with many zeros and a long tail."""
    if not np.ptp(y) or y.max() <= 0:
        return "squared_error"
    zeros, are_whole = np.mean(y == 0), not (y % 1).any()
    if not has_exposure:
        is_yes_or_no = not np.ptp(y[y != 0])
        if y.min() < 0 or zeros < _MANY_ZEROS or is_yes_or_no or skew_of(y) < _LARGE_SKEW:
            return "squared_error"
    if not zeros:
        return "poisson" if are_whole else "gamma"
    return "poisson" if are_whole and np.median(y[y > 0]) <= _LARGEST_USUAL_COUNT else "tweedie"


def suits_gamma(y: Floats) -> bool:
    """Tell whether values are positive, with so long a tail that errors are better relative."""
    return bool(y.min() > 0 and np.ptp(y) and skew_of(y) > _LARGE_SKEW and dispersion_of(y) > 1)


def amounts_for(target: Task, criterion: str, tweedie_power: float) -> Task:
    """Return the task of numbers that has this criterion as its loss."""
    if criterion not in DEVIANCES or (criterion == "poisson" and target.n_outputs > 1):
        return target
    if target.n_outputs > 1:
        raise ValueError(f"criterion={criterion!r} takes one target. Fit a model for each.")
    power = {"poisson": 1.0, "gamma": 2.0}.get(criterion, tweedie_power)
    return Amounts(1, None, target.name, exposure=target.exposure, power=power)


def with_loss_of(earlier: Task, target: Task) -> Task:
    """Return today's task with the loss of an earlier model's."""
    if not isinstance(earlier, Amounts):
        return target
    return amounts_for(target, earlier.criterion, earlier.power)
