"""Numbers that stood for a missing value in a model's own file, such as -999."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest._habits import Habits, missing_numbers
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats


def with_habits(schema: Schema, habits: Habits | None, matrix: Floats) -> Schema:
    """Add how the table was read, less any marker that has since been put back as a number."""
    if habits is None:
        return schema
    present = _first_columns(replace(schema, habits=habits), matrix)
    missing = tuple(text for text in habits.missing if text not in present)
    return replace(schema, habits=replace(habits, missing=missing))


def warn_of_markers(schema: Schema, matrix: Any) -> None:
    for text, column in _first_columns(schema, matrix).items():
        notify(
            f"Column {schema.name(column)!r} holds {text}, which is taken as a number, but stood "
            "for a missing value in the model's own table. Replace it with NaN, or read the file "
            f"with missing=[{text!r}]."
        )


def _first_columns(schema: Schema, matrix: Any) -> dict[str, int]:
    """Return the markers that occur, each with the first column of numbers that has it."""
    found, others = {}, schema.converted
    for text, number in missing_numbers(schema.habits.missing if schema.habits else ()).items():
        if columns := set(np.flatnonzero((matrix == number).any(axis=0)).tolist()) - others:
            found[text] = min(columns)
    return found
