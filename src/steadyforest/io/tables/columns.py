"""Converting columns of text to numbers, dates, durations or categories, without a silent guess."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest.data.values import with_serial_dates
from steadyforest.io.tables import dates, numerals
from steadyforest.io.tables import dates as durations
from steadyforest.io.tables.grid import Text, chunks, matches, trimmed, without
from steadyforest.io.tables.kinds import (
    MISSING,
    Column,
    as_category,
    as_levels,
    first_of,
    infer_kind,
    padded_codes,
    refuse_mixed_units,
    refuse_strays,
    without_lookalikes,
)
from steadyforest.io.tables.options import DeclaredType, Options, notify, option, type_option

Values: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray

_MISSING = pa.array(sorted(MISSING))
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_TRUTH = "^(?i:true|false)$"
_ROWS_WORTH_THREADS = 50_000


@dataclass
class Converter:
    """Converts the columns of one file, which share a decimal mark and an order of dates."""

    options: Options
    all_text: Sequence[Text] = ()
    separator: str | None = None
    orders: set[bool] = field(default_factory=set)  # whether the day came first, in each column

    def convert(
        self, columns: Sequence[Column], kinds: Sequence[DeclaredType | None]
    ) -> list[Values]:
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
        if len(self.orders) == 1:
            self.options.found["day_first"] = next(iter(self.orders))
        if self.separator not in (None, ",") and not self.options.decimal and self._decimal:
            self.options.found["decimal"] = self._decimal
        return converted

    def _convert(self, column: Column, kind: DeclaredType | None) -> Values:
        if kind == "text":
            return pd.array(column.text.to_pandas(), dtype="string")
        text = column.text
        if self.options.missing:
            text = without(text, pc.is_in(trimmed(text), pa.array(self.options.missing)))
        if kind is None and dates.are_dotted_months(text):
            kind = "date"
        if kind in (None, "number") and (values := self._plain(column, text, kind)) is not None:
            return values
        as_written, places = _distinct(text)
        words = trimmed(as_written)
        if kind is not None and not isinstance(kind, str):
            return as_levels(as_category(words).take(places, allow_fill=True), kind)
        if kind == "category":
            return _categories(column, words, places)

        text = text if words.equals(as_written) else trimmed(text)
        distinct = pc.unique(words).drop_null()
        is_missing = pc.is_in(pc.utf8_lower(distinct), _MISSING)
        cells = distinct.filter(pc.invert(is_missing))
        if kind is None and len(distinct) and not matches(cells, "[0-9]").any():
            return _categories(column, words, places)
        present = text
        if kind == "number" and len(cells) and matches(cells, _TRUTH).all():
            ones = pc.if_else(pc.is_in(text, cells), pc.equal(pc.utf8_lower(text), "true"), None)
            return numerals.narrowed(np.asarray(ones.cast(pa.float64())))
        if len(cells) < len(distinct):
            present = without(text, pc.is_in(text, distinct.filter(is_missing)))
        if kind in (None, "number") and (values := self._plain(column, present, kind)) is not None:
            return values
        if kind in (None, "date") and (values := dates.iso_dates(present)) is not None:
            return values
        if kind in (None, "date") and matches(cells, r"^[2-6]\d{4}(\.\d+)?$").any():
            written = pa.array(with_serial_dates(cells.to_pylist(), dates.looks_like_date))
            if not written.equals(cells):
                return self._dates(
                    column, written, np.asarray(pc.index_in(present, cells).fill_null(-1))
                )
        if kind in (None, "number") and numerals.are_abbreviated(cells, kind == "number"):
            digits, factors = numerals.split_abbreviated(present)
            found = self._convert(replace(column, text=digits), "number")
            return numerals.narrowed(np.round(found * factors, 6))
        kind = kind or infer_kind(column, cells, present)
        if kind == "category":
            return _categories(column, words, places)
        codes = np.asarray(pc.index_in(present, cells).fill_null(-1))
        if kind == "date":
            return self._dates(column, cells, codes)
        if kind == "duration":
            return _durations(column, cells)[codes]
        if len(cells) and all(durations.looks_like_duration(cell.as_py()) for cell in cells):
            column.notices.append(f"{column.place(cells[0].as_py())}, which was read as seconds.")
            return _durations(column, cells)[codes] / np.timedelta64(1, "s")
        return numerals.narrowed(np.append(self._numbers(column, cells, codes), np.nan)[codes])

    def _plain(self, column: Column, text: Text, kind: DeclaredType | None) -> Values | None:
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
        if kind is None and (codes := padded_codes(column, text, values)) is not None:
            return codes
        return numerals.narrowed(values, text)

    def _may_group_with_points(self, column: Column, text: Text) -> bool:
        """Whether 1.234 might stand for 1234."""
        if column.stored_numbers is not None:
            return self.options.decimal == "," and not column.stored_numbers.all()
        usual = self.options.usual.decimal and self._usual_decimal
        if self.options.decimal or (self.separator is None and usual != ","):
            return False
        if not _all_unclear(text, "."):
            return False
        return (self._decimal or usual or ("," if self.separator == ";" else ".")) == ","

    @cached_property
    def _usual_decimal(self) -> str | None:
        """The mark of the model's table, unless this file shows another or is of another sort."""
        usual = self.options.usual
        is_alike = self.separator and (self.separator == ",") == (usual.separator in (None, ","))
        return usual.decimal if is_alike and self._decimal in (None, usual.decimal) else None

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

    @cached_property
    def _has_amounts(self) -> bool:
        """Whether the file has a number such as 0,24 or 1,5%. Mere 1,2 may be a list of codes."""
        sure = r"^[^0-9]*0,|[.].*,|[^-+0-9.,]"
        return any(
            (numerals.marks(text).comma & matches(text, sure)).any() for text in self._sample
        )

    def _numbers(self, column: Column, cells: pa.Array, codes: np.ndarray) -> np.ndarray:
        stored = np.zeros(len(cells) + 1, bool)
        if column.stored_numbers is not None:
            stored[codes[column.stored_numbers]] = True
        stored = stored[:-1]
        decimal = self.options.decimal
        refuse_strays(column, cells, ~(numerals.are_numbers(cells, decimal) | stored), "number")
        point, comma, unclear = (flags & ~stored for flags in numerals.marks(cells))
        if point.any() and comma.any():
            rarer = comma if comma.sum() <= point.sum() else point
            raise ValueError(
                f"{column.place(first_of(cells, rarer))}, but its other numbers have another "
                f"decimal mark. Correct it, or use {type_option(column.name, 'category')}."
            )
        decimal = decimal or ("." if point.any() else "," if comma.any() else None)
        if decimal is None and unclear.any():
            decimal = self._settle_decimal(column, first_of(cells, unclear))
        values = numerals.written_numbers(cells, ~stored & (decimal == ","))
        refuse_mixed_units(column, cells.filter((values != 0) & ~stored))
        return values

    def _settle_decimal(self, column: Column, cell: str) -> str:
        if self._decimal and (self._decimal == "." or self.separator != "," or self._has_amounts):
            return self._decimal
        if usual := self._usual_decimal:
            column.notices.append(
                f"{column.place(cell)}, which was read with the decimal mark {usual!r}, as in the "
                "model's own table. If it has the other, name that with --decimal."
            )
            return usual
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

    def _dates(self, column: Column, cells: pa.Array, codes: np.ndarray) -> Values:
        written = pc.replace_substring_regex(cells, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        written = pc.replace_substring_regex(written, r"^(\d{4})(\d\d)$", r"\1-\2")
        by_day, by_month, zoned = dates.written_dates(written.to_pylist())
        day_first = self.options.day_first
        if day_first is None:
            day_first = _shown_order(by_day, by_month)
        differ = (by_day != by_month) & ~np.isnat(by_day) & ~np.isnat(by_month)
        if day_first is None and differ.any():
            day_first = self._settle_order(column, first_of(cells, differ))
        if day_first is not None:
            self.orders.add(day_first)
        values = by_month if day_first is False else by_day
        refuse_strays(column, cells, np.isnat(values), "date")
        if dates.has_short_year(cell := cells[0].as_py()):
            column.notices.append(
                f"{column.place(cell)}. Years of two digits were read as 1969 to 2068."
            )
        if zoned.any() and not zoned.all():
            column.notices.append(
                f"{column.place(first_of(cells, ~zoned))}, without the time zone that others have. "
                "It was taken to be in UTC."
            )
        by_row = np.append(values, np.datetime64("NaT", "us"))[codes]
        return dates.in_zone(by_row, dates.zone_written(values, written)) if zoned.any() else by_row

    def _settle_order(self, column: Column, cell: str) -> bool:
        if self._day_first is not None:
            return self._day_first
        if (usual := self.options.usual.day_first) is None:
            raise ValueError(
                f"{column.place(cell)}, which could have the day or the month first. Use "
                "--day-first (day_first=True) or --month-first (day_first=False)."
            )
        column.notices.append(
            f"{column.place(cell)}, which was read with the {'day' if usual else 'month'} first, "
            f"as in the model's own table. If not, use --{'month' if usual else 'day'}-first."
        )
        return usual

    @cached_property
    def _day_first(self) -> bool | None:
        """The order of day and month that the file's date columns show, if they agree."""
        readings = (dates.written_dates(text.to_pylist()) for text in self._sample)
        orders = {_shown_order(*reading[:2]) for reading in readings} - {None}
        return orders.pop() if len(orders) == 1 else None


def _durations(column: Column, cells: pa.Array) -> np.ndarray:
    values = durations.written_durations(cells.to_pylist())
    refuse_strays(column, cells, np.isnat(values), "duration")
    is_short = np.array([*map(durations.lacks_a_part, cells.to_pylist())], bool)
    if is_short.any() and not is_short.all():
        column.notices.append(
            f"{column.place(first_of(cells, is_short))}, which was read as hours and minutes. If "
            "it is minutes and seconds, write the hours too, as in 0:59:30."
        )
    return np.append(values, np.timedelta64("NaT", "us"))


def _categories(column: Column, words: Text, places: np.ndarray) -> pd.Categorical:
    found = as_category(words).take(places, allow_fill=True)
    return without_lookalikes(column.name, found, column.notices.append)


def _distinct(text: Text) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells, and each cell's place among them; -1 for a null."""
    encoded = pa.chunked_array(chunks(pc.dictionary_encode(text)), _ENCODED).combine_chunks()
    return encoded.dictionary, np.asarray(encoded.indices.fill_null(-1))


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
