"""Finding the columns that only tell rows apart: row numbers, names, addresses and keys.

A label is an identifier if nearly every row has its own. Whole numbers are often distinct by
chance, so they must also be unlike measurements.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest._utils.text import listed, text_holds
from steadyforest.data.levels import is_ordered
from steadyforest.data.schema import Schema, find_columns, one_or_several
from steadyforest.data.values import with_serial_dates
from steadyforest.kernels.arrays import Floats

_FEWEST_LABELS, _FEWEST_NUMBERS = 10, 20
_DISTINCT = 0.9  # the least share of the filled cells
_SCREENED_ROWS, _SCREENED_DISTINCT = (24, 400), 0.7
_MOST_TESTED = 32
_MOST_COUNTERS = 3  # More than these are ranks, or the plan of an experiment.
_NEAR = 8  # steps, within which neighbours show how dense the values are
_FEWEST_EXPECTED_TIES = 9
_FEWEST_GAPS, _REGULAR_Z, _REGULAR_EXCESS = 100, 6, 0.03
_LONG_KEY, _EXACT = 1e8, 2**53
_YEARS = (1800, 2050)
_CLOCK = (6.3e8, 2.5e9)  # seconds since 1970, from 1990 to 2049
_LEAST_TICK = 10  # seconds
# Times and doses can rise in even steps, as a row number does. Only a name tells them from one.
TIME_NAME = re.compile(r"(?i)t|(time|step|period|hour|day|week|month|quarter|year)s?")
_PERSONAL = re.compile(
    r"(?i)^(full|first|last|given|family|sur|user)? ?name$|\b(e-?mail|address|street|id|key)$"
    r"|^(customer|client|patient|person|user|member|employee|student|applicant)( ?name)?$"
)
_QUANTITY_NAME = re.compile(r"[abxyz]|(?i:age|dose|depth|distance|size|temperature)")


def identifiers_in(table: Any, bare: Schema, keep: Any) -> frozenset[int]:
    """Return the columns to leave out of a fit, and tell the user of them."""
    if keep is True:
        return frozenset()
    found = sorted(set(find_identifiers(table)) - kept_columns(bare, keep) - bare.text)
    if names := [bare.name(column) for column in found]:
        it, is_one = ("it", "is an identifier") if len(names) == 1 else ("them", "are identifiers")
        notify(
            f"Left out {listed(names)}, which {is_one}: nearly every row has a value of its own. "
            f"To learn from {it} all the same, use --keep {names[0]!r} (keep_features)."
        )
    return frozenset(found)


def kept_columns(schema: Schema, keep: Any) -> set[int]:
    """Read `keep_features` as positions."""
    if keep is None or isinstance(keep, bool):
        return set(range(schema.n_columns) if keep else ())
    wanted = one_or_several(schema, keep)
    if any(isinstance(one, bool | np.bool_) for one in wanted):
        raise ValueError("keep_features takes the names or positions of columns, not booleans.")
    return set(find_columns(schema, wanted))


def find_identifiers(table: Any) -> list[int]:
    """Return their positions in a frame, a numeric array or a sparse matrix."""
    if table.shape[0] < _FEWEST_LABELS:
        return []
    labels, numbers = _candidates(table)
    keys = [j for j, values in numbers.items() if _are_keys(values)]
    if len(keys) > _MOST_COUNTERS:
        keys = [j for j in keys if _rise(numbers[j])]
    if len(labels) + len(keys) == table.shape[1]:  # With nothing else to learn from, it is a dose.
        keys = []
    if isinstance(table, pd.DataFrame):
        keys = [j for j in keys if not is_measured(str(table.columns[j]))]
    return sorted(labels + keys)


def is_measured(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name) or _QUANTITY_NAME.fullmatch(name))


def names_a_person(name: str) -> bool:
    """Tell whether a column's name says that its strings point to someone, whatever their words."""
    return bool(_PERSONAL.search(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)))


def _candidates(table: Any) -> tuple[list[int], dict[int, Floats]]:
    """Return the columns of nearly distinct labels, and the filled cells of those of numbers."""
    labels, numbers = [], {}
    if isinstance(table, pd.DataFrame):
        kinds = np.array([getattr(dtype, "kind", "O") for dtype in table.dtypes])
        numeric = np.flatnonzero(np.isin(kinds, list("iuf")))
        for j in np.flatnonzero(np.isin(kinds, list("OUS"))).tolist():
            cells = _distinct_cells(table.iloc[:, j])
            if isinstance(cells, np.ndarray):
                numbers[j] = cells
            elif cells is not None:
                labels.append(j)
    elif isinstance(table, np.ndarray):
        numeric = np.arange(table.shape[1])
    else:
        table = table if table.format in ("csr", "csc") else table.tocsr()
        is_csr = table.format == "csr"
        counts = np.bincount(table.indices) if is_csr else np.diff(table.indptr)
        numeric = np.flatnonzero(counts >= _DISTINCT * table.shape[0])
    if table.shape[0] >= _FEWEST_NUMBERS:
        for j in _screened(table, numeric).tolist():
            values = _floats(table, slice(None), np.array([j]))[:, 0]
            numbers[j] = values[~np.isnan(values)]
    return labels, numbers


def _spread_rows(n_rows: int, most: int) -> Any:
    return np.linspace(0, n_rows - 1, min(n_rows, most)).astype(np.intp)


def _distinct_cells(column: pd.Series) -> pd.Series | Floats | None:
    """Return the filled cells if they are nearly all distinct: as floats, if they are numbers."""
    if is_ordered(column):
        return None
    try:
        some = column.iloc[_spread_rows(len(column), _SCREENED_ROWS[-1])].dropna()
        if some.nunique() < _SCREENED_DISTINCT * len(some):
            return None
        cells = column.dropna()
        cells = cells[cells != ""] if cells.dtype == object or cells.dtype == "string" else cells
        if len(cells) < _FEWEST_LABELS or cells.nunique() < _DISTINCT * len(cells):
            return None
    except TypeError:  # Cells such as lists, which are refused when the table is converted.
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        return cells
    some = cells.iloc[_spread_rows(len(cells), _SCREENED_ROWS[-1])].tolist()
    if not any(isinstance(cell, str) for cell in some):
        content = pd.api.types.infer_dtype(some)
        if content in ("integer", "floating", "mixed-integer-float", "decimal"):
            return pd.to_numeric(cells, errors="coerce").dropna().to_numpy(np.float64)
        return cells if content in ("mixed", "bytes") else None  # UUIDs, and not dates
    texts = list(map(str, some))
    kind = text_holds(with_serial_dates(texts))
    if kind == "number" and not any(map(_is_code, texts)):
        return pd.to_numeric(cells, errors="coerce").dropna().to_numpy(np.float64)
    return None if kind == "date" else cells


def _is_code(text: str) -> bool:
    return text.removeprefix("+").isdecimal() and text[0] in "0+" and len(text) > 1


def _screened(table: Any, columns: Any) -> Any:
    """Keep the columns in which a few rows, and then some more, hold distinct whole numbers."""
    for n_rows in _SCREENED_ROWS:
        if not len(columns):
            break
        cells = _floats(table, _spread_rows(table.shape[0], n_rows), columns)
        is_whole = ~(np.floor(cells) < cells).any(axis=0)
        cells, columns = np.sort(cells[:, is_whole], axis=0), columns[is_whole]
        n_filled = np.isfinite(cells).sum(axis=0)
        n_distinct = 1 + (cells[1:] > cells[:-1]).sum(axis=0)
        kept = np.flatnonzero((n_distinct >= _SCREENED_DISTINCT * n_filled) & (n_filled > 1))
        # Among many columns of counts, a row number is one of the narrowest.
        widths = np.fmax.reduce(cells[:, kept]) - cells[0, kept]
        columns = columns[kept[np.argsort(widths, kind="stable")[:_MOST_TESTED]]]
    return columns


def _floats(table: Any, rows: Any, columns: Any) -> Floats:
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows].iloc[:, columns].to_numpy(np.float64, na_value=np.nan)
    if not isinstance(table, np.ndarray):
        return np.asarray(table[:, columns][rows].toarray(), np.float64)
    cells = table[:, columns] if isinstance(rows, slice) else table[np.ix_(rows, columns)]
    return np.asarray(cells, np.float64)


def _are_keys(values: Floats) -> bool:
    """Tell whether these numbers, in the order of their rows, were handed out and not measured."""
    if len(values) < _FEWEST_NUMBERS or not np.isfinite(values).all():
        return False
    distinct = np.unique(values)
    if len(distinct) < _DISTINCT * len(values) or (distinct % 1).any() or _are_times(distinct):
        return False
    if (largest := np.abs(distinct).max()) >= _EXACT:  # Hashes have every number of digits.
        return largest <= 2.0**64 and (_uniform(distinct) or _are_long_keys(distinct))
    step = int(np.gcd.reduce(np.diff(distinct).astype(np.int64)))
    return (
        _avoid_ties(distinct, step, len(values) - len(distinct))
        or _evenly_spaced(distinct, step)
        or (_rise(values) and _uniform(distinct))
        or _are_long_keys(distinct)
    )


def _avoid_ties(distinct: Floats, step: int, n_ties: int) -> bool:
    """Measurements tie about as often as they lie one step apart. A counter's values never do."""
    expected = 0.0
    for near in (1, _NEAR):
        ahead = distinct.searchsorted(distinct + near * step, "right")
        n_pairs = (ahead - np.arange(1, len(distinct) + 1)).sum()
        expected = max(expected, n_pairs / (2 * near))
    return bool(expected >= _FEWEST_EXPECTED_TIES + 4 * n_ties)


def _evenly_spaced(distinct: Floats, step: int) -> bool:
    """Of two gaps in a row between measurements, the lesser's share is uniform from 0 to 1/2."""
    gaps = np.diff(distinct)
    # Small gaps look even just because they are whole.
    if len(gaps) < _FEWEST_GAPS or np.median(gaps) < _NEAR * step:
        return False
    shares = np.minimum(gaps[1:], gaps[:-1]) / (gaps[1:] + gaps[:-1])
    error = (48 * len(shares)) ** -0.5
    return bool(shares.mean() - 0.25 > max(_REGULAR_Z * error, _REGULAR_EXCESS))


def _rise(values: Floats) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _uniform(distinct: Floats) -> bool:
    """By the Kolmogorov-Smirnov distance. Few values could pass it with any shape."""
    places = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    distance = np.abs(places - np.linspace(0, 1, len(places))).max()
    return len(places) >= _FEWEST_GAPS and bool(distance < 2.2 / len(places) ** 0.5)


def _are_long_keys(distinct: Floats) -> bool:
    """Account and telephone numbers have nine digits or more, and all as many."""
    least, most = distinct[0], distinct[-1]
    if _clock_unit(distinct) or least < _LONG_KEY:
        return False
    return len(f"{least:.0f}") == len(f"{most:.0f}")


def _clock_unit(distinct: Floats) -> float:
    """Return the ticks in a second if these could be times since 1970, and else 0."""
    for unit in (1, 1e3, 1e6, 1e9):
        if _CLOCK[0] < distinct[0] / unit and distinct[-1] / unit < _CLOCK[1]:
            return unit
    return 0


def _are_times(distinct: Floats) -> bool:
    """Years, 202406, 20240630 and times since 1970 are dates, however regular."""
    unit = _clock_unit(distinct)
    if unit and np.median(np.diff(distinct)) >= (_LEAST_TICK if unit == 1 else unit / 100):
        return True
    for most in ([], [12], [12, 31], [12, 31, 24], [12, 31, 24, 59], [12, 31, 24, 59, 59]):
        years = distinct[[0, -1]] // 100 ** len(most)
        if _YEARS[0] <= years[0] and years[1] <= _YEARS[1]:
            parts = (distinct // 100**place % 100 for place in reversed(range(len(most))))
            return all(part.max() <= top for part, top in zip(parts, most, strict=True))
    return False
