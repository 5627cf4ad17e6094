"""Accumulating the trees' votes into the sums and squares from which seed noise is computed."""

from typing import NamedTuple

from steadyforest.kernels.arrays import Floats, Ints, Singles, at
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.layout import ABSENT, Votes
from steadyforest.kernels.simd import broadcast, lane, load, store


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
    """Of votes, as (vote / `scale` − `centre`) / `unit`. Slots are padded to a multiple of 4."""

    scale: float
    centre: Floats
    unit: float
    per_vote: Floats  # by row: the weight of one of its votes
    per_pair: Floats  # and of a pair of them
    totals: Floats  # (n_rows, n_smoothings, n_types, n_slots), by type of tree
    within: Floats  # (n_smoothings, n_types, n_types) products of votes from one bag, per pair
    squares: Floats  # (n_smoothings, n_types) per vote
    scratch: Floats  # (n_smoothings, n_types, n_slots) all 0 at first


@kernel
def add_oob_votes(places: Ints, votes: Floats, sums: OobVoteSums) -> None:
    """Add `votes` (n_types, len(places), n_smoothings, n_slots). `within` gets one triangle."""
    n_types, _, n_smoothings, n_slots = votes.shape
    scratch, width = sums.scratch, sums.scratch.shape[2]
    shrink, stretch = 1 / sums.scale, 1 / sums.unit
    for i in range(len(places)):
        row = at(places[i])
        for smoothing in range(n_smoothings):
            for tree_type in range(n_types):
                given, own = votes[tree_type, i, smoothing], scratch[smoothing, tree_type]
                for slot in range(n_slots):
                    own[slot] = (given[slot] * shrink - sums.centre[slot]) * stretch
        totals = sums.totals[row]
        for cell in range(0, scratch.size, 4):
            store(totals, cell, load(totals, cell) + load(scratch, cell))
        for smoothing in range(n_smoothings):
            by_type = scratch[smoothing]
            for a in range(n_types):
                product = 0.0
                for b in range(a + 1):
                    parts = broadcast(0.0)
                    for j in range(0, width, 4):
                        parts = parts + load(by_type, a * width + j) * load(by_type, b * width + j)
                    product = (lane(parts, 0) + lane(parts, 2)) + (lane(parts, 1) + lane(parts, 3))
                    sums.within[smoothing, a, b] += product * sums.per_pair[row]
                sums.squares[smoothing, a] += product * sums.per_vote[row]
