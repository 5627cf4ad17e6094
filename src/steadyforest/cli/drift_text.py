"""What commands print about drift."""

from typing import Any

import pandas as pd

from steadyforest._words import visible
from steadyforest.cli.printing import print_listing
from steadyforest.report.drift_words import drift_listing, drift_verdict


def print_drift(table: pd.DataFrame | None, most: int | None = 8) -> None:
    print(f"\n{visible(drift_verdict(table))}")
    if table is not None:
        print_listing(drift_listing(table, most))


def drift_facts(table: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    return None if table is None else table.reset_index().to_dict("records")
