"""Targets that are a time and whether an event ended it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.kernels.arrays import Floats

_EVENT_NAMES = {"event", "status"}
_TIME_NAMES = {"time", "duration"}
_FORMS = (
    "y must be a structured array or a frame of two columns: whether the event was seen (True or "
    "False), and the time"
)


@dataclass(frozen=True)
class SurvivalTarget(Target):
    """The one slot is a risk. An encoded target is twice the time's rank, plus 1 for an event."""

    times: Floats = field(default_factory=lambda: np.empty(0))  # distinct and ascending

    def restore(self, y: Floats) -> NDArray[Any]:
        codes = y[0].astype(np.int64)
        outcomes = np.empty(len(codes), [("event", bool), ("time", np.float64)])
        outcomes["event"], outcomes["time"] = codes & 1, self.times[codes >> 1]
        return outcomes

    def _check_loaded(self) -> None:
        times = self.times
        if not (type(times) is np.ndarray and times.ndim == 1 and (np.diff(times) > 0).all()):
            raise ValueError("the times are not in order")


def read_survival_examples(
    X: Any, y: Any, sample_weight: Any = None, *, schema: Schema | None = None
) -> Examples:
    target, codes = encode_survival(y)
    read = read_examples(X, codes, sample_weight, classifying=False, schema=schema)
    return replace(read, target=target)


def encode_survival(y: Any) -> tuple[SurvivalTarget, Floats]:
    event, time = _event_and_time(_as_frame(y))
    times, ranks = np.unique(_read_times(time), return_inverse=True)
    target = SurvivalTarget(1, None, str(time.name), times)
    return target, 2.0 * ranks + _read_events(event)


def _as_frame(y: Any) -> pd.DataFrame:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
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
