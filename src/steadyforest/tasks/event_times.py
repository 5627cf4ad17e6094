"""Statistics of censored times: risk sets, the Aalen-Johansen estimate, and scores of risks."""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.proximities import count_concordant

FEWEST_AT_RISK = 10
_SPAN, _N_TIMES = (0.1, 0.9), 100


class FollowUp(NamedTuple):
    """When each row was observed, and how that ended. It is at risk at t if entry < t <= exit."""

    entry: Floats  # -inf for a row that was observed from the start
    exit: Floats
    cause: Ints  # 0 if censored, and else the cause's number, from 1
    weights: Floats

    def take(self, rows: Ints) -> "FollowUp":
        return FollowUp._make(part[rows] for part in self)

    @property
    def start(self) -> float:
        """The entry from which enough rows are at risk. Before it, one event would end a curve."""
        entries, exits = (np.sort(it[self.weights > 0]) for it in (self.entry, self.exit))
        counts = entries.searchsorted(entries, "right") - exits.searchsorted(entries, "right")
        return float(entries[(counts >= min(FEWEST_AT_RISK, counts.max() / 2)).argmax()])

    @property
    def end(self) -> float:
        """The last time at which enough rows are at risk."""
        exits = np.sort(self.exit[self.weights > 0])
        return float(exits[-max(min(FEWEST_AT_RISK, len(exits) // 10), 1)])

    def from_start(self) -> "FollowUp":
        """Return the part from `start` on. A row that is then never at risk has weight 0."""
        entry = np.maximum(self.entry, self.start)
        return self._replace(entry=entry, weights=self.weights * (entry < self.exit))

    def at_risk(self, times: Floats, just_after: bool = False) -> Floats:
        """Return the weight of the rows that are at risk at each time, or just after it."""

        def weight_from(ends: Floats) -> Floats:
            order = np.argsort(ends, kind="stable")
            tails = np.append(self.weights[order][::-1].cumsum()[::-1], 0)
            return tails[ends[order].searchsorted(times, "right" if just_after else "left")]

        return np.maximum(weight_from(self.exit) - weight_from(self.entry), 0)

    def hazards(self, n_causes: int) -> tuple[Floats, Floats]:
        """Return the distinct exits, and (n_causes, n_times) steps of the Nelson-Aalen estimate."""
        times, ranks = np.unique(self.exit, return_inverse=True)
        causes = range(1, n_causes + 1)
        events = np.array(
            [np.bincount(ranks, self.weights * (self.cause == k)) for k in causes], float
        )
        return times, ratio(events, np.maximum(self.at_risk(times), events.sum(axis=0)))

    def observed_and_expected(self, n_causes: int) -> tuple[Floats, Floats]:
        """Return (n_causes, n_rows) events, and those that the hazard of all rows would give."""
        times, steps = self.hazards(n_causes)
        totals = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
        until, since = (totals[:, times.searchsorted(t, "right")] for t in (self.exit, self.entry))
        observed = self.cause == np.arange(1, n_causes + 1)[:, None]
        counts = self.weights > 0
        return observed * counts * 1.0, (until - since) * counts

    def survival(self, times: Floats, just_before: bool = False) -> Floats:
        """Return the Kaplan-Meier estimate of the share without any event at each time."""
        steps_at, steps = self.hazards(max(self.cause.max(), 1))
        curve = np.append(1, np.maximum(1 - steps.sum(axis=0), 0).cumprod())
        return curve[steps_at.searchsorted(times, "left" if just_before else "right")]

    def weights_at(self, times: Floats) -> Floats:
        """Return (n_rows, n_times): the share of the population that each row stands for.

        A row whose state at a time is known stands also for those that were censored earlier, or
        entered later. Summed over a cause's events, these give the Aalen-Johansen estimate.
        """
        remaining, survival = self.at_risk(times, just_after=True), self.survival(times)
        if not (remaining > 0).all():
            raise ValueError(
                f"No row was under observation at {times[(remaining <= 0).argmax()]:g}, so risks "
                f"cannot be scored there. Give earlier times, up to {self.end:g}."
            )
        ended = ratio(self.survival(self.exit, just_before=True), self.at_risk(self.exit))
        is_over = self.exit[:, None] <= times
        going_on = (self.entry[:, None] <= times) * (survival / remaining)
        shares = np.where(is_over, (ended * (self.cause > 0))[:, None], going_on)
        return shares * self.weights[:, None]


def ratio(a: Floats, b: Floats) -> Floats:
    """Divide, with 0 where there is nothing to divide by."""
    return a / np.where(b > 0, b, np.inf)


def concordance(rows: FollowUp, risks: Floats) -> float:
    """Return the share of comparable pairs in which the row of higher risk has cause 1 first.

    Two rows are comparable if one had that event while the other was at risk, and not at the same
    time. A pair weighs the product of its rows' weights, and counts half if their risks tie. With
    no comparable pair the result is NaN.
    """
    ranks, weights = np.unique(risks, return_inverse=True)[1], rows.weights
    had = (rows.cause == 1) & (rows.entry < rows.exit)

    def count(times: Floats, events: np.ndarray, places: Ints) -> Floats:
        codes = 2 * np.unique(times, return_inverse=True)[1].astype(np.int64) + events
        order = np.argsort(-(codes ^ 1), kind="stable")
        places, sums = places[order], np.zeros(ranks.max(initial=0) + 2)
        return np.array(count_concordant(codes[order], ranks[places], weights[places], sums))

    pairs = count(rows.exit, had, np.arange(len(ranks)))
    if len(late := np.flatnonzero(np.isfinite(rows.entry))):
        # Take out the pairs of an event with a row that had not yet entered.
        own = np.flatnonzero(had)
        both, times = np.append(own, late), np.append(rows.exit[own], rows.entry[late])
        pairs -= count(times, np.arange(len(both)) < len(own), both)
        pairs += count(rows.exit[own], had[own], own)
    return float(pairs[0] / pairs[1]) if pairs[1] > 0 else np.nan


def usual_times(rows: FollowUp) -> Floats:
    """Return even steps over the middle 80% of the exits. Beyond, few rows are left to score."""
    time = rows.exit
    first, last = np.quantile(time, _SPAN)
    last = min(last, time[time < time.max()].max(initial=0))  # Many rows may end with the study.
    return np.unique(np.linspace(min(first, last), last, _N_TIMES))


def integrated_brier_score(rows: FollowUp, curves: Floats, times: Floats) -> float:
    """Average the score of (n_rows, n_times) survival curves over the span of ascending `times`."""
    errors = np.square(curves - (rows.exit[:, None] > times))
    scores = (rows.weights_at(times) * errors).sum(axis=0)
    return float(np.trapezoid(scores, times) / np.ptp(times) if len(times) > 1 else scores[0])
