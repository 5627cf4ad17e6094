"""Finding what parts the cells of a text file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, islice

from steadyforest._words import shown
from steadyforest.tables.categories import MISSING
from steadyforest.tables.header import is_value
from steadyforest.tables.names import folded
from steadyforest.tables.numerals import is_number
from steadyforest.tables.options import SPACES, Options, notify, option

ONE_COLUMN = "\x1f"
# The comma comes last: when two split the rows equally well, it is a decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100
_WORD = re.compile(r'"(?:[^"\\]|\\.|"")*"|[^ \t]+')
_NUMBERS_IN_A_ROW = re.compile(r"(?:^|[ \t])(?:[-+]?[\d.]+ +){2}[-+]?[\d.]+(?:[ \t]|$)")


def records(data: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=separator != " ")


def row_lengths(data: bytes, separator: str) -> list[int]:
    """Return the number of cells in each of the first rows that hold anything."""
    filled = (len(row) for row in records(data, separator) if any(map(str.strip, row)))
    return list(islice(filled, _SAMPLE_ROWS))


def find_separator(data: bytes, options: Options) -> str:
    """Return a character, `SPACES` or `ONE_COLUMN`."""
    sample = data[: 1 << 22].decode(errors="ignore").encode()
    filled = filter(str.strip, io.StringIO(sample.decode(), newline=None))
    lines = [line.rstrip("\n") for line in islice(filled, _SAMPLE_ROWS)]
    separator = _commonest(sample, options.usual.separator)
    wanted = [folded(name) for name in options.columns or ()]
    if lines and folded(lines[0].strip('"')) not in wanted:
        if separator == ONE_COLUMN and _has_cells_between_spaces(sample, lines):
            return " "
        if _is_lined_up(lines, separator):
            return SPACES
    return ONE_COLUMN if separator == "," and _is_one_column(lines, options) else separator


def _commonest(sample: bytes, usual: str | None) -> str:
    """Return the separator that gives the most rows the same number of cells."""
    best, most = ONE_COLUMN, 0
    others = [usual] if usual and usual not in (SPACES, " ", *_SEPARATORS) else []
    for separator in [*_SEPARATORS, *others]:
        if separator.encode() not in sample:
            continue
        lengths = row_lengths(sample, separator)
        below_titles = list(dropwhile(lambda length: length == 1, lengths))
        split = Counter(length for length in below_titles if length > 1)
        if 2 * split.total() < len(below_titles) or (split.total() < 2 and lengths[:1] == [1]):
            continue
        if (agreeing := max(split.values(), default=0)) > most:
            best, most = separator, agreeing
    return best


def _has_cells_between_spaces(sample: bytes, lines: list[str]) -> bool:
    """Whether all rows have as many spaces but not as many words: two enclose an empty cell."""
    n_words = {len(_WORD.findall(line)) for line in lines if not line.startswith("#")}
    return len(n_words) > 1 and len(set(row_lengths(sample, " "))) == 1


def _is_lined_up(lines: list[str], rival: str) -> bool:
    """Whether blanks part most lines into as many words, and the rival is no better reason."""
    rows = [_WORD.findall(line) for line in lines]
    [(width, count)] = Counter(map(len, rows)).most_common(1)
    # A name above cells such as "5 kg" is one column. R quotes a name above row names.
    is_named = len(rows) > 1 and len(rows[0]) == 1 and not lines[0].startswith('"')
    if width < 2 or 2 * count <= len(rows) - 1 or (is_named and any(map(is_value, rows[1]))):
        return False
    if rival == ONE_COLUMN:
        last = [word for row in rows[-5:] for word in row]
        is_prose = not any(word[0] == '"' or is_value(word) for word in last)
        return not is_prose or (count == len(rows) > 2)
    if rival == "\t" and any("\t" in _WORD.sub("", line) for line in lines):
        n_runs = sum(bool(_NUMBERS_IN_A_ROW.search(line)) for line in lines)
        return count == len(rows) and 2 * n_runs > len(rows)
    bare = (word for row in rows for word in row if rival in word and word[0] + word[-1] != '""')
    return count >= len(rows) - 1 and all(is_number(word) and word[-1] != rival for word in bare)


def _is_one_column(lines: list[str], options: Options) -> bool:
    """Whether the commas are those of numbers such as 1,5, one to a line."""
    lines = [line.strip() for line in lines if line.strip().lower() not in MISSING]
    numbers = list(dropwhile(lambda line: "," not in line and not is_number(line), lines))
    if not numbers or not all(map(is_number, numbers)):
        return False
    if options.decimal == "," or len({line.count(",") for line in numbers}) > 1:
        return True
    has_name = len(numbers) < len(lines)
    one, two = option("separator", ";"), option("separator", ",")
    notify(
        f"Lines such as {shown(numbers[0])} were read as one number each. If the comma parts "
        f"columns, use {two}."
        if has_name
        else f"Lines such as {shown(numbers[0])} were split at the comma. If each is one number, "
        f"use {one}."
    )
    return has_name
