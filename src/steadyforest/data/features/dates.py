"""The calendar parts of a date, and the time between two dates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest.data.features.base import DerivedColumn, Feature, Texts
from steadyforest.kernels.arrays import Floats, Ints

DAY = 86_400.0
HOUR, WEEKDAY, DAY_OF_MONTH, MONTH, DAY_OF_YEAR = PARTS = (
    "hour",
    "weekday",
    "day of the month",
    "month",
    "day of the year",
)
_LEVELS = {
    WEEKDAY: ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    MONTH: ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}
_ZONE_YEARS = ("1900", "2100")  # Outside them, the nearest offset holds.


@dataclass(frozen=True, eq=False)
class DateParts(Feature):
    """The zone is held as a table, so that no later change of time-zone data changes an answer."""

    names: tuple[str, ...]  # among PARTS
    changes: Floats  # the instants, ascending, at which the zone's offset changes
    offsets: Floats  # the seconds ahead of UTC before the first change, and after each

    def parts(self, names: Sequence[str], levels: Sequence[Sequence[Any]]) -> list[DerivedColumn]:
        return [DerivedColumn(f"its {it}", _LEVELS.get(it, ()), it in _LEVELS) for it in self.names]

    def values(self, matrix: Floats, texts: Texts) -> Floats:
        seconds = matrix[:, self.columns[0]]
        found = calendar(seconds + self.offsets[self.changes.searchsorted(seconds, "right")])
        return np.column_stack([found[name] for name in self.names])


@dataclass(frozen=True, eq=False)
class DateGap(Feature):
    """The days from the second of two dates to the first."""

    def parts(self, names: Sequence[str], levels: Sequence[Sequence[Any]]) -> list[DerivedColumn]:
        return [DerivedColumn(f"the days since {names[1]}")]

    def values(self, matrix: Floats, texts: Texts) -> Floats:
        later, earlier = self.columns
        return (matrix[:, [later]] - matrix[:, [earlier]]) / DAY


def calendar(seconds: Any, floor: Callable[[Any], Any] = np.floor) -> dict[str, Any]:
    """Return each of PARTS for seconds since 1970, in the Gregorian calendar.

    The hour has a fraction. Weekdays and months count from 0, and 1 March is always day 60 of the
    year. Only arithmetic and `floor` are used, so that the ONNX export can share this.
    """
    days = floor(seconds / DAY)
    # Years are taken to start on 1 March, which puts a leap day at the end.
    quarter_days = (days + 719_468) * 4 + 3
    in_century = floor((quarter_days - floor(quarter_days / 146_097) * 146_097) / 4) * 4 + 3
    in_year = floor((in_century - floor(in_century / 1461) * 1461) / 4)
    month = floor((in_year * 5 + 2) / 153)
    is_new_year = floor(month / 10)
    return {
        HOUR: floor((seconds - days * DAY) / 60) / 60,
        WEEKDAY: days + 3 - floor((days + 3) / 7) * 7,
        DAY_OF_MONTH: in_year - floor((month * 153 + 2) / 5) + 1,
        MONTH: month + 2 - is_new_year * 12,
        DAY_OF_YEAR: in_year + 60 - is_new_year * 365,
    }


def zone_table(zone: str | None) -> tuple[Floats, Floats]:
    """Return `changes` and `offsets` for a zone's name, or for an offset such as "+02:00"."""
    import pandas as pd

    if zone is None:
        return np.empty(0), np.zeros(1)

    def offsets_at(seconds: Ints) -> Floats:
        moments = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        local = moments.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        return (local - moments).total_seconds().to_numpy()

    first, last = np.array(_ZONE_YEARS, "datetime64[s]").astype(np.int64)
    weeks = np.arange(first, last, 7 * int(DAY))
    offsets = offsets_at(weeks)
    changed = np.flatnonzero(np.diff(offsets))
    low, high = weeks[changed], weeks[changed + 1]
    while (high - low > 1).any():  # a bisection, down to the second
        middle = (low + high) // 2
        is_before = offsets_at(middle) == offsets[changed]
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return high.astype(np.float64), offsets[np.append(0, changed + 1)]
