"""Reading --time and --event."""

import pandas as pd

from steadyforest.files.names import find_column, folded
from steadyforest.files.options import listed, shown
from steadyforest.files.traps import rows_with_target

_SEEN, _CENSORED = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f"}
_UNKNOWN = {"", "na", "n/a", "nan", "null", "?"}


def survival_columns(time: str | None, event: str | None) -> tuple[str, str, str | None]:
    """Return the names of the two columns, and the value that marks an event, if one is given."""
    if time is None or event is None:
        raise ValueError("Survival needs both --time COLUMN and --event COLUMN.")
    name, _, value = event.partition("=")
    if folded(name) == folded(time):
        raise ValueError("--time and --event must be different columns.")
    return time, name, value or None


def split_survival(
    table: pd.DataFrame, time: str, event: str, value: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the other columns and the outcomes, of the rows that have a time and an event."""
    times, events = find_column(table, time), find_column(table, event)
    marks = table[events].astype(object).map(_mark, na_action="ignore")
    table = table.assign(**{str(events): marks.mask(marks.isin(_UNKNOWN))})
    for name in (times, events):
        table = table[rows_with_target(table, name)]
    found = sorted(table[events].unique())
    seen = _SEEN if value is None else {_mark(value)}
    if not (set(found) <= _SEEN | _CENSORED if value is None else seen & set(found)):
        raise ValueError(
            f"The event {shown(events)} holds {listed(found)}. Say which of these is the event, as "
            f"in --event {shown(f'{events}={found[-1]}')}. All other rows count as censored."
        )
    outcomes = pd.DataFrame({events: table[events].isin(seen), times: table[times]})
    return table.drop(columns=[times, events]), outcomes


def _mark(cell: object) -> str:
    return folded(cell).removesuffix(".0").removesuffix(",0")
