"""Finding columns by name, and giving each a name of its own."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

from steadyforest._words import listed
from steadyforest.tables.options import Kind, Options, notify

if TYPE_CHECKING:
    import pandas as pd


class IfPresent(str):
    """The name of a column that is to be read only if the table has it."""


def folded(name: object) -> str:
    """Return a name without the differences of case and spacing that people overlook."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_column(frame: "pd.DataFrame", name: str) -> Hashable:
    """Return the label of the column called `name`, in any letter case.

    Raises
    ------
    ValueError
        If there is no such column (the nearest names are listed), or several.
    """
    return frame.columns[_positions(list(frame.columns), [name])[name]]


def _positions(names: Sequence[Hashable], wanted: Iterable[str]) -> dict[str, int]:
    exact = {name: position for position, name in enumerate(names)}
    alike = defaultdict(list)
    for name in names:
        alike[folded(name)].append(name)
    positions = {}
    for name in wanted:
        matches = [name] if name in exact else alike.get(folded(name), [])
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be any of {listed(matches)}. Spell it exactly.")
        if not matches and isinstance(name, IfPresent):
            continue
        if not matches:
            near = [alike[key][0] for key in difflib.get_close_matches(folded(name), alike)]
            hint = f"The nearest are {listed(near)}" if near else f"It has {listed(names, 20)}"
            raise ValueError(f"The table has no column {name!r}. {hint}.")
        positions[name] = exact[matches[0]]
    return positions


def select(names: Sequence[str], options: Options) -> list[tuple[int, str, Kind | None]]:
    """Return the position, final name and forced type of each column to be read."""
    positions = _positions(names, [*(options.columns or ()), *options.types])
    kinds = {positions[name]: kind for name, kind in options.types.items() if name in positions}
    taken = dict(enumerate(names)) if options.columns is None else {}
    for name in filter(positions.__contains__, options.columns or ()):
        if (other := taken.setdefault(positions[name], name)) != name:
            raise ValueError(f"The table has one column for both {other!r} and {name!r}.")
    for position in _positions(names, _each_name(options.drop, names)).values():
        if options.columns is not None and position in taken:
            raise ValueError(f"Column {names[position]!r} is needed, so it cannot be dropped.")
        taken.pop(position, None)
    return [(position, name, kinds.get(position)) for position, name in taken.items()]


def _each_name(entries: Sequence[str], names: Sequence[str]) -> list[str]:
    """Split entries such as "a,b", unless a column has that very name."""
    whole = set(map(folded, names)) if entries else set()
    return [part for e in entries for part in ([e] if folded(e) in whole else e.split(","))]


def distinct(names: Sequence[str]) -> list[str]:
    """Return `names` with each repeat numbered: a, a_2, a_3."""
    taken, counts, result = set(names), dict.fromkeys(names, 0), []
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        result.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
    if renamed := [new for new in result if new not in taken]:
        notify(f"Some columns share a name. The later ones are now {listed(renamed)}.")
    return result
