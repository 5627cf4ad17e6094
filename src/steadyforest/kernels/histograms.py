"""Adding a node's records into one bin for each code of a column."""

from steadyforest.kernels.arrays import Bytes, Indices, Ints, at
from steadyforest.kernels.binning import NO_BIN, BinnedTable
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
from steadyforest.kernels.workspace import NARROW, Node, Sums, Workspace

# A node with less than this share of the rows finds few of them in one cache line of a column.
_SCATTERED = 1 / 24


@inlined
def column_codes(table: BinnedTable, node: Node, column: int) -> tuple[Bytes, int]:
    """Return the codes such that a row's is at `row * step`, and that step."""
    size = table.n_rows * len(table.columns)
    if len(table.codes) > size and node.stop - node.start < table.n_rows * _SCATTERED:
        return table.codes[size + column :], len(table.columns)
    return table.codes[column * table.n_rows :], 1


@inlined
def fetch_column(table: BinnedTable, column: int) -> None:
    """Start fetching a short column. In a wide table, each comes from main memory."""
    prefetch(table.columns, column)
    for row in range(0, table.n_rows, 64):
        prefetch(table.codes, column * table.n_rows + row)


@inlined
def add_row(sums: Sums, node: Node, n_outputs: int, i: int, code: int) -> None:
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
def _pick_rows(codes: Bytes, step: int, rows: Indices, common: int, work: Workspace) -> int:
    """List the positions and codes of the rows outside the common bin."""
    gathered, picked = work.gathered, work.picked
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

    The cost follows the node's rows, not the number of bins.
    """
    sums, entry = work.sums, table.columns[at(column)]
    rows = work.rows[node.start : node.stop]
    codes, step = column_codes(table, node, column)
    common = entry.common_bin
    if node.width == NARROW and common == NO_BIN:
        records = sums.records[4 * node.start :]
        for i in range(len(rows)):
            code = codes[at(rows[i] * step)]
            store(sums.bins, 4 * code, load(sums.bins, 4 * code) + load(records, 4 * i))
            work.used[code] = 1
        return _list_used(work.used, entry.n_bins, sums.order[1:])

    if common == NO_BIN:
        for i in range(len(rows)):
            code = codes[at(rows[i] * step)]
            add_row(sums, node, n_outputs, i, code)
            work.used[code] = 1
        return _list_used(work.used, entry.n_bins, sums.order[1:])

    # Additions to one bin wait for each other, so the common bin is found by subtraction.
    n_picked = _pick_rows(codes, step, rows, common, work)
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
def clear_bins(sums: Sums, node: Node, used: Ints) -> None:
    for k in range(len(used)):
        clear(sums.bins, used[k] * node.width, node.width)
