"""Where rows land when a column is edited: for permutation importance and partial dependence."""

from typing import NamedTuple

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Words, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.draws import shuffle_step
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.trees import goes_right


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
    own_leaves: Indices, scratch: Scratch, moves: Moves,
) -> int:  # fmt: skip
    """Shuffle `rows`, set `own_leaves` to their leaves, and return how many `moves` were found.

    A row takes the next one's values, which permutes every group at once; `rows` has a spare at
    its end for the first row again. A row can land elsewhere only if a permuted value turns it at
    a node of its own path, so it walks again only from the first such node. Returns -1 if `moves`
    is too short. `scratch.walking` is as long as `moves`, and at least LANES.
    """
    nodes = forest.nodes[forest.roots[tree] :]
    split_types = forest.split_types[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    walking, moved = scratch
    n_rows, n_columns, n_moves = len(own_leaves), len(group_of), 0
    for k in range(n_rows):
        shuffle_step(stream, rows, k, n_rows)
        own_leaves[k] = 0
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
                node, split_type = nodes[own_leaves[k]], split_types[own_leaves[k]]
                own = cells[at(rows[k] * n_columns + node.feature)]
                permuted = cells[at(rows[at(k + 1)] * n_columns + node.feature)]
                right = goes_right(own, node.threshold, split_type, level_sets)
                other = goes_right(permuted, node.threshold, split_type, level_sets)
                group = group_of[node.feature]
                mark = at(group * LANES + k - first_row)
                # Written whether or not it counts: a branch here could not be predicted.
                moves.places[at(n_moves)], moves.groups[at(n_moves)] = k, group
                moves.leaves[at(n_moves)] = node.child + other
                n_moves += (right != other) & (moved[mark] == 0)
                moved[mark] |= right != other
                walking[at(n_walking)] = k
                n_walking += node.child != own_leaves[k]
                own_leaves[k] = node.child + right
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
                    value, node.threshold, split_types[place], level_sets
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
def add_loss_increases(
    forest: Trees, tree: int, y: Floats, weights: Floats, classifying: bool, rows: Indices,
    own_leaves: Indices, moves: Moves, increases: Floats,
) -> None:  # fmt: skip
    """Add to `increases` (by group) the squared error that each move costs. `rows` index `y`."""
    root = forest.roots[tree]
    for move in range(len(moves.places)):
        k = moves.places[move]
        after = _squared_error(forest, root + moves.leaves[move], y, rows[k], classifying)
        before = _squared_error(forest, root + own_leaves[k], y, rows[k], classifying)
        increases[moves.groups[move]] += (after - before) * weights[rows[k]]


@inlined
def _value(
    forest: Trees,
    tree: int,
    feature: int,
    own: Floats,
    permuted: Floats,
    group_of: Indices,
    group: int,
) -> float:
    """Return what a node compares, for a row in which one group of columns is permuted."""
    n_columns = len(own) - len(forest.basis)
    if feature < n_columns:
        return float(permuted[feature] if group_of[feature] == group else own[feature])
    projection, total = forest.first_projection[tree] + feature - n_columns, 0.0
    for k in range(forest.first_term[projection], forest.first_term[projection + 1]):
        place = at(n_columns + forest.terms[k].place)
        total += forest.terms[k].weight * (
            permuted[place] if group_of[place] == group else own[place]
        )
    return total


@inlined
def _shifts(
    forest: Trees, tree: int, feature: int, own: Floats, permuted: Floats, group_of: Indices,
    shifts: Floats, touched: Ints,
) -> int:  # fmt: skip
    """List the groups that a projection depends on, and add to `shifts` how far each moves it."""
    n_columns, n_touched = len(own) - len(forest.basis), 0
    projection = forest.first_projection[tree] + feature - n_columns
    for k in range(forest.first_term[projection], forest.first_term[projection + 1]):
        place = at(n_columns + forest.terms[k].place)
        shifts[group_of[place]] += forest.terms[k].weight * (permuted[place] - own[place])
        touched[n_touched] = group_of[place]
        n_touched += 1
    return n_touched


@kernel
def find_oblique_moves(
    forest: Trees, tree: int, cells: Floats, group_of: Indices, stream: Words, rows: Indices,
    own_leaves: Indices, scratch: Scratch, moves: Moves, shifts: Floats, touched: Ints,
) -> int:  # fmt: skip
    """Do as `find_moves` does. `group_of` goes on through the basis, and so do the last two arrays.

    `shifts` is all 0 between calls.
    """
    nodes = forest.nodes[forest.roots[tree] :]
    split_types = forest.split_types[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    n_rows, width, n_moves, moved = len(own_leaves), len(group_of), 0, scratch.moved
    for k in range(n_rows):
        shuffle_step(stream, rows, k, n_rows)
    rows[n_rows] = rows[0]
    for k in range(n_rows):
        if n_moves + width > len(moves.places):
            return -1
        own, permuted = cells[rows[k] * width :][:width], cells[rows[k + 1] * width :][:width]
        first_move, place = n_moves, 0
        while nodes[place].child != place:
            node, split_type = nodes[place], split_types[place]
            value = _value(forest, tree, node.feature, own, permuted, group_of, -1)
            right = goes_right(value, node.threshold, split_type, level_sets)
            is_column, n_touched = node.feature < width - len(forest.basis), 1
            if is_column:
                touched[0] = group_of[node.feature]
            else:
                n_touched = _shifts(
                    forest, tree, node.feature, own, permuted, group_of, shifts, touched
                )
            for group in touched[:n_touched]:
                other = permuted[node.feature] if is_column else value + shifts[group]
                shifts[group] = 0
                if (
                    not moved[group]
                    and goes_right(other, node.threshold, split_type, level_sets) != right
                ):
                    moves.places[n_moves], moves.groups[n_moves] = k, group
                    moves.leaves[n_moves], moved[group] = node.child + 1 - right, 1
                    n_moves += 1
            place = signed(node.child + right)
        own_leaves[k] = place
        for move in range(first_move, n_moves):
            group, place = moves.groups[move], signed(moves.leaves[move])
            while nodes[place].child != place:
                node = nodes[place]
                value = _value(forest, tree, node.feature, own, permuted, group_of, group)
                place = signed(
                    node.child + goes_right(value, node.threshold, split_types[place], level_sets)
                )
            moves.leaves[move], moved[group] = place, 0
    return n_moves


@kernel
def add_over_grid(
    forest: Trees, first_tree: int, cells: Floats, weights: Floats, column: int, grid: Floats,
    order: Ints, stack: Ints, sums: Floats,
) -> None:  # fmt: skip
    """Add to `sums` (trees by grid by slots) the leaf values of all `cells` ((n_rows, n_columns)).

    Each row's values are multiplied by its weight. The grid's values walk together until a split
    on `column` parts them. `order` holds the grid's positions in any order, and `stack` is
    (len(grid), 3) of scratch.
    """
    for t in range(len(sums)):
        root = forest.roots[first_tree + t]
        nodes, split_types = forest.nodes[root:], forest.split_types[root:]
        level_sets = forest.level_sets[forest.first_level_set[first_tree + t] :]
        for row in range(len(cells)):
            stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(grid)
            n_waiting = 1
            while n_waiting:
                n_waiting -= 1
                place, start, stop = stack[n_waiting, 0], stack[n_waiting, 1], stack[n_waiting, 2]
                while nodes[at(place)].child != place:
                    node, split_type = nodes[at(place)], split_types[at(place)]
                    if node.feature != column:
                        value = cells[row, node.feature]
                        place = node.child + goes_right(
                            value, node.threshold, split_type, level_sets
                        )
                        continue
                    middle = start
                    for k in range(start, stop):
                        if not goes_right(grid[order[k]], node.threshold, split_type, level_sets):
                            order[k], order[middle] = order[middle], order[k]
                            middle += 1
                    place = node.child + (middle == start)
                    if start < middle < stop:
                        stack[n_waiting, 0] = place + 1
                        stack[n_waiting, 1], stack[n_waiting, 2] = middle, stop
                        n_waiting += 1
                        stop = middle
                leaf = root + place
                for j in range(forest.first_value[leaf], forest.first_value[leaf + 1]):
                    value = forest.values[j] * weights[row]
                    for k in range(start, stop):
                        sums[t, at(order[at(k)]), forest.slots[j]] += value
