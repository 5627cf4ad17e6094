"""Hierarchical shrinkage: refitting leaves on all training rows, each shrunk toward its ancestors.

With n rows in a node, the step from its mean to its child's counts n² / (n² + strength²). Agarwal
et al. (2022) have no squares; with them, large nodes keep more and small ones less, and the same
steadiness costs less accuracy.
"""

import math
from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.layout import Trees, Votes
from steadyforest.kernels.simd import broadcast, load, store

# Shares are rounded to this grid, so that they add up exactly and compress well.
_GRID = 2.0**16
_TRACE = 1e-7  # A share below this is not worth a logarithm.
# A node's lanes are these, then one for each slot, and then as many as make a multiple of four.
ROWS, WEIGHT, EXTRA_LANES = 0, 1, 2


class LeafTargets(NamedTuple):
    """What leaves are fitted to."""

    y: Floats  # (n_outputs, n_rows) slots, or targets less `centres`
    weights: Floats
    classifying: bool
    slot_bounds: Ints
    class_factors: Floats  # by class: a factor that goes with the sharpening
    format_1: bool  # whether to shrink and sharpen as the models of that format were
    centres: Floats  # by output, in regression
    lows: Floats  # by output: the range that values are kept in
    highs: Floats
    unit: float  # of all those
    directions: Ints  # by column, for the last slot; empty if all are free


class Scratch(NamedTuple):
    """Memory for the largest tree."""

    sums: Floats  # nodes by lanes
    blends: Floats  # nodes by lanes
    parents: Indices
    path: Indices  # from a leaf up to the root
    bounds: Floats  # nodes by two, if there are directions
    sizes: Floats  # along the path: the squares of the nodes' rows
    inverses: Floats  # and 1 / their weights
    shares: Floats  # and what each one's sums count
    blend: Floats  # by lane
    voters: Indices  # the rows that a tree votes on
    kept: Indices  # the slots that a leaf has a value for
    finished: Floats  # those values


@inlined
def add_to_node(targets: LeafTargets, row: int, sign: float, sums: Floats, node: int) -> None:
    weight = targets.weights[at(row)]
    sums[at(node), ROWS] += sign * (weight > 0)
    sums[at(node), WEIGHT] += sign * weight
    for output in range(len(targets.y)):
        target = targets.y[output, at(row)]
        if targets.classifying:
            sums[at(node), at(EXTRA_LANES + int(target))] += sign * weight
        else:
            sums[at(node), EXTRA_LANES + output] += sign * weight * target


@inlined
def is_in_bag(bag: Bytes, row: int) -> bool:
    return bool((bag[at(row >> 3)] >> (row & 7)) & 1)


@subroutine
def sum_up(
    nodes: Records, leaves: Indices, targets: LeafTargets, bag: Bytes, work: Scratch
) -> None:
    """Sum the rows of `bag`, or all rows if it is empty."""
    sums, width = work.sums, work.sums.shape[1]
    for cell in range(0, len(nodes) * width, 4):
        store(sums, cell, broadcast(0.0))
    for row in range(len(leaves)):
        if len(bag) == 0 or is_in_bag(bag, row):
            add_to_node(targets, row, 1.0, sums, leaves[row])
    for node in range(len(nodes) - 1, -1, -1):
        child = signed(nodes[at(node)].child)
        if child != node:
            work.parents[at(child)] = work.parents[at(child + 1)] = node
            for lane in range(0, width, 4):
                left = child * width + lane
                store(sums, node * width + lane, load(sums, left) + load(sums, left + width))


@inlined
def trace_path(work: Scratch, leaf: int) -> int:
    """Set `work.path`, and return the leaf's depth."""
    work.path[0], depth = leaf, 0
    while work.path[at(depth)]:
        work.path[at(depth + 1)] = work.parents[work.path[at(depth)]]
        depth += 1
    return depth


@inlined
def _damping(targets: LeafTargets, sums: Floats, node: int, strength: float) -> float:
    size = sums[at(node), ROWS]
    if targets.format_1:
        return float(size / (size + strength))
    return float(size * size / (size * size + strength * strength))


@subroutine
def monotone_bounds(
    nodes: Records, targets: LeafTargets, work: Scratch, depth: int, strength: float
) -> tuple[float, float]:
    """Return the range that keeps the traced leaf's last slot monotone.

    At a constrained split, all values on one side stay under a border and the others above it.
    """
    sums, last = work.sums, EXTRA_LANES + len(targets.class_factors) - 1
    value, lower, upper = sums[0, last] / sums[0, WEIGHT], -np.inf, np.inf
    for step in range(depth, 0, -1):
        node = work.path[step]
        child, damping = signed(nodes[node].child), _damping(targets, sums, node, strength)
        mean = sums[node, last] / sums[node, WEIGHT]
        left = value + damping * (sums[child, last] / sums[child, WEIGHT] - mean)
        right = value + damping * (sums[child + 1, last] / sums[child + 1, WEIGHT] - mean)
        direction = targets.directions[nodes[node].feature]
        goes_right = work.path[step - 1] != child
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
def clip_blend(targets: LeafTargets, blend: Floats, lower: float, upper: float) -> None:
    value = blend[len(blend) - 1] = min(max(blend[len(blend) - 1], lower), upper)
    if targets.classifying:
        blend[0] = 1 - value


@inlined
def least_ratio_of(targets: LeafTargets, sharpness: float) -> float:
    """Return a share of the leading class's under which sharpening is sure to drop another."""
    if targets.format_1 or len(targets.y) > 1 or not targets.classifying:
        return 0.0
    low, high = np.inf, 0.0
    for factor in targets.class_factors:
        low, high = min(low, factor), max(high, factor)
    return float(0.99 * (_floor(len(targets.class_factors)) * low / high) ** (1 / (1 + sharpness)))


@inlined
def _floor(n_classes: int) -> float:
    """Shrinkage gives every class a trace. The more classes, the more of those are dropped."""
    return min(1e-4 * (n_classes - 1), 0.1)


@inlined
def finish_blend(
    targets: LeafTargets, sharpness: float, least_ratio: float, blend: Floats, work: Scratch
) -> int:
    """List the sharpened values of a blend, each rising with its own slot's. Return how many."""
    kept, out, size = work.kept, work.finished, 0
    for output in range(len(targets.y)):
        if not targets.classifying:
            value = targets.centres[output] + blend[output] * (1 + sharpness)
            value = min(max(value, targets.lows[output]), targets.highs[output])
            kept[output], out[output], size = output, value * targets.unit, output + 1
            continue
        start, stop = targets.slot_bounds[output], targets.slot_bounds[output + 1]
        # The leading class has at least an even share.
        first = size
        least = -np.inf if targets.format_1 else max(least_ratio / (stop - start), _TRACE)
        for slot in range(start, stop):
            kept[at(size)] = slot
            size += not blend[at(slot)] <= least
        largest, total, listed = 0.0, 0.0, size
        for k in range(first, listed):
            largest = max(largest, blend[kept[at(k)]])
        least, size = max(least, largest * least_ratio) if least_ratio else least, first
        for k in range(first, listed):
            kept[at(size)] = kept[at(k)]
            size += not blend[kept[at(k)]] <= least
        if size == first + 1:
            out[at(first)] = 1
            continue
        largest = 0.0
        for k in range(first, size):
            share, factor = blend[kept[at(k)]], targets.class_factors[kept[at(k)]]
            if targets.format_1:
                share *= (1 + sharpness * (share * factor - 1)) ** 2
            else:
                share *= factor * (math.exp(sharpness * math.log(share)) if sharpness else 1.0)
            out[at(k)], largest = share, max(largest, share)
        for k in range(first, size):
            out[at(k)] *= out[at(k)] > largest * _floor(stop - start)
            total += out[at(k)]
        running, given, scale, listed, size = 0.0, 0.0, _GRID / total, size, first
        for k in range(first, listed):
            running += out[at(k)]
            due = np.rint(running * scale) / _GRID
            kept[at(size)], out[at(size)] = kept[at(k)], due - given
            size, given = size + (due != given), due
    return size


@inlined
def propagate(
    nodes: Records, targets: LeafTargets, sums: Floats, strength: float, own_weight: float,
    blends: Floats,
) -> None:  # fmt: skip
    """Blend each leaf's sums with those above it. `blends` may be `sums` itself.

    Given `own_weight`, each node is taken to have one row less, of that weight. That row is still
    in the blend, by as much as the weights exceed 1.
    """
    width, fewer = sums.shape[1], own_weight > 0
    half = strength if targets.format_1 else strength * strength
    for node in range(-1, len(nodes)):  # Each split serves its children, and -1 serves the root.
        child = signed(nodes[at(node)].child) if node >= 0 else 0
        if child == node:
            continue
        above = blends[at(node), ROWS] if node >= 0 else 1.0
        for own in range(child, child + 1 + (node >= 0)):
            size = sums[at(own), ROWS] - fewer
            size = size if targets.format_1 else size * size
            damping = size / (size + half) if nodes[at(own)].child != own else 0.0
            share = broadcast((above - damping) / (sums[at(own), WEIGHT] - own_weight))
            for lane in range(0, width, 4):
                handed = load(blends, node * width + lane) if node >= 0 else broadcast(0.0)
                store(blends, own * width + lane, handed + share * load(sums, own * width + lane))
            blends[at(own), ROWS] = damping


@kernel
def refit_leaves(
    forest: Trees, leaves: Indices, in_bag: Bytes, targets: LeafTargets, strength: float,
    sharpness: float, work: Scratch, out: Votes,
) -> None:  # fmt: skip
    """Give `out` an entry for each node, from the rows whose `leaves` are (n_trees, n_rows).

    Unless `in_bag` has no columns, each tree sees only its own bag.
    """
    sums, n_slots, n_values = work.sums, len(targets.class_factors), 0
    least_ratio = least_ratio_of(targets, sharpness)
    out.first_value[0] = 0
    for tree in range(len(leaves)):
        root = forest.roots[tree]
        nodes = forest.nodes[root : forest.roots[tree + 1]]
        sum_up(nodes, leaves[tree], targets, in_bag[tree], work)
        for node in range(len(nodes) if len(targets.directions) else 0):
            if nodes[node].child == node:
                lower, upper = monotone_bounds(
                    nodes, targets, work, trace_path(work, node), strength
                )
                work.bounds[node, 0], work.bounds[node, 1] = lower, upper
        propagate(nodes, targets, sums, strength, 0.0, sums)
        for node in range(len(nodes)):
            if nodes[node].child == node:
                blend = sums[node, EXTRA_LANES : EXTRA_LANES + n_slots]
                if len(targets.directions):
                    clip_blend(targets, blend, work.bounds[node, 0], work.bounds[node, 1])
                for k in range(finish_blend(targets, sharpness, least_ratio, blend, work)):
                    out.slots[at(n_values)] = work.kept[k]
                    out.values[at(n_values)] = work.finished[k]
                    n_values += 1
            out.first_value[root + node + 1] = n_values
