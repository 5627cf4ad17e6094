"""Writing a command's rows."""

import sys
from pathlib import Path

import pandas as pd

from steadyforest.tables.names import distinct
from steadyforest.tables.writing import write_csv


def write_rows(passed: pd.DataFrame, result: pd.DataFrame, out: Path | None) -> None:
    """Write the columns that are passed through, then the result, whose names have priority."""
    names = distinct([*result.columns, *passed.columns])[result.shape[1] :]
    passed = passed.set_axis(names, axis=1).set_axis(result.index)
    write_csv(pd.concat([passed, result], axis=1), out or sys.stdout)
