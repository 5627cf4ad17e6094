"""Survival as a target: times and events, Harrell's concordance, and the Brier score of curves."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.proximities import count_concordant
from steadyforest.tasks.targets import require_target

_EVENT_NAMES = {"event", "status"}
_TIME_NAMES = {"time", "duration"}
COMPETING_RISKS = (
    "If one of the other values is an event that rules this one out, it is a competing risk: it "
    "counts as censoring, and 1 − S(t) then overstates the share who have the event."
)
_FORMS = (
    "y must be a structured array or a frame of two columns: whether the event was seen (True or "
    "False), and the time"
)
_SPAN, _N_TIMES = (0.1, 0.9), 100


class Outcome(NamedTuple):
    """A survival target. It is packed into one number for each row, so that `y` stays a matrix.

    The packed numbers sort by time. Kernels unpack them with `time_rank_of` and `event_of`.
    """

    time_rank: Ints  # among the distinct times
    event: NDArray[np.bool_]  # False if the row is censored

    def pack(self) -> Floats:
        return 2.0 * self.time_rank + self.event

    @classmethod
    def unpack(cls, packed: Floats) -> "Outcome":
        codes = packed.astype(np.int64)
        return cls(codes >> 1, codes & 1 == 1)


@dataclass(frozen=True)
class Survival(Task):
    """Censored times to an event. The one slot is a risk, and `y` is a packed `Outcome`."""

    times: Floats = field(default_factory=lambda: np.empty(0))  # distinct and ascending

    task = "survival"
    criteria = ("log_rank",)
    score_name = loss_name = "concordance"
    scored_in_pairs = True

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Task, Floats]:
        event, time = _event_and_time(_as_frame(given))
        if len(time) != n_rows:
            raise ValueError(f"The target y has {len(time)} rows, but X has {n_rows} rows.")
        times, ranks = np.unique(_read_times(time), return_inverse=True)
        return cls(1, None, str(time.name), times), Outcome(ranks, _read_events(event)).pack()[None]

    def restore(self, y: Floats) -> NDArray[Any]:
        outcome = Outcome.unpack(y[0])
        outcomes = np.empty(y.shape[1], [("event", bool), ("time", np.float64)])
        outcomes["event"], outcomes["time"] = outcome.event, self.times[outcome.time_rank]
        return outcomes

    def decide(self, outputs: Floats) -> NDArray[Any]:
        return outputs[:, 0]

    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        ranks = np.unique(truth["time"], return_inverse=True)[1]
        return concordance(Outcome(ranks, truth["event"]).pack(), outputs[:, 0], weights)

    def perfect_outputs(self, y: Floats) -> Floats:
        return -y.T

    def output_names(self) -> list[Any]:
        return ["risk"]

    @property
    def subject(self) -> str:
        return "survival"

    def summary(self, truth: Any) -> str:
        return f"{truth['event'].sum():,} events, {(~truth['event']).sum():,} censored"


def holds_outcomes(y: Any) -> bool:
    """Tell whether `y` is meant as events and times, and not as two outputs."""
    try:
        _event_and_time(_as_frame(y))
    except ValueError:
        return isinstance(y, np.ndarray) and y.dtype.names is not None
    return True


def _as_frame(y: Any) -> pd.DataFrame:
    require_target(y)
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if isinstance(y, np.ndarray) and y.dtype.names and y.ndim == 1:
        y = pd.DataFrame(y)
    if not isinstance(y, pd.DataFrame) or y.shape[1] != 2:
        raise ValueError(f"{_FORMS}, such as pd.DataFrame({{'event': ..., 'time': ...}}).")
    return y


def _event_and_time(frame: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Tell the columns apart by type, or else by name. Their order says nothing."""
    a, b = frame.iloc[:, 0], frame.iloc[:, 1]
    for event, time in (a, b), (b, a):
        if _is_boolean(event) and not _is_boolean(time):
            return event, time
    says_event = [str(column.name).lower() in _EVENT_NAMES for column in (a, b)]
    says_time = [str(column.name).lower() in _TIME_NAMES for column in (a, b)]
    a_is_event, b_is_event = says_event[0] or says_time[1], says_event[1] or says_time[0]
    if a_is_event == b_is_event:
        raise ValueError(
            f"Which of {a.name!r} and {b.name!r} is the event? Name the columns 'event' and "
            "'time', or give the event as True and False."
        )
    return (a, b) if a_is_event else (b, a)


def _is_boolean(column: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(column) == "boolean")


def _read_events(column: pd.Series) -> NDArray[np.bool_]:
    _refuse_rows(column, column.isna().to_numpy(), "Each row needs an event or none")
    seen = column.unique().tolist()
    if not set(seen) <= {0, 1}:
        raise ValueError(
            f"The event {column.name!r} must be True or 1 where it was seen, and False or 0 where "
            f"the row is censored, but holds {', '.join(sorted(map(repr, seen))[:6])}. Say which "
            f"of these is the event, as in y[{column.name!r}] == {max(seen, key=str)!r}."
            + f" {COMPETING_RISKS}"
            * (len(seen) > 2)
        )
    return np.asarray(column == 1, dtype=bool)


def _read_times(column: pd.Series) -> Floats:
    if pd.api.types.infer_dtype(column) not in ("integer", "floating", "mixed-integer-float"):
        raise ValueError(
            f"The time {column.name!r} must hold numbers, such as days since the start, but holds "
            f"{column.dtype}. Convert it."
        )
    times = column.to_numpy(np.float64, na_value=np.nan)
    _refuse_rows(column, ~(np.isfinite(times) & (times >= 0)), "Times must be finite and 0 or more")
    return times


def _refuse_rows(column: pd.Series, faulty: NDArray[np.bool_], rule: str) -> None:
    if faulty.any():
        first = faulty.argmax()
        raise ValueError(
            f"{rule}, but {column.name!r} has {column.iloc[first]} at index {first} "
            f"({faulty.sum()} in all). Correct or drop those rows."
        )


def concordance(y: Floats, risks: Floats, weights: Floats | None = None) -> float:
    """Return the share of comparable pairs in which the row of higher risk fails first.

    `y` is encoded as by `Survival`. Two rows are comparable if one had its event while the
    other was still at risk, and not at the same time. A pair weighs the product of its rows'
    weights, and counts half if their risks tie. With no comparable pair the result is NaN.
    """
    codes = y.astype(np.int64)
    order = np.argsort(-(codes ^ 1), kind="stable")
    distinct, ranks = np.unique(risks, return_inverse=True)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, np.float64)
    concordant, comparable = count_concordant(
        codes[order], ranks[order], weights[order], np.zeros(len(distinct) + 1)
    )
    return concordant / comparable if comparable else np.nan


def usual_times(outcomes: Any) -> Floats:
    """Return even steps over the middle 80% of the times. Beyond, few rows are left to score."""
    time = outcomes["time"]
    first, last = np.quantile(time, _SPAN)
    last = min(last, time[time < time.max()].max(initial=0))  # Many rows may end with the study.
    first = min(first, last)
    return np.unique(np.linspace(first, last, _N_TIMES))


def integrated_brier_score(outcomes: Any, curves: Floats, times: Floats, weights: Floats) -> float:
    """Average the score over the span of `times`, which ascend. Of one time, return its score.

    `curves` is (n_rows, n_times). A row whose state is known stands for those that were censored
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
