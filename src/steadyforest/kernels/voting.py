"""What each tree says of each row, and the sums from which seed noise is worked out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Floats, Indices, Ints, Singles, at
from steadyforest.kernels.compiling import kernel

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
