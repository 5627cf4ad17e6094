"""The flat arrays that hold grown trees and their votes, shared by Python and the kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, Singles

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
# One summand of a projection: `weight` times the basis function at index `place`.
TERM = np.dtype([("place", "u4"), ("weight", "f4")])

# Split types. On the first two, values above the threshold go right.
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
    split_types: Bytes  # (n_nodes,)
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


ABSENT = 2**32 - 1


class Votes(NamedTuple):
    """The outputs of some trees. An entry is a row of a CSR matrix over slots, such as a leaf."""

    starts: Ints  # (n_trees + 1,) each tree's first entry
    picks: Indices  # (n_trees, n_rows) entries from the tree's first; ABSENT for no vote
    first_value: Indices
    slots: NDArray[np.uint16]
    values: Floats
