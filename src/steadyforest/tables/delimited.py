"""Splitting CSV, TSV and the like into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from steadyforest._words import shown
from steadyforest.tables.categories import MISSING
from steadyforest.tables.grid import Grid
from steadyforest.tables.limits import check_shape
from steadyforest.tables.numerals import is_number
from steadyforest.tables.options import Options, notify, option

# The comma comes last: when two split the rows equally well, it is a decimal mark.
_SEPARATORS = "\t;|,"
_ONE_COLUMN = "\x1f"
_SAMPLE_ROWS = 100


def split_text(data: bytes, options: Options) -> Grid:
    """Split UTF-8 text into cells."""
    if not re.search(rb"[^\s,;]", data):
        raise ValueError("The file is empty.")
    csv.field_size_limit(2**31 - 1)
    stated = re.match(rb'"?sep=([ -~\t])"?[\r\n]', data)  # Excel's way to name the separator.
    if stated:
        data = data[stated.end() - 1 :]
    separator = options.separator or (stated[1].decode() if stated else _find_separator(data))
    if separator == "," and not (options.separator or stated) and _is_one_column(data, options):
        separator = _ONE_COLUMN
    if f'{separator} "'.encode() in data[: 1 << 20] and separator != " ":
        data = _unpad_quotes(data, separator)
    [(width, _)] = Counter(_lengths(data, separator) or [1]).most_common(1)
    n_lines = _count(data, b"\n") or _count(data, b"\r")
    check_shape(n_lines, width)

    grid = _split(data if data.endswith((b"\n", b"\r")) else data + b"\n", separator, width)
    n_rows = len(grid.columns[0])
    # A cell that spans lines may come from a stray quote, and have swallowed rows.
    spans_lines = n_rows < n_lines + (not data.endswith((b"\n", b"\r")))
    spans_lines |= data[-1000:].rstrip().rpartition(b"\n")[2].count(b'"') == 1
    if spans_lines or options.keep_empty_rows:
        for row in _blank_lines(data, separator, strict=spans_lines):
            grid.other_lengths[row] = 0
    return grid


def _count(data: bytes, byte: bytes) -> int:
    """As `data.count`, several times as fast."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[i : i + step] == byte[0])) for i in range(0, len(codes), step)
    )


def _records(data: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=separator != " ")


def _lengths(data: bytes, separator: str) -> list[int]:
    """Return the number of cells in each of the first rows that hold anything."""
    filled = (len(row) for row in _records(data, separator) if any(map(str.strip, row)))
    return list(islice(filled, _SAMPLE_ROWS))


def _find_separator(data: bytes) -> str:
    """Return the separator that gives the most rows the same number of cells."""
    best, most = _ONE_COLUMN, 0
    sample = data[: 1 << 22].decode(errors="ignore").encode()
    for separator in _SEPARATORS:
        if separator.encode() not in sample:
            continue
        lengths = _lengths(sample, separator)
        below_titles = list(dropwhile(lambda length: length == 1, lengths))
        split = Counter(length for length in below_titles if length > 1)
        if 2 * split.total() < len(below_titles) or (split.total() < 2 and lengths[:1] == [1]):
            continue
        if (agreeing := max(split.values(), default=0)) > most:
            best, most = separator, agreeing
    return best


def _is_one_column(data: bytes, options: Options) -> bool:
    """Whether the commas are those of numbers such as 1,5, one to a line."""
    lines = [line.strip() for line in data[: 1 << 14].decode(errors="ignore").splitlines()]
    lines = [line for line in lines if line][:_SAMPLE_ROWS]
    lines = [line for line in lines if line.lower() not in MISSING]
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
        for row, cells in enumerate(_records(data, separator, strict)):
            if not cells:
                blank.append(row)
        return blank
    raise ValueError(
        f'Row {row + 2} has a quote (") that is not closed where its cell ends. '
        'Close it, or write a quote inside a quoted cell twice ("").'
    )
