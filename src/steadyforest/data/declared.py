"""Columns that `categorical_features` declares to be categories, such as whole-number codes."""

from typing import Any

import numpy as np
import pandas as pd


def declares_any(categorical_features: Any) -> bool:
    """Tell whether it goes beyond the columns' own types, which always count."""
    if isinstance(categorical_features, str):
        return categorical_features != "from_dtype"
    return categorical_features is not None and np.size(categorical_features) > 0


def with_categories(frame: pd.DataFrame, categorical_features: Any) -> pd.DataFrame:
    """Return the frame with those columns as categories, and leave the user's as it is."""
    frame = frame.copy(deep=False)
    for position in _positions(categorical_features, list(map(str, frame.columns))):
        frame.isetitem(position, frame.iloc[:, position].astype("category"))
    return frame


def _positions(declared: Any, names: list[str]) -> list[int]:
    items = np.asarray(declared, object)
    content = pd.api.types.infer_dtype(items, skipna=False) if items.ndim == 1 else None
    if content == "boolean" and len(items) == len(names):
        return np.flatnonzero(items.astype(bool)).tolist()
    if content == "integer" and all(0 <= item < len(names) for item in items):
        return list(map(int, items))
    if content == "string":
        position = {name: place for place, name in enumerate(names)}
        if unknown := [item for item in items if item not in position]:
            raise ValueError(f"categorical_features names {unknown[0]!r}, which is not a column.")
        return [position[item] for item in items]
    raise ValueError(
        "categorical_features must be None, 'from_dtype', or a list of columns: their names, their "
        f"positions from 0 to {len(names) - 1}, or {len(names)} booleans. It is {declared!r}."
    )
