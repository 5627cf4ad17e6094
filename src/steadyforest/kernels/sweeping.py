"""Sending rows down a small tree one split at a time, with vector instructions.

Every row is tested at every split, and moves only if it is at that node. That is more work than
walking, but it reads each column in order, and so is quicker for the small trees of a chain.
"""

import numpy as np

from steadyforest.kernels.arrays import Floats, Indices, signed
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, Trees

MOST_NODES, _MOST_WORDS = 127, 1024  # A tree's level sets are held in 32-bit words.


@inlined
def is_small(forest: Trees, tree: int) -> bool:
    n_words = forest.first_level_set[tree + 1] - forest.first_level_set[tree]
    return (forest.roots[tree + 1] - forest.roots[tree] <= MOST_NODES) & (n_words <= _MOST_WORDS)


@inlined
def _split_by_level(
    values: Floats, places: Indices, number: int, first: int, words: Indices
) -> None:
    """`words` begins with a level set: its mask, and the number and list of its higher levels."""
    mask, place, left = signed(words[0]), np.uint32(number), np.uint32(first)
    for row in range(len(values)):
        value = values[row]
        level = np.int32(value if (value >= 0) & (value < MASKED_LEVELS) else MASKED_LEVELS)
        child = np.uint32(left + ((mask >> level) & 1))
        places[row] = child if places[row] == place else places[row]
    for higher in words[2 : 2 + signed(words[1])]:
        for row in range(len(values)):
            places[row] += (places[row] == left) & (values[row] == higher)


@subroutine
def sweep(forest: Trees, tree: int, by_column: Floats, places: Indices) -> None:
    """Set each row's leaf in `places`. `by_column` is (n_columns, n_rows)."""
    root, level_sets = forest.roots[tree], forest.level_sets[forest.first_level_set[tree] :]
    for row in range(len(places)):
        places[row] = 0
    for number in range(forest.roots[tree + 1] - root):  # A parent comes before its children.
        node, split_type = forest.nodes[root + number], forest.split_types[root + number]
        if node.child <= number:
            continue
        values, threshold, place = by_column[node.feature], node.threshold, np.uint32(number)
        left, right = np.uint32(node.child), np.uint32(node.child + 1)
        if split_type != BY_LEVEL:
            gaps_right = split_type == MISSING_RIGHT
            for row in range(len(values)):
                is_right = (values[row] > threshold) | ((values[row] != values[row]) & gaps_right)
                child = right if is_right else left
                places[row] = child if places[row] == place else places[row]
        else:
            _split_by_level(values, places, number, node.child, level_sets[int(threshold) :])
