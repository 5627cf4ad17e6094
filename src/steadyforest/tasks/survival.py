"""Survival as a target: times, events of one or several causes, and late entry."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.text import listed, shown
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.tasks.event_times import FollowUp, concordance, ratio
from steadyforest.tasks.targets import require_target

ENTRY = "entry"
_EVENT_NAMES = {"event", "status"}
_TIME_NAMES = {"time", "duration"}
_FORMS = (
    "y must be a structured array or a frame with the event (True or False, or 0 for censored and "
    "1, 2, ... for causes), the time and, if rows entered late, a column named 'entry'"
)
_FEWEST_EVENTS, _MOST_CAUSES = 5, 10


@dataclass(frozen=True)
class Survival(Task):
    """Censored times to an event. The one slot is the risk of the first cause.

    The first row of `y` is twice the rank of the time, plus 1 for an event of the first cause. With
    competing risks or late entry there are two more: the cause's number, and the entry.
    """

    times: Floats = field(default_factory=lambda: np.empty(0))  # distinct and ascending
    causes: tuple[Any, ...] = (1,)
    entry: str | None = None  # the name of that column

    task = "survival"
    criteria = ("log_rank",)
    score_name = loss_name = "concordance"
    scored_in_pairs = True

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Task, Floats]:
        event, time, entry = _columns_of(given)
        if len(time) != n_rows:
            raise ValueError(f"The target y has {len(time)} rows, but X has {n_rows} rows.")
        exits, (numbers, causes) = _read_times(time), _read_events(event)
        times, ranks = np.unique(exits, return_inverse=True)
        y, entries = [2.0 * ranks + (numbers == 1)], np.full(n_rows, -1.0)
        if entry is not None:
            entries = _read_times(entry)
            _refuse_rows(entry, entries > exits, f"No row can enter after its {time.name!r}")
        if entry is not None or len(causes) > 1:
            y += [numbers, entries]
        named = None if entry is None else str(entry.attrs.get(ENTRY, entry.name))
        return cls(1, None, str(time.name), times, causes, named), np.array(y, np.float64)

    def restore(self, y: Floats) -> NDArray[Any]:
        rows, plain = self.unpack(y), self.causes == (1,)
        labels = np.array([False, True]) if plain else np.array([0, *self.causes], object)
        parts = {"event": labels[rows.cause], "time": rows.exit}
        parts |= {ENTRY: rows.entry} if self.entry else {}
        outcomes = np.empty(y.shape[1], [(name, part.dtype) for name, part in parts.items()])
        for name, part in parts.items():
            outcomes[name] = part
        return outcomes

    def unpack(self, y: Floats, weights: Floats | None = None) -> FollowUp:
        """Return the follow-up of rows that this task encoded."""
        codes = y[0].astype(np.int64)
        cause = y[1].astype(np.int64) if len(y) > 1 else codes & 1
        entry = y[2] if self.entry else np.full(len(codes), -np.inf)
        weights = np.ones(len(codes)) if weights is None else weights
        return FollowUp(entry, self.times[codes >> 1], cause, weights)

    def follow_up(self, truth: Any, weights: Floats | None = None) -> FollowUp:
        """Return the follow-up of any rows. A cause that this task lacks is one more."""
        events, n_rows = truth["event"], len(truth)
        cause = np.where(events == 0, 0, len(self.causes) + 1)
        for number, label in enumerate(self.causes, 1):
            cause[events == label] = number
        entry = truth[ENTRY] if ENTRY in truth.dtype.names else np.full(n_rows, -np.inf)
        weights = np.ones(n_rows) if weights is None else np.asarray(weights, np.float64)
        return FollowUp(entry, truth["time"], cause, weights)

    def number_of(self, cause: Any) -> int:
        """Return a cause's number, from 1. None is the first."""
        if cause is not None and cause not in self.causes:
            raise ValueError(f"cause must be one of {listed(self.causes)}, not {cause!r}.")
        return 1 if cause is None else self.causes.index(cause) + 1

    def check_labels_of(self, given: Task) -> None:
        assert isinstance(given, Survival)
        if self.entry and not given.entry:
            raise ValueError(f"The model was fitted with late entry, so y needs {ENTRY!r} too.")

    def check_causes(self, rows: FollowUp, given: Any) -> None:
        """Refuse rows to learn from that have too few events, or may be coded otherwise."""
        counts = np.bincount(rows.cause, rows.weights > 0, len(self.causes) + 1).astype(int)
        if not counts[1:].any():
            raise ValueError(
                "Every row is censored, so there is nothing to learn. The event must be True or 1 "
                "where it was seen."
            )
        if len(self.causes) == 1:
            return
        if not counts[0] and not isinstance(_columns_of(given)[0].dtype, pd.CategoricalDtype):
            raise ValueError(
                f"The event holds {listed(self.causes)}, and no 0. Code the censored rows as 0. If "
                "no row is censored, give the event as a Categorical with 0 among its categories."
            )
        if counts[1:].min() < _FEWEST_EVENTS:
            raise ValueError(
                f"The cause {shown(self.causes[counts[1:].argmin()])} has {counts[1:].min()} "
                f"event(s), and its risk takes at least {_FEWEST_EVENTS}. Merge it with another."
            )

    def for_splits(self, y: Floats, weights: Floats | None) -> Floats:
        """Return each cause's log-rank scores, scaled so that a rare cause has an equal say."""
        rows = self.unpack(y, weights).from_start()
        observed, expected = rows.observed_and_expected(len(self.causes))
        return ratio(observed - expected, np.sqrt(observed @ rows.weights)[:, None])

    def decide(self, outputs: Floats) -> NDArray[Any]:
        return outputs[:, 0]

    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        return concordance(self.follow_up(truth, weights), outputs[:, 0])

    def perfect_outputs(self, y: Floats) -> Floats:
        return -y[:1].T

    def output_names(self) -> list[Any]:
        return ["risk"]

    @property
    def subject(self) -> str:
        return "survival"

    def summary(self, truth: Any) -> str:
        censored, *events = np.bincount(self.follow_up(truth).cause, None, len(self.causes) + 1)
        said = [f"{n:,} of cause {shown(it)}" for it, n in zip(self.causes, events, strict=False)]
        each = f" ({', '.join(said)})" * (len(said) > 1)
        return f"{sum(events):,} events{each}, {censored:,} censored"


def holds_outcomes(y: Any) -> bool:
    """Tell whether `y` is meant as events and times, and not as two outputs."""
    try:
        _columns_of(y)
    except ValueError:
        return isinstance(y, np.ndarray) and y.dtype.names is not None
    return True


def _columns_of(y: Any) -> tuple[pd.Series, pd.Series, pd.Series | None]:
    """Return the event, the time and the entry."""
    require_target(y)
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if isinstance(y, np.ndarray) and y.dtype.names and y.ndim == 1:
        y = pd.DataFrame(y)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 2:
        return *_event_and_time(y), None
    names = [str(name).lower() for name in y] if isinstance(y, pd.DataFrame) else []
    if len(names) != 3 or names.count(ENTRY) != 1:
        raise ValueError(f"{_FORMS}, such as pd.DataFrame({{'event': ..., 'time': ...}}).")
    entry = y.columns[names.index(ENTRY)]
    return *_event_and_time(y.drop(columns=entry)), y[entry]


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


def _read_events(column: pd.Series) -> tuple[Ints, tuple[Any, ...]]:
    """Return each row's cause as a number from 1, or 0 if it is censored; and the causes."""
    _refuse_rows(column, column.isna().to_numpy(), "Each row needs an event or none")
    if not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind == "O":
        column = column.astype(object).mask(column.astype(str).str.lower() == "censored", 0)
    is_listed, values = isinstance(column.dtype, pd.CategoricalDtype), column.astype(object)
    seen = (
        column.cat.categories.tolist() if is_listed else sorted(column.unique().tolist(), key=str)
    )
    are_codes = all(not isinstance(it, str) and it >= 0 and it % 1 == 0 for it in seen)
    are_named = 0 in seen and all(isinstance(it, str) or it in range(100) for it in seen)
    if not (are_codes or are_named) or len(seen) > _MOST_CAUSES + 1:
        raise ValueError(
            f"The event {column.name!r} must be False or 0 where the row is censored, and else "
            f"True or the number of one of up to {_MOST_CAUSES} causes, but holds {listed(seen)}. "
            "Recode the censored rows as 0. Every other value is then a cause."
        )
    causes = [it if isinstance(it, str) else int(it) for it in seen if it != 0] or [1]
    causes = causes if is_listed else sorted(causes, key=lambda it: (isinstance(it, str), it))
    numbers = sum(k * (values == cause).to_numpy() for k, cause in enumerate(causes, 1))
    return np.asarray(numbers, np.int64), tuple(causes)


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
