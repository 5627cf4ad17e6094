"""Cutting rows into periods of time, and what simple rules would forecast for each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.checks import number, whole
from steadyforest._utils.text import listed, shown
from steadyforest.data.exposure import name_of, refuse_rows
from steadyforest.kernels.arrays import Floats, Ints

_FEWEST_ROWS, _FEWEST_TIMES = 10, 2  # to fit on
_DAY = pd.Timedelta(days=1)


class Period(NamedTuple):
    past: Ints  # the rows to fit on
    rows: Ints  # those to score


def read_times(X: Any, time: Any, n_rows: int) -> pd.Series:
    """Return each row's date or number, from a column's name or from the times themselves."""
    if time is None:
        dates = [name for name, own in getattr(X, "dtypes", {}).items() if own.kind == "M"]
        if len(dates) != 1:
            found = f"the dates {listed(dates)}" if dates else "no dates"
            raise ValueError(f"The table has {found}. Name its column of time (time=, --time).")
        time = dates[0]
    if not np.ndim(time):
        if time not in getattr(X, "columns", ()):
            raise ValueError(
                f"X has no column {shown(time)}. Name one, or give the times themselves."
            )
        time = X[time]
    if np.shape(time) != (n_rows,):
        raise ValueError(f"time has shape {np.shape(time)}, but X has {n_rows} rows.")
    times = time if isinstance(time, pd.Series) else pd.Series(time)
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.to_timestamp()
    way_out = "Correct or drop those rows."
    refuse_rows(times.isna().to_numpy(), times, "A backtest needs each row's time", way_out, "time")
    if times.dtype.kind not in "iufM":
        dates = pd.to_datetime(times.astype(str), format="ISO8601", errors="coerce")
        rule = "Times must be numbers, dates, or text such as 2024-06-30"
        refuse_rows(dates.isna().to_numpy(), times, rule, "Convert them to dates.", "time")
        times = dates
    return times.reset_index(drop=True)


def periods_in(times: pd.Series, n_splits: int, gap: Any) -> Iterator[Period]:
    """Cut the later half of the distinct times into periods. Rows of one time stay together."""
    ranks, distinct = pd.factorize(times, sort=True)
    name, n_times = shown(name_of(times, "time")), len(distinct)
    if whole("n_splits", n_splits, 1) > n_times - _FEWEST_TIMES:
        raise ValueError(
            f"{n_splits} periods take at least {n_splits + _FEWEST_TIMES} different times, but "
            f"{name} has {n_times}. Ask for fewer."
        )
    size, gap = max(n_times // (2 * n_splits), 1), _read_gap(gap, times)
    for start in range(n_times - n_splits * size, n_times, size):
        past = np.flatnonzero(times < distinct[start] - gap)
        if len(past) < _FEWEST_ROWS:
            raise ValueError(
                f"Only {len(past)} rows come before the period of {name} from {distinct[start]}. "
                "Use fewer periods, a shorter gap, or more rows."
            )
        yield Period(past, np.flatnonzero((start <= ranks) & (ranks < start + size)))


def _read_gap(gap: Any, times: pd.Series) -> Any:
    if times.dtype.kind != "M":
        return number("gap", gap, 0)
    try:
        span = gap * _DAY if isinstance(gap, int | float | np.number) else pd.Timedelta(gap)
    except ValueError:
        span = pd.NaT
    if not span >= pd.Timedelta(0):
        raise ValueError(f"gap must be a number of days or a span such as '12h', not {gap!r}.")
    return span


def seasons_of(times: pd.Series, season: int | None) -> tuple[Ints, str] | None:
    """Return each row's place in the cycle that suits the times' spacing, and that cycle's name."""
    distinct = pd.Series(times.unique()).sort_values()
    step = distinct.diff().median()
    if season is not None:
        steps = ((times - distinct.iloc[0]) / step).round().to_numpy(np.int64)
        return steps % whole("season", season, 2), f"place in a cycle of {season}"
    if times.dtype.kind != "M" or step > 100 * _DAY:
        return None
    parts = times.dt
    if step < 0.8 * _DAY:
        return (24 * parts.day_of_week + parts.hour).to_numpy(np.int64), "hour of the week"
    if step < 6 * _DAY:
        return parts.day_of_week.to_numpy(np.int64), "weekday"
    return parts.month.to_numpy(np.int64), "month"


def series_of(X: Any, times: pd.Series) -> Ints:
    """Number the series, such as shops, if the table has at most one row of each at a time."""
    series = np.zeros(len(times), np.int64)
    if isinstance(X, pd.DataFrame) and times.duplicated().any():
        most, moments = 2 * times.value_counts().max(), pd.factorize(times)[0]
        columns = (pd.factorize(c)[0] + 1 for _, c in X.items() if c.dtype.kind not in "fM")
        for codes in sorted(columns, key=lambda it: -it.max()):
            joint = pd.factorize(series * (codes.max() + 1) + codes)[0]
            series = joint if joint.max() < most else series
        if pd.Series(series * (moments.max() + 1) + moments).duplicated().any():
            series[:] = 0
    return series


def means_by(
    keys: Ints, past: Ints, rows: Ints, values: Floats, weights: Floats, usual: Floats
) -> Floats:
    """Return for each of `rows` the mean of the past rows with its key, or else its `usual`."""
    size, counts = keys.max() + 1, weights[past] / weights[past].max()
    totals = np.bincount(keys[past], counts, size)[keys[rows], None]
    sums = np.column_stack([np.bincount(keys[past], counts * it, size) for it in values[past].T])
    return np.where(totals > 0, sums[keys[rows]] / np.where(totals > 0, totals, 1), usual)
