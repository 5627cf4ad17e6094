"""The rows in each leaf, and the survival curves that they make.

Here `leaves` is rows by trees of node numbers counted through the whole forest, with a negative
number where a tree is to be skipped.
"""

from typing import NamedTuple

from steadyforest.kernels.arrays import Floats, Indices, Ints, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.simd import choose


class Members(NamedTuple):
    """Each leaf's bag of training rows. A row is named by its place in the order of targets."""

    first: Indices  # (n_nodes + 1,) offsets into `places`
    places: Indices  # ascending within a leaf; a row that was drawn twice is there twice
    y: Floats  # (n_rows,) ascending
    weights: Floats  # (n_rows,) of one copy of the row


@kernel
def group_by_leaf(leaves: Indices, counts: Indices, ends: Indices, rows: Indices) -> None:
    """List each row `counts` times in `rows`, by leaf, for one tree.

    `ends` has a zero for each node, which becomes the position where that node's rows end.
    """
    for row in range(len(leaves)):
        ends[leaves[row]] += counts[row]
    start = 0
    for node in range(len(ends)):
        size = signed(ends[node])
        ends[node] = start
        start += size
    for row in range(len(leaves)):
        for _ in range(counts[row]):
            rows[ends[leaves[row]]] = row
            ends[leaves[row]] += 1


@inlined
def span(members: Members, leaf: int) -> tuple[int, int]:
    """Return where a leaf's members start and stop."""
    if leaf < 0:
        return 0, 0
    return int(signed(members.first[leaf])), int(signed(members.first[leaf + 1]))


@inlined
def weight_of(members: Members, start: int, stop: int) -> float:
    weight = 0.0
    for k in range(start, stop):
        weight += members.weights[members.places[at(k)]]
    return weight


@inlined
def first_from(ascending: Indices | Ints, start: int, stop: int, value: int) -> int:
    """Return the first position in a span whose entry is `value` or more, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        before = signed(ascending[at(middle)]) < value
        start, stop = choose(before, middle + 1, start), choose(before, stop, middle)
    return start


@kernel
def add_steps(
    members: Members, leaves: Ints, hazard: bool, columns: Ints, worths: Floats,
    known: Ints, known_steps: Floats, out: Floats,
) -> int:  # fmt: skip
    """Add up the rises of the leaves' Nelson-Aalen curves, or the falls of their Kaplan-Meier ones.

    A target is twice its time's rank, plus 1 for an event. A step at that rank is multiplied by
    its entry in `worths`, and goes to its entry in `columns` of the row of `out`. The leaves in
    `known`, which ascend, are read from `known_steps`, with the same bits. Return the members read.
    """
    n_read = 0
    for row in range(len(leaves)):
        for leaf in leaves[row]:
            k, stop = span(members, leaf)
            found = first_from(known, 0, len(known) if stop - k > out.shape[1] else 0, leaf)
            if found < len(known) and known[found] == leaf:
                for column in range(out.shape[1]):
                    out[row, column] += known_steps[found, column]
                continue
            n_read += stop - k
            at_risk, surviving, column, step = weight_of(members, k, stop), 1.0, 0, 0.0
            while k < stop:
                time, tied, events = int(members.y[members.places[at(k)]]) >> 1, 0.0, 0.0
                while k < stop and int(members.y[members.places[at(k)]]) >> 1 == time:
                    place = members.places[at(k)]
                    tied += members.weights[place]
                    events += members.weights[place] * (int(members.y[place]) & 1)
                    k += 1
                if columns[time] != column:
                    out[row, column] += step
                    column, step = columns[time], 0.0
                # `at_risk` comes from subtractions, so the last rows are counted afresh.
                rate = events / (max(at_risk, tied) if k < stop else tied)
                step += worths[time] * (rate if hazard else rate * surviving)
                at_risk, surviving = at_risk - tied, surviving * (1 - rate)
            out[row, column] += step
    return n_read
