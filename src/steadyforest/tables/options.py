"""What the caller has settled about a file, and how the readers speak to the caller."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from steadyforest import _checks

KINDS = ("number", "date", "category", "text")

# One of KINDS, or the levels of a category.
Kind = str | Sequence[object]


class TableWarning(UserWarning):
    """A notice about a table: something was left out or assumed, or looks like a trap.

    Examples
    --------
    >>> import warnings
    >>> from pathlib import Path
    >>> import steadyforest as sf
    >>> _ = Path("sales.csv").write_text("shop,sold\\nA,1\\nB,2\\nC,4\\nTotal,7\\n")
    >>> with warnings.catch_warnings(record=True) as notices:
    ...     warnings.simplefilter("always", sf.TableWarning)
    ...     table = sf.read_table("sales.csv")
    >>> len(table), len(notices)  # The row of totals was left out, and a notice says so.
    (3, 1)
    """


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`, checked."""

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, Kind] = field(default_factory=dict)
    columns: Sequence[str] | None = None
    drop: Sequence[str] = ()
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"The separator must be one character or 'tab', not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        for name in ("header_row", "footer_rows"):
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}.")
        for name, kind in self.types.items():
            if not isinstance(kind, Iterable) or (isinstance(kind, str) and kind not in KINDS):
                raise ValueError(f"The type of {name!r} must be one of {KINDS}, not {kind!r}.")


def notify(message: str) -> None:
    _checks.notify(message, TableWarning)


def option(keyword: str, value: object) -> str:
    """Spell a setting both as a flag and as a keyword."""
    typed = repr(value) if isinstance(value, str) else value
    return f"--{keyword.replace('_', '-')} {typed} ({keyword}={value!r})"


def type_option(column: str, kind: str) -> str:
    """Spell the setting that forces a column's type."""
    return f"--types {f'{column}={kind}'!r} (types={{{column!r}: {kind!r}}})"
