"""Noting how a table is read, and reading another as a model's table was."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest._habits import KEYWORDS, Habits
from steadyforest._words import listed
from steadyforest.tables.grid import Grid
from steadyforest.tables.options import Options, notify

_MOST_ROWS = 100


def recalled(options: Options, data: bytes) -> Options:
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


def remembered(options: Options) -> Habits:
    """Return the habits of the file that has been read, on top of the model's earlier ones."""
    given = {name: getattr(options, name) for name in options.found["stated"]}
    kinds: dict[str, Any] = {"day_first": bool, "sheet": str}
    kinds |= dict.fromkeys(["header_row", "data_row", "footer_rows"], int)
    habits = {name: kinds.get(name, str)(value) for name, value in given.items()} | options.found
    return replace(options.usual, missing=tuple(options.missing), **habits)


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
