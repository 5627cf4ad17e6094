"""How often pairs of rows share a leaf, and each row's nearest neighbours by that measure.

A *tag* is the low bits of a leaf's number. Rows in one leaf have one tag, so equal tags are at
least as many as shared leaves, and much quicker to count.
"""

from typing import NamedTuple

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Words, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.simd import U8_LANES, count_bits, count_equal
from steadyforest.kernels.trees import event_of

N_TAGS = 128  # This and the next number are the tags of no leaf, in the index and in a query.
BLOCK_ROWS = U8_LANES
NO_LEAF = 2**32 - 1


class Neighbourhood(NamedTuple):
    """The rows to compare with, by leaf."""

    first: Indices  # (n_nodes + 1,) offsets into `rows`
    rows: Indices
    oob_trees: Words  # rows by words: a bit for each tree that left the row out; empty if all count


class PairCounts(NamedTuple):
    """Memory for one row's proximities to all others."""

    shares: Floats  # by row; zeros between uses
    met: Indices  # the rows whose share is not zero; one longer than `shares`


@inlined
def count_shared_oob_trees(oob_trees: Words, row: int, other: int) -> int:
    n_trees = 0
    for word in range(oob_trees.shape[1]):
        n_trees += count_bits(signed(oob_trees[at(row), word] & oob_trees[at(other), word]))
    return n_trees


@inlined
def keep_if_near(share: float, other: int, nearest: Ints, out: Floats) -> None:
    """Put a row into a list of the closest, if it belongs. Ties go to the earlier row."""
    k = len(out)
    while k and (out[k - 1] < share or (out[k - 1] == share and nearest[k - 1] > other)):
        k -= 1
        if k + 1 < len(out):
            out[k + 1], nearest[k + 1] = out[k], nearest[k]
    if k < len(out):
        out[k], nearest[k] = share, other


@subroutine
def _count(around: Neighbourhood, leaves: Ints, row: int, accumulator: PairCounts) -> int:
    """Fill `accumulator` for the row that has these leaves, and return how many rows it met."""
    n_met, shares, oob_trees = 0, accumulator.shares, around.oob_trees
    for leaf in leaves:
        if leaf >= 0:
            for k in range(around.first[leaf], around.first[leaf + 1]):
                other = around.rows[k]
                accumulator.met[at(n_met)] = other
                n_met += shares[other] == 0
                shares[other] += 1
    for k in range(n_met):
        other = accumulator.met[k]
        shares[other] /= (
            count_shared_oob_trees(oob_trees, row, other) if len(oob_trees) else len(leaves)
        )
    return n_met


@kernel
def all_proximities(
    around: Neighbourhood, leaves: Ints, first_row: int, accumulator: PairCounts, out: Floats
) -> None:
    """Fill `out`, which starts as zeros, for the block of rows that starts at `first_row`."""
    for i in range(len(leaves)):
        for other in accumulator.met[: _count(around, leaves[i], first_row + i, accumulator)]:
            out[i, other], accumulator.shares[other] = accumulator.shares[other], 0


@kernel
def nearest_proximities(
    around: Neighbourhood, leaves: Ints, first_row: int, accumulator: PairCounts,
    nearest: Ints, out: Floats,
) -> None:  # fmt: skip
    """Fill `nearest` and `out`, which start as zeros, closest first."""
    for i in range(len(leaves)):
        for other in accumulator.met[: _count(around, leaves[i], first_row + i, accumulator)]:
            share, accumulator.shares[other] = accumulator.shares[other], 0
            if other != first_row + i:
                keep_if_near(share, other, nearest[i], out[i])


@kernel
def sum_squared_proximities(
    around: Neighbourhood,
    leaves: Ints,
    first_row: int,
    groups: Ints,
    accumulator: PairCounts,
    out: Floats,
) -> None:
    """Add to `out` each row's squared proximities to the other rows of its group."""
    for i in range(len(leaves)):
        row = first_row + i
        for other in accumulator.met[: _count(around, leaves[i], row, accumulator)]:
            if other != row and groups[other] == groups[row]:
                out[i] += accumulator.shares[other] ** 2
            accumulator.shares[other] = 0


@inlined
def _weight_below(partial_sums: Floats, rank: int) -> float:
    weight = 0.0
    while rank:
        weight += partial_sums[at(rank)]
        rank &= rank - 1
    return weight


@kernel
def count_concordant(
    y: Ints, ranks: Ints, weights: Floats, partial_sums: Floats
) -> tuple[float, float]:
    """Return the weight of the pairs in which the riskier row fails first, and of all comparable.

    A tie in risk counts half. `y` is twice the time's rank plus the event, latest first and with
    censored rows before the events of their time. `ranks` are those of the risks, from 0.
    `partial_sums` is a Fenwick tree of zeros, with room for the ranks plus one.
    """
    concordant, comparable, later, start = 0.0, 0.0, 0.0, 0
    while start < len(y):
        stop = start
        while stop < len(y) and y[stop] == y[start]:
            if event_of(y[stop]):
                lower = _weight_below(partial_sums, ranks[stop])
                no_higher = _weight_below(partial_sums, ranks[stop] + 1)
                concordant += weights[stop] * (lower + no_higher) / 2
                comparable += weights[stop] * later
            stop += 1
        for k in range(start, stop):
            later += weights[k]
            rank = ranks[k] + 1
            while rank < len(partial_sums):
                partial_sums[at(rank)] += weights[k]
                rank += rank & -rank
        start = stop
    return concordant, comparable


class LeafIndex(NamedTuple):
    """Rows in blocks of `BLOCK_ROWS`, ascending within each."""

    rows: Ints
    tags: Bytes  # blocks by trees by the rows of the block
    held: Bytes  # trees by tags by blocks: 1 if a row of the block has the tag
    leaves: Indices  # all rows by trees; `NO_LEAF` where the row is in the bag
    oob_trees: Words  # as in `Neighbourhood`


class Search(NamedTuple):
    """Memory for one row's search."""

    tags: Bytes  # by tree
    n_equal: Indices  # by row of a block
    bounds: Indices  # by block: the trees in which it holds the row's tag
    heads: Ints  # by bound: its first block, or -1
    following: Ints  # by block: the next of the same bound, or -1


@inlined
def _may_enter(share: float, row: int, nearest: Ints, out: Floats) -> bool:
    return share > out[-1] or (share == out[-1] and row < nearest[-1])


@subroutine
def _rank_blocks(index: LeafIndex, leaves: Indices, search: Search) -> None:
    """Fill `search` for the row that has these leaves."""
    bounds = search.bounds
    bounds[:] = 0
    search.heads[:] = -1
    search.tags[:] = N_TAGS + 1
    for tree in range(len(leaves)):
        if leaves[tree] != NO_LEAF:
            search.tags[tree] = leaves[tree] % N_TAGS
            held = index.held[tree, search.tags[tree]]
            for block in range(len(bounds)):
                bounds[at(block)] += held[at(block)]
    for block in range(len(bounds) - 1, -1, -1):
        search.following[block], search.heads[bounds[block]] = search.heads[bounds[block]], block


@subroutine
def _search_block(
    index: LeafIndex, block: int, row: int, search: Search, nearest: Ints, out: Floats
) -> None:
    n_trees, own, first = index.leaves.shape[1], index.leaves[row], block * BLOCK_ROWS
    counts, tags, most = search.n_equal, index.tags[block], 0
    for k in range(BLOCK_ROWS):
        counts[at(k)] = 0
    for tree in range(0, n_trees, 255):
        count_equal(tags, tree * BLOCK_ROWS, search.tags[tree:], min(255, n_trees - tree), counts)
    for k in range(BLOCK_ROWS):
        most = max(most, int(counts[at(k)]))
    out_of_bag = len(index.oob_trees) > 0
    if not out_of_bag and most / n_trees < out[-1]:
        return
    for k in range(min(BLOCK_ROWS, len(index.rows) - first)):
        n_equal, other = counts[at(k)], index.rows[at(first + k)]
        n_counted = count_shared_oob_trees(index.oob_trees, row, other) if out_of_bag else n_trees
        if n_equal + 0.5 < out[-1] * n_counted or not n_equal or other == row:
            continue
        if _may_enter(n_equal / n_counted, other, nearest, out):
            n_shared, theirs = 0, index.leaves[other]
            for tree in range(n_trees):
                n_shared += (own[at(tree)] == theirs[at(tree)]) & (own[at(tree)] != NO_LEAF)
            keep_if_near(n_shared / n_counted, other, nearest, out)


@kernel
def search_nearest(index: LeafIndex, rows: Ints, search: Search, nearest: Ints, out: Floats) -> int:
    """Fill these rows of `nearest` and `out`, as `nearest_proximities` does.

    The most promising blocks go first, and one that cannot better the list is skipped. Return how
    many were searched.
    """
    n_trees, n_searched = index.leaves.shape[1], 0
    for row in rows:
        _rank_blocks(index, index.leaves[row], search)
        for bound in range(n_trees, 0, -1):
            # Out of bag, one shared leaf may be all that counts for a pair.
            most, block = 1.0 if len(index.oob_trees) else bound / n_trees, search.heads[bound]
            while block >= 0:
                if _may_enter(most, index.rows[block * BLOCK_ROWS], nearest[row], out[row]):
                    _search_block(index, block, row, search, nearest[row], out[row])
                    n_searched += 1
                block = search.following[block]
    return n_searched


@kernel
def add_meetings(order: Ints, ends: Ints, leaves: Indices, counts: Indices, out: Ints) -> None:
    """Add to `out`, for each tree, the rows of a row's own cell that share its leaf in that tree.

    `order` lists rows by cell, and `ends` says where each cell ends. `leaves` is (n_trees, n_rows).
    `counts` has a zero for each node of a tree, and is left so.
    """
    for own in leaves:
        start = 0
        for stop in ends:
            for k in range(start, stop):
                counts[own[at(order[at(k)])]] += 1
            for k in range(start, stop):
                out[at(order[at(k)])] += counts[own[at(order[at(k)])]]
            for k in range(start, stop):
                counts[own[at(order[at(k)])]] = 0
            start = stop
