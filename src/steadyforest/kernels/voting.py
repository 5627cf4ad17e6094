"""What each tree says of each row, and the sums from which seed noise is worked out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Floats, Indices, Ints, Singles, at
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.simd import lane, load, spread, store

ABSENT = 2**32 - 1


class Votes(NamedTuple):
    """The outputs of some trees. An entry is a row of a CSR matrix over slots, such as a leaf."""

    starts: Ints  # (n_trees + 1,) each tree's first entry
    picks: Indices  # (n_trees, n_rows) entries from the tree's first; ABSENT if it has no say
    first_value: Indices
    slots: NDArray[np.uint16]
    values: Floats


class VoteSums(NamedTuple):
    """Of votes, as (value - origin) / unit. Tree t is also added to group t % n_groups."""

    origins: Floats  # (n_rows, n_slots) a row's first vote in regression; 0 for classes
    totals: Floats  # (n_rows, n_slots)
    squares: Floats  # (n_rows, n_slots)
    counts: Ints  # (n_rows,)
    group_totals: Singles  # (n_groups, n_rows, n_slots)
    group_counts: Singles  # (n_groups, n_rows)


@kernel
def add_votes(votes: Votes, first_tree: int, centred: bool, unit: float, sums: VoteSums) -> None:
    """Add the votes in the order of their trees. `centred` needs every slot in every entry."""
    for tree in range(len(votes.picks)):
        group = (first_tree + tree) % len(sums.group_counts)
        first_value, totals = votes.first_value[votes.starts[tree] :], sums.group_totals[group]
        for row in range(len(sums.counts)):
            pick = votes.picks[tree, row]
            if pick == ABSENT:
                continue
            for j in range(first_value[pick], first_value[at(pick + 1)]):
                slot, value = votes.slots[at(j)], votes.values[at(j)]
                if centred:
                    if sums.counts[row] == 0:
                        sums.origins[row, slot] = value
                    value = value / unit - sums.origins[row, slot] / unit
                sums.totals[row, slot] += value
                sums.squares[row, slot] += value * value
                totals[row, slot] += value
            sums.counts[row] += 1
            sums.group_counts[group, row] += 1


@kernel
def list_votes(cells: Floats, drops_zeros: bool, out: Votes) -> None:
    """Give `out` an entry for each row of `cells`."""
    size = out.first_value[0] = 0
    for entry in range(len(cells)):
        for slot in range(cells.shape[1]):
            out.slots[at(size)], out.values[at(size)] = slot, cells[entry, slot]
            size += (cells[entry, slot] != 0) | (not drops_zeros)
        out.first_value[entry + 1] = size


class OobVoteSums(NamedTuple):
    """Of votes, as (vote / `scale` − `centre`) / `unit`. Slots are padded to whole quads."""

    scale: float
    centre: Floats
    unit: float
    per_vote: Floats  # by row: the weight of one of its votes
    per_pair: Floats  # and of a pair of them
    totals: Floats  # rows by smoothings by kinds by slots
    within: Floats  # smoothings by kinds by kinds: products of votes from one bag, per pair
    squares: Floats  # smoothings by kinds, per vote
    scratch: Floats  # smoothings by kinds by slots, all 0 at first


@kernel
def add_oob_votes(places: Ints, votes: Floats, sums: OobVoteSums) -> None:
    """Add votes, which are kinds by `places` by smoothings by slots. `within` gets one triangle."""
    n_kinds, _, n_smoothings, n_slots = votes.shape
    scratch, width = sums.scratch, sums.scratch.shape[2]
    shrink, stretch = 1 / sums.scale, 1 / sums.unit
    for i in range(len(places)):
        row = at(places[i])
        for smoothing in range(n_smoothings):
            for kind in range(n_kinds):
                given, own = votes[kind, i, smoothing], scratch[smoothing, kind]
                for slot in range(n_slots):
                    own[slot] = (given[slot] * shrink - sums.centre[slot]) * stretch
        totals = sums.totals[row]
        for cell in range(0, scratch.size, 4):
            store(totals, cell, load(totals, cell) + load(scratch, cell))
        for smoothing in range(n_smoothings):
            kinds = scratch[smoothing]
            for a in range(n_kinds):
                product = 0.0
                for b in range(a + 1):
                    parts = spread(0.0)
                    for j in range(0, width, 4):
                        parts = parts + load(kinds, a * width + j) * load(kinds, b * width + j)
                    product = (lane(parts, 0) + lane(parts, 2)) + (lane(parts, 1) + lane(parts, 3))
                    sums.within[smoothing, a, b] += product * sums.per_pair[row]
                sums.squares[smoothing, a] += product * sums.per_vote[row]
