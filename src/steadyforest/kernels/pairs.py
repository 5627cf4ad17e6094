"""Counting pairs of rows: those that share leaves, and those that a risk puts in order."""

from typing import NamedTuple

from steadyforest.kernels.arrays import Floats, Indices, Ints, Words, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.simd import count_bits


class Neighbourhood(NamedTuple):
    """The rows to compare with, by leaf."""

    first: Indices  # (n_nodes + 1,) offsets into `rows`
    rows: Indices
    judges: Words  # rows by words: a bit for each tree that left the row out; empty if all count


class PairCounts(NamedTuple):
    """Memory for one row's proximities to all others."""

    shares: Floats  # by row; zeros between uses
    met: Indices  # the rows whose share is not zero; one longer than `shares`


@inlined
def count_judges(judges: Words, row: int, other: int) -> int:
    n_trees = 0
    for word in range(judges.shape[1]):
        n_trees += count_bits(signed(judges[at(row), word] & judges[at(other), word]))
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
def _tally(around: Neighbourhood, leaves: Ints, row: int, tally: PairCounts) -> int:
    """Fill `tally` for the row that has these leaves, and return how many rows it met."""
    n_met, shares, judges = 0, tally.shares, around.judges
    for leaf in leaves:
        if leaf >= 0:
            for k in range(around.first[leaf], around.first[leaf + 1]):
                other = around.rows[k]
                tally.met[at(n_met)] = other
                n_met += shares[other] == 0
                shares[other] += 1
    for k in range(n_met):
        other = tally.met[k]
        shares[other] /= count_judges(judges, row, other) if len(judges) else len(leaves)
    return n_met


@kernel
def all_proximities(
    around: Neighbourhood, leaves: Ints, first_row: int, tally: PairCounts, out: Floats
) -> None:
    """Fill `out`, which starts as zeros, for the block of rows that starts at `first_row`."""
    for i in range(len(leaves)):
        for other in tally.met[: _tally(around, leaves[i], first_row + i, tally)]:
            out[i, other], tally.shares[other] = tally.shares[other], 0


@kernel
def nearest_proximities(
    around: Neighbourhood, leaves: Ints, first_row: int, tally: PairCounts,
    nearest: Ints, out: Floats,
) -> None:  # fmt: skip
    """Fill `nearest` and `out`, which start as zeros, closest first."""
    for i in range(len(leaves)):
        for other in tally.met[: _tally(around, leaves[i], first_row + i, tally)]:
            share, tally.shares[other] = tally.shares[other], 0
            if other != first_row + i:
                keep_if_near(share, other, nearest[i], out[i])


@kernel
def sum_squared_proximities(
    around: Neighbourhood,
    leaves: Ints,
    first_row: int,
    groups: Ints,
    tally: PairCounts,
    out: Floats,
) -> None:
    """Add to `out` each row's squared proximities to the other rows of its group."""
    for i in range(len(leaves)):
        row = first_row + i
        for other in tally.met[: _tally(around, leaves[i], row, tally)]:
            if other != row and groups[other] == groups[row]:
                out[i] += tally.shares[other] ** 2
            tally.shares[other] = 0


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
            if y[stop] & 1:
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
