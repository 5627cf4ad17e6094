"""Numbers and dates that stand for a missing value, such as -999."""

import re
from collections import defaultdict

import numpy as np

from steadyforest._habits import missing_numbers
from steadyforest._words import listed
from steadyforest.data.markers import markers_in
from steadyforest.tables.columns import Values
from steadyforest.tables.dates import written_dates
from steadyforest.tables.names import folded
from steadyforest.tables.options import Options, missing_option, notify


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
