"""Numbers that stood for a missing value in a model's own file, such as -999."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest._utils.table_format import TableFormat, missing_numbers
from steadyforest._utils.text import listed
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats

AS_GIVEN = "as_given"
_NINES = re.compile(r"-9|-?99+(\.9+)?")
_FEWEST_CELLS, _LEAST_SHARE = 3, 0.002


def with_format(schema: Schema, table_format: TableFormat | None, matrix: Floats) -> Schema:
    """Add how the table was read, less any marker that has since been put back as a number."""
    if table_format is None:
        return schema
    present = _first_columns(replace(schema, table_format=table_format), matrix)
    missing = tuple(text for text in table_format.missing if text not in present)
    return replace(schema, table_format=replace(table_format, missing=missing))


def without_markers(schema: Schema, matrix: Any) -> Any:
    """Return the matrix with the model's own codes for a missing value as NaN."""
    if not (found := _first_columns(schema, matrix)):
        return matrix
    notify(f"As in the model's own table, these count as missing: {listed(found)}.")
    is_marker = np.isin(matrix, np.array([*missing_numbers(found).values()], matrix.dtype))
    is_marker[:, list(schema.converted)] = False
    return np.where(is_marker, np.nan, matrix)


def _first_columns(schema: Schema, matrix: Any) -> dict[str, int]:
    """Return the markers that occur, each with the first column of numbers that has it."""
    found, others = {}, schema.converted
    for text, number in missing_numbers(
        schema.table_format.missing if schema.table_format else ()
    ).items():
        if columns := set(np.flatnonzero((matrix == number).any(axis=0)).tolist()) - others:
            found[text] = min(columns)
    return found


def markers_in(values: np.ndarray) -> list[str]:
    """Find a least or greatest value that recurs, is of a form that people choose, and is apart."""
    found = []
    for end in (np.fmin, np.fmax) if len(values) else ():
        value = float(end.reduce(values))
        text = f"{value:.7g}" if value % 1 else f"{value:.0f}"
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


def refuse_markers(y: Floats, given: Any) -> None:
    """A code for a missing target would be learned as a value, far from all real ones."""
    if getattr(given, "attrs", {}).get(AS_GIVEN):
        return
    for text in (text for values in y for text in markers_in(values) if _NINES.fullmatch(text)):
        raise ValueError(
            f"The target holds {text}, far from its other values. If that stands for a missing "
            f"value, drop those rows (--missing={text}). If it is real, declare the target a "
            f"number (--types COLUMN=number, or y.attrs[{AS_GIVEN!r}] = True on a pandas Series)."
        )
