"""How a table file was read, which a model keeps in order to read other files alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

ATTRS_KEY = "read_table"
_LISTS = {"missing": str, "stated": str, "left_out": int}
_NUMBER = re.compile(r"[-+]?\d+(\.\d*|,(?!\d{3}$)\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class TableFormat:
    """The keywords of `read_table`, as they were stated or as the file showed them.

    They travel from the reader to the model in a frame's `attrs`. The names of the fields are
    keys of the model file, and are kept for ever.
    """

    missing: tuple[str, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    header_row: int | None = None
    data_row: int | None = None
    footer_rows: int | None = None
    quotes_na: bool | None = None  # whether "NA" was a value, and a bare NA missing
    stated: tuple[str, ...] = ()  # those of the `KEYWORDS` that were given
    checksum: int | None = None  # CRC-32 of the file that they were given for
    left_out: tuple[int, ...] = ()  # CRC-32 of each row that `data_row` or `footer_rows` skipped

    def __post_init__(self) -> None:
        for field in fields(self):
            value, item = getattr(self, field.name), _LISTS.get(field.name)
            kind: Any = tuple if item else field.type
            if not isinstance(value, kind) or (item and {*map(type, value)} - {item}):
                raise TypeError(f"the way of reading has an impossible {field.name}")
        if not set(self.stated) <= set(KEYWORDS):
            raise TypeError("the way of reading names an unknown keyword")

    def plain(self) -> dict[str, Any]:
        """Return what differs from the defaults, as JSON can hold it: pandas saves `attrs` so."""
        return {
            name: list(value) if name in _LISTS else value
            for name, value in vars(self).items()
            if value not in (None, ())
        }

    @classmethod
    def of(cls, **plain: Any) -> Self:
        values: dict[str, Any] = {k: tuple(v) if k in _LISTS else v for k, v in plain.items()}
        return cls(**values)


KEYWORDS = (
    *("encoding", "separator", "decimal", "day_first"),
    *("sheet", "header_row", "data_row", "footer_rows"),
)


def format_of(table: Any) -> TableFormat | None:
    """Return how a frame was read, if `read_table` left word of that."""
    try:
        return TableFormat.of(**table.attrs[ATTRS_KEY])
    except (AttributeError, KeyError, TypeError):
        return None


def missing_numbers(missing: Iterable[str]) -> dict[str, float]:
    """Return the spellings of a missing value that are numbers, with those numbers."""
    return {text: float(text.replace(",", ".")) for text in missing if _NUMBER.fullmatch(text)}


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
