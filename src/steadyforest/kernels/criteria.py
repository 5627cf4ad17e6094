"""The criteria: what a node's rows add up, and how much impurity a cut removes.

There are three formulas. With S a lane's sum, W the weight and m = S / W the node's mean:

- Squares. A cut gains sum((S_left - W_left m)^2) W / (W_left W_right). On targets this is the fall
  in squared error, and on class indicators the fall in Gini impurity.
- Logarithms. A side scores sum(S log(S / W)). On class indicators this gives the information gain.
- Deviance. A cut gains each side's weight times half the deviance of its mean from the node's.
"""

import math

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints, at
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.simd import as_bits, broadcast, choose, from_bits, lane, load, store
from steadyforest.kernels.workspace import (
    COUNT,
    DEVIANCE,
    GINI,
    NARROW,
    SQUARED_ERROR,
    SUM,
    TARGET,
    WEIGHT,
    Histogram,
    Node,
    SplitTarget,
    Workspace,
)

NO_GAIN = -1.0
# A gain must beat another by this factor, so that rounding never decides between equal cuts.
CLEARLY = 1 + 1e-11


@inlined
def x_log_x(table: Floats, x: float) -> float:
    if 0 <= x < len(table) and x == int(x):
        return float(table[at(int(x))])
    return x * math.log(x) if x > 0 else 0.0


@inlined
def deviance_term(total: float, weight: float, mean: float, power: float) -> float:
    """Return half the deviance of some rows' mean from `mean`, times their weight.

    Terms that add up to 0 over all the rows whose mean that is are left out.
    """
    if total <= 0 and (power == 1 or power == 2):
        return 0.0
    if power == 1:
        return total * math.log(total / weight / mean)
    if power == 2:
        return -weight * math.log(total / weight / mean)
    if power == 1.5:
        return 4 * weight * (math.sqrt(mean) - math.sqrt(total / weight))
    rise = (total / weight) ** (2 - power) - mean ** (2 - power)
    return float(weight * rise / ((1 - power) * (2 - power)))


@inlined
def _load_narrow(records: Floats, total: Floats, classifying: bool) -> bool:
    """Sum deviations from the first row, so that an offset in the target costs no precision."""
    first = records[TARGET]
    weight, deviation, size = 0.0, 0.0, 0.0
    for i in range(len(records) >> 2):
        difference = records[at(4 * i + TARGET)] - first
        if classifying:
            difference = min(abs(difference), 1.0)
        amount = records[at(4 * i + WEIGHT)] * difference
        records[at(4 * i + SUM)] = amount
        weight += records[at(4 * i + WEIGHT)]
        deviation += amount
        size += abs(amount)
    total[WEIGHT], total[SUM] = weight, deviation
    return size > 0


@inlined
def _load_wide(task: SplitTarget, work: Workspace, start: int, stop: int) -> tuple[int, bool]:
    """Give a lane to each output, or to each class that is present. Return how many."""
    sums, size = work.sums, stop - start
    records, rows = sums.records[4 * start : 4 * stop], work.rows[start:stop]
    n_sums, varies = 0, False
    for output in range(len(task.y)):
        y = task.y[output]
        lanes, amounts = sums.lanes[output * size :], sums.amounts[output * size :]
        first = y[rows[0]]
        centre = first if task.criterion == SQUARED_ERROR else 0.0
        for i in range(size):
            target = y[rows[i]] if output else records[at(4 * i + TARGET)]
            slot = int(target) if task.classifying else output
            if work.slot_weights[at(slot)] == 0:
                work.slot_weights[slot] = 1
                work.present[n_sums], work.slot_lanes[slot] = slot, NARROW + n_sums
                sums.total[NARROW + n_sums] = 0
                n_sums += 1
            amount = records[at(4 * i + WEIGHT)] * (1.0 if task.classifying else target - centre)
            position = work.slot_lanes[at(slot)]
            lanes[i], amounts[i] = position, amount
            sums.total[at(position)] += amount
            varies |= target != first
    for k in range(n_sums):
        work.slot_weights[work.present[k]] = 0
    weight, weighted_target = 0.0, 0.0
    for i in range(size):  # Monotonic constraints compare the means of SUM.
        amount = records[at(4 * i + WEIGHT)] * records[at(4 * i + TARGET)]
        records[at(4 * i + SUM)] = amount
        weight += records[at(4 * i + WEIGHT)]
        weighted_target += amount
    sums.total[WEIGHT], sums.total[SUM] = weight, weighted_target
    return n_sums, varies


@inlined
def load_node(task: SplitTarget, work: Workspace, start: int, stop: int) -> tuple[int, float, bool]:
    """Prepare a node's records and totals.

    Return its lanes beyond the first four, its offset, and whether the target varies.
    """
    sums = work.sums
    squares = task.criterion == GINI or task.criterion == SQUARED_ERROR
    may_be_narrow = squares and len(task.y) == 1 and len(task.directions) == 0
    n_sums, varies, offset = 0, True, 0.0
    if not may_be_narrow or task.n_slots > 2:
        n_sums, varies = _load_wide(task, work, start, stop)
    if may_be_narrow and varies and n_sums <= 2:
        n_sums = 0
        varies = _load_narrow(sums.records[4 * start : 4 * stop], sums.total, task.classifying)
    sums.total[COUNT], sums.total[TARGET] = stop - start, 0
    weight = sums.total[WEIGHT]
    for k in range(NARROW, width_of(n_sums)):
        if k >= NARROW + n_sums:
            sums.total[k] = 0
        sums.means[k] = sums.total[k] / weight
        if not squares and task.classifying:
            offset += x_log_x(task.x_log_x, sums.total[k])
    if not squares and task.classifying:
        offset -= len(task.y) * x_log_x(task.x_log_x, weight)
    return n_sums, offset, varies


@inlined
def width_of(n_sums: int) -> int:
    return NARROW + ((n_sums + 3) & ~3)


@inlined
def gain_unit(task: SplitTarget, node: Node) -> float:
    """Return what turns a scan's gain into a fall in weighted impurity, averaged over outputs."""
    if node.width == NARROW:
        return node.weight * (2 if task.classifying else 1)
    if task.criterion == GINI or task.criterion == SQUARED_ERROR:
        return node.weight / len(task.y)
    return (1 / math.log(2) if task.classifying else 1.0) / len(task.y)


@inlined
def _scan_narrow(
    sums: Histogram, node: Node, min_leaf: int, order: Ints
) -> tuple[float, int, float]:
    mean = sums.total[SUM] / node.weight
    fewest, most = float(min_leaf), sums.total[COUNT] - min_leaf
    left = load(sums.left, 0)
    # A gain's last bits give way to its position, so one integer maximum finds both.
    best, tag = -1, 0xFFF
    for k in range(len(order)):
        left = left + load(sums.bins, 4 * order[k])
        count, weight = lane(left, COUNT), lane(left, WEIGHT)
        rest = node.weight - weight
        excess = lane(left, SUM) - weight * mean
        key = ((as_bits(excess * excess / (weight * rest)) + 0x800) & ~0xFFF) | (tag - k)
        allowed = (count >= fewest) & (count <= most) & (min(weight, rest) >= node.min_weight)
        best = choose(allowed & (key > best), key, best)
    store(sums.left, 0, left)
    return (from_bits(best & ~0xFFF) if best >= 0 else NO_GAIN), tag - (best & 0xFFF), 0.0


@inlined
def _log_gain(task: SplitTarget, sums: Histogram, node: Node, weight: float, rest: float) -> float:
    gain = -node.offset
    for k in range(NARROW, NARROW + node.n_sums):
        left, total = sums.left[at(k)], sums.total[at(k)]
        if task.criterion != DEVIANCE:
            gain += x_log_x(task.x_log_x, left) + x_log_x(task.x_log_x, total - left)
        elif total > 0:
            if min(left, total - left) <= total * 1e-14:  # A rate of 0 has infinite deviance.
                return NO_GAIN
            gain += deviance_term(left, weight, sums.means[k], task.power)
            gain += deviance_term(total - left, rest, sums.means[k], task.power)
    if task.criterion != DEVIANCE:
        gain -= len(task.y) * (x_log_x(task.x_log_x, weight) + x_log_x(task.x_log_x, rest))
    return max(gain, 0.0)


@inlined
def _scan_wide(
    task: SplitTarget, sums: Histogram, node: Node, min_leaf: int, direction: int, order: Ints
) -> tuple[float, int, float]:
    squares = task.criterion == GINI or task.criterion == SQUARED_ERROR
    fewest, most = float(min_leaf), sums.total[COUNT] - min_leaf
    best, position, best_weight = NO_GAIN, 0, 0.0
    head = load(sums.left, 0)
    for k in range(len(order)):
        base = order[k] * node.width
        head = head + load(sums.bins, base)
        weight = lane(head, WEIGHT)
        rest = node.weight - weight
        squared, j = broadcast(0.0), NARROW
        while j < node.width:
            left = load(sums.left, j) + load(sums.bins, base + j)
            store(sums.left, j, left)
            excess = left - broadcast(weight) * load(sums.means, j)
            squared = squared + excess * excess
            j += 4
        if not fewest <= lane(head, COUNT) <= most or min(weight, rest) < node.min_weight:
            continue
        if direction:
            low, high = lane(head, SUM) / weight, (sums.total[SUM] - lane(head, SUM)) / rest
            inside = node.lower <= min(low, high) and max(low, high) <= node.upper
            if not inside or (high - low) * direction < 0:
                continue
        if squares:
            gain = (lane(squared, 0) + lane(squared, 2)) + (lane(squared, 1) + lane(squared, 3))
            gain /= weight * rest
        else:
            gain = _log_gain(task, sums, node, weight, rest)
        better = gain > max(best * CLEARLY, NO_GAIN)
        position = choose(better, k, position)
        best = from_bits(choose(better, as_bits(gain), as_bits(best)))
        best_weight = from_bits(choose(better, as_bits(weight), as_bits(best_weight)))
    store(sums.left, 0, head)
    return best, position, best_weight


@inlined
def scan(
    task: SplitTarget, sums: Histogram, node: Node, min_leaf: int, direction: int, order: Ints
) -> tuple[float, int, float]:
    """Move the bins of `order` into `sums.left` one by one, and score the cut after each.

    Return the best gain (NO_GAIN if no cut is allowed), the position in `order` of the last bin on
    its left and, in a wide node, the weight on its left. The first of equal cuts wins.
    """
    if node.width == NARROW:
        return _scan_narrow(sums, node, min_leaf, order)
    return _scan_wide(task, sums, node, min_leaf, direction, order)


@inlined
def clear(stats: Floats, start: int, width: int) -> None:
    store(stats, start, broadcast(0.0))
    j = NARROW
    while j < width:
        store(stats, start + j, broadcast(np.float64(0)))
        j += 4
