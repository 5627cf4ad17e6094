"""Writing a CSV file that is safe to open in a spreadsheet."""

import csv
import os
import re
from contextlib import nullcontext
from typing import TextIO

import pandas as pd

from steadyforest._utils.files import replacing
from steadyforest._utils.table_format import format_of
from steadyforest.io.tables.dates import duration_text
from steadyforest.io.tables.numerals import number_text

# A negative number is no formula, nor are signs alone, such as the classes + and -.
_FORMULA = re.compile(
    r"(?!(?:[-+]+|[-+](?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?%?)\Z)(?:\s*[-+=@]|[\t\r])"
)
_PLAIN_NUMBER = r"[-+]?\d*\.?\d*(?:[eE][-+]?\d+)?%?"


def write_csv(frame: pd.DataFrame, destination: str | os.PathLike[str] | TextIO) -> None:
    """Write `frame` without its index, to a text stream or atomically to a path in UTF-8.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. All text is quoted,
    since spreadsheets in many countries would otherwise start a new cell at a semicolon.
    """
    safe = frame.apply(_safe_column).rename(columns=_without_formula)
    with (
        replacing(destination)
        if isinstance(destination, str | os.PathLike)
        else nullcontext(destination)
    ) as file:
        safe.to_csv(file, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _safe_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "m":
        return column.dt.total_seconds().map(duration_text, na_action="ignore")
    if column.dtype.kind == "O":
        cells = [*map(_without_formula, column.astype(object))]
        return pd.Series(cells, column.index, object)
    return column


def _without_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


class _Numeral(str):
    """A number as it was written. The csv module quotes nothing that has `__float__`."""

    def __float__(self) -> float:
        return float(self.removesuffix("%"))


def as_written(cells: pd.DataFrame, read: pd.DataFrame, filled: pd.DataFrame) -> pd.DataFrame:
    """Return the `filled` table with its known numbers spelled as in the file.

    `cells` is the file as text, and `read` as typed values. Dates, and numbers with a currency or a
    decimal comma, are written in the plain way throughout their column.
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
        elif name in read.attrs.get("zones", ()):
            columns[name] = column.dt.tz_localize("UTC")
        else:
            columns[name] = _texts(column) if is_number else column
        if is_number:
            numerals = [None if pd.isna(text) else _Numeral(text) for text in columns[name]]
            columns[name] = pd.Series(numerals, column.index, object)
    return pd.DataFrame(columns)


def _are_plain(texts: pd.Series, has_points: bool) -> bool:
    """Tell whether numbers are written without marks between the thousands."""
    is_misleading = not has_points and texts.str.contains(".", regex=False).any()
    return bool(texts.str.fullmatch(_PLAIN_NUMBER).all() and not is_misleading)


def _texts(numbers: pd.Series) -> pd.Series:
    return numbers.map(lambda it: number_text(float(f"{it:.15g}")), na_action="ignore").astype(
        "string"
    )
