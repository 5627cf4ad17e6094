"""Drift in plain words, for the terminal and the report alike."""

import pandas as pd

from steadyforest._words import listed
from steadyforest.validation.drift import NO_PROFILE


def drift_verdict(table: pd.DataFrame | None) -> str:
    if table is None:
        return NO_PROFILE
    drifted = table[table["drifted"]]
    if drifted.empty:
        return "No column has drifted badly from the training rows."
    mattering = drifted.index[drifted["matters"]]
    if not len(mattering):
        return f"Only columns that hardly matter have drifted: {listed(drifted.index)}."
    return f"Columns that matter have drifted from the training rows: {listed(mattering)}."


def drift_listing(table: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """List those that have drifted, and then the most important."""
    rows = table.sort_values("drifted", ascending=False, kind="stable")[:most]
    share = "{:.0%}".format
    columns = {
        "Column": rows.index.to_series(),
        "Status": rows["status"],
        "Split gain": rows["importance"].map(share),
        "Moved": rows["distance"].map(share),
        "Typical": rows["typical"].str[:24],
        "Was": rows["typical_then"].str[:24],
        "Blank": rows["missing"].map(share),
        "Was blank": rows["missing_then"].map(share),
        "Unknown": rows["unknown"].map(share),
    }
    return pd.DataFrame(columns)
