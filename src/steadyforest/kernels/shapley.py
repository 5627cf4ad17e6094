"""Shapley values of one tree, where a column left out is averaged over the training rows.

On the way to a leaf, each column j passes a share z_j of the rows, and passes the explained row
(o_j = 1) or does not (o_j = 0). With f_j(t) = z_j + t (o_j - z_j), the leaf gives column i its
value times the integral from 0 to 1 of (o_i - z_i) prod_{j != i} f_j(t). That is a polynomial, so
Gauss-Legendre quadrature is exact, and having only positive terms it stays so at any depth.

All rows visit every node, so some go together, in inner loops that the compiler vectorises.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.trees import goes_right

ROWS_AT_ONCE = 64

# The step into a node. `share` is z of its column, over all steps so far. `earlier` is the depth of
# the column's previous step, or 0.
_STEP = np.dtype([("node", "i8"), ("column", "i8"), ("earlier", "i8"), ("share", "f8")])


class Path(NamedTuple):
    """Memory for the way from the root to one node."""

    points: Floats  # (n_points,) the values of t
    steps: Records  # by depth
    passed: Floats  # (depths, n_rows) o of the step's column
    products: Floats  # (depths, n_points, n_rows) of all f_j, times the quadrature's weights
    inverses: Floats  # (depths, n_points) 1 / f_j of the step's column, where o is 1
    credits: Floats  # (2, n_rows) a leaf's integrals for one column, where o is 0 and 1
    latest: Ints  # by column: the depth of its last step, or 0
    waiting: Ints  # (depths + 1, 2) a stack of nodes with their depths


def empty_path(max_depth: int, n_columns: int, n_rows: int) -> Path:
    n_points = max(1, (min(max_depth, n_columns) + 1) // 2)
    points, weights = np.polynomial.legendre.leggauss(n_points)
    steps = np.zeros(max_depth + 1, _STEP)
    passed, inverses = np.ones((max_depth + 1, n_rows)), np.ones((max_depth + 1, n_points))
    products, credits = np.ones((max_depth + 1, n_points, n_rows)), np.zeros((2, n_rows))
    steps["share"][0], products[0] = 1, weights[:, None] / 2
    latest, waiting = np.zeros(n_columns, np.int64), np.zeros((max_depth + 2, 2), np.int64)
    return Path((points + 1) / 2, steps, passed, products, inverses, credits, latest, waiting)


@inlined
def _step_down(forest: Trees, tree: int, cells: Floats, path: Path, node: int, depth: int) -> None:
    root = forest.roots[tree]
    above = at(root + path.steps[at(depth - 1)].node)
    parent, step, split_type = forest.nodes[above], path.steps[at(depth)], forest.split_types[above]
    left = root + parent.child
    both = np.float64(forest.weights[at(left)]) + np.float64(forest.weights[at(left + 1)])
    step.node, step.column, step.earlier = node, parent.feature, path.latest[parent.feature]
    path.latest[parent.feature] = depth
    here, before = at(depth), at(step.earlier)
    earlier_share = path.steps[before].share
    # Never quite 0, so that every f_j has an inverse.
    share = step.share = max(earlier_share * forest.weights[at(root + node)] / both, 1e-150)

    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    column, threshold, is_right = cells[parent.feature], parent.threshold, node != parent.child
    passed, had_passed = path.passed[here], path.passed[before]
    for row in range(len(passed)):
        right = goes_right(column[row], threshold, split_type, level_sets)
        passed[row] = had_passed[row] * (right == is_right)
    for k in range(len(path.points)):
        t = path.points[k]
        factor = share + t * (1 - share)
        path.inverses[here, k] = 1 / factor
        # The new f_j over the old, for a row that still passes, no longer does, or did not.
        still = factor * path.inverses[before, k]
        no_longer, never = share * (1 - t) * path.inverses[before, k], share / earlier_share
        products, so_far = path.products[here, k], path.products[at(depth - 1), k]
        for row in range(len(passed)):
            otherwise = no_longer if had_passed[row] else never
            products[row] = so_far[row] * (still if passed[row] else otherwise)


@inlined
def _add_multiple(total: Floats, factor: float, terms: Floats) -> None:
    for row in range(len(total)):
        total[row] += factor * terms[row]


@inlined
def _credit_leaf(forest: Trees, leaf: int, path: Path, depth: int, values: Floats) -> None:
    products, failing, credits = path.products[at(depth)], path.credits[0], path.credits[1]
    failing[:] = 0.0
    for k in range(len(path.points)):  # Where o is 0, z cancels, so all columns get the same.
        _add_multiple(failing, 1 / (path.points[k] - 1), products[k])
    for above in range(1, depth + 1):
        step, passed = path.steps[at(above)], path.passed[at(above)]
        if path.latest[at(step.column)] != above:
            continue
        credits[:] = 0.0
        for k in range(len(path.points)):
            _add_multiple(credits, (1 - step.share) * path.inverses[at(above), k], products[k])
        for row in range(len(credits)):
            credits[row] = passed[row] * credits[row] + (1 - passed[row]) * failing[row]
        for j in range(forest.first_value[at(leaf)], forest.first_value[at(leaf + 1)]):
            own = values[at(step.column), forest.slots[at(j)]]
            _add_multiple(own, forest.values[at(j)], credits)


@kernel
def add_shapley_values(forest: Trees, tree: int, cells: Floats, path: Path, values: Floats) -> None:
    """Add a tree's part to `values` (columns by slots by rows). `cells` is (n_columns, n_rows)."""
    root = forest.roots[tree]
    path.waiting[0, 0], path.waiting[0, 1], n_waiting = 0, 0, 1
    while n_waiting:
        n_waiting -= 1
        node, depth = path.waiting[at(n_waiting), 0], path.waiting[at(n_waiting), 1]
        if depth:
            _step_down(forest, tree, cells, path, node, depth)
        child = signed(forest.nodes[at(root + node)].child)
        if child != node:
            for side in range(2):
                path.waiting[at(n_waiting), 0] = child + side
                path.waiting[at(n_waiting), 1] = depth + 1
                n_waiting += 1
            continue
        _credit_leaf(forest, root + node, path, depth, values)
        next_depth = path.waiting[at(n_waiting - 1), 1] if n_waiting else 1
        for undone in range(depth, next_depth - 1, -1):
            step = path.steps[at(undone)]
            path.latest[at(step.column)] = step.earlier
