"""Adding a node's records into one bin for each code of a column."""

from steadyforest.kernels.arrays import Bytes, Ints, at
from steadyforest.kernels.binning import (
    NO_BIN,
    NOT_HELD,
    BinnedTable,
    is_sparse_column,
    n_stored,
    pick_stored,
)
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.criteria import clear
from steadyforest.kernels.simd import (
    count_bits,
    load,
    lowest_bit,
    prefetch,
    store,
    take_flags,
    unequal_bytes,
)
from steadyforest.kernels.workspace import NARROW, Histogram, Node, Workspace

# A node with less than this share of the rows finds few of them in one cache line of a column.
_SCATTERED, _TALL = 1 / 24, 8192


@inlined
def codes_by_row(table: BinnedTable) -> tuple[Bytes, int]:
    """Return the codes row after row, if the table has them so, and the length of a row."""
    return table.codes[table.n_rows * len(table.columns) :], len(table.columns)


@inlined
def codes_for(table: BinnedTable, n_rows: int, column: int) -> tuple[Bytes, int]:
    """To read so many rows: return codes such that a row's is at `row * step`, and that step."""
    scattered = table.n_rows >= _TALL and n_rows < table.n_rows * _SCATTERED
    by_row, step = codes_by_row(table)
    if scattered and len(by_row):
        return by_row[column:], step
    return table.codes[column * table.n_rows :], 1


@inlined
def _held_codes(table: BinnedTable, node: Node, column: int) -> tuple[Bytes, int]:
    if table.wide_sparse:
        return table.codes[table.columns[at(column)].place * table.n_rows :], 1
    return codes_for(table, node.stop - node.start, column)


@inlined
def column_codes(table: BinnedTable, work: Workspace, node: Node, column: int) -> tuple[Bytes, int]:
    """Return codes such that each of the node's rows has its at `row * step`, and that step.

    This may overwrite `work.picked`.
    """
    if not table.wide_sparse or table.columns[at(column)].place != NOT_HELD:
        return _held_codes(table, node, column)
    rows, common = work.rows[node.start : node.stop], table.columns[at(column)].common_bin
    for i in range(len(rows)):
        work.scattered[rows[i]] = common
    for k in range(pick_stored(table, column, rows, node.start, work.positions, work.picked)):
        work.scattered[rows[at(work.picked[k] >> 8)]] = work.picked[k] & 0xFF
    return work.scattered, 1


@inlined
def fetch_column(table: BinnedTable, column: int) -> None:
    """Start fetching a short column. In a wide table, each comes from main memory."""
    prefetch(table.columns, column)
    if table.wide_sparse:
        prefetch(table.value_rows, table.value_start[at(column)])
        return
    for row in range(0, table.n_rows, 64):
        prefetch(table.codes, column * table.n_rows + row)


@inlined
def add_row(sums: Histogram, node: Node, n_outputs: int, i: int, code: int) -> None:
    """Add the node's row number `i` to a bin."""
    base = code * node.width
    store(sums.bins, base, load(sums.bins, base) + load(sums.records, 4 * (node.start + i)))
    if node.width > NARROW:
        sums.bins[at(base + sums.lanes[at(i)])] += sums.amounts[at(i)]
        while n_outputs > 1:
            i += node.stop - node.start
            sums.bins[at(base + sums.lanes[at(i)])] += sums.amounts[at(i)]
            n_outputs -= 1


@inlined
def pick_rows(table: BinnedTable, work: Workspace, node: Node, column: int) -> int:
    """List in `work.picked` the positions and codes of the rows outside the common bin."""
    rows, entry = work.rows[node.start : node.stop], table.columns[at(column)]
    gathered, picked, common = work.gathered, work.picked, entry.common_bin
    if is_sparse_column(table, column) and (
        entry.place == NOT_HELD or n_stored(table, column) < len(rows)
    ):
        return pick_stored(table, column, rows, node.start, work.positions, picked)
    codes, step = _held_codes(table, node, column)
    for i in range(len(rows)):  # On its own, so that no load waits for the one before.
        gathered[i] = codes[at(rows[i] * step)]
    n_picked = 0
    for base in range(0, len(rows), 64):
        word = unequal_bytes(gathered, base, common)
        if len(rows) - base < 64:
            word &= (1 << (len(rows) - base)) - 1
        while word:
            i = base + lowest_bit(word)
            picked[at(n_picked)] = (i << 8) | gathered[at(i)]
            n_picked += 1
            word &= word - 1
    return n_picked


@inlined
def _list_used(used: Bytes, n_bins: int, order: Ints) -> int:
    n_used, base = 0, 0
    while base < n_bins:
        word = take_flags(used, base)
        k = n_used
        n_used += count_bits(word)
        while True:  # Eight at a time, past the end if need be: a guessed exit costs more.
            for j in range(8):
                order[at(k + j)] = base + lowest_bit(word)
                word &= word - 1
            k += 8
            if word == 0:
                break
        base += 64
    return n_used


@inlined
def fill_bins(table: BinnedTable, work: Workspace, node: Node, n_outputs: int, column: int) -> int:
    """Fill the bins, list those in use from `order[1]` on, and return how many there are.

    The cost follows the node's rows, or a sparse column's non-zeros, and not the number of bins.
    """
    sums, entry = work.sums, table.columns[at(column)]
    rows = work.rows[node.start : node.stop]
    common = entry.common_bin
    if node.width == NARROW and common == NO_BIN:
        codes, step = _held_codes(table, node, column)
        records = sums.records[4 * node.start :]
        for i in range(len(rows)):
            code = codes[at(rows[i] * step)]
            store(sums.bins, 4 * code, load(sums.bins, 4 * code) + load(records, 4 * i))
            work.used[code] = 1
        return _list_used(work.used, entry.n_bins, sums.order[1:])

    if common == NO_BIN:
        codes, step = _held_codes(table, node, column)
        for i in range(len(rows)):
            code = codes[at(rows[i] * step)]
            add_row(sums, node, n_outputs, i, code)
            work.used[code] = 1
        return _list_used(work.used, entry.n_bins, sums.order[1:])

    # Additions to one bin wait for each other, so the common bin is found by subtraction.
    n_picked = pick_rows(table, work, node, column)
    if n_picked == 0 and not entry.coarse:
        return 0
    for k in range(n_picked):
        position_and_code = work.picked[k]
        add_row(sums, node, n_outputs, position_and_code >> 8, position_and_code & 0xFF)
        work.used[at(position_and_code & 0xFF)] = 1
    if n_picked < len(rows):
        work.used[at(common)] = 1
    n_used = _list_used(work.used, entry.n_bins, sums.order[1:])
    j = 0
    while n_picked < len(rows) and j < node.width:
        rest = load(sums.total, j)
        for k in range(n_used):
            rest = rest - load(sums.bins, sums.order[k + 1] * node.width + j)
        store(sums.bins, common * node.width + j, rest)
        j += 4
    return n_used


@inlined
def clear_bins(sums: Histogram, node: Node, used: Ints) -> None:
    for k in range(len(used)):
        clear(sums.bins, used[k] * node.width, node.width)
