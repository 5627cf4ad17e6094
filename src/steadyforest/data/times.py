"""Dates, durations and times of day, as seconds."""

from datetime import time

import numpy as np
import pandas as pd

from steadyforest.kernels.arrays import Floats


def has_zone(column: pd.Series) -> bool:
    """Whether dates name a zone. `read_table` turns such into UTC, and lists them in `attrs`."""
    if column.dtype == object:
        return any(getattr(value, "tzinfo", None) for value in column.dropna().iloc[:1])
    return isinstance(column.dtype, pd.DatetimeTZDtype) or column.name in column.attrs.get(
        "utc", ()
    )


def seconds_since_1970(column: pd.Series) -> Floats:
    """Return dates as seconds. One without a zone is taken to be in UTC."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        moments = column.to_numpy()
    else:
        try:
            moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
        except pd.errors.OutOfBoundsDatetime:  # pandas 2 counts nanoseconds, which end in 2262.
            moments = np.array([pd.Timestamp(cell).asm8 for cell in column], "datetime64[us]")
    # Whole seconds first, so that the result is the same in every unit of time.
    seconds = moments.astype("datetime64[s]")
    second = np.timedelta64(1, "s")
    return (seconds - np.datetime64(0, "s")) / second + (moments - seconds) / second


def seconds_long(column: pd.Series) -> Floats:
    """Return durations as seconds, and times of day as those since midnight."""
    if column.dtype == object and isinstance(column.dropna().iloc[0], time):
        column = column.map(lambda cell: cell.replace(tzinfo=None).isoformat(), na_action="ignore")
    return pd.to_timedelta(column).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
