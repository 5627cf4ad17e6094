"""Columns that say something about the rows: their group, weight, segment, time or event."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest._utils.text import listed, shown
from steadyforest.cli.options import Outcome, Reading, Roles
from steadyforest.data.exposure import FROM_FILE
from steadyforest.data.task import Task
from steadyforest.io.tables.options import DeclaredType, find_column, folded
from steadyforest.io.tables.target import rows_with_target
from steadyforest.tasks.survival import ENTRY, Survival

_SEEN, _CENSORED = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f", "censored"}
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
    model = known if isinstance(known, Survival) else Survival(1)
    time, entry = outcome.time or model.name, outcome.entry or model.entry
    if not time or outcome.event is None:
        raise ValueError("Survival needs both --time COLUMN and --event COLUMN.")
    event, _, value = outcome.event.partition("=")
    times = [time, *filter(None, [entry])]
    if len({*map(folded, times), folded(event)}) <= len(times):
        raise ValueError("--time, --event and --entry must be different columns.")

    def split(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        events, ends, *starts = names = [find_column(table, name) for name in (event, *times)]
        marks = table[events].astype(object).map(_mark, na_action="ignore")
        table = table.assign(**{str(events): marks.mask(marks.isin(_UNKNOWN))})
        for name in (ends, events, *starts):
            table = table[rows_with_target(table, name)]
        causes = _causes(table[events], value or None, outcome.censored)
        outcomes = pd.DataFrame({"event": causes, ends: table[ends]})
        for name in starts:
            _refuse(table[name], table[name] > table[ends], f"No row can enter after {shown(ends)}")
            outcomes[ENTRY], outcomes.attrs[ENTRY] = table[name], name
        return table.drop(columns=names), outcomes.rename(
            columns={"event": events} if causes.dtype == bool else {}
        )

    return TargetColumns(dict.fromkeys(times, "number") | {event: "text"}, split)


def _causes(marks: pd.Series, value: str | None, censored: str | None) -> pd.Series:
    """Return whether each row had the event or, if there are competing risks, 0 or its cause."""
    name, found = marks.name, sorted(marks.unique())
    seen = (_SEEN if value is None else _marks(value, found)) & set(found)
    ended = (_CENSORED | _marks(censored or "", found)) & set(found) - seen
    others = sorted(set(found) - seen - ended)
    if value is not None and seen and len(others) == 1 and not ended:
        ended, others = set(others), []
    if (value is not None and not seen) or (others and not ended):
        counts = ", ".join(f"{shown(v)} ({(marks == v).sum():,} rows)" for v in found[:6])
        raise ValueError(
            f"The event {shown(name)} holds {counts}. Say which is the event, as in --event "
            f"{shown(f'{name}={found[-1]}')}, and which mean that none was seen, as in --censored "
            f"{shown(found[0])}. Any other value is then a competing risk."
        )
    if len(others) + bool(seen) < 2:
        return marks.isin([*seen, *others])
    labels = {it: int(it) if it.isdigit() else it for it in [*sorted(seen)[:1], *others]}
    causes = [0, *labels.values()]
    labels |= dict.fromkeys(seen, causes[1]) | dict.fromkeys(ended, 0)
    notify(
        f"The event has competing risks: {listed(causes[1:])}. The risk and its scores are for "
        f"{shown(causes[1])}; for another, use --event {shown(f'{name}={causes[2]}')}."
    )
    return marks.map(labels).astype(pd.CategoricalDtype(causes))


def _mark(cell: object) -> str:
    return folded(cell).removesuffix(".0").removesuffix(",0")


def _marks(values: str, found: list[str]) -> set[str]:
    """Read one value, or several with commas between them."""
    return {_mark(values)} if _mark(values) in found else set(map(_mark, values.split(",")))
