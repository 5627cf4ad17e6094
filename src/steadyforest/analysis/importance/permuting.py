"""How much each tree's loss rises when a column is permuted (Breiman, 2001)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from steadyforest._utils.parallel import in_order, run_all, slices
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Words, read_only
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.permuting import (
    LANES,
    Moves,
    Scratch,
    add_loss_increases,
    find_moves,
    find_oblique_moves,
)
from steadyforest.model.bags import tree_streams
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.forest import Model
from steadyforest.model.storage import take_trees
from steadyforest.model.structure import dense_values
from steadyforest.model.traversal import narrowed

_BLOCK_CELLS = 1 << 19
_FEWEST_BLOCK_ROWS = 1024
_TREES_IN_A_TASK = 16
_MEMBER_CELLS, _MEMBER_ROWS = 1 << 22, (200, 2000)  # on which one boosted member is scored
_FIRST_STREAM = 1 << 48  # beyond those that any tree is grown from


class Permuted(NamedTuple):
    """What permuting did to some rows in one tree."""

    tree: int
    rows: Indices  # of the matrix
    own_leaves: Indices  # the leaf of each of `rows` before, counted from the tree's root
    moves: Moves
    weights: Floats | None = None  # of each of `rows`, with the value that it was lent


# Adds, for each group, the rise in the loss summed over the rows.
AddLoss = Callable[[Permuted, Floats], None]


class LossIncreases(NamedTuple):
    groups: Ints  # those that some tree may split on; the loss rises for no other
    by_tree: Floats  # (trees that had rows to score, groups) rise in the mean loss


def squared_error(forest: Trees, y: Floats, classifying: bool) -> AddLoss:
    """Return the loss of squared error, summed over outputs. At pure leaves it counts errors."""
    y = read_only(np.ascontiguousarray(y))
    ones = read_only(np.ones(y.shape[1]))

    def add_loss(permuted: Permuted, increases: Floats) -> None:
        tree, rows, own_leaves, moves, weights = permuted
        truth, counts = y, ones
        if weights is not None:  # They are by place, so the targets must be too.
            truth, counts = read_only(y.take(rows, axis=1)), read_only(weights)
            rows = np.arange(len(rows), dtype=np.uint32)
        add_loss_increases(
            forest, tree, truth, counts, classifying, rows, own_leaves, moves, increases
        )

    return add_loss


def deviance(model: Model, y: Floats) -> AddLoss:
    """Return the loss of a model of amounts, on each tree's calibrated values."""
    forest = model.forest

    def add_loss(permuted: Permuted, increases: Floats) -> None:
        tree, rows, own_leaves, moves, weights = permuted
        before, after = (
            model.target.losses(y[None, rows[moves.places]], model.calibrated(values[:, None]))
            for leaves in (own_leaves[moves.places], moves.leaves)
            for values in [forest.values[forest.first_value[forest.roots[tree] + leaves]]]
        )
        counts = 1 if weights is None else weights[moves.places]
        increases += np.bincount(moves.groups, (after - before) * counts, len(increases))

    return add_loss


def any_loss(loss: Callable[[int, Indices, Indices, Floats | None], float]) -> AddLoss:
    """Wrap any mean `loss(tree, rows, leaves, weights)`. A NaN adds nothing."""

    def add_loss(permuted: Permuted, increases: Floats) -> None:
        tree, rows, own_leaves, moves, weights = permuted
        before, total = loss(tree, rows, own_leaves, weights), _total(permuted)
        for group in np.unique(moves.groups):
            leaves, moved = own_leaves.copy(), moves.groups == group
            leaves[moves.places[moved]] = moves.leaves[moved]
            increases[group] += np.nan_to_num(loss(tree, rows, leaves, weights) - before) * total

    return add_loss


def loss_increases(
    model: Model,
    matrix: Matrix,
    add_loss: AddLoss,
    group_of: Ints,
    rows: Ints,
    in_bag: Bytes | None = None,
    n_threads: int = 1,
    weights: Floats | None = None,
) -> LossIncreases:
    """Permute each group of columns among `rows`, or given `in_bag` among those a tree left out.

    `group_of` numbers each column's group. Rows are taken a block at a time and permuted within
    it, so blocks are drawn at random: a table may well be sorted. A row that borrows
    another's value counts by the product of their `weights`, as that pair would in the population.
    """
    narrow = narrowed(model.forest, matrix.shape[1])
    groups, places = np.unique(group_of[narrow.columns], return_inverse=True)
    group_places = np.append(places, places[narrow.forest.basis["column"]]).astype(np.uint32)
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    n_blocks = max(1, len(rows) // max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // len(narrow.columns)))
    blocks = np.array_split(np.random.RandomState(0).permutation(rows), n_blocks)
    streams = tree_streams(model.seed, _FIRST_STREAM, _FIRST_STREAM + model.n_trees)
    increases, counts = np.zeros((model.n_trees, len(groups))), np.zeros(model.n_trees)
    shares = None if weights is None else weights / weights.max()

    def permute_in_trees(block: Indices, cells: Floats, trees: slice) -> None:
        byte, bit = (block >> 3).astype(np.intp), (1 << (block & 7)).astype(np.uint8)
        finder = _Finder(narrow.forest, cells, group_places, 4 * len(block))
        for tree in range(trees.start, trees.stop):
            left_out = in_bag[tree][byte] & bit == 0 if in_bag is not None else np.ones_like(bit)
            listed = np.flatnonzero(left_out)
            if len(listed) < 2:
                continue
            shuffled, own_leaves, moves = finder.find(tree, streams[tree], listed)
            own = None if shares is None else shares[block[shuffled]]
            pairs = None if own is None else own * np.roll(own, -1)  # Each borrows from the next.
            permuted = Permuted(tree, block[shuffled], own_leaves, moves, pairs)
            add_loss(permuted, increases[tree])
            counts[tree] += _total(permuted)

    for block in map(np.sort, blocks):
        cells = narrow.cells(matrix, block, model.schema).reshape(-1)
        task = partial(permute_in_trees, block.astype(np.uint32), cells)
        run_all(task, slices(model.n_trees, _TREES_IN_A_TASK), n_threads)
    scored = counts > 0
    return LossIncreases(groups, increases[scored] / counts[scored, None])


def member_loss(model: Model, y: Floats, votes: Floats) -> Floats:
    """Return each row's loss, for classes half its Brier score, from one boosted member's votes."""
    outputs, target = model.calibrated(votes), model.target
    if not target.has_classes:
        return target.losses(y[None], outputs)
    return np.square(outputs - (y[:, None] == np.arange(target.n_slots))).sum(axis=1) / 2


def member_loss_increases(
    model: Model, evaluation: Evaluation, group_of: Ints, in_bag: Bytes | None
) -> LossIncreases:
    """Permute each group of columns for whole members, all of whose trees see the same shuffle."""
    narrow = narrowed(model.forest, model.schema.width)
    groups, places = np.unique(group_of[narrow.columns], return_inverse=True)
    matrix, y, n_slots = evaluation.dataset.matrix, evaluation.y[0], model.target.n_slots
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    weights = np.ones(len(y)) if evaluation.weights is None else evaluation.weights
    most = int(np.clip(_MEMBER_CELLS // (len(groups) * n_slots), *_MEMBER_ROWS))
    streams = tree_streams(model.seed, _FIRST_STREAM, _FIRST_STREAM + model.n_members)

    def measure(member: int) -> Floats | None:
        rows, stream, size = evaluation.rows, streams[member], model.member_size
        if in_bag is not None:
            rows = rows[~np.unpackbits(in_bag[member], bitorder="little").view(bool)[rows]]
        if len(rows := np.random.default_rng(stream.tolist()).permutation(rows)[:most]) < 2:
            return None
        trees = take_trees(narrow.forest, member * size, (member + 1) * size)
        cells = narrow.cells(matrix, rows, model.schema).reshape(-1)
        finder = _Finder(trees, cells, places.astype(np.uint32), 4 * len(rows))
        values = dense_values(trees, n_slots)
        votes, changes = np.zeros((len(rows), n_slots)), np.zeros((len(groups), len(rows), n_slots))
        for tree in range(size):
            order, leaves, moves = finder.find(tree, stream.copy(), np.arange(len(rows)))
            own = values[trees.roots[tree] :]
            votes += own[leaves]
            changes[moves.groups, moves.places] += own[moves.leaves] - own[leaves[moves.places]]
        rows, before = rows[order], member_loss(model, y[rows[order]], votes / size)
        pairs = weights[rows] * np.roll(weights[rows], -1)  # Each borrows from the next.
        after = (member_loss(model, y[rows], (votes + it) / size) for it in changes)
        return np.array([np.average(it - before, weights=pairs) for it in after])

    found = in_order(measure, range(model.n_members), evaluation.n_threads)
    return LossIncreases(
        groups, np.reshape([it for it in found if it is not None], (-1, len(groups)))
    )


def _total(permuted: Permuted) -> float:
    return len(permuted.rows) if permuted.weights is None else float(permuted.weights.sum())


class _Finder:
    """Calls `find_moves`, with as much room as it turns out to need."""

    def __init__(self, forest: Trees, cells: Floats, group_of: Indices, size: int) -> None:
        self._forest, self._cells, self._group_of = forest, cells, group_of
        self._kernel: Callable[..., int] = find_moves
        self._more: tuple[Floats, Ints] | tuple[()] = ()
        if len(forest.basis):
            self._kernel = find_oblique_moves
            self._more = np.zeros(len(group_of)), np.empty(len(group_of), np.int64)
        self._make_room(size + LANES)

    def _make_room(self, size: int) -> None:
        walking, *moves = np.empty((4, size), np.uint32)
        self._scratch = Scratch(walking, np.zeros(LANES * len(self._group_of), np.uint8))
        self._moves = Moves(*moves)

    def find(self, tree: int, stream: Words, rows: Ints) -> tuple[Indices, Indices, Moves]:
        """Return the rows as shuffled, their leaves, and the moves, which last until next time."""
        start, own_leaves = stream.copy(), np.empty(len(rows), np.uint32)
        while True:
            shuffled = np.append(rows, 0).astype(np.uint32)
            n_moves = self._kernel(
                self._forest, tree, self._cells, self._group_of, stream, shuffled, own_leaves,
                self._scratch, self._moves, *self._more,
            )  # fmt: skip
            if n_moves >= 0:
                return shuffled[:-1], own_leaves, Moves(*(part[:n_moves] for part in self._moves))
            stream[:] = start
            self._make_room(4 * len(self._moves.places))
