"""Telling whether a table's target holds classes or a quantity."""

import pandas as pd

from steadyforest._words import listed, shown
from steadyforest.data.target_input import MOST_NUMBERED_CLASSES, are_class_codes
from steadyforest.tables.numerals import narrowed, number_text
from steadyforest.tables.options import notify, type_option


def as_target(column: pd.Series, task: str | None = None) -> tuple[pd.Series, bool]:
    """Return a column without gaps as a target, and whether it holds classes.

    `task` is "classification", "regression", or None to go by the values.
    """
    name, numeric = shown(column.name), column.dtype.kind in "iuf"
    if column.dtype.kind == "M":
        raise ValueError(
            f"The target {name} holds dates. Choose another column, or for classes use "
            f"{type_option(str(column.name), 'category')}."
        )
    if column.dtype.kind == "m":
        raise ValueError(
            f"The target {name} holds times. For seconds use "
            f"{type_option(str(column.name), 'number')}, and for classes "
            f"{type_option(str(column.name), 'category')}."
        )
    if task == "regression" and not numeric:
        raise ValueError(
            f"Regression needs numbers, but the target {name} holds {listed(column.unique())}. "
            f"If they stand for numbers, use {type_option(str(column.name), 'number')}."
        )
    if column.dtype.kind == "f":  # Gaps had made floats of whole numbers.
        column = pd.Series(narrowed(column.to_numpy()), column.index, name=column.name)
    n_distinct = column.nunique()
    if task == "regression" or (task is None and numeric and not are_class_codes(column)):
        return column, False
    if n_distinct == 1:
        notify(f"The target {name} is the same in every row, so there is nothing to learn.")
    elif n_distinct > max(MOST_NUMBERED_CLASSES, len(column) / 2):
        notify(
            f"The target {name} has {n_distinct:,} classes in {len(column):,} rows. Check that "
            "it is the right column."
        )
    elif task is None and numeric and n_distinct > 2:
        notify(
            f"The {n_distinct} whole numbers in {name} were taken as classes. If they are a "
            "quantity, use --task regression."
        )
    return (column.map(number_text) if column.dtype.kind == "f" else column), True
