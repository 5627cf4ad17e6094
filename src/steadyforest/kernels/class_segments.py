"""The nodes of a screened tree, which hold only the numbers of their rows, sorted by class.

Each class is then one *segment* of rows, whose sums can stay in registers. Regression has a single
segment. Within a segment the rows are in a random order, so any stretch of it is a sample.
"""

from typing import Any, NamedTuple

from steadyforest.kernels.arrays import Floats, Indices, Ints, Words, at
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.draws import below
from steadyforest.kernels.simd import choose
from steadyforest.kernels.workspace import COUNT, TARGET, WEIGHT, SplitTarget, Workspace

_SHORT = 64  # rows, which are quicker to read than to search
_LEAST_SHARE = 1 / 16  # of a segment, in its sample
_NORMAL_SHARE = 1 / 3  # Normal residuals have a kurtosis of 3, and need no larger sample.


class Bag(NamedTuple):
    """A tree's rows. None is drawn twice."""

    size: int
    weights: Floats  # of all the table's rows
    even_weight: float  # that of each, or 0 if they differ


class ClassSegments(NamedTuple):
    """A node, or a sample of it. `Screen.segment_ends` and `segment_scales` go with it."""

    rows: Indices
    n_segments: int
    weight: float  # of the node
    mean: float  # of its values, and 0 for classes
    spread: float  # 0 if all its targets are the same


@inlined
def sort_by_class(task: SplitTarget, work: Workspace, n_bag: int) -> None:
    y, ends = task.y[0], work.slot_lanes
    for slot in range(task.n_slots):
        ends[slot] = 0
    for i in range(n_bag):
        work.counts[i] = work.rows[i]
        ends[at(int(y[work.rows[i]]))] += 1
    n_before = 0
    for slot in range(task.n_slots):
        ends[slot], n_before = n_before, n_before + ends[slot]
    for i in range(n_bag):
        slot = at(int(y[work.counts[i]]))
        work.rows[at(ends[slot])] = work.counts[i]
        ends[slot] += 1


@inlined
def fill_records(task: SplitTarget, work: Workspace, bag: Bag, start: int, stop: int) -> None:
    """Give these rows the records that the full search and the leaves need."""
    records, y = work.sums.records, task.y[0]
    for i in range(start, stop):
        row = work.rows[at(i)]
        records[at(4 * i + COUNT)] = 1
        records[at(4 * i + WEIGHT)] = bag.even_weight if bag.even_weight else bag.weights[row]
        records[at(4 * i + TARGET)] = y[row]


@inlined
def scale_records(work: Workspace, node: ClassSegments, start: int) -> None:
    """Let each row of a sample weigh as much as those that it stands for."""
    records, first = work.sums.records[4 * start :], 0
    for segment in range(node.n_segments):
        for i in range(first, work.screen.segment_ends[segment]):
            records[at(4 * i + WEIGHT)] *= work.screen.segment_scales[segment]
        first = work.screen.segment_ends[segment]


@inlined
def _find_segments(y: Floats, rows: Indices, ends: Ints) -> int:
    """Set `ends`, and return how many there are."""
    count, start = 0, 0
    while len(rows) - start > _SHORT and y[rows[at(start)]] != y[rows[at(len(rows) - 1)]]:
        slot, span = y[rows[at(start)]], len(rows) - start
        while span > 1:
            half = span >> 1
            start = choose(y[rows[at(start + half)]] == slot, start + half, start)
            span -= half
        ends[at(count)], count, start = start + 1, count + 1, start + 1
    if y[rows[at(start)]] != y[rows[at(len(rows) - 1)]]:
        for i in range(start + 1, len(rows)):
            ends[at(count)] = i
            count += y[rows[at(i)]] != y[rows[at(i - 1)]]
    ends[at(count)] = len(rows)
    return count + 1


@inlined
def weigh_node(task: SplitTarget, work: Workspace, bag: Bag, growing: Any) -> ClassSegments:
    """Find the node's segments, and set its weight and its score."""
    rows, y, screen = work.rows[growing.start : growing.stop], task.y[0], work.screen
    weight, total, spread, start = 0.0, 0.0, 0.0, 0
    if not task.classifying:
        first = y[rows[0]]
        for i in range(len(rows)):
            own = bag.even_weight if bag.even_weight else bag.weights[rows[i]]
            weight += own
            total += own * (y[rows[i]] - first)
            spread += abs(y[rows[i]] - first)
        screen.segment_ends[0], screen.segment_scales[0] = len(rows), 1
        growing.weight, growing.score = weight, first + total / weight
        return ClassSegments(rows, 1, weight, growing.score, spread)
    count = _find_segments(y, rows, screen.segment_ends)
    for segment in range(count):
        stop = screen.segment_ends[segment]
        own = (stop - start) * bag.even_weight
        if not bag.even_weight:
            for i in range(start, stop):
                own += bag.weights[rows[at(i)]]
        screen.segment_scales[segment] = 1
        weight, total, start = weight + own, total + own * own, stop
    growing.weight, growing.score = weight, total / weight
    return ClassSegments(rows, count, weight, 0.0, count - 1.0)


@inlined
def gain_from_scores(task: SplitTarget, parent: Any, left: Any, right: Any) -> float:
    """Return the fall in weighted impurity. A score is the mean, or Σ class weight² / weight."""
    if task.classifying:
        return float(max(left.score + right.score - parent.score, 0.0))
    return float(left.weight / parent.weight * right.weight * (left.score - right.score) ** 2)


@inlined
def _inverse_kurtosis(task: SplitTarget, bag: Bag, node: ClassSegments) -> float:
    """Return 1 / kurtosis: the share of the rows that the squared error in effect comes from."""
    squares, fourths, y = 0.0, 0.0, task.y[0]
    for i in range(len(node.rows)):
        residual = (y[node.rows[i]] - node.mean) / node.spread
        residual *= 1.0 if bag.even_weight else bag.weights[node.rows[i]]
        squares += residual * residual
        fourths += (residual * residual) * (residual * residual)
    return squares * squares / fourths / len(node.rows)


@inlined
def _design_effect(bag: Bag, rows: Indices) -> float:
    """Return Kish's design effect: the rows, over their effective number under these weights."""
    total, squares = 0.0, 0.0
    for i in range(len(rows)):
        total, squares = total + bag.weights[rows[i]], squares + bag.weights[rows[i]] ** 2
    return len(rows) * squares / (total * total)


@inlined
def sampled(
    task: SplitTarget, work: Workspace, bag: Bag, node: ClassSegments, enough: int, stream: Words
) -> ClassSegments:
    """Take about `enough` rows of a large node, alike from each class, or more for long tails.

    They are listed in `work.rows` from the table's length on, where they can be searched as a node.
    """
    screen, quota, sample = work.screen, enough / node.n_segments, work.rows[len(bag.weights) :]
    if len(node.rows) <= enough:
        return node
    if not task.classifying:
        quota *= max(1.0, _NORMAL_SHARE / _inverse_kurtosis(task, bag, node))
    start, n_taken = 0, 0
    for segment in range(node.n_segments):
        size = screen.segment_ends[segment] - start
        wanted = quota
        if task.classifying and not bag.even_weight:
            wanted *= _design_effect(bag, node.rows[start : start + size])
        taken = int(max(wanted, size * _LEAST_SHARE)) + 1 if wanted < size - 1 else size
        first = start + below(stream, size)
        for i in range(first, first + taken):
            sample[at(n_taken)] = node.rows[at(i if i < start + size else i - size)]
            n_taken += 1
        screen.segment_ends[segment] = n_taken
        screen.segment_scales[segment] = size / taken
        start = start + size
    return ClassSegments(sample[:n_taken], node.n_segments, node.weight, node.mean, node.spread)
