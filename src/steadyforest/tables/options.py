"""What the caller has settled about a file, and how the readers speak to the caller."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from steadyforest import _checks
from steadyforest._habits import Habits
from steadyforest._words import shown

KINDS = ("number", "date", "duration", "category", "text")
SPACES = "spaces"  # The separator of columns that are lined up.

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
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header_row: int | None = None
    data_row: int | None = None
    footer_rows: int | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, Kind] = field(default_factory=dict)
    columns: Sequence[str] | None = None
    drop: Sequence[str] = ()
    keep_empty_rows: bool = False
    usual: Habits = field(default_factory=Habits)  # a model's, for what this file leaves open
    # The readers note here what the file shows, under the names of `Habits`.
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
    _checks.notify(message, TableWarning)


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
