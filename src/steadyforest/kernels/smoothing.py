"""Refitting a tree's leaves on all training rows, each shrunk toward the nodes above it.

With n rows in a node, the step from its mean to its child's counts n / (n + strength) (Agarwal et
al., 2022). A leaf's value is thus a weighted mean of the training targets, so one row can be taken
out of it again by subtraction.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.voting import ABSENT, Votes

# Shares are rounded to this grid, so that they add up exactly and compress well.
_GRID = 2.0**16
# A node's lanes are these, then one for each slot.
_ROWS, _OWN, _WEIGHT, EXTRA_LANES = 0, 1, 2, 3

ALL_ROWS, BAG_ONLY, HELD_OUT = range(3)


class LeafTargets(NamedTuple):
    """What leaves are fitted to, and how."""

    y: Floats  # (n_outputs, n_rows) slots, or targets less `centres`
    weights: Floats
    classifying: bool
    slot_bounds: Ints
    tilts: Floats  # by class: above 1 for a rare one
    centres: Floats  # by output, in regression
    lows: Floats  # by output: the range that values are kept in
    highs: Floats
    unit: float  # of all those
    strength: float
    sharpness: float  # 0 leaves values as they are


@inlined
def _sum_up(
    nodes: Records, leaves: Indices, targets: LeafTargets, skip: Bytes, sums: Floats
) -> None:
    width = sums.shape[1]
    for node in range(len(nodes)):
        for lane in range(width):
            sums[node, lane] = 0
    for row in range(len(leaves)):
        leaf, weight = leaves[row], targets.weights[row]
        if len(skip):
            weight *= (skip[row >> 3] >> (row & 7)) & 1
        sums[leaf, _ROWS] += weight > 0
        sums[leaf, _WEIGHT] += weight
        for output in range(len(targets.y)):
            target = targets.y[output, row]
            if targets.classifying:
                sums[leaf, at(EXTRA_LANES + int(target))] += weight
            else:
                sums[leaf, EXTRA_LANES + output] += weight * target
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[at(node)].child
        if child != node:
            for lane in range(width):
                sums[at(node), lane] = sums[child, lane] + sums[at(child + 1), lane]


@inlined
def _blend_down(nodes: Records, strength: float, n_held_out: int, sums: Floats) -> None:
    """Replace each node's sums by their blend with those above it.

    `_ROWS` becomes the share left for the nodes below, and `_OWN` what a unit of weight adds.
    """
    parent = 0
    for node in range(len(nodes)):
        if node & 1:  # Level order: each pair of children belongs to the next split.
            while nodes[at(parent)].child != node:
                parent += 1
        n_rows = sums[node, _ROWS]
        n_others = max(n_rows - n_held_out, 0.5)
        below = n_others / (n_others + strength) * (nodes[node].child != node)
        inherited = 1.0 if node else 0.0
        share = (sums[at(parent), _ROWS] if node else 1.0) - below
        factor = share * n_rows / (n_others * sums[node, _WEIGHT])
        sums[node, _ROWS], sums[node, _OWN] = below, 1.0
        for lane in range(_OWN, sums.shape[1]):
            above = inherited * sums[at(parent), at(lane)]
            sums[node, at(lane)] = above + factor * sums[node, at(lane)]


@subroutine
def _append(targets: LeafTargets, blend: Floats, out: Votes, n_values: int) -> int:
    """Append the recalibrated values of one blend, which is overwritten. Return the new total."""
    scale, means = 1 / blend[_WEIGHT], blend[EXTRA_LANES:]
    for output in range(len(targets.y)):
        if not targets.classifying:
            value = targets.centres[output] + means[output] * scale * (1 + targets.sharpness)
            value = min(max(value, targets.lows[output]), targets.highs[output])
            out.slots[n_values], out.values[n_values] = output, value * targets.unit
            n_values += 1
            continue
        start, stop = targets.slot_bounds[output], targets.slot_bounds[output + 1]
        largest = 0.0
        for slot in range(start, stop):
            share = means[at(slot)] * scale
            lift = 1 + targets.sharpness * (share * targets.tilts[at(slot)] - 1)
            means[at(slot)] = share * lift * lift
            largest = max(largest, means[at(slot)])
        # Shrinkage gives every class a trace. The more classes, the more of those are dropped.
        floor = largest * min(1e-4 * (stop - start - 1), 0.1)
        first, total = n_values, 0.0
        for slot in range(start, stop):
            out.slots[at(n_values)], out.values[at(n_values)] = slot, means[at(slot)]
            total += means[at(slot)] * (means[at(slot)] > floor)
            n_values += means[at(slot)] > floor
        running, given = 0.0, 0.0
        for j in range(first, n_values):
            running += out.values[at(j)]
            due = np.rint(running / total * _GRID) / _GRID
            out.values[at(j)], given = due - given, due
    return n_values


@kernel
def smooth_trees(
    forest: Trees, leaves: Indices, in_bag: Bytes, targets: LeafTargets, mode: int, judged: Ints,
    sums: Floats, out: Votes,
) -> None:  # fmt: skip
    """Fit each tree's leaves to the training rows, whose `leaves` are trees by rows.

    For ALL_ROWS and BAG_ONLY, `out` gets an entry for each node. For HELD_OUT it gets the vote on
    each `judged` row that is out of the bag, from all rows but that one. `sums` has a row for each
    node of the largest tree and one to spare.
    """
    n_entries, n_values, spare = 0, 0, sums[len(sums) - 1]
    out.first_value[0] = 0
    for tree in range(len(leaves)):
        nodes = forest.nodes[forest.roots[tree] : forest.roots[tree + 1]]
        bag = in_bag[tree]
        _sum_up(nodes, leaves[tree], targets, bag[: len(bag) * (mode == BAG_ONLY)], sums)
        _blend_down(nodes, targets.strength, int(mode == HELD_OUT), sums)
        out.starts[tree] = n_entries
        for k in range(len(judged) if mode == HELD_OUT else len(nodes)):
            blend = spare
            if mode != HELD_OUT:
                blend = sums[k]
            else:
                row = judged[k]
                if (bag[row >> 3] >> (row & 7)) & 1:
                    out.picks[tree, k] = ABSENT
                    continue
                out.picks[tree, k] = n_entries - out.starts[tree]
                _without(sums[leaves[tree, row]], targets, row, spare)
            if mode == HELD_OUT or nodes[k].child == k:
                n_values = _append(targets, blend, out, n_values)
            n_entries += 1
            out.first_value[n_entries] = n_values
    out.starts[len(leaves)] = n_entries


@inlined
def _without(blend: Floats, targets: LeafTargets, row: int, rest: Floats) -> None:
    for lane in range(len(rest)):
        rest[lane] = blend[lane]
    own = blend[_OWN] * targets.weights[row]
    rest[_WEIGHT] -= own
    for output in range(len(targets.y)):
        target = targets.y[output, row]
        if targets.classifying:
            rest[EXTRA_LANES + int(target)] -= own
        else:
            rest[EXTRA_LANES + output] -= own * target
