"""Dates, times and durations as people write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from steadyforest.data.values import spread_in_time, zone_with
from steadyforest.io.tables.grid import Text, matches

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
# Hours ahead of UTC. CST is North America's, and BST is Britain's.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONES |= {"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8, "PST": -8}
_ZONES |= {"PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_ZONE_NAME = "|".join(_ZONES)
ZONE = rf"(?P<zone>(?:UTC|GMT)?[+-](?:[01]?\d|[01]\d:?\d\d|\d:\d\d)|{_ZONE_NAME})"

_MONTH = f"(?P<month>{'|'.join(MONTHS)})\\.?"
_MONTH_NUMBER = "(?P<month>0[1-9]|1[0-2])"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FULL_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d|9999)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    rf"\s?(?:(?P<half>[ap])\.?m\.?)?(?: ?{ZONE})?"
)
_DAYS = [
    _WEEKDAY + form + f"(?:(?:[T:]|,? +| at ){_CLOCK})?"
    for form in (
        r"(?P<year>[12]\d{3}|9999)(?P<gap>[-/.]|\. )(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)\.?",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        # 1.2.10 is a version, and 01.02.10 a date.
        rf"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)"
        rf"(?P<first>\d\d?)(?P<gap>[-/.]|\. )(?P<next>\d\d?)(?P=gap){_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
    )
]
_MOMENTS = [
    rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK} {_FULL_YEAR}",  # as Unix and Java print them
    rf"{_FULL_YEAR}{_MONTH_NUMBER}(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d){ZONE}?",
]
_DOTTED_MONTH = re.compile(rf"^{_MONTH_NUMBER}\.{_FULL_YEAR}$")
# Each stands for its first day.
_PERIODS = [
    _DOTTED_MONTH.pattern,
    rf"{_FULL_YEAR}[-/]{_MONTH_NUMBER}",
    rf"{_FULL_YEAR}M(?P<month>0?[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])[-/]{_FULL_YEAR}",
    rf"{_MONTH},?[-/ ]?{_FULL_YEAR}",
    rf"{_MONTH}-(?P<year>\d\d)",  # a month in Excel, which writes a day as 15-Mar
    rf"{_FULL_YEAR}[-/ ]{_MONTH}",
    rf"{_FULL_YEAR}[-/ ]?Q(?P<quarter>[1-4])",
    rf"Q(?P<quarter>[1-4])[-/ ]{_FULL_YEAR}",
    rf"{_FULL_YEAR}-?W(?P<week>[0-5]?\d)",
]
_FORMS = [re.compile(form, re.IGNORECASE) for form in (*_DAYS, *_MOMENTS, *_PERIODS)]
_DURATION_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?:\s?(?P<half>[ap])\.?m\.?)?"
    r"(?: (?:UTC|GMT)(?:[+-][\d:]{1,5})?)?",  # A time of day is the local one.
    re.IGNORECASE,
)
_LAP = re.compile(r"([0-5]?\d):[0-5]\d[.,]\d+")  # Only seconds have decimals.
_HOUR = re.compile(r"(0?[1-9]|1[0-2])\s?([ap]\.?m\.?)", re.IGNORECASE)
_HOURS_OR_MINUTES = re.compile(r"-?\d+:\d\d")
_DURATION_DAYS = re.compile(r"(-?\d{1,6}) days?")
_DOTTED = re.compile(r"([01]\d|2[0-3])\.([0-5]\d)\.([0-5]\d)")


class Readings(NamedTuple):
    """Cells as dates, with NaT where there is none."""

    day_first: np.ndarray
    month_first: np.ndarray
    zoned: np.ndarray


def _parts(cell: str) -> dict[str, str] | None:
    for form in _FORMS:
        if match := form.fullmatch(cell):
            return match.groupdict()
    return None


def looks_like_date(cell: str) -> bool:
    """Return whether a cell has the shape of a date, be it one that exists or not."""
    return _parts(cell) is not None


def are_codes(cells: list[str]) -> bool:
    """Whether cells of the shape of 1960-01 are no months, but codes or seasons such as 2010-11."""
    pairs = [re.fullmatch(r"(\d{4})[-/](\d\d)", cell) for cell in cells]
    found = [pair for pair in pairs if pair]
    if 2 * len(found) <= len(cells):
        return False
    are_seasons = len(found) > 1 and all((int(p[1]) + 1) % 100 == int(p[2]) for p in found)
    return are_seasons or sum(not looks_like_date(p[0]) for p in found) > len(found) / 10


def are_dotted_months(text: Text) -> bool:
    """Whether cells are months such as 01.1960, which would pass for numbers but for the zero."""
    if not _DOTTED_MONTH.match(next(filter(None, text[:5].to_pylist()), "")):
        return False
    cells = text.filter(matches(text, "[0-9]"))
    return bool(matches(cells, _DOTTED_MONTH.pattern).all() and matches(cells, "^0").any())


def in_zone(moments: np.ndarray, zone: str) -> pd.api.extensions.ExtensionArray:
    """Mark dates in UTC as having named this zone."""
    return pd.DatetimeIndex(moments).tz_localize("UTC").tz_convert(zone).array


def zone_written(moments: np.ndarray, cells: Text) -> str:
    """Name the zone that the offsets in these cells are of. `moments` are their dates in UTC."""
    rows = np.flatnonzero(~np.isnat(moments))
    seconds = moments[rows].astype("datetime64[s]").astype(np.float64)
    some = spread_in_time(seconds)
    zones = ((_parts(cell) or {}).get("zone") for cell in cells.take(rows[some]).to_pylist())
    return zone_with(seconds[some], 3600 * np.array(list(map(_hours_ahead, zones))))


def iso_dates(text: Text) -> np.ndarray | pd.api.extensions.ExtensionArray | None:
    """Return dates if every cell is null or in ISO 8601, all with a zone or all without."""
    for unit in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:20].cast(unit)  # A cast that fails still visits every cell.
            moments = np.asarray(text.cast(unit).cast(pa.timestamp("us")))
            return in_zone(moments, zone_written(moments, text)) if unit.tz else moments
    return None


def written_dates(cells: list[str]) -> Readings:
    day_first, month_first, zoned = [], [], []
    for parts in map(_parts, cells):
        if parts is None:
            one = other = None
        elif "first" in parts:
            one = moment(parts | {"day": parts["first"], "month": parts["next"]})
            # No country writes the month first with dots.
            swapped = parts | {"day": parts["next"], "month": parts["first"]}
            other = one if "." in parts["gap"] else moment(swapped)
        else:
            one = other = moment(parts)
        day_first.append(one)
        month_first.append(other)
        zoned.append(bool(parts and parts.get("zone")))
    by_day, by_month = (
        np.asarray(pa.array(x, pa.timestamp("us"))) for x in (day_first, month_first)
    )
    return Readings(by_day, by_month, np.array(zoned, bool))


def has_short_year(cell: str) -> bool:
    """Return whether a date leaves out its century."""
    parts = _parts(cell)
    return parts is not None and len(parts["year"]) == 2


def moment(parts: Mapping[str, str]) -> datetime | None:
    """Return the date, in UTC if it has a zone, or None if it does not exist."""

    def number(name: str, otherwise: int = 0) -> int:
        return int(parts.get(name) or otherwise)

    year, hour = number("year"), number("hour")
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    if half := parts.get("half"):
        hour = hour % 12 + 12 * (half.lower() == "p")
    month = MONTHS.get(parts.get("month", "").lower()) or number(
        "month", 3 * number("quarter", 1) - 2
    )
    try:
        if "week" in parts:
            return datetime.fromisocalendar(year, number("week"), 1)
        clock = time(0 if hour == 24 else hour, number("minute"), number("second"))
        found = datetime.combine(date(year, month, number("day", 1)), clock)
        fraction = int((parts.get("fraction") or "")[:6].ljust(6, "0"))
        return found + timedelta(hour // 24, 0, fraction, hours=-_hours_ahead(parts.get("zone")))
    except (ValueError, OverflowError):
        return None


def _hours_ahead(zone: str | None) -> float:
    if not zone or zone.upper() in _ZONES:
        return _ZONES[(zone or "Z").upper()]
    digits = re.sub(r"\D", "", zone)
    digits = digits.zfill(4) if len(digits) == 3 else digits
    return (int(digits[:2]) + int(digits[2:] or 0) / 60) * (-1 if "-" in zone else 1)


def looks_like_duration(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in (_DURATION_CLOCK, _DURATION_DAYS, _LAP, _HOUR))


def lacks_a_part(cell: str) -> bool:
    """Whether a cell is such as 59:30, which may lack its seconds or its hours."""
    return bool(_HOURS_OR_MINUTES.fullmatch(cell))


def is_dotted(cell: str) -> bool:
    """Whether a cell is a time such as 18.00.00, which may as well be a date."""
    return bool(_DOTTED.fullmatch(cell))


def written_durations(cells: list[str]) -> np.ndarray:
    """Return durations, or NaT. A time of day is the time since midnight."""
    return np.array([*map(_microseconds, cells)], "timedelta64[us]")


def duration_text(seconds: float) -> str:
    """Write hours, minutes and seconds, as a spreadsheet takes them."""
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").rstrip(".")
    return "-" * (seconds < 0) + clock


def _microseconds(cell: str) -> int | None:
    cell = cell.replace(".", ":") if is_dotted(cell) else cell
    if hour := _HOUR.fullmatch(cell):
        cell = f"{hour[1]}:00{hour[2]}"
    if lap := _LAP.fullmatch(cell):
        cell = f"0:{lap[1]:0>2}{cell[lap.end(1) :]}"
    if not (
        parts := _DURATION_CLOCK.fullmatch(
            f"{cell} 0:00" if _DURATION_DAYS.fullmatch(cell) else cell
        )
    ):
        return None
    hours = int(parts["hours"])
    if parts["half"]:
        hours = hours % 12 + 12 * (parts["half"].lower() == "p")
    minutes = (int(parts["days"] or 0) * 24 + hours) * 60 + int(parts["minutes"])
    seconds = float((parts["seconds"] or "0").replace(",", "."))
    return (60_000_000 * minutes + round(1e6 * seconds)) * (-1 if parts["minus"] else 1)
