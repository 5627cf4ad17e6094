"""The reports' section on drift."""

import pandas as pd

from steadyforest import plots
from steadyforest.report.drift_words import drift_listing, drift_verdict
from steadyforest.report.page import Block, listing, picture

_MOST_BARS = 15


def drift_section(table: pd.DataFrame | None) -> list[Block]:
    if table is None:
        return [drift_verdict(table)]
    height = 1.3 + 0.3 * min(len(table), _MOST_BARS)
    return [
        f"{drift_verdict(table)} A column has drifted when over a quarter of the rows have moved, "
        "gone blank or taken unknown levels, and that is more than chance. In a leading column, "
        "fewer lost cells are enough. Typical is the commonest level, or the median of the values "
        "other than 0. Split gain is the column's share of what the trees' splits gained. It "
        "decides which columns are watched, and is no measure of importance.",
        picture("Drift", (6.4, height), plots.drift, table, top=_MOST_BARS),
        listing(drift_listing(table), "Each column" * (len(table) > _MOST_BARS)),
    ]
