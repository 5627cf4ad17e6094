"""Reading a table from a file of any supported format."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from steadyforest._utils.table_format import ATTRS_KEY, missing_numbers
from steadyforest._utils.text import listed
from steadyforest.data.markers import markers_in
from steadyforest.io.tables.columns import Values
from steadyforest.io.tables.dates import written_dates
from steadyforest.io.tables.foreign import read_foreign, refuse_r_file
from steadyforest.io.tables.options import (
    DeclaredType,
    Options,
    folded,
    format_as_read,
    missing_option,
    notify,
    with_model_format,
)
from steadyforest.io.tables.source import as_utf8, read_bytes

_NARROW = 64
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, or xls
_ARFF_START = re.compile(rb"(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\s", re.IGNORECASE)


def without_markers(table: dict[str, Values], options: Options) -> dict[str, Values]:
    """Blank the values in `missing` however they were written, and tell of others like them."""
    numbers = np.array([*missing_numbers(options.missing).values()])
    with np.errstate(over="ignore"):  # Parquet may hold them in single precision.
        numbers = np.append(numbers, numbers.astype(np.float32))
    moments = written_dates([cell for cell in options.missing if re.match(r"\d{4}", cell)])[0]
    typed, suspects, result = set(map(folded, options.types)), defaultdict(list), dict(table)
    for name, values in table.items():
        if not isinstance(values, np.ndarray) or values.dtype.kind == "m":
            continue
        is_date = values.dtype.kind == "M"
        markers = moments if is_date else numbers
        if len(markers) and (marked := np.isin(values, markers)).any():
            values = np.where(marked, np.datetime64("NaT", "us") if is_date else np.nan, values)
            result[name] = values
        if not is_date and folded(name) not in typed:
            for marker in markers_in(values):
                suspects[marker].append(name)
    for marker, names in suspects.items():
        notify(
            f"The number {marker} recurs far from the other values of {listed(names)}. If it "
            f"stands for a missing value, use {missing_option(marker)}."
        )
    return result


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    header_row: int | None = None,
    data_row: int | None = None,
    footer_rows: int | None = None,
    missing: Sequence[str] = (),
    types: Mapping[str, DeclaredType] | None = None,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    keep_empty_rows: bool = False,
) -> pd.DataFrame:
    """Read a table as its owner saved it.

    It may be delimited text, a workbook, or a Parquet, Feather, ARFF, libsvm, Stata, SAS or SPSS
    file. The format, the layout and each column's type are found from the content. Whatever is left
    out or assumed is told by a `TableWarning`; what is ambiguous is refused, and the message
    names the keyword that settles it.

    Parameters
    ----------
    path : str or Path
        The file, which may be gzipped or alone in a zip archive, or "-" for standard input.
    sheet : str or int, optional
        The sheet of a workbook, by name or counting from 1.
    encoding : str, optional
        That of a text file, such as "windows-1250". By default UTF-8, UTF-16 or Windows-1252.
    separator : str, optional
        The character between cells, "tab", or "spaces" for columns that are lined up.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    header_row : int, optional
        The row of the column names, counting from 1 as a spreadsheet does; 0 if there is none.
    data_row : int, optional
        The first row of data, where units or more names stand below the header.
    footer_rows : int, optional
        How many filled rows at the end are not data; 0 keeps even a row of totals.
    missing : sequence of str, optional
        More spellings of a missing value, in every column. A number counts however it is written.
    types : mapping, optional
        By column name: "number", "date", "duration", "category", "text" (each cell exactly as
        written, whose words a steady forest reads), or a list of known levels. A cell that spells
        one of those levels becomes that level, be it text, a number or a boolean; any other cell
        stays as text.
    columns : sequence of str, optional
        Read only these, in this order and under these names, whatever their case in the file.
    drop : sequence of str, optional
        Leave these columns out, whatever they hold.
    keep_empty_rows : bool, default False
        Keep rows of empty cells as missing values, so that results line up with the file.

    Returns
    -------
    pandas.DataFrame
        Numbers as int64 or float64, dates as datetime64 (in UTC if they name a zone), durations
        and times of day as timedelta64, and the rest as category. The row weights of an ARFF
        file are in ``attrs["weights"]``. The other ``attrs`` tell a model how the file was read.

    Raises
    ------
    ValueError
        If the file is damaged, ambiguous or too large.
    OSError
        If it cannot be opened.

    Examples
    --------
    >>> from pathlib import Path
    >>> import steadyforest as sf
    >>> _ = Path("loans.csv").write_text("amount;grade\\n1.250,50;A\\n980,00;B\\n")
    >>> sf.read_table("loans.csv")
       amount grade
    0  1250.5     A
    1   980.0     B
    """
    options = Options.of(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        day_first=day_first,
        header_row=header_row,
        data_row=data_row,
        footer_rows=footer_rows,
        missing=missing,
        types=types,
        columns=columns,
        drop=drop,
        keep_empty_rows=keep_empty_rows,
    )
    return read_file(path, options)


def read_file(path: str | os.PathLike[str], options: Options) -> pd.DataFrame:
    name = os.fspath(path)
    try:
        refuse_r_file(name, data := read_bytes(name))
        return _read(data, options)
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{'Standard input' if name == '-' else name}: {error}") from None


def _read(data: bytes, options: Options) -> pd.DataFrame:
    options, weights = with_model_format(options, data), None
    if data.startswith(_WORKBOOK_STARTS):
        from steadyforest.io.tables.layout import read_grid
        from steadyforest.io.tables.workbook import split_workbook

        table = read_grid(split_workbook(data, options), options)
    elif data.startswith((b"PAR1\x15", b"PAR1\x19")):
        from steadyforest.io.tables.typed import read_parquet

        table = read_parquet(data, options)
    elif (foreign := read_foreign(data, options)) is not None:
        table = foreign
    elif _ARFF_START.match(data := as_utf8(data, options)):
        from steadyforest.io.tables.arff import read_arff

        table, weights = read_arff(data, options)
    else:
        from steadyforest.io.tables.delimited import split_text
        from steadyforest.io.tables.layout import read_grid

        table = read_grid(split_text(data, options), options)
    zoned = {
        k: str(it.dtype.tz) for k, it in table.items() if isinstance(it.dtype, pd.DatetimeTZDtype)
    }
    table |= {name: np.asarray(pd.DatetimeIndex(table[name]).tz_convert(None)) for name in zoned}
    table = without_markers(table, options)
    # Copying joins the columns into blocks, which only a wide table is the faster for.
    frame = pd.DataFrame({k: _writable(v) for k, v in table.items()}, copy=len(table) > _NARROW)
    declared = {folded(k): it for k, it in options.types.items() if it in ("text", "category")}
    types = {name: declared[folded(name)] for name in table if folded(name) in declared}
    facts = {"weights": weights, "zones": zoned, "types": types}
    facts[ATTRS_KEY] = format_as_read(options).plain()
    frame.attrs = {key: fact for key, fact in facts.items() if fact}
    return frame


def _writable(column: object) -> object:
    return np.require(column, requirements="W") if isinstance(column, np.ndarray) else column
