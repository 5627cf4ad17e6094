"""Refitting a tree's leaves on all training rows, each shrunk toward the nodes above it.

With n rows in a node, the step from its mean to its child's counts n² / (n² + strength²). Agarwal
et al. (2022) have no squares; with them, large nodes keep more and small ones less, and the same
steadiness costs less accuracy. A value depends only on the sums along one path, so rows can be held
out exactly, by taking them from those sums.
"""

import math
from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.voting import ABSENT, Votes

# Shares are rounded to this grid, so that they add up exactly and compress well.
_GRID = 2.0**16
_TRACE = 1e-7  # A share below this is not worth a logarithm.
# A node's lanes are these, then one for each slot.
_ROWS, _WEIGHT, EXTRA_LANES = 0, 1, 2


class LeafTargets(NamedTuple):
    """What leaves are fitted to."""

    y: Floats  # (n_outputs, n_rows) slots, or targets less `centres`
    weights: Floats
    classifying: bool
    slot_bounds: Ints
    tilts: Floats  # by class: a factor that goes with the sharpening
    format_1: bool  # whether to shrink and sharpen as the models of that format were
    centres: Floats  # by output, in regression
    lows: Floats  # by output: the range that values are kept in
    highs: Floats
    unit: float  # of all those
    directions: Ints  # by column, for the last slot; empty if all are free


class Scratch(NamedTuple):
    """Memory for the largest tree."""

    sums: Floats  # nodes by lanes
    parents: Indices
    path: Indices  # from a leaf up to the root
    bounds: Floats  # nodes by two, if there are directions
    blend: Floats  # by slot
    finished: Floats  # by slot


@inlined
def _add_row(targets: LeafTargets, row: int, sign: float, sums: Floats, node: int) -> None:
    weight = targets.weights[at(row)]
    sums[at(node), _ROWS] += sign * (weight > 0)
    sums[at(node), _WEIGHT] += sign * weight
    for output in range(len(targets.y)):
        target = targets.y[output, at(row)]
        if targets.classifying:
            sums[at(node), at(EXTRA_LANES + int(target))] += sign * weight
        else:
            sums[at(node), EXTRA_LANES + output] += sign * weight * target


@inlined
def _holds(bag: Bytes, row: int) -> bool:
    return bool((bag[at(row >> 3)] >> (row & 7)) & 1)


@subroutine
def _sum_up(
    nodes: Records, leaves: Indices, targets: LeafTargets, bag: Bytes, work: Scratch
) -> None:
    """Sum the rows of `bag`, or all rows if it is empty."""
    sums, width = work.sums, work.sums.shape[1]
    for node in range(len(nodes)):
        for lane in range(width):
            sums[node, lane] = 0
    for row in range(len(leaves)):
        if len(bag) == 0 or _holds(bag, row):
            _add_row(targets, row, 1.0, sums, leaves[row])
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[at(node)].child
        if child != node:
            work.parents[child] = work.parents[at(child + 1)] = node
            for lane in range(width):
                sums[at(node), lane] = sums[child, lane] + sums[at(child + 1), lane]


@inlined
def _trace(work: Scratch, leaf: int) -> int:
    """Set `work.path`, and return the leaf's depth."""
    work.path[0], depth = leaf, 0
    while work.path[at(depth)]:
        work.path[at(depth + 1)] = work.parents[work.path[at(depth)]]
        depth += 1
    return depth


@inlined
def _damping(targets: LeafTargets, sums: Floats, node: int, strength: float) -> float:
    size = sums[at(node), _ROWS]
    if targets.format_1:
        return float(size / (size + strength))
    return float(size * size / (size * size + strength * strength))


@subroutine
def _bounds(
    nodes: Records, targets: LeafTargets, work: Scratch, depth: int, strength: float
) -> tuple[float, float]:
    """Return the range that keeps the traced leaf's last slot monotone.

    At a constrained split, all values on one side stay under a border and the others above it.
    """
    sums, last = work.sums, work.sums.shape[1] - 1
    value, lower, upper = sums[0, last] / sums[0, _WEIGHT], -np.inf, np.inf
    for step in range(depth, 0, -1):
        node = work.path[step]
        child, damping = signed(nodes[node].child), _damping(targets, sums, node, strength)
        mean = sums[node, last] / sums[node, _WEIGHT]
        left = value + damping * (sums[child, last] / sums[child, _WEIGHT] - mean)
        right = value + damping * (sums[child + 1, last] / sums[child + 1, _WEIGHT] - mean)
        direction, goes_right = (
            targets.directions[nodes[node].feature],
            work.path[step - 1] != child,
        )
        if direction:
            # Sides that are the wrong way round are pooled, which gives the node's own value.
            border = left / 2 + right / 2 if (right - left) * direction > 0 else value
            border = min(max(border, lower), upper)
            if goes_right == (direction > 0):
                lower = border
            else:
                upper = border
        value = right if goes_right else left
    return lower, upper


@inlined
def _clip(targets: LeafTargets, blend: Floats, lower: float, upper: float) -> None:
    value = blend[len(blend) - 1] = min(max(blend[len(blend) - 1], lower), upper)
    if targets.classifying:
        blend[0] = 1 - value


@inlined
def _finish(targets: LeafTargets, sharpness: float, blend: Floats, out: Floats) -> None:
    """Set `out` to the sharpened values of a blend. Each rises with its own slot's."""
    for output in range(len(targets.y)):
        if not targets.classifying:
            value = targets.centres[output] + blend[output] * (1 + sharpness)
            out[output] = (
                min(max(value, targets.lows[output]), targets.highs[output]) * targets.unit
            )
            continue
        start, stop = targets.slot_bounds[output], targets.slot_bounds[output + 1]
        largest, total = 0.0, 0.0
        for slot in range(start, stop):
            share, tilt = blend[at(slot)], targets.tilts[at(slot)]
            if targets.format_1:
                share *= (1 + sharpness * (share * tilt - 1)) ** 2
            elif share > _TRACE:
                share *= tilt * (math.exp(sharpness * math.log(share)) if sharpness else 1.0)
            else:
                share = 0.0
            out[at(slot)], largest = share, max(largest, share)
        # Shrinkage gives every class a trace. The more classes, the more of those are dropped.
        floor = largest * min(1e-4 * (stop - start - 1), 0.1)
        for slot in range(start, stop):
            out[at(slot)] *= out[at(slot)] > floor
            total += out[at(slot)]
        running, given, scale = 0.0, 0.0, _GRID / total
        for slot in range(start, stop):
            running += out[at(slot)]
            due = np.rint(running * scale) / _GRID
            out[at(slot)], given = due - given, due


@kernel
def refit_leaves(
    forest: Trees, leaves: Indices, in_bag: Bytes, targets: LeafTargets, strength: float,
    sharpness: float, work: Scratch, out: Votes,
) -> None:  # fmt: skip
    """Give `out` an entry for each node, from the rows whose `leaves` are trees by rows.

    Unless `in_bag` has no columns, each tree sees only its own bag.
    """
    sums, blend, n_values = work.sums, work.blend, 0
    out.first_value[0] = 0
    for tree in range(len(leaves)):
        root = forest.roots[tree]
        nodes = forest.nodes[root : forest.roots[tree + 1]]
        _sum_up(nodes, leaves[tree], targets, in_bag[tree], work)
        for node in range(len(nodes) if len(targets.directions) else 0):
            if nodes[node].child == node:
                lower, upper = _bounds(nodes, targets, work, _trace(work, node), strength)
                work.bounds[node, 0], work.bounds[node, 1] = lower, upper
        # A split's sums give way to its damping, and to the part of its value that it hands down.
        for node in range(len(nodes)):
            parent = work.parents[node] if node else 0
            is_leaf = nodes[node].child == node
            damping = 0.0 if is_leaf else _damping(targets, sums, node, strength)
            share = ((sums[parent, _ROWS] if node else 1.0) - damping) / sums[node, _WEIGHT]
            sums[node, _ROWS] = damping
            for lane in range(EXTRA_LANES, sums.shape[1]):
                above = sums[parent, at(lane)] if node else 0.0
                sums[node, at(lane)] = above + share * sums[node, at(lane)]
            if is_leaf:
                blend = sums[node, EXTRA_LANES:]
                if len(targets.directions):
                    _clip(targets, blend, work.bounds[node, 0], work.bounds[node, 1])
                _finish(targets, sharpness, blend, work.finished)
                for slot in range(len(blend)):
                    out.slots[at(n_values)], out.values[at(n_values)] = slot, work.finished[slot]
                    n_values += work.finished[slot] != 0 or not targets.classifying
            out.first_value[root + node + 1] = n_values


@inlined
def _blend_path(targets: LeafTargets, work: Scratch, depth: int, strength: float) -> None:
    sums, blend, above = work.sums, work.blend, 1.0
    for slot in range(len(blend)):
        blend[slot] = 0
    for step in range(depth if strength else 0, -1, -1):
        node = work.path[at(step)]
        damping = _damping(targets, sums, node, strength) if step else 0.0
        share, above = (above - damping) / sums[node, _WEIGHT], damping
        for slot in range(len(blend)):
            blend[slot] += share * sums[node, at(EXTRA_LANES + slot)]


@inlined
def _shift_rows(
    targets: LeafTargets, rows: Ints, leaves: Indices, bag: Bytes, sign: float, work: Scratch
) -> None:
    """Add, or take away, those of the rows that are out of the bag."""
    for row in rows:
        node, more = signed(leaves[at(row)]), not _holds(bag, row)
        while more:
            _add_row(targets, row, sign, work.sums, node)
            node, more = signed(work.parents[at(node)]), node > 0


@kernel
def hold_out(
    forest: Trees, leaves: Indices, in_bag: Bytes, targets: LeafTargets, strengths: Floats,
    sharpness: float, rows: Ints, group_starts: Ints, places: Ints, work: Scratch, picks: Indices,
    out: Floats,
) -> None:  # fmt: skip
    """Vote on the rows that are out of each bag, from all rows but those of their own group.

    `rows` lists groups one after another, and `places` gives each one's column in `picks`, or -1 if
    it gets no vote. `picks` points into `out`, which is votes by `strengths` by slots.
    """
    n_votes = 0
    for tree in range(len(leaves)):
        nodes, bag = forest.nodes[forest.roots[tree] : forest.roots[tree + 1]], in_bag[tree]
        _sum_up(nodes, leaves[tree], targets, bag[:0], work)
        for group in range(len(group_starts) - 1):
            start, stop = group_starts[group], group_starts[group + 1]
            taken = False
            for k in range(start, stop):
                if places[at(k)] < 0:
                    continue
                if _holds(bag, rows[at(k)]):
                    picks[tree, at(places[at(k)])] = ABSENT
                    continue
                if not taken:
                    _shift_rows(targets, rows[start:stop], leaves[tree], bag, -1.0, work)
                depth, taken = _trace(work, leaves[tree, at(rows[at(k)])]), True
                for j in range(len(strengths)):
                    _blend_path(targets, work, depth, strengths[j])
                    if len(targets.directions):
                        lower, upper = _bounds(nodes, targets, work, depth, strengths[j])
                        _clip(targets, work.blend, lower, upper)
                    _finish(targets, sharpness, work.blend, out[n_votes, j])
                picks[tree, at(places[at(k)])] = n_votes
                n_votes += 1
            if taken:
                _shift_rows(targets, rows[start:stop], leaves[tree], bag, 1.0, work)
