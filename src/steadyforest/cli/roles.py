"""Columns that say something about the rows: their group, weight, segment, time or event."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.text import listed, shown
from steadyforest.cli.options import Outcome, Reading, Roles
from steadyforest.data.exposure import FROM_FILE
from steadyforest.data.task import Task
from steadyforest.io.tables.options import DeclaredType, find_column, folded
from steadyforest.io.tables.target import rows_with_target
from steadyforest.tasks.survival import COMPETING_RISKS

_SEEN, _CENSORED = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f"}
_UNKNOWN = {"", "na", "n/a", "nan", "null", "?"}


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
    own = [find_column(table, name) for name in roles.columns.values()]
    if len(set(own)) < len(own):
        raise ValueError("--groups, --weights and --exposure must be different columns.")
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


def exposure_in(aside: pd.DataFrame, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    exposure = aside[find_column(aside, name)].copy()
    exposure.attrs[FROM_FILE] = True
    return exposure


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


class TargetColumns(NamedTuple):
    """How a target is taken out of a table."""

    types: dict[str, DeclaredType]
    split: Callable[[pd.DataFrame], tuple[pd.DataFrame, Any]]  # into the rows' X and y


def survival_columns(known: Task | None, outcome: Outcome) -> TargetColumns:
    """Return how to take the times and events out of a table. A `known` model names its times."""
    time, event = outcome.time or (known.name if known else None), outcome.event
    if time is None or event is None:
        raise ValueError("Survival needs both --time COLUMN and --event COLUMN.")
    name, _, value = event.partition("=")
    if folded(name) == folded(time):
        raise ValueError("--time and --event must be different columns.")
    split = partial(_split, time=time, event=name, value=value or None, censored=outcome.censored)
    return TargetColumns({time: "number", name: "text"}, split)


def _split(
    table: pd.DataFrame, time: str, event: str, value: str | None, censored: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the other columns and the outcomes, of the rows that have a time and an event."""
    times, events = find_column(table, time), find_column(table, event)
    marks = table[events].astype(object).map(_mark, na_action="ignore")
    table = table.assign(**{str(events): marks.mask(marks.isin(_UNKNOWN))})
    for name in (times, events):
        table = table[rows_with_target(table, name)]
    found = sorted(table[events].unique())
    seen = _SEEN if value is None else _marks(value, found)
    if not (set(found) <= _SEEN | _CENSORED if value is None else seen & set(found)):
        raise ValueError(
            f"The event {shown(events)} holds {listed(found)}. Say which of these is the event, as "
            f"in --event {shown(f'{events}={found[-1]}')}."
        )
    others = sorted(set(found) - seen)
    if len(others) > 1 and not set(others) <= _CENSORED | _marks(censored or "", found):
        counts = ", ".join(f"{shown(v)} ({(table[events] == v).sum():,} rows)" for v in others[:5])
        raise ValueError(
            f"Besides the event, {shown(events)} holds {counts}. {COMPETING_RISKS} To count "
            "several values as the event, list them, as in --event "
            f"{shown(f'{events}={value},{others[-1]}')}. If all the others are censoring, say so "
            f"with --censored {shown(','.join(others))}."
        )
    outcomes = pd.DataFrame({events: table[events].isin(seen), times: table[times]})
    return table.drop(columns=[times, events]), outcomes


def _mark(cell: object) -> str:
    return folded(cell).removesuffix(".0").removesuffix(",0")


def _marks(values: str, found: list[str]) -> set[str]:
    """Read one value, or several with commas between them."""
    return {_mark(values)} if _mark(values) in found else set(map(_mark, values.split(",")))
