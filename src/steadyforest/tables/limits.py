"""How large a table may be."""

from steadyforest._limits import MAX_ROWS, memory

MAX_COLUMNS = 1_000_000
BYTES_PER_CELL = 24  # As text with its offset, and then as a number.
COPIES_OF_TEXT = 4  # As unpacked, decoded, split and typed.


def check_bytes(size: int) -> None:
    """Refuse a file whose unpacked content is too large to work on."""
    if size * COPIES_OF_TEXT > memory():
        raise ValueError(
            f"The content takes {size / 1e6:,.0f} MB or more, and the limit is a quarter of this "
            f"machine's {memory() / 1e6:,.0f} MB of memory. Split the file or take a sample."
        )


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is past a limit or plainly cannot fit in memory."""
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(
                f"The table has {count:,} {what}, and the limit is {limit:,}. Use fewer {what}."
            )
    if (size := n_rows * n_columns * BYTES_PER_CELL) > memory():
        raise ValueError(
            f"{n_rows:,} rows by {n_columns:,} columns need about {size / 1e6:,.0f} MB of memory, "
            f"and this machine has {memory() / 1e6:,.0f} MB. Use fewer rows or columns."
        )
