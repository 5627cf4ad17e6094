"""Conditional importance (Strobl et al., 2008): permuting only among rows that are otherwise alike.

A column that adds nothing to those that it goes with then costs nothing, however much it is used.
"""

import numpy as np

from steadyforest._parallel import in_order, slices
from steadyforest.data.matrix import dense_floats, some_rows, take_rows, with_columns
from steadyforest.evaluation.rows import Evaluation
from steadyforest.explain.permuting import Judge, Permuted, Rises
from steadyforest.explain.related import Relations
from steadyforest.forest.model import Model
from steadyforest.forest.storage import take_trees
from steadyforest.forest.traversal import leaves_of
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.kernels.permuting import Moves

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 500, 1 << 23
_DEALS = 8


def conditioned(
    rises: Rises,
    model: Model,
    evaluation: Evaluation,
    judge: Judge,
    group_of: Ints,
    in_bag: Bytes | None,
) -> tuple[Rises, dict[int, list[int]]]:
    """Measure again each group of columns that goes with others. Return also which those are."""
    columns = np.flatnonzero(np.isin(group_of, rises.groups))
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // len(columns)))
    rows = some_rows(evaluation.rows, most)
    matrix = take_rows(evaluation.examples.matrix, rows)
    cells, parts = (
        dense_floats(matrix[:, columns]),
        np.searchsorted(rises.groups, group_of[columns]),
    )
    units = rows if evaluation.groups is None else evaluation.groups[rows]
    relations = Relations.of(
        cells, np.isin(columns, list(model.schema.unordered)).tolist(), parts, units
    )
    judging = np.ones((model.n_trees, len(rows)), bool)
    if in_bag is not None:
        judging = in_bag[:, rows >> 3] >> (rows & 7).astype(np.uint8) & 1 == 0
    judged = judging.sum(axis=1) > 1
    weights = np.ones(len(rows)) if evaluation.weights is None else evaluation.weights[rows]
    totals = (judging @ weights)[judged, None]
    homes = leaves_of(model.forest, matrix, model.schema, evaluation.n_threads)
    batches = slices(model.n_trees, -(-model.n_trees // _DEALS))
    forests = [take_trees(model.forest, batch.start, batch.stop) for batch in batches]

    def measure(part: int) -> tuple[list[int], Floats]:
        by_tree = np.zeros((model.n_trees, 1))
        if not (related := relations.related_to(part)):
            return related, by_tree
        # Lenders do not hang on the seed, so trees that share them stay independent.
        generator = np.random.RandomState(rises.groups[part])
        lenders = relations.lenders(part, related, generator)
        for batch, forest in zip(batches, forests, strict=True):
            lender = _one_of_each(
                lenders, None if evaluation.weights is None else weights, generator
            )
            edited = with_columns(matrix, columns[parts == part], cells[:, parts == part][lender])
            leaves = leaves_of(forest, edited, model.schema)
            moved = (leaves != homes[batch]) & judging[batch]
            for place in np.flatnonzero(moved.any(axis=1)):
                tree = batch.start + int(place)
                listed = judging[tree]
                places = np.flatnonzero(moved[place, listed]).astype(np.uint32)
                moves = Moves(places, np.zeros_like(places), leaves[place, listed][places])
                own = rows[listed].astype(np.uint32)
                counts = None if evaluation.weights is None else weights[listed]
                judge(Permuted(tree, own, homes[tree, listed], moves, counts), by_tree[tree])
        return related, by_tree[judged] / totals

    by_tree, given = rises.by_tree[: len(totals)].copy(), {}
    results = in_order(measure, range(len(rises.groups)), evaluation.n_threads)
    for part, (related, found) in enumerate(results):
        if related:
            by_tree[:, part] = found[: len(by_tree), 0]
            given[int(rises.groups[part])] = rises.groups[related].tolist()
    return Rises(rises.groups, by_tree), given


def _one_of_each(lenders: Ints, weights: Floats | None, generator: np.random.RandomState) -> Ints:
    """Draw one of each row's neighbours, at chances that follow their weights."""
    if weights is None:
        return np.choose(generator.randint(lenders.shape[1], size=len(lenders)), lenders.T)
    ends = weights[lenders].cumsum(axis=1)
    places = (ends < generator.random_sample((len(ends), 1)) * ends[:, -1:]).sum(axis=1)
    return np.choose(places, lenders.T)
