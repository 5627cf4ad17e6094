"""The Brier score of survival curves, with censored rows allowed for (Graf et al., 1999)."""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats

_SPAN, _N_TIMES = (0.1, 0.9), 100


def usual_times(outcomes: Any) -> Floats:
    """Return even steps over the middle 80% of the times. Beyond, few rows are left to judge."""
    time = outcomes["time"]
    first, last = np.quantile(time, _SPAN)
    last = min(last, time[time < time.max()].max(initial=0))  # Many rows may end with the study.
    first = min(first, last)
    return np.unique(np.linspace(first, last, _N_TIMES))


def integrated_brier_score(outcomes: Any, curves: Floats, times: Floats, weights: Floats) -> float:
    """Average the score over the span of `times`, which ascend. Of one time, return its score.

    `curves` is rows by times. A row whose state is known stands for those that were censored
    before then, as far as the Kaplan-Meier curve of censoring says.
    """
    time, event = outcomes["time"], outcomes["event"]
    distinct, ranks = np.unique(time, return_inverse=True)
    ending, censored = np.bincount(ranks, weights), np.bincount(ranks, weights * ~event)
    # An event comes just before a censoring at the same time.
    exposed = np.append(ending[:0:-1].cumsum()[::-1], 0) + censored
    followed = np.append(1, np.cumprod(1 - censored / np.where(exposed > 0, exposed, 1)))
    still_followed = followed[np.searchsorted(distinct, times, side="right")]
    if not still_followed.all():
        raise ValueError(
            f"No row was followed beyond {distinct[-1]:g}, so curves cannot be scored at "
            f"{times[-1]:g}. Give earlier times."
        )
    over = time[:, None] <= times
    scores = (weights * event / followed[ranks]) @ (np.square(curves) * over)
    scores += weights @ (np.square(1 - curves) * ~over) / still_followed
    scores /= weights.sum()
    return float(np.trapezoid(scores, times) / np.ptp(times) if len(times) > 1 else scores[0])


def kaplan_meier(outcomes: Any, times: Floats, weights: Floats) -> Floats:
    """Return the share of all rows that survive each of the times."""
    distinct, ranks = np.unique(outcomes["time"], return_inverse=True)
    at_risk = np.bincount(ranks, weights)[::-1].cumsum()[::-1]
    steps = 1 - np.bincount(ranks, weights * outcomes["event"]) / at_risk
    return np.append(1, steps.cumprod())[distinct.searchsorted(times, "right")]
