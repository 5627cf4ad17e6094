"""How grown trees are laid out, and which way a value goes at a node."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, Singles, at, signed
from steadyforest.kernels.compiling import inlined

# `child` is the left child, counted from the tree's root; the right child follows it. Children
# come after their parents. A leaf is its own child, with feature 0 and an infinite threshold, so
# that a row that has arrived stays put.
NODE = np.dtype([("threshold", "f8"), ("feature", "u4"), ("child", "u4")], align=True)

# A function of one column: its value, or 1 if it is at `level` and else 0, is clipped to the range
# from `low` to `high`, less `centre`, times `scale`. A missing value gives 0.
BASIS = np.dtype(
    [
        ("column", "i8"),
        ("level", "i8"),
        *[(name, "f8") for name in ("low", "high", "centre", "scale")],
    ]
)
NO_LEVEL = -1
TERM = np.dtype([("place", "u4"), ("weight", "f4")])

# Routes. On the first two, values above the threshold go right.
MISSING_LEFT = 0
MISSING_RIGHT = 1
# The threshold is the position of a set in the tree's `level_sets`. Its levels go right; all
# others, and missing values, go left. A set is a bit mask of the levels below MASKED_LEVELS,
# then the number of higher levels, then those in ascending order.
BY_LEVEL = 2
MASKED_LEVELS = 32


class Trees(NamedTuple):
    """Trees, one after another.

    `values`, `slots` and `first_value` form a CSR matrix of nodes by slots, empty except at the
    leaves. A slot is a class or a regression output. A forest predicts the mean of its leaves.
    """

    roots: Ints  # (n_trees + 1,) each tree's first node
    nodes: Records  # (n_nodes,) of NODE
    routes: Bytes  # (n_nodes,)
    weights: Singles  # (n_nodes,) in-bag weight that reached the node
    gains: Singles  # (n_nodes,) share of the root's impurity that a split removed or a leaf kept
    impurities: Floats  # (n_trees,) of each root
    first_value: Indices  # (n_nodes + 1,)
    slots: NDArray[np.uint16]
    values: Floats
    first_level_set: Ints  # (n_trees + 1,)
    level_sets: Indices
    # In an oblique tree, feature n_columns + k is the tree's k-th projection: a weighted sum of
    # the basis.
    first_projection: Ints  # (n_trees + 1,)
    first_term: Ints  # (n_projections + 1,)
    terms: Records  # of TERM
    basis: Records  # of BASIS, shared by all trees; empty unless the forest is oblique


@inlined
def projected(forest: Trees, projection: int, basis_values: Floats) -> float:
    """Return a projection of one row. It is exact, so the order of adding changes no bit."""
    total = 0.0
    for k in range(forest.first_term[at(projection)], forest.first_term[at(projection + 1)]):
        term = forest.terms[at(k)]
        total += term.weight * basis_values[term.place]
    return total


@inlined
def in_level_set(level_sets: Indices, position: int, level: int) -> bool:
    if level < MASKED_LEVELS:
        return bool((signed(level_sets[at(position)]) >> level) & 1)
    low = position + 2
    stop = high = low + signed(level_sets[at(position + 1)])
    while low < high:
        middle = (low + high) >> 1
        if level_sets[at(middle)] < level:
            low = middle + 1
        else:
            high = middle
    return low < stop and level_sets[at(low)] == level


@inlined
def goes_right(value: float, threshold: float, route: int, level_sets: Indices) -> bool:
    if route == BY_LEVEL:
        return value >= 0 and in_level_set(level_sets, int(threshold), int(value))
    return bool((value > threshold) | ((value != value) & (route == MISSING_RIGHT)))
