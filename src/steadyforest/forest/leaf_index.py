"""Exact proximities that do not visit the rows of each leaf, for forests whose leaves are large."""

import numpy as np

from steadyforest._parallel import in_order, slices
from steadyforest.kernels.arrays import Floats, Indices, Ints, Words
from steadyforest.kernels.neighbours import (
    BLOCK_ROWS,
    N_TAGS,
    NO_LEAF,
    LeafIndex,
    Search,
    add_meetings,
    search_nearest,
)

_ROWS_PER_CALL = 512


def index_leaves(leaves: Indices, judges: Words) -> LeafIndex:
    """Put rows that share many leaves into the same block. `leaves` is rows by trees."""
    n_rows, n_trees = leaves.shape
    tags = np.full((n_rows, -(-n_trees // 8) * 8), N_TAGS, np.uint8)  # in whole words
    for rows in slices(n_rows, 4096):
        tags[rows, :n_trees] = np.where(leaves[rows] == NO_LEAF, N_TAGS, leaves[rows] % N_TAGS)
    # Out of bag, ties at 1 are common. They go to the earlier row, and so end a search early.
    order = np.arange(n_rows) if len(judges) else _alike_together(tags, np.arange(n_rows))
    blocks, places = np.divmod(np.arange(n_rows), BLOCK_ROWS)
    by_block = np.full((blocks[-1] + 1, n_trees, BLOCK_ROWS), N_TAGS, np.uint8)
    by_block[blocks, :, places] = tags[order, :n_trees]
    held = np.zeros((n_trees, N_TAGS + 1, len(by_block)), np.uint8)
    for tree in range(n_trees):
        held[tree, by_block[:, tree], np.arange(len(by_block))[:, None]] = 1
    return LeafIndex(order, by_block, held, leaves, judges)


def _alike_together(tags: np.ndarray, rows: Ints) -> Ints:
    """Halve the rows again and again, by which of two unlike rows they are the more like."""
    if len(rows) <= BLOCK_ROWS:
        return np.sort(rows)
    own = tags[rows]

    def likeness(place: int | np.intp) -> Ints:
        return np.bitwise_count((own == own[place]).view(np.uint64)).sum(axis=1, dtype=np.int64)

    to_first = likeness(likeness(0).argmin())
    rows = rows[np.argsort(to_first - likeness(to_first.argmin()), kind="stable")]
    half = -(-len(rows) // (2 * BLOCK_ROWS)) * BLOCK_ROWS
    return np.concatenate([_alike_together(tags, rows[:half]), _alike_together(tags, rows[half:])])


def find_nearest(index: LeafIndex, nearest: Ints, out: Floats, n_threads: int = 1) -> int:
    """Fill in each row's closest others and their proximities. Return the blocks searched."""
    n_trees, _, n_blocks = index.held.shape

    def find(part: slice) -> int:
        search = Search(
            np.empty(n_trees, np.uint8),
            np.empty(BLOCK_ROWS, np.uint32),
            np.empty(n_blocks, np.uint32),
            np.empty(n_trees + 1, np.int64),
            np.empty(n_blocks, np.int64),
        )
        return search_nearest(index, index.rows[part], search, nearest, out)

    return sum(in_order(find, slices(len(index.rows), _ROWS_PER_CALL), n_threads))


def squares_by_pairs_of_trees(leaves: Indices, groups: Ints, n_threads: int = 1) -> Floats:
    """Return each row's summed squared proximities to its group. `leaves` is trees by rows.

    The square of the leaves that two rows share counts the pairs of trees in which they share both.
    """
    (n_trees, n_rows), n_nodes = leaves.shape, int(leaves.max()) + 1

    def meetings(tree: int) -> Ints:
        cells = groups * n_nodes + leaves[tree]
        order = np.argsort(cells, kind="stable")
        ends = np.append(np.flatnonzero(np.diff(cells[order])) + 1, n_rows)
        counts, (same, later) = np.zeros(n_nodes, np.uint32), np.zeros((2, n_rows), np.int64)
        add_meetings(order, ends, leaves[tree : tree + 1], counts, same)
        add_meetings(order, ends, leaves[tree + 1 :], counts, later)
        return same + 2 * later

    total = sum(in_order(meetings, range(n_trees), n_threads), np.zeros(n_rows, np.int64))
    return (total - n_trees**2) / n_trees**2  # Less each row's meetings with itself.
