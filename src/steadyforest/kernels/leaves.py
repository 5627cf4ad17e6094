"""Writing a drafted tree into a forest, with a summary of each leaf's rows."""

import math
from typing import Any

import numpy as np

from steadyforest.kernels.absolute_error import median_and_error
from steadyforest.kernels.arrays import at, signed
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.simd import choose
from steadyforest.kernels.trees import MISSING_LEFT, MISSING_RIGHT, Trees
from steadyforest.kernels.workspace import (
    ABSOLUTE_ERROR,
    GINI,
    POISSON,
    TARGET,
    UNDECIDED,
    WEIGHT,
    Task,
    Workspace,
)


@inlined
def _target(task: Task, work: Workspace, output: int, i: int) -> float:
    return float(
        task.y[output, work.rows[at(i)]] if output else work.sums.records[at(4 * i + TARGET)]
    )


@inlined
def _add_mean(
    task: Task, work: Workspace, draft: Any, output: int, out: Trees, n_values: int
) -> tuple[int, float]:
    """Append the leaf's mean or median. Return the number of values, and its weighted impurity."""
    first, records = _target(task, work, output, draft.start), work.sums.records
    deviation = 0.0
    for i in range(draft.start, draft.stop):
        deviation += records[at(4 * i + WEIGHT)] * (_target(task, work, output, i) - first)
    mean, impurity = first + deviation / draft.weight, 0.0
    for i in range(draft.start, draft.stop):
        target = _target(task, work, output, i)
        if task.criterion != POISSON:
            impurity += records[at(4 * i + WEIGHT)] * (target - mean) * (target - mean)
        elif target > 0:
            impurity += records[at(4 * i + WEIGHT)] * target * math.log(target / mean)
    if task.criterion == ABSOLUTE_ERROR:
        mean, impurity = median_and_error(task, work, output, draft.start, draft.stop)
    out.slots[n_values] = output
    out.values[n_values] = min(max(mean, draft.lower), draft.upper) * task.unit
    return n_values + 1, max(impurity, 0.0)


@inlined
def _add_shares(
    task: Task, work: Workspace, draft: Any, output: int, out: Trees, n_values: int
) -> tuple[int, float]:
    """Append the shares of the classes present. Return as `_add_mean` does."""
    n_present, total, weights = 0, 0.0, work.slot_weights
    for i in range(draft.start, draft.stop):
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
        weights[1] = min(max(weights[1], draft.lower), draft.upper)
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
def write_tree(task: Task, work: Workspace, out: Trees, tree: int) -> None:
    """Write the drafts that can be reached from the root, level by level, as tree number `tree`."""
    root, queue, drafts = out.roots[tree], work.frontier, work.drafts
    n_values = signed(out.first_value[root])
    queue[0], n_nodes, index, impurity = 0, 1, 0, 0.0
    while index < n_nodes:
        draft, node = drafts[queue[index]], out.nodes[root + index]
        route = MISSING_LEFT
        if draft.child:
            node.threshold, node.feature, node.child = draft.threshold, draft.feature, n_nodes
            queue[n_nodes], queue[n_nodes + 1] = draft.child, draft.child + 1
            n_nodes += 2
            heavier = drafts[at(draft.child + 1)].weight > drafts[at(draft.child)].weight
            route = choose(draft.route == UNDECIDED, heavier * MISSING_RIGHT, draft.route)
        else:
            node.threshold, node.feature, node.child = np.inf, 0, index
            draft.gain = 0
            for output in range(len(task.y)):
                if task.classifying:
                    n_values, kept = _add_shares(task, work, draft, output, out, n_values)
                else:
                    n_values, kept = _add_mean(task, work, draft, output, out, n_values)
                draft.gain += kept / len(task.y)
        impurity += draft.gain
        out.routes[root + index], out.weights[root + index] = route, draft.weight
        index += 1
        out.first_value[root + index] = n_values
    for index in range(n_nodes):
        out.gains[root + index] = drafts[queue[index]].gain / impurity if impurity else 0.0
    out.impurities[tree] = impurity / drafts[0].weight
    out.roots[tree + 1] = root + n_nodes
