"""Dividing rows into the segments that are scored apart."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._words import figure
from steadyforest.data.matrix import dense_floats
from steadyforest.data.schema import column_names, find_columns, is_name, values_as_given
from steadyforest.evaluation.rows import Evaluation
from steadyforest.kernels.arrays import Ints

_MOST_VALUES, _RANGES, _MOST_SEGMENTS = 12, 4, 60


def column_for(by: Any, evaluation: Evaluation) -> pd.Series:
    """Read a column's name or position, or a label for each row."""
    examples, places = evaluation.examples, evaluation.places
    if np.ndim(by) and not is_name(examples.schema, by):
        n_rows = examples.n_rows if places is None else len(places)
        if np.shape(by) != (n_rows,):
            raise ValueError(
                f"by must be one column's name, or a label for each of the {n_rows:,} "
                f"rows, but has shape {np.shape(by)}."
            )
        labels = by if isinstance(by, pd.Series) else pd.Series(by)
        return evaluation.aligned(labels.reset_index(drop=True))
    if isinstance(by, str) and by not in column_names(examples.schema):
        raise ValueError(f"The rows have no column {by!r}. Add it to X, or give its values as by.")
    [column] = find_columns(examples.schema, [by])
    cells = dense_floats(examples.matrix[:, [column]]).ravel()
    known = np.flatnonzero(~np.isnan(cells))
    values = pd.Series(values_as_given(examples.schema, column, cells[known]), known)
    return values.reindex(range(len(cells))).rename(examples.schema.name(column))


def segments_of(labels: pd.Series) -> dict[Any, Ints]:
    """Return each segment's rows. Many numbers or dates are cut at their quartiles."""
    if labels.dtype.kind in "iufM" and labels.nunique() > _MOST_VALUES:
        codes, names = _quartiles(labels)
    else:
        codes, distinct = pd.factorize(labels, sort=True)
        names = distinct.tolist()
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_SEGMENTS])
    found = {names[code]: codes == code for code in kept}
    for name, rows in ("other", (codes >= 0) & ~np.isin(codes, kept)), ("missing", codes < 0):
        while (name := f"({name})") in names:  # The user's own label keeps its spelling.
            pass
        found[name] = rows
    return {name: np.flatnonzero(rows) for name, rows in found.items() if rows.any()}


def _quartiles(values: pd.Series) -> tuple[Ints, list[str]]:
    ranks = values.rank(method="average") - 0.5
    codes = pd.factorize(ranks * _RANGES // values.count(), sort=True)[0]
    ends = values[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"])

    def written(value: Any) -> str:
        return str(value).removesuffix(" 00:00:00") if values.dtype.kind == "M" else figure(value)

    names = [f"{written(low)} to {written(high)}" for low, high in ends.itertuples(index=False)]
    if len(set(names)) < len(names):
        names = [f"{low} to {high}" for low, high in ends.itertuples(index=False)]
    return codes, names
