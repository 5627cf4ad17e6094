"""How large a request may be. Past these, it is refused before any work is done."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_ROWS = 200_000_000  # A tree has up to twice as many nodes, numbered in 31 bits.
MAX_COLUMNS = 20_000_000
MAX_SLOTS = 50_000  # Classes or outputs. Leaves number them in 16 bits.
MAX_TREES = 1_000_000


@cache
def memory() -> int:
    """Return the bytes of memory of this machine or container; 64 GB if it does not say."""
    size = 64 * 10**9
    with suppress(AttributeError, ValueError, OSError):
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(ValueError, OSError):
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse what plainly cannot fit: "`what` would need ... of memory ... `remedy`."."""
    if n_bytes > memory():
        raise ValueError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory() / 1e9:,.1f} GB. {remedy}."
        )


def check_size(n_rows: int, n_columns: int) -> None:
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(
                f"X has {count:,} {what}, and the limit is {limit:,}. Use fewer {what}."
            )
