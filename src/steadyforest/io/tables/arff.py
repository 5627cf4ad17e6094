"""Reading ARFF, Weka's format."""

import io
import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest._utils.text import listed, shown, text_holds
from steadyforest.io.tables.columns import Values
from steadyforest.io.tables.dates import MONTHS, ZONE, moment
from steadyforest.io.tables.grid import without
from steadyforest.io.tables.options import Options, distinct, select
from steadyforest.io.tables.source import check_shape
from steadyforest.io.tables.typed import convert_typed

# Commas are white space to WEKA. A quote or % ends a bare word.
_TOKEN = re.compile(
    r"""[^\x00-\x20,{}%'"]+|[{}]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|['"]""", re.DOTALL
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u001E|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True)) | {"u001E": "\x1e"}
_KINDS = dict.fromkeys(["numeric", "real", "integer"], "number") | {"string": "text"}

Lines = Iterator[tuple[int, str]]
_NUMBERS = {"y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"}
_NUMBERS |= dict.fromkeys("HhKk", "hour") | {"m": "minute", "s": "second", "S": "milliseconds"}
_WORDS = {"a": "(?P<half>[ap])m", "E": "[a-z]+"} | dict.fromkeys("zZX", ZONE)
_PIECE = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*'|.", re.DOTALL)
_YEARS_BACK = 80  # A year of two digits is in the century that starts so long ago.
_NEEDS_TOKENS = re.compile(r"""[{}%'"]|[^ -~\t\n]""")
_OMITTED_DATE = "\0"  # In a sparse row it is 0, the start of 1970, which no format need spell.
_BLOCK = 1 << 20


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


class DatePattern:
    """A date format in the syntax of Java's SimpleDateFormat."""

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


class Attribute(NamedTuple):
    """One declared column."""

    name: str
    kind: str  # "number", "date", "text" or "category"
    levels: list[str] | None = None
    dates: DatePattern = DatePattern("yyyy-MM-dd'T'HH:mm:ss")


def tokens(line: str, number: int) -> list[str]:
    """Split a line into braces, bare words and words in their quotes, less any comment."""
    found = _TOKEN.findall(line)
    if found and found[-1][0] == "%":
        found.pop()
    if "'" in found or '"' in found:
        raise ValueError(f"Line {number} has a quote that is never closed.")
    return found


def unquoted(token: str) -> str:
    """Return the text that a token stands for."""
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(_unescaped, token[1:-1]) if "\\" in token else token[1:-1]


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 8)) if match[1][0] in "01234567" else _ESCAPED.get(match[1], match[1])


def read_header(lines: Lines) -> list[Attribute]:
    """Consume the lines up to @data."""
    attributes: list[Attribute] = []
    for number, line in lines:
        if not (words := tokens(line, number)):
            continue
        keyword = words[0].lower()
        if keyword == "@attribute":
            attributes.append(_attribute(words[1:], number))
        elif keyword == "@data" and attributes and len(words) == 1:
            return attributes
        elif keyword != "@relation" or attributes:
            raise ValueError(
                f"Line {number} should be an @attribute or, after those, @data alone, "
                f"but is {shown(line.strip())}."
            )
    raise ValueError("The ARFF file has no @data line. It may be cut short.")


def _attribute(words: list[str], number: int) -> Attribute:
    if len(words) < 2:
        raise ValueError(f"Line {number}: an @attribute needs a name and a type.")
    name, kind, rest = unquoted(words[0]), words[1].lower().partition("[")[0], words[2:]
    where = f"Line {number}: the attribute {shown(name)}"
    if kind in _KINDS:  # WEKA ignores the rest of the line, such as a range.
        return Attribute(name, _KINDS[kind])
    if kind == "date":
        if not rest or rest[0] == "{":
            return Attribute(name, "date")
        return Attribute(name, "date", dates=_date_pattern(unquoted(rest[0]), where))
    if kind == "relational":
        raise ValueError(f"{where} is relational, which is not supported. Flatten or remove it.")
    if kind != "{":
        raise ValueError(
            f"{where} has the unknown type {shown(words[1])}. Use numeric, string, date or "
            "{a,b}, and put quotes around a name with spaces."
        )
    if "}" not in rest:
        raise ValueError(f"{where} has no }} after its values.")
    levels = [unquoted(word) for word in rest[: rest.index("}")]]
    if len(set(levels)) < len(levels):
        raise ValueError(f"{where} lists a value twice: {listed(levels, 10)}.")
    return Attribute(name, "category", levels)


def _date_pattern(text: str, where: str) -> DatePattern:
    try:
        return DatePattern(text)
    except ValueError as fault:
        raise ValueError(
            f"{where} has {fault} in its date format, which is not supported."
        ) from None


class RowWeights(tuple[float, ...]):
    """A weight for each row. pandas copies and compares `attrs` all the time; this is cheap."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def read_arff(data: bytes, options: Options) -> tuple[dict[str, Values], RowWeights | None]:
    """Return the typed columns of ARFF text in UTF-8, and the row weights if there are any."""
    lines = enumerate(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), 1)
    attributes = read_header(lines)
    n_lines = data.count(b"\n") or data.count(b"\r")
    check_shape(n_lines - len(attributes), len(attributes))
    chosen = select(distinct([attribute.name for attribute in attributes]), options)
    cells, rows, weights = _read_rows(lines, attributes)
    table = {}
    for position, name, kind in chosen:
        attribute = attributes[position]
        text = cells.take(np.arange(position, len(cells), len(attributes))).cast(pa.string())
        if options.missing:
            text = without(text, pc.is_in(text, pa.array(options.missing)))
        values = text if kind == "text" else _parse(attribute, text, rows)
        levels = attribute.levels
        if attribute.kind == "text":
            levels = sorted(pc.unique(text).drop_null().to_pylist())
            levels = None if kind is None and text_holds(levels) else levels
        table[name] = convert_typed(name, values, rows, kind, options, levels)
    return table, RowWeights(weights) if any(weight != 1 for weight in weights) else None


def _read_rows(
    lines: Lines, attributes: list[Attribute]
) -> tuple[pa.Array, np.ndarray, list[float]]:
    """Return all cells, row after row, and each row's line number and weight."""
    zeros = {"number": "0", "date": _OMITTED_DATE}
    omitted = [a.levels[0] if a.levels else zeros.get(a.kind) for a in attributes]
    blocks, numbers, weights = [], [], []
    block: list[str | None] = []
    for number, line in lines:
        plain = not _NEEDS_TOKENS.search(line)
        words = line.replace(",", " ").split() if plain else tokens(line, number)
        if not words:
            continue
        weight = 1.0
        if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
            weight, words = _weight(words[-2], number), words[:-3]
        if words[0] == "{":
            block += _sparse_row(words, omitted, number)
        elif len(words) != len(attributes) or (not plain and ("{" in words or "}" in words)):
            raise ValueError(
                f"Line {number} has {len(words)} values for {len(attributes)} attributes, or a "
                "stray brace. Write ? for a missing value, and put quotes around text with spaces."
            )
        elif plain and "?" not in words:
            block += words
        else:
            block += map(_cell, words)
        numbers.append(number)
        weights.append(weight)
        if len(block) >= _BLOCK:
            blocks.append(pa.array(block, pa.large_string()))
            block = []
    blocks.append(pa.array(block, pa.large_string()))
    return pa.concat_arrays(blocks), np.array(numbers), weights


def _cell(token: str) -> str | None:
    return None if token == "?" else unquoted(token)


def _weight(token: str, number: int) -> float:
    try:
        if 0 <= (weight := float(token)) < math.inf:
            return weight
    except ValueError:
        pass
    raise ValueError(f"Line {number} has the weight {shown(token)}; it must be 0 or more.")


def _sparse_row(words: list[str], omitted: list[str | None], number: int) -> list[str | None]:
    pairs = words[1:-1]
    if words[-1] != "}" or len(pairs) % 2 or "{" in pairs or "}" in pairs:
        raise ValueError(f"Line {number} is not a sparse row of the form {{index value, ...}}.")
    row, last = omitted.copy(), -1
    for index, token in zip(pairs[::2], pairs[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and last < int(index) < len(row)):
            raise ValueError(
                f"Line {number} has the index {shown(index)}. Indices must rise, "
                f"from 0 to at most {len(row) - 1}."
            )
        last = int(index)
        row[last] = _cell(token)
    return row


def _parse(attribute: Attribute, text: pa.Array, rows: np.ndarray) -> pa.Array:
    """Return a column as its declared type, or refuse the first value that is not of it."""

    def refusal(cell: str, wanted: str) -> ValueError:
        line = rows[pc.index(text, cell).as_py()]
        return ValueError(
            f"Line {line} has {shown(cell)} for {shown(attribute.name)}, which takes {wanted}. "
            "Correct it, or write ? for a missing value."
        )

    if attribute.kind == "text":
        return text
    if attribute.levels is not None:
        known = pc.is_in(text, pa.array([*attribute.levels, None], pa.string()))
        if len(unknown := text.filter(pc.invert(known))):
            raise refusal(unknown[0].as_py(), f"only {listed(attribute.levels, 10)}")
        return text
    if attribute.kind == "number":
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    coded, values = text.dictionary_encode(), []
    is_number = attribute.kind == "number"
    for cell in coded.dictionary.to_pylist():
        try:
            values.append(_java_number(cell) if is_number else _date(cell, attribute))
        except (ValueError, OverflowError):
            wanted = "numbers" if is_number else f"dates of the form {attribute.dates.text}"
            raise refusal(cell, wanted) from None
    zone = "UTC" if "zone" in attribute.dates.expression.groupindex else None
    kind = pa.float64() if is_number else pa.timestamp("us", zone)
    return pa.array(values, kind).take(coded.indices)


def _java_number(cell: str) -> float:
    """Java allows padding and a final d or f, and no underscores."""
    return float(re.sub(r"(?<=[0-9.])[dDfF]$", "", cell.strip()).replace("_", "?"))


def _date(cell: str, attribute: Attribute) -> datetime:
    return datetime(1970, 1, 1) if cell == _OMITTED_DATE else attribute.dates.read(cell)
