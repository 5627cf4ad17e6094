"""`steadyforest predict --reasons`: each row's reasons, side by side."""

import sys
from typing import Any

import pandas as pd

from steadyforest._checks import whole
from steadyforest.explain.reasons import explainable, reasons_in


def reason_columns(model: Any, X: Any, top: int) -> dict[str, Any]:
    """Return the same columns whatever the rows hold. Where a row has fewer, cells are empty."""
    fitted = explainable(model, "--reasons")
    top = min(whole("--reasons", top, 1), fitted.schema.n_columns)
    table = reasons_in(fitted, fitted.conform(X), top, sys.stderr.isatty())
    table["value"] = pd.Series(map(_as_text, table["value"]), table.index, object)
    table["toward"] = table["toward"].astype(object)  # Or a gap would turn the class 1 into 1.0.
    table["repeat_probability"] = table["repeat_probability"].round(2)
    columns = {}
    for rank in range(1, top + 1):
        part = table[table["rank"] == rank].reindex(range(len(X)))
        if rank == 1 and fitted.target.classes:
            columns["reasons_toward"] = part["toward"].to_numpy()
        columns[f"reason_{rank}"] = part["column"].to_numpy()
        for name in ("value", "contribution", "repeat_probability"):
            columns[f"reason_{rank}_{name}"] = part[name].to_numpy()
    return columns


def _as_text(value: Any) -> str | None:
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
