"""Cells as text: what CSV and workbooks are split into, before anything is interpreted."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Text: TypeAlias = pa.Array | pa.ChunkedArray

# White space, and the marks of no width that come along when text is pasted.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
_EMPTY = pa.scalar("")


@dataclass
class Grid:
    """Every cell of a file, with the empty rows, so that row i is a spreadsheet's row i + 1."""

    columns: list[Text]
    separator: str | None = None
    # For delimited text: how many cells most rows have, and how many the others have.
    usual_length: int | None = None
    other_lengths: dict[int, int] = field(default_factory=dict)
    quotes_text: bool = False  # whether all text is in quotes, as R writes it
    # For workbooks, by column: which cells are stored as numbers, whatever the decimal mark.
    stored_numbers: list[np.ndarray] | None = None

    def length(self, row: int) -> int:
        """Return how many cells, filled or not, the file has in a row."""
        return self.other_lengths.get(row, self.usual_length or len(self.columns))

    def cells(self, rows: np.ndarray) -> list[list[str]]:
        """Return the trimmed cells of a few rows, given in order."""
        columns = [take(column, rows).to_pylist() for column in self.columns]
        return [[(cell or "").strip(PADDING) for cell in row] for row in zip(*columns, strict=True)]


def chunks(text: Text) -> list[pa.Array]:
    """Return the pieces that the cells are kept in."""
    return text.chunks if isinstance(text, pa.ChunkedArray) else [text]


def take(text: Text, rows: np.ndarray) -> Text:
    """Return the cells of `rows`, given in order; a run of rows is not copied."""
    if not len(rows):
        return text[:0]
    span = text[rows[0] : rows[-1] + 1]
    return span if len(span) == len(rows) else span.take(rows - rows[0])


def without(text: Text, unwanted: Text | np.ndarray) -> Text:
    """Return `text` with nulls wherever `unwanted` is true."""
    if not pc.any(unwanted).as_py():
        return text
    unwanted = unwanted if isinstance(unwanted, np.ndarray) else unwanted.fill_null(False)
    # Not `if_else`, which garbles a slice of text in older releases of pyarrow.
    return text.take(pa.array(np.arange(len(text)), mask=np.asarray(unwanted)))


def trimmed(text: Text) -> Text:
    """Return cells without their padding, and nulls for the empty ones."""
    text = pc.utf8_trim(text, PADDING)
    return without(text, pc.equal(text, _EMPTY))


def matches(text: Text, pattern: str) -> np.ndarray:
    """Return whether each cell matches a regular expression; a null does not."""
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))
