"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from steadyforest.tables.grid import Text

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})\\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:T|,? +| at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>[01]\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>[12]\d{3})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        # 1.2.10 is a version, and 01.02.10 a date.
        rf"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)"
        rf"(?P<first>\d\d?)(?P<gap>[-/.])(?P<next>\d\d?)(?P=gap){_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    )
]


def _parts(cell: str) -> dict[str, str] | None:
    for form in _FORMS:
        if match := form.fullmatch(cell):
            return match.groupdict()
    return None


def looks_like_date(cell: str) -> bool:
    """Return whether a cell has the shape of a date, be it one that exists or not."""
    return _parts(cell) is not None


def iso_dates(text: Text) -> np.ndarray | None:
    """Return dates if every cell is null or in ISO 8601, all with a zone or all without."""
    for unit in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:20].cast(unit)  # A cast that fails still visits every cell.
            return np.asarray(text.cast(unit).cast(pa.timestamp("us")))
    return None


def written_dates(cells: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the dates read day first and read month first; NaT where there is none."""
    day_first, month_first = [], []
    for parts in map(_parts, cells):
        if parts is None:
            one = other = None
        elif "first" in parts:
            one = _moment(parts, parts["first"], parts["next"])
            # No country writes the month first with dots.
            other = one if parts["gap"] == "." else _moment(parts, parts["next"], parts["first"])
        else:
            one = other = _moment(parts, parts["day"], parts["month"])
        day_first.append(one)
        month_first.append(other)
    unit = pa.timestamp("us")
    return np.asarray(pa.array(day_first, unit)), np.asarray(pa.array(month_first, unit))


def has_short_year(cell: str) -> bool:
    """Return whether a date leaves out its century."""
    parts = _parts(cell)
    return parts is not None and len(parts["year"]) == 2


def _moment(parts: dict[str, str], day: str, month: str) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    try:
        moment = datetime(
            year,
            _MONTHS.get(month.lower()) or int(month),
            int(day),
            hour,
            int(parts["minute"] or 0),
            int(parts["second"] or 0),
            int((parts["fraction"] or "")[:6].ljust(6, "0")),
        )
        if not parts["sign"]:
            return moment
        zone = timedelta(hours=int(parts["zone_hours"]), minutes=int(parts["zone_minutes"] or 0))
        return moment - zone if parts["sign"] == "+" else moment + zone
    except (ValueError, OverflowError):
        return None
