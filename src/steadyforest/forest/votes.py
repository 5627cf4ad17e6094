"""Each tree's vote on each row, a few trees at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import Matrix, take_rows
from steadyforest.forest.bags import Bags
from steadyforest.forest.model import Model
from steadyforest.forest.smoothing import Smoother, Smoothing
from steadyforest.forest.storage import with_leaves_of
from steadyforest.forest.traversal import leaves_in_batches, mean_outputs
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.voting import ABSENT, Votes


def votes_on(model: Model, matrix: Matrix, n_threads: int = 1) -> Iterator[Votes]:
    """Yield every tree's votes."""
    for _, trees, leaves in leaves_in_batches(model.forest, matrix, model.schema, n_threads):
        yield leaf_votes(trees, leaves)


def out_of_bag_votes(
    model: Model, examples: Examples, n_threads: int = 1, rows: Ints | None = None
) -> Iterator[Votes]:
    """Yield the votes on the training rows, or on some of them, that owe nothing to the row."""
    bags, matrix, smoother = model.usable_bags(), examples.matrix, None
    if model.smoothing is not None:
        smoother = Smoother.of(examples, bags.row_weights, model.smoothing, n_threads, bags.groups)
    elif rows is not None:
        matrix = take_rows(matrix, rows)
    rows = np.arange(examples.n_rows) if rows is None else rows
    for part, trees, leaves in leaves_in_batches(model.forest, matrix, model.schema, n_threads):
        in_bag = bags.membership(part, n_threads)
        if smoother is None:
            yield leaf_votes(trees, out_of_bag_only(leaves, in_bag, rows))
        else:
            yield from (held.as_votes() for held in smoother.held_out(trees, leaves, in_bag, rows))


def out_of_bag_outputs(model: Model, examples: Examples, n_threads: int = 1) -> Floats:
    """Return rows by slots: the mean of `out_of_bag_votes`, or NaN if a row has none."""
    if model.smoothing is not None:
        votes = out_of_bag_votes(model, examples, n_threads)
        return model.tally(examples.n_rows, 1).add(votes).means
    in_bag, n_slots = model.usable_bags().membership(n_threads=n_threads), model.target.n_slots
    means = mean_outputs(model.forest, examples.matrix, model.schema, n_slots, n_threads, in_bag)
    return model.calibrated(means)


def blind_to_left_out_rows(model: Model, examples: Examples, n_threads: int = 1) -> Model:
    """Return the model with leaves that are fitted to their tree's bag alone."""
    if model.smoothing is None:
        return model
    blind = with_smoothed_leaves(model, examples, model.smoothing, n_threads, model.usable_bags())
    return replace(blind, smoothing=None)


def with_smoothed_leaves(
    model: Model, examples: Examples, smoothing: Smoothing, n_threads: int, only: Bags | None = None
) -> Model:
    """Refit the leaves on all training rows, or each tree's `only` on its bag."""
    assert model.bags is not None
    smoother = Smoother.of(examples, model.bags.row_weights, smoothing, n_threads)
    batches = leaves_in_batches(model.forest, examples.matrix, model.schema, n_threads)
    parts = (
        refitted
        for part, trees, leaves in batches
        for refitted in smoother.refitted(
            trees, leaves, only.membership(part, n_threads) if only else None
        )
    )
    return replace(model, forest=with_leaves_of(model.forest, parts), smoothing=smoothing)


def leaf_votes(trees: Trees, leaves: Indices) -> Votes:
    return Votes(trees.roots, leaves, trees.first_value, trees.slots, trees.values)


def out_of_bag_only(leaves: Indices, in_bag: Bytes, rows: Ints) -> Indices:
    """Return `leaves` (trees by `rows`) with the rows of each tree's bag marked absent."""
    inside = np.unpackbits(in_bag, axis=1, bitorder="little").take(rows, axis=1)
    return leaves | inside * np.uint32(ABSENT)
