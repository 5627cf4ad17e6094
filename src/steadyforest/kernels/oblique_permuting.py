"""Where rows land in an oblique tree once they take some values from another row."""

from steadyforest.kernels.arrays import Floats, Indices, Ints, Words, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.draws import deal
from steadyforest.kernels.permuting import Moves, Scratch
from steadyforest.kernels.trees import Trees, goes_right


@inlined
def _value(
    forest: Trees, tree: int, feature: int, own: Floats, lent: Floats, group_of: Indices, group: int
) -> float:
    """Return what a node compares, for a row that has borrowed one group of columns."""
    n_columns = len(own) - len(forest.basis)
    if feature < n_columns:
        return float(lent[feature] if group_of[feature] == group else own[feature])
    projection, total = forest.first_projection[tree] + feature - n_columns, 0.0
    for k in range(forest.first_term[projection], forest.first_term[projection + 1]):
        place = at(n_columns + forest.terms[k].place)
        total += forest.terms[k].weight * (lent[place] if group_of[place] == group else own[place])
    return total


@inlined
def _shifts(
    forest: Trees, tree: int, feature: int, own: Floats, lent: Floats, group_of: Indices,
    shifts: Floats, touched: Ints,
) -> int:  # fmt: skip
    """List the groups that a projection depends on, and add to `shifts` how far each moves it."""
    n_columns, n_touched = len(own) - len(forest.basis), 0
    projection = forest.first_projection[tree] + feature - n_columns
    for k in range(forest.first_term[projection], forest.first_term[projection + 1]):
        place = at(n_columns + forest.terms[k].place)
        shifts[group_of[place]] += forest.terms[k].weight * (lent[place] - own[place])
        touched[n_touched] = group_of[place]
        n_touched += 1
    return n_touched


@kernel
def find_oblique_moves(
    forest: Trees, tree: int, cells: Floats, group_of: Indices, stream: Words, rows: Indices,
    homes: Indices, scratch: Scratch, moves: Moves, shifts: Floats, touched: Ints,
) -> int:  # fmt: skip
    """Do as `find_moves` does. `group_of` goes on through the basis, and so do the last two arrays.

    `shifts` is all 0 between calls.
    """
    nodes, routes = forest.nodes[forest.roots[tree] :], forest.routes[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    n_rows, width, n_moves, moved = len(homes), len(group_of), 0, scratch.moved
    for k in range(n_rows):
        deal(stream, rows, k, n_rows)
    rows[n_rows] = rows[0]
    for k in range(n_rows):
        if n_moves + width > len(moves.places):
            return -1
        own, lent = cells[rows[k] * width :][:width], cells[rows[k + 1] * width :][:width]
        first_move, place = n_moves, 0
        while nodes[place].child != place:
            node, route = nodes[place], routes[place]
            value = _value(forest, tree, node.feature, own, lent, group_of, -1)
            right = goes_right(value, node.threshold, route, level_sets)
            is_column, n_touched = node.feature < width - len(forest.basis), 1
            if is_column:
                touched[0] = group_of[node.feature]
            else:
                n_touched = _shifts(
                    forest, tree, node.feature, own, lent, group_of, shifts, touched
                )
            for group in touched[:n_touched]:
                other = lent[node.feature] if is_column else value + shifts[group]
                shifts[group] = 0
                if (
                    not moved[group]
                    and goes_right(other, node.threshold, route, level_sets) != right
                ):
                    moves.places[n_moves], moves.groups[n_moves] = k, group
                    moves.leaves[n_moves], moved[group] = node.child + 1 - right, 1
                    n_moves += 1
            place = signed(node.child + right)
        homes[k] = place
        for move in range(first_move, n_moves):
            group, place = moves.groups[move], signed(moves.leaves[move])
            while nodes[place].child != place:
                node = nodes[place]
                value = _value(forest, tree, node.feature, own, lent, group_of, group)
                place = signed(
                    node.child + goes_right(value, node.threshold, routes[place], level_sets)
                )
            moves.leaves[move], moved[group] = place, 0
    return n_moves
