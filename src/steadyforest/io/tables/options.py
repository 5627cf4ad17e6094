"""What the caller has settled about a file, and finding its columns by name."""

import difflib
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify as warn
from steadyforest._utils.table_format import (
    KEYWORDS,
    TableFormat,
    TableWarning,
)
from steadyforest._utils.text import listed, shown
from steadyforest.io.tables.grid import Grid

KINDS = ("number", "date", "duration", "category", "text")
SPACES = "spaces"  # The separator of columns that are lined up.

# One of KINDS, or the levels of a category.
DeclaredType = str | Sequence[object]
if TYPE_CHECKING:
    import pandas as pd


_MOST_ROWS = 100


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`, checked."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header_row: int | None = None
    data_row: int | None = None
    footer_rows: int | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, DeclaredType] = field(default_factory=dict)
    columns: Sequence[str] | None = None
    drop: Sequence[str] = ()
    keep_empty_rows: bool = False
    usual: TableFormat = field(
        default_factory=TableFormat
    )  # a model's, for what this file leaves open
    # The readers note here what the file shows, under the names of `TableFormat`.
    found: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Take one value for a list of one, and arrays for lists."""
        for name in {"missing", "columns", "drop"} & {k for k in given if given[k] is not None}:
            is_one = isinstance(given[name], str) or not isinstance(given[name], Iterable)
            given[name] = [given[name]] if is_one else list(given[name])
        given["missing"] = [str(cell).strip() for cell in given.get("missing") or ()]
        given["types"] = {
            name: kind.tolist() if hasattr(kind, "tolist") else kind
            for name, kind in (given.get("types") or {}).items()
        }
        mark = given.get("separator")
        given["separator"] = {"tab": "\t", "\\t": "\t", "space": SPACES}.get(mark or "", mark)
        return cls(**given)

    def __post_init__(self) -> None:
        mark = self.separator
        if mark not in (None, SPACES) and not re.fullmatch(
            r'[^"\r\n\0\x80-\U0010ffff]', mark or ""
        ):
            raise ValueError(
                f"The separator must be one character, 'tab' or 'spaces', not {mark!r}."
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(
                "The encoding must be one such as 'utf-8', 'windows-1250' or 'shift-jis', not "
                f"{self.encoding!r}."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        for name in ("header_row", "data_row", "footer_rows"):
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}.")
        if self.data_row is not None and self.data_row <= (self.header_row or 0):
            raise ValueError(f"data_row must be below the header, not {self.data_row}.")
        for name, kind in self.types.items():
            if not isinstance(kind, Iterable) or (isinstance(kind, str) and kind not in KINDS):
                raise ValueError(f"The type of {name!r} must be one of {KINDS}, not {kind!r}.")


def notify(message: str) -> None:
    warn(message, TableWarning)


def option(keyword: str, value: object) -> str:
    """Spell a setting both as a flag and as a keyword."""
    typed = repr(value) if isinstance(value, str) else value
    return f"--{keyword.replace('_', '-')} {typed} ({keyword}={value!r})"


def type_option(column: str, kind: str) -> str:
    """Spell the setting that forces a column's type."""
    return f"--types {f'{column}={kind}'!r} (types={{{column!r}: {kind!r}}})"


def missing_option(cell: str) -> str:
    """Spell the setting that makes a cell missing."""
    return f"--missing {shown(cell)} (missing=[{shown(cell)}])"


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


def select(names: Sequence[str], options: Options) -> list[tuple[int, str, DeclaredType | None]]:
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


def with_model_format(options: Options, data: bytes) -> Options:
    """Add the model's missing values and, if this is the same file, all that was stated for it."""
    usual = options.usual
    stated = [name for name in KEYWORDS if getattr(options, name) is not None]
    checksum = zlib.crc32(data) if stated or usual.stated else None
    again = [name for name in usual.stated if name not in stated and checksum == usual.checksum]
    if added := [cell for cell in usual.missing if cell not in options.missing]:
        notify(f"As in the model's own table, these count as missing: {listed(added, 20)}.")
    found = {"stated": (*stated, *again), "checksum": checksum if stated or again else None}
    keywords: dict[str, Any] = {name: getattr(usual, name) for name in again}
    return replace(options, missing=[*options.missing, *added], found=found, **keywords)


def format_as_read(options: Options) -> TableFormat:
    """Return the format of the file that has been read, on top of the model's earlier ones."""
    given = {name: getattr(options, name) for name in options.found["stated"]}
    kinds: dict[str, Any] = {"day_first": bool, "sheet": str}
    kinds |= dict.fromkeys(["header_row", "data_row", "footer_rows"], int)
    table_format = {
        name: kinds.get(name, str)(value) for name, value in given.items()
    } | options.found
    return replace(options.usual, missing=tuple(options.missing), **table_format)


def remember_rows(grid: Grid, rows: np.ndarray, options: Options) -> None:
    """Note rows that a keyword skipped. A checksum keeps their text out of the model."""
    if len(rows):
        checksums = _checksums(grid, rows[:_MOST_ROWS])
        options.found["left_out"] = (*options.found.get("left_out", ()), *checksums)


def count_remembered(grid: Grid, rows: np.ndarray, options: Options) -> tuple[int, int]:
    """Return how many of the first and the last rows were left out of the model's table too."""
    known = options.usual.left_out
    if not known:
        return 0, 0
    first, last = (
        np.isin(_checksums(grid, end), known) for end in (rows[: len(known)], rows[-len(known) :])
    )
    n_first = int(np.cumprod(first).sum()) if options.data_row is None else 0
    n_last = int(np.cumprod(last[::-1]).sum()) if options.footer_rows is None else 0
    return n_first * bool(options.usual.data_row), n_last * bool(options.usual.footer_rows)


def _checksums(grid: Grid, rows: np.ndarray) -> list[int]:
    return [zlib.crc32("\0".join(cells).rstrip("\0").encode()) for cells in grid.cells(rows)]
