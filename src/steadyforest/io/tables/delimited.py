"""Splitting delimited text into cells."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import dropwhile, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from steadyforest._utils.text import shown
from steadyforest.io.tables.grid import Grid
from steadyforest.io.tables.header import is_value
from steadyforest.io.tables.kinds import MISSING
from steadyforest.io.tables.numerals import is_number
from steadyforest.io.tables.options import SPACES, Options, folded, notify, option
from steadyforest.io.tables.source import check_shape

ONE_COLUMN = "\x1f"
# The comma comes last: when two split the rows equally well, it is a decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100
_WORD = re.compile(r'"(?:[^"\\]|\\.|"")*"|[^ \t]+')
_NUMBERS_IN_A_ROW = re.compile(r"(?:^|[ \t])(?:[-+]?[\d.]+ +){2}[-+]?[\d.]+(?:[ \t]|$)")
_MARKUP = re.compile(rb'(?i)\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*<(\?xml|!doctype|html|table)[\s>]')
_QUOTED_WORD = re.compile(rb'(?<![^ \t\r\n])("(?:[^"\\]|\\.|"")*")')
_SENTENCE_END = re.compile(r"[^\W\d]{4}[.!?:]\s*$")
_FIELD_LIMIT_LOCK = threading.Lock()


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell's length, which is global, and then restore it."""
    with _FIELD_LIMIT_LOCK:
        previous = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(previous)


def records(data: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=separator != " ")


@_long_cells()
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


def split_text(data: bytes, options: Options) -> Grid:
    """Split UTF-8 text into cells."""
    if not re.search(rb"[^\s,;]", data):
        raise ValueError("The file is empty.")
    if _MARKUP.match(data) and not (options.separator or options.header_row):
        raise ValueError(
            "This is JSON, HTML or XML, which is not read. Save the table as CSV. If it only "
            f"starts that way, name its header, as in {option('header_row', 2)}."
        )
    stated = re.match(rb'"?sep=([ -~\t])"?[\r\n]', data)  # Excel's way to name the separator.
    if stated:
        data = data[stated.end() - 1 :]
    separator = options.separator or (
        stated[1].decode() if stated else find_separator(data, options)
    )
    mark = separator
    if options.separator or mark != ONE_COLUMN:
        options.found["separator"] = mark if options.separator or mark != "," else None
    if mark == SPACES:
        data, separator = _single_spaced(_quoting_prose(_without_comment_marks(data))), " "
    if f'{separator} "'.encode() in data[: 1 << 20] and separator != " ":
        data = _unpad_quotes(data, separator)
    [(width, _)] = Counter(row_lengths(data, separator) or [1]).most_common(1)
    n_lines = _count(data, b"\n") or _count(data, b"\r")
    check_shape(n_lines, width)

    whole, quotes_text = data if data.endswith((b"\n", b"\r")) else data + b"\n", _quotes_text(data)
    if quotes_text and not _knows_na_as_a_level(options):
        whole = _without_bare_na(whole, separator)
    options.found["quotes_na"] = (quotes_text and b'"NA"' in data) or None
    grid = replace(_split(whole, separator, width), separator=mark, quotes_text=quotes_text)
    n_rows = len(grid.columns[0])
    # A cell that spans lines may come from a stray quote, and have swallowed rows.
    spans_lines = n_rows < n_lines + (not data.endswith((b"\n", b"\r")))
    spans_lines |= data[-1000:].rstrip().rpartition(b"\n")[2].count(b'"') == 1
    if spans_lines or options.keep_empty_rows:
        for row in _blank_lines(data, separator, strict=spans_lines):
            grid.other_lengths[row] = 0
    return grid


def _knows_na_as_a_level(options: Options) -> bool:
    """Whether a model learned the level NA from a table in which that was not in quotes."""
    levels = (kind for kind in options.types.values() if not isinstance(kind, str))
    return not options.usual.quotes_na and any("NA" in known for known in levels)


def _count(data: bytes, byte: bytes) -> int:
    """As `data.count`, several times as fast."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == byte[0])) for i in range(0, len(codes), step)
    )


def _without_comment_marks(data: bytes) -> bytes:
    """Make one cell of each comment on top, unless it names the columns, as numpy writes them."""
    found = re.match(rb"((?:#.*\n)+)(.*)", data)
    if not found:
        return data
    comments, first = found[1].splitlines(), found[2].decode().split()
    names = comments[-1][1:].split()
    lines = [b'"%b"' % line.translate(None, b'"\\') for line in comments]
    if any(map(is_number, first)):
        readings = {len(names): b" ".join(names)}
        if _starts_with_row_numbers(data[found.end(1) :]):  # The mark is then their name.
            readings = {len(comments[-1].split()): comments[-1]} | readings
        lines[-1] = readings.get(len(first), lines[-1])
    return b"\n".join([*lines, data[found.end(1) :]])


def _starts_with_row_numbers(data: bytes) -> bool:
    firsts = [line.split()[0] for line in data[:10_000].splitlines()[:20] if line.strip()]
    numbers = [int(word) for word in firsts if word.isdigit()]
    return len(numbers) == len(firsts) and bool((np.diff(numbers) == 1).all())


def _quoting_prose(data: bytes) -> bytes:
    """Make one cell of each line of text above the table, whose words would pass for names."""
    *lines, rest = data.split(b"\n", _SAMPLE_ROWS)
    rows = [_WORD.findall(line.decode().strip()) for line in lines]
    [(width, _)] = Counter(map(len, filter(None, rows))).most_common(1) or [(0, 0)]
    n_values = [sum(map(is_value, row)) * (len(row) == width) for row in rows]
    usual = Counter(filter(None, n_values)).most_common(1)
    start = next((i for i, count in enumerate(n_values) if usual and count >= usual[0][0]), 0)
    for i, (line, row) in enumerate(zip(lines[:start], rows, strict=False)):
        # Just above the data stand names, even if too many, or the rows that have gaps.
        is_stray = len(row) != width and any(len(it) in (0, width) for it in rows[i + 1 : start])
        is_names = len(row) == width - 1 and not any(rows[i + 1 : start])
        if len(row) > 1 and (_SENTENCE_END.search(line.decode()) or (is_stray and not is_names)):
            lines[i] = b'"%b"' % line.strip().translate(None, b'"\\')
    return b"\n".join([*lines, rest])


def _single_spaced(data: bytes) -> bytes:
    """Leave one space between cells and none around them. R writes a quote in a cell as \\"."""
    parts = _QUOTED_WORD.split(data)
    parts[::2] = (re.sub(rb"[ \t]+", b" ", part) for part in parts[::2])
    parts[1::2] = (b'"%b"' % part[1:-1].replace(b'\\"', b'""') for part in parts[1::2])
    data = b"".join(parts).strip(b" ")
    for end in (b"\r", b"\n"):
        data = data.replace(b" " + end, end).replace(end + b" ", end)
    return data


def _quotes_text(data: bytes) -> bool:
    """Whether nothing but numbers, dates and R's constants stands outside quotes."""
    lines = data[: 1 << 20].splitlines()[: -1 if len(data) > 1 << 20 else None]
    bare = b" ".join(b"\n".join(lines[1:1000]).split(b'"')[::2])
    bare = re.sub(rb"\b(NA|NaN|Inf|TRUE|FALSE)\b|\d[eETZ]", b"", bare)
    return b'"' in data[: 1 << 20] and not re.search(rb"[A-Za-z\x80-\xff]", bare)


def _without_bare_na(data: bytes, separator: str) -> bytes:
    """Empty the cells that hold NA without quotes."""
    codes, ends = np.frombuffer(data, np.uint8), list(separator.encode() + b"\r\n")
    at = np.flatnonzero(codes[:-2] == ord("N"))
    at = at[(codes[at + 1] == ord("A")) & np.isin(codes[at - 1], ends)]
    at = at[np.isin(codes[at + 2], ends)]
    at = at[np.searchsorted(np.flatnonzero(codes == ord('"')), at) % 2 == 0] if len(at) else at
    return np.delete(codes, np.append(at, at + 1)).tobytes() if len(at) else data


def _unpad_quotes(data: bytes, separator: str) -> bytes:
    """Turn `a, "b"` into `a,"b"`: a quote counts only at the very start of a cell."""
    cell = rb'(?<![^%b\r\n]) *("[^"]*(?:""[^"]*)*")' % re.escape(separator.encode())
    return re.sub(cell, rb"\1", data)


def _parse(data: bytes, separator: str, width: int, uneven: dict[int, str] | None) -> pa.Table:
    """Return the rows of `width` cells. The others go to `uneven` if given, or else fail."""

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        assert uneven is not None
        uneven[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # Rows have numbers only on one thread. A block must hold the longest row.
        pyarrow.csv.ReadOptions(
            column_names=names,
            use_threads=uneven is None,
            block_size=min(max(1 << 20, width << 12), 1 << 25) if uneven is None else 1 << 25,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            # This only guides the cutting into blocks, which is slower for it.
            newlines_in_values=data.find(b'"', 1 << 16) >= 0,
            ignore_empty_lines=False,
            invalid_row_handler=None if uneven is None else set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _split(data: bytes, separator: str, width: int) -> Grid:
    uneven: dict[int, str] = {}
    try:
        table = _parse(data, separator, width, None)
    except pa.ArrowInvalid:
        table = _parse(data, separator, width, uneven)
    if not uneven:
        return Grid(table.columns, separator, width)

    with _long_cells():
        rows = [next(csv.reader([text], delimiter=separator)) for text in uneven.values()]
    n_even, n_columns = table.num_rows, max(width, *map(len, rows))
    check_shape(n_even + len(rows), n_columns)
    is_uneven = np.zeros(n_even + len(rows), bool)
    is_uneven[list(uneven)] = True
    order = np.where(is_uneven, n_even + is_uneven.cumsum(), (~is_uneven).cumsum()) - 1
    columns = []
    for j in range(n_columns):
        even = table.column(j).chunks if j < width else [pa.nulls(n_even, pa.string())]
        rest = pa.array([row[j] or None if j < len(row) else None for row in rows], pa.string())
        columns.append(pa.chunked_array([*even, rest]).take(order))
    return Grid(columns, separator, width, dict(zip(uneven, map(len, rows), strict=True)))


def _blank_lines(data: bytes, separator: str, strict: bool) -> list[int]:
    """Return the rows that have not even a separator; if `strict`, check the quotes too."""
    blank, row = [], -1
    with _long_cells(), suppress(csv.Error):
        for row, cells in enumerate(records(data, separator, strict)):
            if not cells:
                blank.append(row)
        return blank
    raise ValueError(
        f'Row {row + 2} has a quote (") that is not closed where its cell ends. '
        'Close it, or write a quote inside a quoted cell twice ("").'
    )
