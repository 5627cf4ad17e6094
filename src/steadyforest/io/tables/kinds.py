"""Telling what kind of values a column's cells are meant to be, and which cells do not fit."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest._utils.text import normal_spelling, shown
from steadyforest.io.tables import dates, numerals
from steadyforest.io.tables import dates as durations
from steadyforest.io.tables.grid import Text, matches, trimmed
from steadyforest.io.tables.options import folded, missing_option, type_option

_MOST_COMPARED = 100  # levels; more are text or names
_FEW_LEVELS = 10  # So few numbers beside a recurring word are a scale, as in 1, 2, 3, more.
# Text that has an order but is in no form that is read, and what to do about it.
_UNREAD = {
    r"^-?[0-9][0-9.,]* \pL{1,6}$": "For numbers, move the unit to the header.",
    r"\d:\d\d|^\d\d?h\d\d$|^\d\d?\.?[ -][\pL. ]{3,}[ -]\d{4}$|^P(\d+D)?T\d": (
        "For dates or times, write them as in 2024-03-25 14:30."
    ),
}
_SPELLINGS = (
    "na n/a n.a. n.a n\\a #n/a #na <na> nan -nan nat null (null) none nil missing \\n "
    "? . .. - -- --- \u2013 \u2014 #div/0! #value! #ref! #num! #name? #null!"
)
# What stands for a missing value among numbers or dates, in lower case. In text these are values.
MISSING = frozenset(_SPELLINGS.split())

_UNPADDED_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_CODE = "^[A-Za-z]?[0-9]+[A-Za-z]?$"
_ANY_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


@dataclass
class Column:
    """The cells of one column, and where they stand in the file."""

    name: str
    text: Text
    rows: np.ndarray  # As the user counts them.
    stored_numbers: np.ndarray | None = None
    advice: Callable[[int], str] = lambda row: ""  # on leaving out a row that is not data
    notices: list[str] = field(default_factory=list)

    def row_of(self, cell: str) -> int:
        """Return where a trimmed cell first occurs."""
        return int(self.rows[pc.index(trimmed(self.text), cell).as_py()])

    def place(self, cell: str) -> str:
        return f"Column {shown(self.name)} has {shown(cell)} in row {self.row_of(cell)}"


def first_of(cells: pa.Array, flags: np.ndarray) -> str:
    return cells[int(flags.argmax())].as_py()


def padded_codes(column: Column, text: Text, values: np.ndarray) -> pd.Categorical | None:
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
    place = column.place(first_of(cells, padded))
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


def infer_kind(column: Column, cells: pa.Array, text: Text) -> str:
    """Return the kind that the cells are meant to be, stray words aside."""
    tests: dict[str, Callable[[pa.Array], np.ndarray]] = {
        "number": numerals.are_numbers,
        "date": _each(dates.looks_like_date),
        "duration": _each(durations.looks_like_duration),
    }
    if len(cells) and _are_dotted_times(cells[:200].to_pylist()):
        return "duration"
    if dates.are_codes(cells[:200].to_pylist()):
        return "category"
    for kind, test in tests.items():
        if not test(cells[:200]).any():
            continue
        fits = test(cells)
        if fits.all():
            return kind
        if matches(cells, "^0[0-9]+$").any() and matches(cells, _CODE).all():
            place = column.place(first_of(cells, ~fits))
            column.notices.append(f"{place} among codes such as 01, so it was read as categories.")
            return "category"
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
        word = first_of(cells, ~fits)
        column.notices.append(
            f"{column.place(word)} among its {kind}s, so it was read as categories. If that means "
            f"a missing value, use {missing_option(word)}.{column.advice(column.row_of(word))}"
        )
        return "category"
    for form, remedy in _UNREAD.items():
        if len(cells) > 2 * _FEW_LEVELS and matches(cells, form).all():
            place = column.place(cells[0].as_py())
            column.notices.append(f"{place} and was read as categories. {remedy}")
    return "category"


def _each(test: Callable[[str], bool]) -> Callable[[pa.Array], np.ndarray]:
    return lambda cells: np.array([*map(test, cells.to_pylist())], bool)


def _are_dotted_times(cells: list[str]) -> bool:
    """Whether all are times such as 18.00.00, and many of them cannot be dates."""
    if not all(map(durations.is_dotted, cells)):
        return False
    return bool(np.isnat(dates.written_dates(cells).day_first).mean() > 0.25)


def refuse_strays(column: Column, cells: pa.Array, stray: np.ndarray, kind: str) -> None:
    if not stray.any():
        return
    cell = first_of(cells, stray)
    count = pc.sum(pc.is_in(trimmed(column.text), cells.filter(stray))).as_py()
    others = f" ({count:,} such cells in all)" if count > 1 else ""
    raise ValueError(
        f"{column.place(cell)}, which is not a {kind} like the rest{others}. Correct it, or read "
        f"it as missing with {missing_option(cell)}, or read the column as categories with "
        f"{type_option(column.name, 'category')}.{column.advice(column.row_of(cell))}"
    )


def refuse_mixed_units(column: Column, cells: pa.Array) -> None:
    """Refuse numbers of several units. Beside 12%, a bare 12 may mean 12% or 1200%."""
    units = numerals.units(cells)
    found = pc.unique(units).to_pylist()
    if len(found) > 1 and ("%" in found or len(set(found) - {""}) > 1):
        flags = min((np.asarray(pc.equal(units, unit)) for unit in found), key=np.sum)
        raise ValueError(
            f"{column.place(first_of(cells, flags))} and also {shown(first_of(cells, ~flags))}, "
            f"which is in another unit. Use one unit, or {type_option(column.name, 'category')}."
        )


def as_category(text: Text, levels: Sequence[str] | None = None) -> pd.Categorical:
    """Return cells as categories: `levels` if given, or else those that occur, sorted."""
    if levels is None:
        found = pc.unique(text).drop_null()
        known = found.take(pc.sort_indices(found))
    else:
        known = pa.array(levels, pa.string())
    codes = np.asarray(pc.index_in(text, known).fill_null(-1))
    return pd.Categorical.from_codes(codes, pd.Index(known.to_pylist()), validate=False)


def without_lookalikes(
    name: str, column: pd.Categorical, tell: Callable[[str], None]
) -> pd.Categorical:
    """Join the levels that look the same, under their normal spelling if that occurs."""
    levels = column.categories.tolist()
    if len(levels) <= _MOST_COMPARED:
        first: dict[str, str] = {}
        for level in filter(lambda it: len(it) > 2, levels):
            other = first.setdefault(folded(level).rstrip("."), level)
            if normal_spelling(other) != normal_spelling(level):
                tell(
                    f"Column {shown(name)} has both {shown(other)} and {shown(level)}, which were "
                    "taken as different categories. If they are one, spell them alike."
                )
                break
    if "".join(levels).isascii():
        return column
    normal, kept = [*map(normal_spelling, levels)], dict[str, str]()
    for level, spelling in zip(levels, normal, strict=True):
        if kept.setdefault(spelling, level) != spelling == level:
            kept[spelling] = level
    if len(kept) == len(levels):
        return column
    left = pd.Index([x for x, spelling in zip(levels, normal, strict=True) if kept[spelling] == x])
    tell(
        f"Column {shown(name)} spells some categories in two ways that look the same, as in "
        f"{min(set(levels) - set(left))!a}. They were taken as one."
    )
    codes = np.append(left.get_indexer([kept[spelling] for spelling in normal]), -1)
    return pd.Categorical.from_codes(codes[column.codes], left, ordered=column.ordered)


def as_levels(column: pd.Categorical, levels: Sequence[object]) -> pd.Categorical:
    """Replace each text by the one of `levels` that it spells; any other stays as it is."""
    exact = {str(level): level for level in levels}
    has_text = any(isinstance(level, str) for level in levels)
    alike = defaultdict(list)
    for level in levels:
        alike[_meaning(str(level), has_text)].append(level)

    def level_of(cell: str) -> object:
        if cell in exact:
            return exact[cell]
        if len(same := alike.get(_meaning(cell, has_text), [])) == 1:
            return same[0]
        return None if not has_text and cell.lower() in MISSING else cell

    codes, found = pd.factorize(np.array([*map(level_of, column.categories), None], object))
    return pd.Categorical.from_codes(codes[column.codes], pd.Index(list(found)), validate=False)


def _meaning(cell: str, is_text: bool) -> object:
    """Return what stays the same when a value is saved in another format: 7.0 is 7, TRUE true."""
    cell = normal_spelling(cell.strip())
    if cell.lower() in ("true", "false"):
        return cell.lower() if is_text else Decimal(cell.lower() == "true")
    if (_UNPADDED_NUMBER if is_text else _ANY_NUMBER).fullmatch(cell):
        return Decimal(cell.replace(",", "."))
    return cell
