"""Writing a CSV file that is safe to open in a spreadsheet."""

import os
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from steadyforest._utils.files import replacing
from steadyforest._utils.table_format import format_of
from steadyforest.io.tables.dates import duration_text
from steadyforest.io.tables.numerals import number_text

# A negative number is no formula, nor are signs alone, such as the classes + and -.
_FORMULA = re.compile(
    r"(?!(?:[-+]+|[-+](?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?%?)\Z)(?:\s*[-+=@]|[\t\r])"
)
# Spreadsheets in many countries split at semicolons, so those get quotes too.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_BLOCK_CELLS = 1_000_000
_PLAIN_NUMBER = r"[-+]?\d*\.?\d*(?:[eE][-+]?\d+)?%?"


def write_csv(frame: pd.DataFrame, destination: str | os.PathLike[str] | TextIO) -> None:
    """Write `frame` without its index, to a text stream or atomically to a path in UTF-8.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    if isinstance(destination, str | os.PathLike):
        with replacing(destination) as file:
            file.writelines(block.encode() for block in _blocks(frame))
    else:
        destination.writelines(_blocks(frame))


def _blocks(frame: pd.DataFrame) -> Iterator[str]:
    yield ",".join(_text_cell(name) for name in frame.columns) + "\n"
    step = max(1, _BLOCK_CELLS // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        columns = [_cells(column) for _, column in frame.iloc[start : start + step].items()]
        # A lone empty cell gets quotes, since readers skip blank lines.
        yield "".join((",".join(row) or '""') + "\n" for row in zip(*columns, strict=True))


def _cells(column: pd.Series) -> list[str]:
    codes, values = pd.factorize(column)
    if column.dtype.kind == "m":
        return np.array([*map(duration_text, values.total_seconds()), ""], object)[codes].tolist()
    write = str if is_numeric_dtype(column.dtype) else _text_cell
    return np.array([*map(write, values.astype(str)), ""], object)[codes].tolist()


def _text_cell(value: object) -> str:
    text = str(value)
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def as_written(cells: pd.DataFrame, read: pd.DataFrame, filled: pd.DataFrame) -> pd.DataFrame:
    """Take a table as text, as it was `read`, and `filled`.

    The result is a plain CSV table. So dates, and numbers with a currency or a decimal comma, are
    written in the plain way throughout their column.
    """
    table_format, columns = format_of(read), {}
    has_points = table_format is None or table_format.decimal != ","
    for name, column in filled.items():
        known, texts = read[name].notna(), cells[name].str.strip()
        is_number = column.dtype.kind in "iuf"
        if is_number and _are_plain(texts[known], has_points):
            is_percent = known.any() and texts[known].str.endswith("%").all()
            fills = _texts(column * 100) + "%" if is_percent else _texts(column)
            columns[name] = texts.where(known, fills)
        elif name in read.attrs.get("utc", ()):
            columns[name] = column.dt.tz_localize("UTC")
        else:
            columns[name] = _texts(column) if is_number else column
    return pd.DataFrame(columns)


def _are_plain(texts: pd.Series, has_points: bool) -> bool:
    """Beside decimal commas, a point marks thousands."""
    is_misleading = not has_points and texts.str.contains(".", regex=False).any()
    return bool(texts.str.fullmatch(_PLAIN_NUMBER).all() and not is_misleading)


def _texts(numbers: pd.Series) -> pd.Series:
    return numbers.map(lambda it: number_text(float(f"{it:.15g}")), na_action="ignore").astype(
        "string"
    )
