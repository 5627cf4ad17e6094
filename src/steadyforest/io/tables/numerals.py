"""Numbers as people write them."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest.io.tables.grid import Text, chunks, matches

# The patterns are read both by Python and by Arrow.
_SPACE = " \u00a0\u202f\u2009"
_MINUS = "\u2212\u2013-"
_UNIT = (
    "%|(?:US|CA|AU|NZ|HK|[RCA])?[$]|[€£¥₹₩₽₺₪₫฿₴₦₱]|zł|Kč|kr[.]?|"
    "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|BRL|INR|SEK|NOK|DKK|PLN"
)


def _pattern(point: str, group: str) -> str:
    lakhs = f"[1-9][0-9]?(?:[{group}][0-9]{{2}})+,[0-9]{{3}}" if point == "." else "[0-9]"
    group = f"[{group}'\u2019{_SPACE}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|{lakhs}"
    digits = f"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    unit, sign, gap = f"(?:{_UNIT})", f"[+{_MINUS}]", f"[{_SPACE}]*"
    amount = f"(?:{unit}{gap}{digits}|{digits}(?:{gap}{unit})?)"
    forms = [
        f"(?:{sign}{gap})?{amount}",
        f"{unit}{gap}(?:{sign}{digits}|[(]{digits}[)])",
        f"[(]{amount}[)]",  # Accountants' negatives.
        f"(?:{whole})[{point}][0-9]+-",
        f"{unit}{gap}[{_MINUS}]|[{_MINUS}]{gap}{unit}",  # Their zero.
        f"{sign}?(?i:inf|infinity)",
    ]
    return f"^(?:{'|'.join(forms)})$"


_WRITTEN_WITH = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_EITHER = "|".join(_WRITTEN_WITH.values())
_NUMBER = re.compile(_EITHER)
_ABBREVIATIONS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_ABBREVIATED = f"^(?P<digits>.*[0-9]) ?(?P<letter>{'|'.join(_ABBREVIATIONS)})$"
_PIECE = 1 << 16  # Cells at a time, so that the copies in between stay in the cache.


class Marks(NamedTuple):
    """Which numbers show that the decimal mark is a point or a comma, and which fit both."""

    point: np.ndarray
    comma: np.ndarray
    unclear: np.ndarray


def is_number(cell: str) -> bool:
    """Return whether a cell is a number under either decimal mark."""
    return _NUMBER.match(cell) is not None


def are_numbers(text: Text, decimal: str | None = None) -> np.ndarray:
    """Return which cells are numbers under the given decimal mark, or under either."""
    return matches(text, _WRITTEN_WITH[decimal] if decimal else _EITHER)


def marks(text: Text) -> Marks:
    """Sort numbers by what they say of the decimal mark."""
    point, comma = are_numbers(text, "."), are_numbers(text, ",")
    return Marks(point & ~comma, comma & ~point, point & comma & matches(text, "[0-9][.,][0-9]"))


def are_abbreviated(cells: pa.Array, is_declared: bool) -> bool:
    """Whether cells are numbers such as 950, 1.5K and 8,73M. Mere 3B or 10K may be a code."""
    if not (short := matches(cells, _ABBREVIATED)).any():
        return False
    digits, factors = split_abbreviated(cells)
    is_varied = len(set(factors[short])) > 1 and len(cells) > 20 and 1e9 not in factors
    is_sure = is_declared or is_varied or matches(digits.filter(short), "[^0-9]").any()
    return bool(is_sure and are_numbers(digits).all())


def split_abbreviated(text: Text) -> tuple[Text, np.ndarray]:
    """Return cells without a letter for thousands or millions, and what each is multiplied by."""
    letters = pc.struct_field(pc.extract_regex(text, _ABBREVIATED), 1).to_pandas()
    factors = letters.map(_ABBREVIATIONS).to_numpy(float, na_value=1.0)
    return pc.replace_substring_regex(text, _ABBREVIATED, r"\1"), factors


def plain_numbers(text: Text) -> np.ndarray | None:
    """Return floats if every cell is null or written as programs write numbers."""
    try:
        text[:20].cast(pa.float64())  # A cast that fails still visits every cell.
        values = np.empty(len(text))
        for start in range(0, len(text), _PIECE):
            values[start : start + _PIECE] = text[start : start + _PIECE].cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return values


def has_byte(part: pa.Array, mark: str) -> bool:
    """Return False if no cell has `mark`. True may come from cells outside a slice."""
    return mark.encode() in bytes(part.buffers()[2] or b"")


def with_points(text: Text) -> Text:
    """Swap commas and points, working on the bytes, which is many times as fast as replacing."""
    swap, parts = bytes.maketrans(b",.", b".,"), []
    for part in chunks(text):
        valid, offsets, letters = part.buffers()
        buffers = [valid, offsets, pa.py_buffer(bytes(letters or b"").translate(swap))]
        parts.append(pa.Array.from_buffers(part.type, len(part), buffers, offset=part.offset))
    return pa.chunked_array(parts, text.type)


def written_numbers(text: Text, has_comma: np.ndarray) -> np.ndarray:
    """Return floats for numbers in any form; `has_comma` marks those with a decimal comma."""
    digits = pc.if_else(
        has_comma,
        pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."),
        pc.replace_substring(text, ",", ""),
    )
    digits = pc.replace_substring_regex(digits, f"{_UNIT}|['\u2019(){_SPACE}]", "")
    digits = pc.utf8_trim(digits, f"+{_MINUS}")
    digits = pc.if_else(pc.equal(digits, ""), "0", digits)
    # Moving the point in the text gives the float nearest to 0.123 for 12.3%; dividing may not.
    percent, has_exponent = matches(text, "%"), matches(digits, "[eE]")
    shifted = pc.replace_substring_regex(digits, "^(.+)$", r"\1e-2") if percent.any() else digits
    values = np.asarray(pc.if_else(percent & ~has_exponent, shifted, digits).cast(pa.float64()))
    values = np.where(percent & has_exponent, values / 100, values)
    return np.where(matches(text, f"^[^0-9]*[({_MINUS}]|-$"), 0 - values, values)


def units(text: Text) -> Text:
    """Return the percent or currency sign of each number, or an empty string."""
    return pc.struct_field(pc.extract_regex(text, f"(?P<unit>{_UNIT})"), 0).fill_null("")


def number_text(value: float) -> str:
    """Write a stored number as it would be typed: 7, not 7.0."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else str(value)


def narrowed(values: np.ndarray, text: Text | None = None) -> np.ndarray:
    """Return floats as int64 if all are whole; `text` gives the digits of very long ones."""
    pieces = (values[start : start + _PIECE] for start in range(0, len(values), _PIECE))
    if not len(values) or not all((np.floor(piece) == piece).all() for piece in pieces):
        return values
    if max(values.max(), -values.min()) < 2**53:
        return values.astype(np.int64)
    try:
        return values if text is None else np.asarray(text.cast(pa.int64()))
    except pa.ArrowInvalid:
        return values
