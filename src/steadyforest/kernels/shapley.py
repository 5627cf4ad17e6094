"""Shapley values of one tree, where a column left out is averaged over the training rows.

On the way to a leaf, each column j passes a share z_j of the rows, and passes the explained row
(o_j = 1) or does not (o_j = 0). With f_j(t) = z_j + t (o_j - z_j), the leaf gives column i its
value times the integral from 0 to 1 of (o_i - z_i) prod_{j != i} f_j(t). That is a polynomial, so
Gauss-Legendre quadrature is exact, and having only positive terms it stays so at any depth.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.trees import Trees, goes_right

# The step into a node. `share` and `passed` are z and o of its column, over all steps so far.
# `earlier` is the depth of the column's previous step, or 0.
_STEP = np.dtype(
    [("node", "i8"), ("column", "i8"), ("earlier", "i8"), ("share", "f8"), ("passed", "f8")]
)


class Path(NamedTuple):
    """Memory for the way from the root to one node."""

    points: Floats  # (n_points,) the values of t
    steps: Records  # by depth
    products: Floats  # (depths, n_points) the product of all f_j, times the quadrature's weights
    inverses: Floats  # (depths, n_points) 1 / f_j of the step's column
    latest: Ints  # by column: the depth of its last step, or 0
    waiting: Ints  # (depths + 1, 2) a stack of nodes with their depths


def empty_path(max_depth: int, n_columns: int) -> Path:
    n_points = max(1, (min(max_depth, n_columns) + 1) // 2)
    points, weights = np.polynomial.legendre.leggauss(n_points)
    steps = np.zeros(max_depth + 1, _STEP)
    products, inverses = np.ones((2, max_depth + 1, n_points))
    steps["share"][0], steps["passed"][0], products[0] = 1, 1, weights / 2
    latest, waiting = np.zeros(n_columns, np.int64), np.zeros((max_depth + 2, 2), np.int64)
    return Path((points + 1) / 2, steps, products, inverses, latest, waiting)


@inlined
def _step_down(forest: Trees, tree: int, cells: Floats, path: Path, node: int, depth: int) -> None:
    root = forest.roots[tree]
    above = at(root + path.steps[at(depth - 1)].node)
    parent, step = forest.nodes[above], path.steps[at(depth)]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    right = goes_right(cells[parent.feature], parent.threshold, forest.routes[above], level_sets)
    left = root + parent.child
    both = np.float64(forest.weights[at(left)]) + np.float64(forest.weights[at(left + 1)])
    step.node, step.column, step.earlier = node, parent.feature, path.latest[parent.feature]
    path.latest[parent.feature] = depth
    earlier = path.steps[at(step.earlier)]
    # Never quite 0, so that every f_j has an inverse.
    step.share = max(earlier.share * forest.weights[at(root + node)] / both, 1e-150)
    step.passed = earlier.passed * (node == parent.child + right)
    share, slope, here, before = step.share, step.passed - step.share, at(depth), at(step.earlier)
    for k in range(len(path.points)):
        factor = share + path.points[k] * slope
        path.products[here, k] = path.products[at(depth - 1), k] * path.inverses[before, k] * factor
        path.inverses[here, k] = 1 / factor


@inlined
def _credit_leaf(forest: Trees, leaf: int, path: Path, depth: int, values: Floats) -> None:
    first, stop = forest.first_value[at(leaf)], forest.first_value[at(leaf + 1)]
    for above in range(1, depth + 1):
        step = path.steps[at(above)]
        if path.latest[at(step.column)] == above:
            integral = 0.0
            for k in range(len(path.points)):
                integral += path.products[at(depth), k] * path.inverses[at(above), k]
            integral *= step.passed - step.share
            for j in range(first, stop):
                values[at(step.column), forest.slots[at(j)]] += integral * forest.values[at(j)]


@kernel
def add_shapley_values(forest: Trees, tree: int, cells: Floats, path: Path, values: Floats) -> None:
    """Add a tree's part to `values` (rows by columns by slots). `cells` is rows by columns."""
    root = forest.roots[tree]
    for row in range(len(cells)):
        path.waiting[0, 0], path.waiting[0, 1], n_waiting = 0, 0, 1
        while n_waiting:
            n_waiting -= 1
            node, depth = path.waiting[at(n_waiting), 0], path.waiting[at(n_waiting), 1]
            if depth:
                _step_down(forest, tree, cells[row], path, node, depth)
            child = signed(forest.nodes[at(root + node)].child)
            if child != node:
                for side in range(2):
                    path.waiting[at(n_waiting), 0] = child + side
                    path.waiting[at(n_waiting), 1] = depth + 1
                    n_waiting += 1
                continue
            _credit_leaf(forest, root + node, path, depth, values[row])
            next_depth = path.waiting[at(n_waiting - 1), 1] if n_waiting else 1
            for undone in range(depth, next_depth - 1, -1):
                step = path.steps[at(undone)]
                path.latest[at(step.column)] = step.earlier
