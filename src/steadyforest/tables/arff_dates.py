"""Dates in ARFF, whose patterns are those of Java's SimpleDateFormat."""

import re
from datetime import datetime, timedelta

from steadyforest.tables.dates import MONTHS, ZONE, moment

_NUMBERS = {"y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"}
_NUMBERS |= dict.fromkeys("HhKk", "hour") | {"m": "minute", "s": "second", "S": "milliseconds"}
_WORDS = {"a": "(?P<half>[ap])m", "E": "[a-z]+"} | dict.fromkeys("zZX", ZONE)
_PIECE = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*'|.", re.DOTALL)
_YEARS_BACK = 80  # A year of two digits is in the century that starts so long ago.


class DatePattern:
    def __init__(self, text: str) -> None:
        """Raise ValueError, with the piece at fault, for a pattern that is not supported."""
        pieces = [match[0] for match in _PIECE.finditer(text)]
        self.text, self.letters = text, {piece[0]: len(piece) for piece in pieces}
        parts = map(_expression, pieces, [*pieces[1:], " "])
        try:
            self.expression = re.compile("".join(parts), re.IGNORECASE)
        except re.error:
            raise ValueError("a field twice") from None

    def read(self, cell: str) -> datetime:
        """Return a date, in UTC if it has a zone, or raise ValueError."""
        if not (match := self.expression.fullmatch(cell.strip())):
            raise ValueError(cell)
        parts = {"year": "1970"} | match.groupdict()
        is_short = self.letters.get("y", 4) <= 2 and len(parts["year"]) == 2
        if "hour" in parts and {"h", "k"} & set(self.letters):  # They count from 1.
            parts["hour"] = str(int(parts["hour"]) % (12 if "h" in self.letters else 24))
        year, first = int(parts["year"]), datetime.now().year - _YEARS_BACK + 1
        parts["year"] = f"{first + (year - first) % 100 if is_short else year:04}"
        if (found := moment(parts)) is None:
            raise ValueError(cell)
        days, milliseconds = int(parts.get("day_of_year", 1)), int(parts.get("milliseconds", 0))
        return found + timedelta(days - 1, milliseconds=milliseconds)


def _expression(piece: str, following: str) -> str:
    letter = piece[0]
    if letter in "ML" and len(piece) > 2:
        return f"(?P<month>{'|'.join(MONTHS)})"
    if letter in _NUMBERS:
        # The number of letters counts only where nothing parts two numbers.
        adjoins = following[0] in _NUMBERS and not following.startswith(("MMM", "LLL"))
        return f"(?P<{_NUMBERS[letter]}>[0-9]{{{len(piece) if adjoins else '1,4'}}})"
    if letter in _WORDS:
        return _WORDS[letter]
    if letter.isascii() and letter.isalpha():
        raise ValueError(repr(piece))
    text = piece[1:-1].replace("''", "'") or "'" if letter == "'" else piece
    return r"\s+" if text == " " else re.escape(text)
