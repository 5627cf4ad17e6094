"""Dates and durations as seconds, and numbers and dates that a frame holds as text."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from steadyforest._utils.text import shown, spells_date, text_holds
from steadyforest.data.records import GAPS
from steadyforest.kernels.arrays import Floats, Ints

_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")  # days since 1899-12-30, from 1954 to 2091
_ZONE_SAMPLE = 400
_CODE = r"[0+]\d+"


def has_zone(column: pd.Series) -> bool:
    """Whether dates name a zone. `read_table` turns such into UTC, and lists them in `attrs`."""
    if column.dtype == object:
        return any(getattr(value, "tzinfo", None) for value in column.dropna().iloc[:1])
    return isinstance(column.dtype, pd.DatetimeTZDtype) or column.name in column.attrs.get(
        "zones", ()
    )


def zone_of(column: pd.Series, seconds: Floats) -> str:
    """Name the zone of dates that have one. `seconds` are the dates since 1970."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        key = getattr(column.dt.tz, "key", None) or getattr(column.dt.tz, "zone", None)
        if key:
            return str(key)
    elif column.name in (zones := column.attrs.get("zones", {})):
        return str(zones[column.name])
    rows = np.flatnonzero(~np.isnan(seconds))
    rows = rows[spread_in_time(seconds[rows])]
    offsets = [pd.to_datetime(it, errors="coerce") for it in column.iloc[rows]]
    ahead = [it.utcoffset().total_seconds() if getattr(it, "tz", None) else 0 for it in offsets]
    return zone_with(seconds[rows], np.array(ahead))


def spread_in_time(seconds: Floats) -> Ints:
    """Return the places of some of the times, from the earliest to the latest."""
    ranks = np.linspace(0, len(seconds) - 1, min(len(seconds), _ZONE_SAMPLE)).astype(np.intp)
    return np.argsort(seconds)[ranks]


def zone_with(seconds: Floats, offsets: Floats) -> str:
    """Name a zone that had these offsets at these times, or else give the commonest offset.

    Files state only offsets, but the dates to come will follow the zone's summer time.
    """
    distinct, counts = np.unique(offsets, return_counts=True)
    times = [datetime.fromtimestamp(it, UTC) for it in seconds.clip(0, 4e9)]
    for name in sorted(available_timezones()) if len(distinct) == 2 else ():
        zone, pairs = ZoneInfo(name), zip(times, offsets, strict=True)
        if all(time.astimezone(zone).utcoffset() == timedelta(0, it) for time, it in pairs):
            return name
    hours, minutes = divmod(int(abs(usual := distinct[counts.argmax()])) // 60, 60)
    return f"{'-' if usual < 0 else '+'}{hours:02}:{minutes:02}"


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


def holds_values(column: pd.Series) -> str | None:
    """Return "number" or "date" if a column of text spells those, and not codes."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind not in "OU":
        return None
    texts = list(map(str, column.dropna().unique()))
    kind = text_holds(with_serial_dates(texts))
    return None if kind == "number" and any(re.fullmatch(_CODE, it) for it in texts) else kind


def parsed(column: pd.Series, kind: str) -> pd.Series:
    """Read plain numbers, or dates in ISO 8601. Any other spelling is refused."""
    codes, distinct = pd.factorize(column)
    texts = pd.Series([str(cell).strip() for cell in distinct], dtype=object)
    texts = texts.mask(texts.str.lower().isin(GAPS))
    if kind == "date":
        texts[texts.notna()] = with_serial_dates(texts.dropna().tolist())
        values = pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True)
        has_zone = texts.str.contains(r":\d\d.*(?:Z|[-+]\d\d:?\d\d)$", na=False).any()
        values = values if has_zone else values.dt.tz_localize(None)
    else:
        values = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    if (strays := values.isna() & texts.notna()).any():
        raise ValueError(
            f"Column {column.name!r} holds {kind}s as text, and {shown(texts[strays].iloc[0])} is "
            f"not plainly one. Convert it to {kind}s, or read its file with sf.read_table. If "
            "these are codes, use .astype('category')."
        )
    return values.reindex(codes).set_axis(column.index).rename(column.name)


def with_serial_dates(texts: list[str], is_date: Callable[[str], Any] = spells_date) -> list[str]:
    """Among dates, write as ISO 8601 those that a spreadsheet has turned into numbers of days."""
    serials = [text for text in texts if _SERIAL.fullmatch(text)]
    if not serials or sum(bool(is_date(text)) for text in texts) < len(texts) / 2:
        return texts
    dates = pd.to_datetime(np.array(serials, float), unit="D", origin="1899-12-30").round("s")
    written = dict(zip(serials, dates.astype(str), strict=True))
    return [written.get(text, text) for text in texts]
