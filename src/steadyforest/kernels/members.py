"""The rows in each leaf, and the distributions and survival curves that they make.

Here `leaves` is rows by trees of node numbers counted through the whole forest, with a negative
number where a tree is to be skipped.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Indices, Ints, at, signed
from steadyforest.kernels.compiling import inlined, kernel

SHIFT = 6  # Weights are also summed in runs of 2**SHIFT rows, to find a quantile in few steps.
_ROUNDING = 1e-11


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
def _span(members: Members, leaf: int) -> tuple[int, int, float]:
    """Return where a leaf's members start and stop, and their weight."""
    if leaf < 0:
        return 0, 0, 0.0
    start, stop = int(signed(members.first[leaf])), int(signed(members.first[leaf + 1]))
    weight = 0.0
    for k in range(start, stop):
        weight += members.weights[members.places[at(k)]]
    return start, stop, weight


@inlined
def _place_of(wanted: float, by_place: Floats, run: int) -> int:
    """Return the first place in a run where the weights add up to `wanted`, or else the last."""
    found = run << SHIFT
    for place in range(run << SHIFT, min((run + 1) << SHIFT, len(by_place))):
        if by_place[at(place)] > 0:
            found, wanted = place, wanted - by_place[at(place)]
            if wanted <= 0:
                break
    return found


@kernel
def find_quantiles(
    members: Members, leaves: Ints, levels: Floats, by_place: Floats, by_run: Floats, out: Floats
) -> None:
    """Set `out` (rows by levels) to the least targets at which the distribution reaches `levels`.

    `levels` ascend. `by_place` and `by_run` are zeros, and are left so. A row with no tree is
    left alone.
    """
    for row in range(len(leaves)):
        n_trees = 0
        for leaf in leaves[row]:
            start, stop, weight = _span(members, leaf)
            n_trees += stop > start
            for k in range(start, stop):
                place = members.places[at(k)]
                share = members.weights[place] / weight
                by_place[place] += share
                by_run[at(place >> SHIFT)] += share
        level, passed, last = 0, 0.0, 0
        for run in range(len(by_run)):
            if by_run[run] > 0:
                while level < len(levels) and levels[level] < 1:
                    wanted = levels[level] * n_trees * (1 - _ROUNDING) - passed
                    if wanted > by_run[run]:
                        break
                    out[row, level] = members.y[_place_of(wanted, by_place, run)]
                    level += 1
                passed, last = passed + by_run[run], run
                by_run[run] = 0
        for rest in range(level, len(levels) if n_trees else 0):
            out[row, rest] = members.y[_place_of(np.inf, by_place, last)]
        for leaf in leaves[row]:
            if leaf >= 0:
                for k in range(members.first[leaf], members.first[leaf + 1]):
                    by_place[members.places[k]] = 0


@kernel
def find_conformity_scores(
    members: Members, leaves: Ints, y: Floats, unit: float, out: Floats
) -> None:
    """Set `out` to how far from the median each row's distribution must be taken to hold its `y`.

    Up to 1/2 that is a difference of levels. Beyond, it is 1/2 plus the distance, in `unit`s,
    from the nearest member. A row with no tree is left alone.
    """
    for row in range(len(leaves)):
        n_trees, below, above, least, most = 0, 0.0, 0.0, np.inf, -np.inf
        for leaf in leaves[row]:
            start, stop, weight = _span(members, leaf)
            n_trees += stop > start
            for k in range(start, stop):
                place = members.places[at(k)]
                value, share = members.y[place], members.weights[place] / weight
                below += share * (value < y[row])
                above += share * (value > y[row])
                least, most = min(least, value), max(most, value)
        if n_trees:
            beyond = max(least - y[row], y[row] - most, 0.0) / unit
            out[row] = max(max(below, above) / n_trees - 0.5, 0.0) + beyond


@kernel
def add_steps(
    members: Members, leaves: Ints, hazard: bool, columns: Ints, worths: Floats, out: Floats
) -> None:
    """Add up the rises of the leaves' Nelson-Aalen curves, or the falls of their Kaplan-Meier ones.

    A target is twice its time's rank, plus 1 for an event. A step at that rank is multiplied by
    its entry in `worths`, and goes to its entry in `columns` of the row of `out`.
    """
    for row in range(len(leaves)):
        for leaf in leaves[row]:
            k, stop, at_risk = _span(members, leaf)
            surviving = 1.0
            while k < stop:
                time, tied, events = int(members.y[members.places[at(k)]]) >> 1, 0.0, 0.0
                while k < stop and int(members.y[members.places[at(k)]]) >> 1 == time:
                    place = members.places[at(k)]
                    tied += members.weights[place]
                    events += members.weights[place] * (int(members.y[place]) & 1)
                    k += 1
                # `at_risk` comes from subtractions, so the last rows are counted afresh.
                rate = events / (max(at_risk, tied) if k < stop else tied)
                out[row, columns[time]] += worths[time] * (rate if hazard else rate * surviving)
                at_risk, surviving = at_risk - tied, surviving * (1 - rate)
