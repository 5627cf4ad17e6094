"""Splitting a sheet of a workbook (xlsx, xls, xlsb or ods) into cells."""

import io
import re
import zipfile
import zlib
from datetime import datetime, time, timedelta
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotLoaded,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from steadyforest._utils.text import listed
from steadyforest.io.tables.grid import Grid
from steadyforest.io.tables.numerals import number_text
from steadyforest.io.tables.options import Options, notify, option
from steadyforest.io.tables.source import check_bytes, check_shape

_EPOCHS = datetime(1899, 12, 30), datetime(1904, 1, 1)
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    OSError,
    OverflowError,
)


def split_workbook(data: bytes, options: Options) -> Grid:
    """Return the cells of the chosen sheet."""
    try:
        if data.startswith(b"PK"):
            _inspect(data)
        sheet, notice = _choose(CalamineWorkbook.from_filelike(io.BytesIO(data)), options)
        rows, merged = sheet.to_python(skip_empty_area=False), _merged_cells(sheet)
        if data.startswith(b"PK") and any(type(cell) is time for row in rows for cell in row):
            _restore_early_dates(rows, data, sheet.name)
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(
            f"This is no xlsx or xls workbook, or one that is damaged or has a password ({error})."
            " Save it again or, if it is a zip archive of several files, unpack it."
        ) from None
    if notice:
        notify(notice)
    columns = [list(column) for column in zip_longest(*rows, fillvalue="")]
    # A cell merged down several rows holds for each of them.
    for (top, left), (bottom, right) in merged:
        if left == right < len(columns):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                columns[left][row] = columns[left][top]
    return Grid(
        [pa.array(map(_text, column), pa.string(), size=len(rows)) for column in columns],
        stored_numbers=[np.array([type(c) in (int, float) for c in column]) for column in columns],
    )


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in an ods file
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged_cells(sheet: CalamineSheet) -> list[Any]:
    try:
        return sheet.merged_cell_ranges or []
    except MergedCellsNotLoaded:
        return []


def _restore_early_dates(rows: list[list[Any]], data: bytes, sheet: str) -> None:
    """Mend dates before 1900, which are stored below 0 and come as times of day.

    Without its styles, a workbook gives the bare numbers.
    """
    with (
        zipfile.ZipFile(io.BytesIO(data)) as book,
        zipfile.ZipFile(copy := io.BytesIO(), "w") as bare,
    ):
        if "xl/styles.xml" not in book.namelist():
            return
        for name in set(book.namelist()) - {"xl/styles.xml"}:
            bare.writestr(name, book.read(name))
        epoch = _EPOCHS[bool(re.search(rb'date1904="[1t]', book.read("xl/workbook.xml")))]
    stored = _sheet(CalamineWorkbook.from_filelike(io.BytesIO(copy.getvalue())), sheet)
    for row, numbers in zip(rows, stored.to_python(skip_empty_area=False), strict=True):
        for j, days in enumerate(numbers):
            if type(row[j]) is time and type(days) is float and days < 0:
                moment = epoch + timedelta(seconds=round(days * 86_400))
                row[j] = moment.date() if moment.time() == time() else moment


def _text(cell: Any) -> str | None:
    return number_text(cell) if type(cell) is float else str(cell) or None


def _inspect(data: bytes) -> None:
    """Check the size before it is unpacked: one far cell makes a sheet as large as its corner."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()))
        for name in archive.namelist():
            if not re.search(r"worksheets/[^/]+\.xml$", name):
                continue
            xml = archive.read(name)
            places = re.findall(rb' r="([A-Z]{1,3})([0-9]{1,10})"[^>/]*>', xml)
            n_columns = 0
            for letter in max({p[0] for p in places}, key=lambda s: (len(s), s), default=b""):
                n_columns = 26 * n_columns + letter - ord("A") + 1
            check_shape(max((int(p[1]) for p in places), default=0), n_columns)
            if re.search(rb'<c (?![^>]*t="str")[^>]*><f[^<]*</f>(<v ?/>|<v></v>)?</c>', xml):
                notify(
                    "The workbook has formulas that were never calculated; they count as missing. "
                    "Open it in a spreadsheet program and save it."
                )


def _choose(book: CalamineWorkbook, options: Options) -> tuple[CalamineSheet, str | None]:
    """Return the sheet, and a notice if another might have been meant."""
    names, wanted, notice = book.sheet_names, options.sheet, None
    if wanted is None and options.usual.sheet in names and len(names) > 1:
        wanted = options.usual.sheet
        notice = f"Read the sheet {wanted!r}, as for the model. For another, use --sheet."
    if wanted is not None:
        spellings = {str(number): name for number, name in enumerate(names, 1)}
        if isinstance(wanted, str):
            spellings |= {name.casefold(): name for name in names}
        if (name := spellings.get(str(wanted).casefold())) is None:
            raise ValueError(
                f"There is no sheet {wanted!r}. Counting from 1, they are {listed(names, 20)}."
            )
        options.found["sheet"] = name
        return _sheet(book, name), notice

    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [_sheet(book, name) for name in visible or names]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ValueError("The workbook is empty.")
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets
    chosen = tables[0]
    if len(sheets) > 1:
        found = f"The workbook has the sheets {listed((sheet.name for sheet in sheets), 20)}."
        largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        if largest.height * largest.width > chosen.height * chosen.width:
            raise ValueError(f"{found} Choose one, as in {option('sheet', largest.name)}.")
        notice = f"{found} Read {chosen.name!r}; for another, use --sheet (sheet=)."
    return chosen, notice
