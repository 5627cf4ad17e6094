"""Rewriting a tree so that categories and missing values are walked almost as fast as numbers.

Each cell gets a mark from 0 to 63, and each node a mask. A row goes right if its cell is above the
node's threshold, or if the mask has the bit of its mark. No step then asks for the node's route.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.trees import BY_LEVEL, MISSING_RIGHT, NODE, Trees

_OTHER, _MISSING = 62, 63  # Lower marks are levels.
NODES_PER_ROW = 8  # A tree that is larger takes longer to rewrite than its rows would save.


class Masked(NamedTuple):
    marks: Bytes  # by cell
    nodes: Records  # of one tree; those that split by level have an infinite threshold
    masks: Ints  # by node


NO_MASKS = Masked(np.empty(0, np.uint8), np.empty(0, NODE), np.empty(0, np.int64))


def room_for_masks(cells: Floats, n_nodes: int) -> Masked:
    """Mark the cells, and make room for a tree of so many nodes."""
    marks = np.empty(len(cells), np.uint8)
    _mark(cells, marks)
    return Masked(marks, np.empty(n_nodes, NODE), np.empty(n_nodes, np.int64))


@kernel
def _mark(cells: Floats, marks: Bytes) -> None:
    for k in range(len(cells)):
        value = np.float64(cells[k])
        marks[k] = np.int32(value if (value >= 0) & (value < _OTHER) else _OTHER) + (value != value)


@inlined
def mask_tree(forest: Trees, tree: int, n_rows: int, out: Masked) -> bool:
    """Rewrite the tree, unless that does not pay for so few rows, or a level is past the marks."""
    root, end = forest.roots[tree], forest.roots[tree + 1]
    if end - root > min(len(out.nodes), NODES_PER_ROW * n_rows):
        return False
    nodes, routes = forest.nodes[root:end], forest.routes[root:end]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    for place in range(len(nodes)):
        node, copy = nodes[place], out.nodes[place]
        copy.threshold, copy.feature, copy.child = node.threshold, node.feature, node.child
        mask = signed(routes[place] == MISSING_RIGHT) << _MISSING
        if routes[place] == BY_LEVEL:
            position = int(node.threshold)
            copy.threshold, mask = np.inf, signed(level_sets[at(position)])
            for k in range(position + 2, position + 2 + signed(level_sets[at(position + 1)])):
                if level_sets[at(k)] >= _OTHER:
                    return False
                mask |= 1 << signed(level_sets[at(k)])
        out.masks[place] = mask
    return True
