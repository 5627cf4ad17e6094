"""Numbers and dates that stand for a missing value, such as -999."""

import re
from collections import defaultdict

import numpy as np

from steadyforest._habits import missing_numbers
from steadyforest._words import listed
from steadyforest.tables.columns import Values
from steadyforest.tables.dates import written_dates
from steadyforest.tables.names import folded
from steadyforest.tables.numerals import number_text
from steadyforest.tables.options import Options, missing_option, notify

_NINES = re.compile(r"-9|-?99+(\.9+)?")
_FEWEST_CELLS, _LEAST_SHARE = 3, 0.002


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
            for marker in _markers_in(values):
                suspects[marker].append(name)
    for marker, names in suspects.items():
        notify(
            f"The number {marker} recurs far from the other values of {listed(names)}. If it "
            f"stands for a missing value, use {missing_option(marker)}."
        )
    return result


def _markers_in(values: np.ndarray) -> list[str]:
    """Find a least or greatest value that recurs, is of a form that people choose, and is apart."""
    found = []
    for end in (np.fmin, np.fmax) if len(values) else ():
        value = float(end.reduce(values))
        text = number_text(float(f"{value:.7g}") if value % 1 else value)
        is_nines = bool(_NINES.fullmatch(text))
        if not (is_nines or (end is np.fmin and value < 0 and value % 1 == 0)):
            continue
        is_it = values == value
        if is_it.sum() < max(_FEWEST_CELLS, _LEAST_SHARE * len(values)):
            continue
        others = values[~is_it & np.isfinite(values)].astype(float)
        if not len(others) or (low := others.min()) == (high := others.max()):
            continue
        gap = max(low - value, value - high)
        is_only_negative = value < 0 <= low and (is_nines or value % 100 == 0)
        if is_only_negative or gap > (high - low) * (1 if is_nines else 2):
            found.append(text)
    return found
