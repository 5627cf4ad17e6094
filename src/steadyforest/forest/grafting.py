"""Making one tree of a top tree and the subtrees that were grown below its leaves."""

from typing import Any

import numpy as np

from steadyforest.forest.storage import join_forests
from steadyforest.forest.structure import tree_of_nodes
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.trees import BY_LEVEL, Trees


def grafted(top: Trees, drops: Floats, subtrees: list[Trees]) -> Trees:
    """Put a subtree in the place of each leaf, in the order of the nodes. None may be oblique.

    `drops` is, by node of the top tree, the impurity that its split removes for a unit of weight.
    """
    pool, n_top = join_forests([top, *subtrees]), len(top.nodes)
    owners = tree_of_nodes(pool)
    children = pool.nodes["child"] + pool.roots[owners]
    stand_ins = np.arange(len(owners))
    stand_ins[:n_top][children[:n_top] == stand_ins[:n_top]] = pool.roots[1:-1]

    weights = pool.weights.astype(np.float64)
    for node in reversed(range(n_top)):
        if stand_ins[node] == node:
            weights[node] = weights[stand_ins[children[node] : children[node] + 2]].sum()
    with np.errstate(all="ignore"):  # The impurity of huge targets is infinite.
        gains = pool.gains * (pool.impurities * weights[pool.roots[:-1]])[owners]
        gains[:n_top] = drops * weights[:n_top]
        order = _level_order(children, stand_ins)
        impurity = gains[order].sum()
        shares = np.nan_to_num(gains[order] / impurity)

    nodes, routes, is_split = pool.nodes.take(order), pool.routes[order], children[order] != order
    nodes["child"] = np.where(is_split, 2 * is_split.cumsum() - 1, np.arange(len(order)))
    by_level = routes == BY_LEVEL
    nodes["threshold"][by_level] += pool.first_level_set[owners[order[by_level]]]
    first_value, values = _spans(pool.first_value, order)
    return top._replace(
        roots=np.array([0, len(order)]),
        nodes=nodes,
        routes=routes,
        weights=weights[order].astype(np.float32),
        gains=shares.astype(np.float32),
        impurities=np.array([impurity / weights[order[0]]]),
        first_value=first_value,
        slots=pool.slots[values],
        values=pool.values[values],
        first_level_set=np.array([0, len(pool.level_sets)]),
        level_sets=pool.level_sets,
    )


def _level_order(children: Ints, stand_ins: Ints) -> Ints:
    levels = [stand_ins[:1]]
    while len(level := levels[-1]):
        left = children[level[children[level] != level]]
        levels.append(stand_ins[(left[:, None] + [0, 1]).ravel()])
    return np.concatenate(levels)


def _spans(offsets: Any, owners: Ints) -> tuple[Any, Ints]:
    """Lay the owners' spans end to end. Return their new offsets, and each item's old place."""
    starts = offsets[owners].astype(np.int64)
    sizes = offsets[owners + 1] - starts
    new = np.concatenate([[0], sizes.cumsum()])
    return new.astype(offsets.dtype), np.arange(new[-1]) + (starts - new[:-1]).repeat(sizes)
