"""Listing the rows in each leaf: the one summary behind quantiles, curves and proximities."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadyforest._utils.parallel import run_all, slices
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import Matrix
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, read_only
from steadyforest.kernels.leaf_samples import LeafSamples, group_by_leaf
from steadyforest.kernels.walking import find_leaves
from steadyforest.model.forest import Model
from steadyforest.model.storage import take_trees
from steadyforest.model.traversal import (
    Block,
    for_each_block,
    for_sparse_leaves,
    leaves_of,
    walks_sparse,
)

_MAX_MEMBERS = 2**32 - 1
_N_HALVES = 31


def list_leaf_samples(model: Model, dataset: Dataset, n_threads: int = 1) -> LeafSamples:
    """Return the bag that each leaf was grown from."""
    bags = model.bags
    assert bags is not None
    order = np.argsort(dataset.y[0], kind="stable")
    sizes = np.full(model.n_trees, bags.sampling.n_draws)
    if bags.groups is not None:
        sizes[:] = [bags.counts(tree).sum() for tree in range(model.n_trees)]
    first, places = rows_by_leaf(model, dataset.matrix, order, bags.counts, sizes, n_threads)
    return LeafSamples(first, places, dataset.y[0, order], bags.row_weights[order])


def rows_by_leaf(
    model: Model,
    matrix: Matrix,
    order: Ints,
    counts_in: Callable[[int], Indices],
    sizes: Ints,
    n_threads: int,
) -> tuple[Indices, Indices]:
    """Return each node's offset into a list, and that list of rows, named by place in `order`.

    `counts_in(tree)` says how often each row is listed, which is `sizes[tree]` times in all.
    """
    starts, roots = np.append(0, np.cumsum(sizes)), model.forest.roots
    if starts[-1] > _MAX_MEMBERS:
        raise ValueError(
            f"Rows times trees come to {starts[-1]:,}, and the limit is {_MAX_MEMBERS:,}. Use "
            "fewer trees or fewer rows."
        )
    first, places = np.zeros(roots[-1] + 1, np.uint32), np.empty(starts[-1], np.uint32)

    def group(trees: slice) -> None:
        leaves = leaves_of(take_trees(model.forest, trees.start, trees.stop), matrix, model.schema)
        by_tree = leaves.take(order, axis=1)
        for tree, own in enumerate(by_tree, trees.start):
            ends = first[roots[tree] + 1 : roots[tree + 1] + 1]
            group_by_leaf(own, counts_in(tree)[order], ends, places[starts[tree] :])
            ends += np.uint32(starts[tree])

    # Each batch converts the matrix again, so a wide one gets more trees at a time.
    run_all(group, slices(model.n_trees, max(8, matrix.shape[1] // 4)), n_threads)
    return first, places


def for_each_leaves(
    visit: Callable[[slice, Ints], None],
    model: Model,
    matrix: Matrix,
    n_threads: int = 1,
    in_bag: Bytes | None = None,
) -> None:
    """Call `visit` with blocks of rows and their leaves, counted through the whole forest.

    Given `in_bag`, a row has the leaf -1 in the trees that were grown on it.
    """

    def find(block: Block) -> None:
        by_tree = np.empty((model.n_trees, block.rows.stop - block.rows.start), np.uint32)
        find_leaves(model.forest, block.cells, block.plain, block.work, by_tree, 0)
        pass_on(block.rows, by_tree)

    def pass_on(part: slice, by_tree: Indices) -> None:
        rows = np.arange(part.start, part.stop)
        leaves = np.ascontiguousarray(by_tree.T, np.int64)
        leaves += model.forest.roots[:-1]
        if in_bag is not None:
            leaves |= -((in_bag[:, rows >> 3] >> (rows & 7).astype(np.uint8)) & 1).view(np.int8).T
        visit(part, leaves)

    if walks_sparse(matrix):
        for_sparse_leaves(pass_on, model.forest, matrix, model.schema, n_threads)
    else:
        for_each_block(find, model.forest, matrix, model.schema, n_threads)


def summarise(
    summary: Callable[[Ints], Floats],
    width: int,
    model: Model,
    matrix: Matrix,
    n_threads: int = 1,
    in_bag: Bytes | None = None,
    with_seed_se: bool = False,
) -> Any:
    """Return `summary(leaves)`, rows by `width`, for all rows; or that and its seed SE."""
    if with_seed_se and model.n_trees < 2:
        raise ValueError("Seed noise cannot be measured from one tree. Grow more.")
    out = np.empty((1 + with_seed_se, matrix.shape[0], width))

    def fill(rows: slice, leaves: Ints) -> None:
        out[0, rows] = summary(leaves)
        if with_seed_se:
            out[1, rows] = _seed_se(summary, leaves, out[0, rows])

    for_each_leaves(fill, model, matrix, n_threads, in_bag)
    return tuple(out) if with_seed_se else out[0]


def _seed_se(summary: Callable[[Ints], Floats], leaves: Ints, whole: Floats) -> Floats:
    """Estimate the seed SE from how far half of the trees differ from the whole forest."""
    trees = np.arange(leaves.shape[1])
    halves = [np.bitwise_count(trees & key) & 1 == 1 for key in range(1, _N_HALVES + 1)]
    halves = [half for half in halves if half.any()]
    root_of_sum = np.zeros_like(whole)
    for half in halves:
        stray = summary(np.ascontiguousarray(leaves[:, half])) - whole
        root_of_sum = np.hypot(root_of_sum, stray * np.sqrt(half.sum() / (~half).sum()))
    return root_of_sum / np.sqrt(len(halves))


def for_kernels(members: LeafSamples) -> LeafSamples:
    return LeafSamples._make(map(read_only, members))
