"""Columns that say something about the rows: their group, their weight, their time or segment."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._words import shown
from steadyforest.cli.options import Reading, Roles
from steadyforest.tables.names import find_column, folded


def keeping(reading: Reading, names: Iterable[str]) -> Reading:
    """Return the flags with these columns read, even if they are dropped from the model."""
    wanted = set(map(folded, names))
    entries = [
        entry if folded(entry) in wanted else ",".join(_without(entry.split(","), wanted))
        for entry in reading.drop or ()
    ]
    return replace(reading, drop=[entry for entry in _without(entries, wanted) if entry])


def _without(names: list[str], unwanted: set[str]) -> list[str]:
    return [name for name in names if folded(name) not in unwanted]


def set_aside(
    table: pd.DataFrame, reading: Reading, roles: Roles, also: Iterable[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns to learn from, and a copy of those that have a role or are in `also`."""
    own = [find_column(table, name) for name in (roles.groups, roles.weights) if name]
    if len(set(own)) < len(own):
        raise ValueError("--groups and --weights must be different columns.")
    named = [find_column(table, name) for name in also]
    dropped = {folded(part) for one in reading.drop or () for part in (one, *one.split(","))}
    gone = own + [name for name in named if folded(name) in dropped]
    return table.drop(columns=gone), table[list(dict.fromkeys(own + named))]


def groups_in(aside: pd.DataFrame, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    groups = aside[find_column(aside, name)]
    _refuse(groups, groups.isna(), "--groups needs a group for every row")
    return groups


def weights_in(aside: pd.DataFrame, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    weights = aside[find_column(aside, name)]
    _refuse(weights, ~weights.between(0, np.inf, "left"), "--weights needs numbers from 0 up")
    return weights.to_numpy(float)


def split_column(setting: str | None) -> list[str]:
    """Return the column that --test-after names, if it is given."""
    if setting is None:
        return []
    name, _, value = setting.rpartition("=")
    if not name or not value.strip():
        raise ValueError(f"--test-after takes COLUMN=VALUE, not {shown(setting)}.")
    return [name]


def rows_after(aside: pd.DataFrame, setting: str) -> np.ndarray:
    """Return which rows come after the value in COLUMN=VALUE."""
    name, _, text = setting.rpartition("=")
    times = aside[find_column(aside, name)]
    _refuse(times, times.isna(), "--test-after needs a time for every row")
    later = _after(times, text.strip()).to_numpy()
    if later.all() or not later.any():
        ends = " to ".join(str(end).removesuffix(" 00:00:00") for end in (times.min(), times.max()))
        raise ValueError(
            f"--test-after leaves no rows to {'fit' if later.all() else 'test'} on: "
            f"{shown(times.name)} runs from {ends}."
        )
    return later


def _after(times: pd.Series, text: str) -> pd.Series:
    if times.dtype.kind not in "iufM":
        raise ValueError(
            f"--test-after needs dates or numbers, but {shown(times.name)} was read as categories. "
            f"Give its type with --types {shown(f'{times.name}=date')}."
        )
    dated = times.dtype.kind == "M"
    try:
        value: Any = np.datetime64(text) if dated else float(text)
    except ValueError:
        form = "a date written as 2024-06-30" if dated else "a number"
        raise ValueError(f"--test-after needs {form} after the =, not {shown(text)}.") from None
    # A day or a month is a whole span: 15:00 on that day is not after it.
    if dated:
        return times.dt.tz_localize(None) >= pd.Timestamp(value + 1)
    return times > value


def _refuse(column: pd.Series, faulty: pd.Series, rule: str) -> None:
    if faulty.any():
        row = faulty.idxmax()
        found = "nothing" if pd.isna(column[row]) else column[row]
        raise ValueError(
            f"{rule}, but {shown(column.name)} has {found} in row {row + 1} below the header "
            f"({faulty.sum():,} such in all). Correct or remove those rows."
        )
