"""Where rows land in a tree once they take some values from another row."""

from typing import NamedTuple

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Words, at
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.draws import deal
from steadyforest.kernels.trees import Trees, goes_right


class Moves(NamedTuple):
    """The cases in which permuting a group of columns sends a row to another leaf."""

    places: Indices  # the row's position in the list of rows
    groups: Indices
    leaves: Indices  # counted from the tree's root


class Scratch(NamedTuple):
    walking: Indices  # rows, or moves, that have not reached a leaf
    moved: Bytes  # (LANES * n_groups,) all 0 between calls


LANES = 32  # rows that step together, so that the processor never waits for one row's next node


@kernel
def find_moves(
    forest: Trees, tree: int, cells: Floats, group_of: Indices, stream: Words, rows: Indices,
    homes: Indices, scratch: Scratch, moves: Moves,
) -> int:  # fmt: skip
    """Shuffle `rows`, set `homes` to their leaves, and return how many `moves` were found.

    Each row borrows from the next, which permutes every group at once; `rows` has a spare place at
    its end for the first row again. A row can land elsewhere only if a borrowed value turns it at
    a node of its own path, so it walks again only from the first such node. Returns -1 if `moves`
    is too short. `scratch.walking` is as long as `moves`, and at least LANES.
    """
    nodes, routes = forest.nodes[forest.roots[tree] :], forest.routes[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    walking, moved = scratch
    n_rows, n_columns, n_moves = len(homes), len(group_of), 0
    for k in range(n_rows):
        deal(stream, rows, k, n_rows)
        homes[k] = 0
    rows[n_rows] = rows[0]

    for first_row in range(0, n_rows, LANES):
        size, first_move = min(LANES, n_rows - first_row), n_moves
        for lane in range(size):
            walking[lane] = first_row + lane
        while size:
            if n_moves + size > len(moves.places):
                return -1
            n_walking = 0
            for i in range(size):
                k = walking[i]
                node, route = nodes[homes[k]], routes[homes[k]]
                own = cells[at(rows[k] * n_columns + node.feature)]
                lent = cells[at(rows[at(k + 1)] * n_columns + node.feature)]
                right = goes_right(own, node.threshold, route, level_sets)
                other = goes_right(lent, node.threshold, route, level_sets)
                group = group_of[node.feature]
                mark = at(group * LANES + k - first_row)
                # Written whether or not it counts: a branch here could not be predicted.
                moves.places[at(n_moves)], moves.groups[at(n_moves)] = k, group
                moves.leaves[at(n_moves)] = node.child + other
                n_moves += (right != other) & (moved[mark] == 0)
                moved[mark] |= right != other
                walking[at(n_walking)] = k
                n_walking += node.child != homes[k]
                homes[k] = node.child + right
            size = n_walking

        for move in range(first_move, n_moves):
            moved[at(moves.groups[at(move)] * LANES + moves.places[at(move)] - first_row)] = 0
            walking[at(size)] = move
            size += 1
        while size:
            n_walking = 0
            for i in range(size):
                j = walking[i]
                place = moves.leaves[j]
                node = nodes[place]
                row = rows[at(moves.places[j] + (group_of[node.feature] == moves.groups[j]))]
                value = cells[at(row * n_columns + node.feature)]
                moves.leaves[j] = node.child + goes_right(
                    value, node.threshold, routes[place], level_sets
                )
                walking[at(n_walking)] = j
                n_walking += node.child != place
            size = n_walking
    return n_moves


@inlined
def _squared_error(forest: Trees, leaf: int, y: Floats, row: int, classifying: bool) -> float:
    """For classes this is half the Brier score, less a constant: 0 or 1 apart at a pure leaf."""
    error = 0.0
    for j in range(forest.first_value[at(leaf)], forest.first_value[at(leaf + 1)]):
        slot, value = forest.slots[j], forest.values[j]
        if classifying:
            error += value * value / 2
            for output in range(len(y)):
                error -= value * (y[output, row] == slot)
        else:
            error += (value - y[slot, row]) ** 2
    return error


@kernel
def add_error_rises(
    forest: Trees, tree: int, y: Floats, weights: Floats, classifying: bool, rows: Indices,
    homes: Indices, moves: Moves, rises: Floats,
) -> None:  # fmt: skip
    """Add to `rises` (by group) the squared error that each move costs. `rows` index `y`."""
    root = forest.roots[tree]
    for move in range(len(moves.places)):
        k = moves.places[move]
        after = _squared_error(forest, root + moves.leaves[move], y, rows[k], classifying)
        before = _squared_error(forest, root + homes[k], y, rows[k], classifying)
        rises[moves.groups[move]] += (after - before) * weights[rows[k]]
