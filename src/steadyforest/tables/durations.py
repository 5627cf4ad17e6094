"""Times of day and durations as people and programs write them."""

import re

import numpy as np

_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?:\s?(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
_LAP = re.compile(r"([0-5]?\d):[0-5]\d[.,]\d+")  # Only seconds have decimals.
_HOUR = re.compile(r"(0?[1-9]|1[0-2])\s?([ap]\.?m\.?)", re.IGNORECASE)
_HOURS_OR_MINUTES = re.compile(r"-?\d+:\d\d")
_DAYS = re.compile(r"(-?\d{1,6}) days?")
_DOTTED = re.compile(r"([01]\d|2[0-3])\.([0-5]\d)\.([0-5]\d)")


def looks_like_duration(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in (_CLOCK, _DAYS, _LAP, _HOUR))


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
    if not (parts := _CLOCK.fullmatch(f"{cell} 0:00" if _DAYS.fullmatch(cell) else cell)):
        return None
    hours = int(parts["hours"])
    if parts["half"]:
        hours = hours % 12 + 12 * (parts["half"].lower() == "p")
    minutes = (int(parts["days"] or 0) * 24 + hours) * 60 + int(parts["minutes"])
    seconds = float((parts["seconds"] or "0").replace(",", "."))
    return (60_000_000 * minutes + round(1e6 * seconds)) * (-1 if parts["minus"] else 1)
