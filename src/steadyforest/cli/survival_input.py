"""Reading --time and --event."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from steadyforest._words import listed, shown
from steadyforest.cli.options import Outcome
from steadyforest.data.targets import Target
from steadyforest.learners.survival_target import COMPETING_RISKS
from steadyforest.tables.names import find_column, folded
from steadyforest.tables.options import Kind
from steadyforest.tables.traps import rows_with_target

_SEEN, _CENSORED = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f"}
_UNKNOWN = {"", "na", "n/a", "nan", "null", "?"}


class TargetColumns(NamedTuple):
    """How a target is taken out of a table."""

    types: dict[str, Kind]
    split: Callable[[pd.DataFrame], tuple[pd.DataFrame, Any]]  # into the rows' X and y


def survival_columns(known: Target | None, outcome: Outcome) -> TargetColumns:
    """A model that is `known` has the name of its times."""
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
