"""Deciding what a column of text holds, and converting it without a silent guess."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest._words import shown
from steadyforest.tables import dates, numerals
from steadyforest.tables.categories import MISSING, as_category, as_levels
from steadyforest.tables.grid import Text, chunks, matches, trimmed, without
from steadyforest.tables.options import Kind, Options, notify, option, type_option

Values: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray

_MISSING = pa.array(sorted(MISSING))
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_TRUTH = "^(?i:true|false)$"
_ROWS_WORTH_THREADS = 50_000
_FEW_LEVELS = 10  # So few numbers beside a recurring word are a scale, as in 1, 2, 3, more.


@dataclass
class Column:
    """The cells of one column, and where they stand in the file."""

    name: str
    text: Text
    rows: np.ndarray  # As the user counts them.
    stored_numbers: np.ndarray | None = None
    notices: list[str] = field(default_factory=list)

    def place(self, cell: str) -> str:
        """Say where a trimmed cell first occurs."""
        row = self.rows[pc.index(trimmed(self.text), cell).as_py()]
        return f"Column {shown(self.name)} has {shown(cell)} in row {row}"


@dataclass
class Converter:
    """Converts the columns of one file, which share a decimal mark and an order of dates."""

    options: Options
    all_text: Sequence[Text] = ()
    separator: str | None = None

    def convert(self, columns: Sequence[Column], kinds: Sequence[Kind | None]) -> list[Values]:
        """Return each column as its kind, or as the type that its cells show."""
        is_long = any(len(column.text) >= _ROWS_WORTH_THREADS for column in columns)
        converted = []
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            results = (pool.map if is_long else map)(self._convert, columns, kinds)
            # Warnings come from the caller's thread, and so in the order of the columns.
            for column, values in zip(columns, results, strict=True):
                converted.append(values)
                for notice in column.notices:
                    notify(notice)
        return converted

    def _convert(self, column: Column, kind: Kind | None) -> Values:
        if kind is not None and not isinstance(kind, str):
            return as_levels(self._convert(column, "category"), kind)
        if kind == "text":
            return pd.array(column.text.to_pandas(), dtype="string")
        text = column.text
        if self.options.missing:
            text = without(text, pc.is_in(trimmed(text), pa.array(self.options.missing)))
        if kind in (None, "number") and (values := self._plain(column, text, kind)) is not None:
            return values
        as_written, places = _distinct(text)
        words = trimmed(as_written)
        if kind == "category":
            return as_category(words).take(places, allow_fill=True)

        text = text if words.equals(as_written) else trimmed(text)
        distinct = pc.unique(words).drop_null()
        is_missing = pc.is_in(pc.utf8_lower(distinct), _MISSING)
        cells = distinct.filter(pc.invert(is_missing))
        if kind is None and len(distinct) and not matches(cells, "[0-9]").any():
            return as_category(words).take(places, allow_fill=True)
        present = text
        if kind == "number" and len(cells) and matches(cells, _TRUTH).all():
            ones = pc.if_else(pc.is_in(text, cells), pc.equal(pc.utf8_lower(text), "true"), None)
            return numerals.narrowed(np.asarray(ones.cast(pa.float64())))
        if len(cells) < len(distinct):
            present = without(text, pc.is_in(text, distinct.filter(is_missing)))
        if kind != "date" and (values := self._plain(column, present, kind)) is not None:
            return values
        if kind != "number" and (values := dates.iso_dates(present)) is not None:
            return values
        kind = kind or _infer(column, cells, present)
        if kind == "category":
            return as_category(words).take(places, allow_fill=True)
        codes = np.asarray(pc.index_in(present, cells).fill_null(-1))
        if kind == "date":
            return np.append(self._dates(column, cells), np.datetime64("NaT", "us"))[codes]
        return numerals.narrowed(np.append(self._numbers(column, cells, codes), np.nan)[codes])

    def _plain(self, column: Column, text: Text, kind: Kind | None) -> Values | None:
        """The quick way, for digits with nothing but a sign, a decimal mark and an exponent."""
        values = numerals.plain_numbers(text)
        if column.stored_numbers is None and self.options.decimal == ",":
            values = None
        if values is None:
            if self.separator in (None, ",") or (self.options.decimal or self._decimal) != ",":
                return None
            if _all_unclear(text, ","):
                return None
            values = numerals.plain_numbers(numerals.with_points(text))
            if values is None:
                return None
        elif self._may_group_with_points(column, text):
            return None
        if kind is None and (codes := _padded_codes(column, text, values)) is not None:
            return codes
        return numerals.narrowed(values, text)

    def _may_group_with_points(self, column: Column, text: Text) -> bool:
        """Whether 1.234 might stand for 1234."""
        if column.stored_numbers is not None:
            return self.options.decimal == "," and not column.stored_numbers.all()
        if self.options.decimal or self.separator in (None, ",") or not _all_unclear(text, "."):
            return False
        return self._decimal == "," or (self._decimal is None and self.separator == ";")

    @cached_property
    def _sample(self) -> list[Text]:
        return [trimmed(text[:200]).drop_null() for text in self.all_text]

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark that the file's number columns show, if they agree."""
        if not self._sample:
            return None
        cells = pa.chunked_array([part for text in self._sample for part in chunks(text)])
        if not matches(cells, "[0-9][.,][0-9]").any():
            return None
        owner = np.repeat(np.arange(len(self._sample)), [len(text) for text in self._sample])
        words = ~numerals.are_numbers(cells) & ~np.asarray(pc.is_in(pc.utf8_lower(cells), _MISSING))
        counted = ~np.isin(owner, owner[words])
        marks = numerals.marks(cells.filter(counted))
        if marks.point.any() == marks.comma.any():
            return None
        return "." if marks.point.any() else ","

    def _numbers(self, column: Column, cells: pa.Array, codes: np.ndarray) -> np.ndarray:
        stored = np.zeros(len(cells) + 1, bool)
        if column.stored_numbers is not None:
            stored[codes[column.stored_numbers]] = True
        stored = stored[:-1]
        decimal = self.options.decimal
        _refuse_strays(column, cells, ~(numerals.are_numbers(cells, decimal) | stored), "number")
        point, comma, unclear = (flags & ~stored for flags in numerals.marks(cells))
        if point.any() and comma.any():
            rarer = comma if comma.sum() <= point.sum() else point
            raise ValueError(
                f"{column.place(_first(cells, rarer))}, but its other numbers have another "
                f"decimal mark. Correct it, or use {type_option(column.name, 'category')}."
            )
        decimal = decimal or ("." if point.any() else "," if comma.any() else None)
        if decimal is None and unclear.any():
            decimal = self._settle_decimal(column, _first(cells, unclear))
        values = numerals.written_numbers(cells, ~stored & (decimal == ","))
        _refuse_mixed_units(column, cells.filter((values != 0) & ~stored))
        return values

    def _settle_decimal(self, column: Column, cell: str) -> str:
        if self._decimal and (self._decimal == "." or self.separator != ","):
            return self._decimal
        if self.separator == "," and not self._decimal:
            if "," in cell:
                column.notices.append(
                    f"{column.place(cell)}. Its comma was taken to mark thousands; "
                    f"if it marks decimals, use {option('decimal', ',')}."
                )
            return "."
        raise ValueError(
            f"{column.place(cell)}, where the mark could stand for thousands or for decimals. "
            f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}."
        )

    def _dates(self, column: Column, cells: pa.Array) -> np.ndarray:
        written = pc.replace_substring_regex(cells, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        by_day, by_month = dates.written_dates(written.to_pylist())
        day_first = self.options.day_first
        if day_first is None:
            day_first = _shown_order(by_day, by_month)
        differ = (by_day != by_month) & ~np.isnat(by_day) & ~np.isnat(by_month)
        if day_first is None and differ.any():
            day_first = self._day_first
        if day_first is None and differ.any():
            raise ValueError(
                f"{column.place(_first(cells, differ))}, which could have the day or the month "
                "first. Use --day-first (day_first=True) or --month-first (day_first=False)."
            )
        values = by_month if day_first is False else by_day
        _refuse_strays(column, cells, np.isnat(values), "date")
        if dates.has_short_year(cell := cells[0].as_py()):
            column.notices.append(
                f"{column.place(cell)}. Years of two digits were read as 1969 to 2068."
            )
        return values

    @cached_property
    def _day_first(self) -> bool | None:
        """The order of day and month that the file's date columns show, if they agree."""
        readings = (dates.written_dates(text.to_pylist()) for text in self._sample)
        orders = {_shown_order(*reading) for reading in readings} - {None}
        return orders.pop() if len(orders) == 1 else None


def _distinct(text: Text) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells, and each cell's place among them; -1 for a null."""
    encoded = pa.chunked_array(chunks(pc.dictionary_encode(text)), _ENCODED).combine_chunks()
    return encoded.dictionary, np.asarray(encoded.indices.fill_null(-1))


def _first(cells: pa.Array, flags: np.ndarray) -> str:
    return cells[int(flags.argmax())].as_py()


def _all_unclear(text: Text, mark: str) -> bool:
    """Whether `mark` occurs, and only where a thousands separator could stand."""
    if not any(numerals.has_byte(part, mark) for part in chunks(text)):
        return False
    for part in (text[:100], text):
        marked = part.filter(pc.match_substring(part, mark))
        if not matches(marked, f"^[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$").all():
            return False
    return len(marked) > 0


def _shown_order(by_day: np.ndarray, by_month: np.ndarray) -> bool | None:
    """Whether the day comes first, going by which reading gives more dates that exist."""
    lead = np.isnat(by_month).sum() - np.isnat(by_day).sum()
    return bool(lead > 0) if lead or np.any(np.isnat(by_day) != np.isnat(by_month)) else None


def _padded_codes(column: Column, text: Text, values: np.ndarray) -> pd.Categorical | None:
    """Return categories if reading whole numbers as such would merge codes, as 007 and 7."""
    if (values[:100] > np.floor(values[:100])).any():
        return None
    if len(values) and values[0] >= 2**63 and matches(text.drop_null(), "^[0-9]+$").all():
        column.notices.append(
            f"{column.place(text[0].as_py())}, too long for a number. It was read as categories."
        )
        return as_category(text)
    cells = pc.unique(text.filter(pc.starts_with(text, "0")))
    if not (padded := matches(cells, "^0[0-9]+$")).any():
        return None
    place = column.place(_first(cells, padded))
    if pc.count_distinct(text).as_py() > len(np.unique(values[~np.isnan(values)])):
        column.notices.append(
            f"{place}, and also has it with other leading zeros, so it was read as categories. "
            f"For numbers, use {type_option(column.name, 'number')}."
        )
        return as_category(text)
    column.notices.append(
        f"{place} and was read as numbers. If these are codes, use "
        f"{type_option(column.name, 'category')}."
    )
    return None


def _infer(column: Column, cells: pa.Array, text: Text) -> str:
    """Return the kind that the cells are meant to be, stray words aside."""
    tests: dict[str, Callable[[pa.Array], np.ndarray]] = {
        "number": numerals.are_numbers,
        "date": lambda cells: np.array([*map(dates.looks_like_date, cells.to_pylist())], bool),
    }
    for kind, test in tests.items():
        if not test(cells[:200]).any():
            continue
        fits = test(cells)
        if fits.all():
            return kind
        n_fitting, n_words = (
            pc.sum(pc.is_in(text, cells.filter(flags))).as_py() for flags in (fits, ~fits)
        )
        if n_fitting <= n_words and fits.sum() <= max((~fits).sum(), _FEW_LEVELS):
            continue
        if fits.sum() > _FEW_LEVELS:
            if (~fits).sum() <= 3 or n_words <= 0.05 * n_fitting:
                return kind
        elif n_words == 1 and not matches(cells, "^0[0-9]+$").any():
            return kind
        column.notices.append(
            f"{column.place(_first(cells, ~fits))} among its {kind}s, so it was read as "
            f"categories. If that means a missing value, use {_as_missing(_first(cells, ~fits))}."
        )
        return "category"
    if len(cells) > 2 * _FEW_LEVELS and matches(cells, r"^-?[0-9][0-9.,]* \pL{1,6}$").all():
        column.notices.append(
            f"{column.place(cells[0].as_py())} and was read as categories. "
            "For numbers, move the unit to the header."
        )
    return "category"


def _as_missing(cell: str) -> str:
    return f"--missing {shown(cell)} (missing=[{shown(cell)}])"


def _refuse_strays(column: Column, cells: pa.Array, stray: np.ndarray, kind: str) -> None:
    if not stray.any():
        return
    cell = _first(cells, stray)
    count = pc.sum(pc.is_in(trimmed(column.text), cells.filter(stray))).as_py()
    others = f" ({count:,} such cells in all)" if count > 1 else ""
    raise ValueError(
        f"{column.place(cell)}, which is not a {kind} like the rest{others}. Correct it, or read "
        f"it as missing with {_as_missing(cell)}, or read the column as categories with "
        f"{type_option(column.name, 'category')}."
    )


def _refuse_mixed_units(column: Column, cells: pa.Array) -> None:
    """A currency sign may be left out; beside 12%, a bare 12 may mean 12% or 1200%."""
    units = numerals.units(cells)
    found = pc.unique(units).to_pylist()
    if len(found) > 1 and ("%" in found or len(set(found) - {""}) > 1):
        flags = min((np.asarray(pc.equal(units, unit)) for unit in found), key=np.sum)
        raise ValueError(
            f"{column.place(_first(cells, flags))} and also {shown(_first(cells, ~flags))}, which "
            f"is in another unit. Use one unit, or {type_option(column.name, 'category')}."
        )
