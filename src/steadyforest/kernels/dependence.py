"""Sending rows down a tree with one column set to each value of a grid."""

from steadyforest.kernels.arrays import Floats, Ints, at
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.trees import Trees, goes_right


@kernel
def add_over_grid(
    forest: Trees, first_tree: int, cells: Floats, weights: Floats, column: int, grid: Floats,
    order: Ints, stack: Ints, sums: Floats,
) -> None:  # fmt: skip
    """Add to `sums` (trees by grid by slots) the leaf values of all `cells` (rows by columns).

    Each row's values are multiplied by its weight. The grid's values walk together until a split
    on `column` parts them. `order` holds the grid's positions in any order, and `stack` is
    (len(grid), 3) of scratch.
    """
    for t in range(len(sums)):
        root = forest.roots[first_tree + t]
        nodes, routes = forest.nodes[root:], forest.routes[root:]
        level_sets = forest.level_sets[forest.first_level_set[first_tree + t] :]
        for row in range(len(cells)):
            stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(grid)
            n_waiting = 1
            while n_waiting:
                n_waiting -= 1
                place, start, stop = stack[n_waiting, 0], stack[n_waiting, 1], stack[n_waiting, 2]
                while nodes[at(place)].child != place:
                    node, route = nodes[at(place)], routes[at(place)]
                    if node.feature != column:
                        value = cells[row, node.feature]
                        place = node.child + goes_right(value, node.threshold, route, level_sets)
                        continue
                    middle = start
                    for k in range(start, stop):
                        if not goes_right(grid[order[k]], node.threshold, route, level_sets):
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
