"""Finishing a grown tree: its leaf values and its pruning."""

import math
from typing import Any

import numpy as np

from steadyforest.kernels.absolute_error import median_and_error
from steadyforest.kernels.arrays import Records, at, signed
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.criteria import deviance_term
from steadyforest.kernels.layout import MISSING_LEFT, MISSING_RIGHT, Trees
from steadyforest.kernels.simd import choose
from steadyforest.kernels.workspace import (
    ABSOLUTE_ERROR,
    DEVIANCE,
    GINI,
    TARGET,
    UNDECIDED,
    WEIGHT,
    SplitTarget,
    TreeParams,
    Workspace,
)


@inlined
def _target(task: SplitTarget, work: Workspace, output: int, i: int) -> float:
    return float(
        task.y[output, work.rows[at(i)]] if output else work.sums.records[at(4 * i + TARGET)]
    )


@inlined
def _add_mean(
    task: SplitTarget, work: Workspace, growing: Any, output: int, out: Trees, n_values: int
) -> tuple[int, float]:
    """Append the leaf's mean or median. Return the number of values, and its weighted impurity."""
    first, records = _target(task, work, output, growing.start), work.sums.records
    deviation = 0.0
    for i in range(growing.start, growing.stop):
        deviation += records[at(4 * i + WEIGHT)] * (_target(task, work, output, i) - first)
    mean, impurity = first + deviation / growing.weight, 0.0
    for i in range(growing.start, growing.stop):
        target = _target(task, work, output, i)
        if task.criterion != DEVIANCE:
            impurity += records[at(4 * i + WEIGHT)] * (target - mean) * (target - mean)
        else:
            weight = records[at(4 * i + WEIGHT)]
            impurity += deviance_term(weight * target, weight, mean, task.power)
    if task.criterion == ABSOLUTE_ERROR:
        mean, impurity = median_and_error(task, work, output, growing.start, growing.stop)
    out.slots[n_values] = output
    out.values[n_values] = min(max(mean, growing.lower), growing.upper) * task.unit
    return n_values + 1, max(impurity, 0.0)


@inlined
def _add_shares(
    task: SplitTarget, work: Workspace, growing: Any, output: int, out: Trees, n_values: int
) -> tuple[int, float]:
    """Append the shares of the classes present. Return as `_add_mean` does."""
    n_present, total, weights = 0, 0.0, work.slot_weights
    for i in range(growing.start, growing.stop):
        slot = int(_target(task, work, output, i))
        work.present[at(n_present)] = slot
        n_present += weights[at(slot)] == 0
        weights[at(slot)] += work.sums.records[at(4 * i + WEIGHT)]
        total += work.sums.records[at(4 * i + WEIGHT)]
    impurity = 0.0
    for k in range(n_present):
        share = weights[work.present[k]] = weights[work.present[k]] / total
        impurity += share * (1 - share if task.criterion == GINI else -math.log2(share))
    if len(task.directions):
        weights[1] = min(max(weights[1], growing.lower), growing.upper)
        weights[0] = 1 - weights[1]
        work.present[0], work.present[1], n_present = 0, 1, 2
    heaviest = work.present[0]
    for k in range(n_present):
        slot = work.present[k]
        if weights[slot] > weights[heaviest] or (
            weights[slot] == weights[heaviest] and slot < heaviest
        ):
            heaviest = slot
    for k in range(n_present):
        slot = work.present[k]
        if slot == heaviest or not task.majority_leaves:
            out.slots[n_values] = slot
            out.values[n_values] = 1.0 if task.majority_leaves else weights[slot]
            n_values += 1
        weights[slot] = 0
    return n_values, impurity * total


@subroutine
def write_tree(task: SplitTarget, work: Workspace, out: Trees, tree: int) -> None:
    """Write the nodes that pruning left, level by level, as tree number `tree`."""
    root, queue, growing_nodes = out.roots[tree], work.frontier, work.growing_nodes
    n_values = signed(out.first_value[root])
    queue[0], n_nodes, index, impurity = 0, 1, 0, 0.0
    while index < n_nodes:
        growing, node = growing_nodes[queue[index]], out.nodes[root + index]
        split_type = MISSING_LEFT
        if growing.child:
            node.threshold, node.feature, node.child = growing.threshold, growing.feature, n_nodes
            queue[n_nodes], queue[n_nodes + 1] = growing.child, growing.child + 1
            n_nodes += 2
            heavier = (
                growing_nodes[at(growing.child + 1)].weight
                > growing_nodes[at(growing.child)].weight
            )
            split_type = choose(
                growing.split_type == UNDECIDED, heavier * MISSING_RIGHT, growing.split_type
            )
        else:
            node.threshold, node.feature, node.child = np.inf, 0, index
            growing.gain = 0
            for output in range(len(task.y)):
                if task.classifying:
                    n_values, kept = _add_shares(task, work, growing, output, out, n_values)
                else:
                    n_values, kept = _add_mean(task, work, growing, output, out, n_values)
                growing.gain += kept / len(task.y)
        impurity += growing.gain
        out.split_types[root + index], out.weights[root + index] = split_type, growing.weight
        index += 1
        out.first_value[root + index] = n_values
    for index in range(n_nodes):
        out.gains[root + index] = growing_nodes[queue[index]].gain / impurity if impurity else 0.0
    out.impurities[tree] = impurity / growing_nodes[0].weight
    out.roots[tree + 1] = root + n_nodes


@inlined
def _pessimistic_errors(weight: float, errors: float, params: TreeParams) -> float:
    """Return the upper confidence limit on the errors of a leaf (Quinlan, 1993)."""
    z, seen = params.confidence_z, max(errors, 1.0)
    rate = (seen + 0.5) / weight
    limit = max(weight, seen)
    if rate < 1:
        margin = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        limit = weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)
    if errors >= 1:
        return limit
    if_none = weight * (1 - math.exp(math.log(params.confidence) / weight))
    return if_none + errors * (limit - if_none)


@subroutine
def prune(growing_nodes: Records, params: TreeParams) -> None:
    """Turn into leaves the nodes whose subtrees do not pay. This overwrites `errors`."""
    if params.confidence:
        for index in range(len(growing_nodes) - 1, -1, -1):
            growing = growing_nodes[index]
            growing.errors = _pessimistic_errors(growing.weight, growing.errors, params)
            if growing.child:
                below = (
                    growing_nodes[growing.child].errors + growing_nodes[growing.child + 1].errors
                )
                if growing.errors <= below + 0.1:
                    growing.child = 0
                else:
                    growing.errors = below
    if params.split_cost_share:
        # The allowance lets an alpha read from stored gains, in single precision, prune its split.
        cost = params.split_cost_share * growing_nodes[0].weight * (1 + 1e-6)
        for index in range(len(growing_nodes) - 1, -1, -1):
            growing = growing_nodes[index]
            profit = 0.0
            if growing.child:
                below = (
                    growing_nodes[growing.child].errors + growing_nodes[growing.child + 1].errors
                )
                profit = max(growing.gain - cost + below, 0.0)
            growing.errors = profit
            if profit == 0:
                growing.child = 0
