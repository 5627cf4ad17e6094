"""Splitting CSV, TSV and the like into cells."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from steadyforest.tables.grid import Grid
from steadyforest.tables.limits import check_shape
from steadyforest.tables.numerals import is_number
from steadyforest.tables.options import SPACES, Options, option
from steadyforest.tables.separators import ONE_COLUMN, find_separator, records, row_lengths

_MARKUP = re.compile(rb'(?i)\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*<(\?xml|!doctype|html|table)[\s>]')
_QUOTED_WORD = re.compile(rb'(?<![^ \t\r\n])("(?:[^"\\]|\\.|"")*")')


def split_text(data: bytes, options: Options) -> Grid:
    """Split UTF-8 text into cells."""
    if not re.search(rb"[^\s,;]", data):
        raise ValueError("The file is empty.")
    if _MARKUP.match(data) and not (options.separator or options.header_row):
        raise ValueError(
            "This is JSON, HTML or XML, which is not read. Save the table as CSV. If it only "
            f"starts that way, name its header, as in {option('header_row', 2)}."
        )
    csv.field_size_limit(2**31 - 1)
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
        data, separator = _single_spaced(_without_comment_marks(data)), " "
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
    if any(map(is_number, first)):  # The mark may itself be the name of a column.
        readings = {len(comments[-1].split()): comments[-1], len(names): b" ".join(names)}
        lines[-1] = readings.get(len(first), lines[-1])
    return b"\n".join([*lines, data[found.end(1) :]])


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
    with suppress(csv.Error):
        for row, cells in enumerate(records(data, separator, strict)):
            if not cells:
                blank.append(row)
        return blank
    raise ValueError(
        f'Row {row + 2} has a quote (") that is not closed where its cell ends. '
        'Close it, or write a quote inside a quoted cell twice ("").'
    )
