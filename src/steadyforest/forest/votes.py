"""Each tree's vote on each row, a few trees at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import Matrix, take_rows
from steadyforest.forest.emptied import abstaining, emptied_nodes, guessing
from steadyforest.forest.model import Model
from steadyforest.forest.smoothing import Smoother
from steadyforest.forest.storage import take_trees, with_leaves_of
from steadyforest.forest.traversal import leaves_in_batches, mean_outputs
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.voting import ABSENT, Votes


def votes_on(model: Model, matrix: Matrix, n_threads: int = 1) -> Iterator[Votes]:
    """Yield every tree's votes."""
    for _, trees, leaves in leaves_in_batches(model.forest, matrix, model.schema, n_threads):
        yield _leaf_votes(trees, leaves)


def out_of_bag_votes(
    model: Model, examples: Examples, n_threads: int = 1, rows: Ints | None = None
) -> Iterator[Votes]:
    """Yield the votes on the training rows, or on some of them, that owe nothing to the row."""
    bags = model.usable_bags()
    listed = np.arange(examples.n_rows) if rows is None else rows
    for own, forest, smoother in _by_fit(model, examples, n_threads, bags.groups):
        matrix = examples.matrix if smoother or rows is None else take_rows(examples.matrix, rows)
        for part, trees, leaves in leaves_in_batches(forest, matrix, model.schema, n_threads):
            in_bag = bags.membership(_within(own, part), n_threads)
            if smoother is None:
                yield _leaf_votes(trees, _out_of_bag_only(leaves, in_bag, listed))
                continue
            held = smoother.held_out(trees, leaves, in_bag, listed)
            votes = (it.as_votes(smoother.targets.classifying) for it in held)
            if own.start < bags.strata[-1].start:
                emptied = emptied_nodes(trees, leaves, in_bag, smoother.targets.weights)
                yield from abstaining(votes, emptied[leaves[:, listed] + trees.roots[:-1, None]])
            else:
                yield from votes


def _by_fit(
    model: Model, examples: Examples, n_threads: int, groups: Indices | None = None
) -> Iterator[tuple[slice, Trees, Smoother | None]]:
    """Yield the trees of each fit that the model stems from, and what fitted their leaves."""
    bags = model.usable_bags()
    fits = [(cohort.weights, cohort.smoothing) for cohort in bags.cohorts]
    fits.append((bags.row_weights, None if bags.blind else model.smoothing))
    for own, (weights, smoothing) in zip(bags.strata, fits, strict=True):
        if own.start < own.stop:
            trees = take_trees(model.forest, own.start, own.stop) if bags.cohorts else model.forest
            smoother = None
            if smoothing is not None:
                smoother = Smoother.of(examples, weights, smoothing, n_threads, groups)
            yield own, trees, smoother


def _within(whole: slice, part: slice) -> slice:
    return slice(whole.start + part.start, whole.start + part.stop)


def out_of_bag_outputs(model: Model, examples: Examples, n_threads: int = 1) -> Floats:
    """Return rows by slots: the mean of `out_of_bag_votes`, or NaN if a row has none."""
    if model.smoothing is not None or model.cohorts:
        votes = out_of_bag_votes(model, examples, n_threads)
        return model.tally(examples.n_rows, 1).add(votes).means
    in_bag, n_slots = model.usable_bags().membership(n_threads=n_threads), model.target.n_slots
    means = mean_outputs(model.forest, examples.matrix, model.schema, n_slots, n_threads, in_bag)
    return model.calibrated(means)


def blind_to_left_out_rows(model: Model, examples: Examples, n_threads: int = 1) -> Model:
    """Return the model with leaves that are fitted to their tree's bag alone."""
    if model.smoothing is None and not model.cohorts:
        return model
    bags = model.usable_bags()

    def blinded() -> Iterator[Trees]:
        for own, forest, smoother in _by_fit(model, examples, n_threads):
            if smoother is None:
                yield forest
                continue
            batches = leaves_in_batches(forest, examples.matrix, model.schema, n_threads)
            for part, trees, leaves in batches:
                in_bag = bags.membership(_within(own, part), n_threads)
                refitted = smoother.refitted(trees, leaves, in_bag)
                if bags.cohorts:
                    emptied = emptied_nodes(trees, leaves, in_bag, smoother.targets.weights)
                    refitted = guessing(refitted, emptied, model.target.mean_output(examples.y))
                yield from refitted

    forest = with_leaves_of(model.forest, blinded())
    cohorts = tuple(replace(cohort, smoothing=None) for cohort in bags.cohorts)
    return replace(model, forest=forest, smoothing=None, bags=replace(bags, cohorts=cohorts))


def _leaf_votes(trees: Trees, leaves: Indices) -> Votes:
    return Votes(trees.roots, leaves, trees.first_value, trees.slots, trees.values)


def _out_of_bag_only(leaves: Indices, in_bag: Bytes, rows: Ints) -> Indices:
    """Return `leaves` (trees by `rows`) with the rows of each tree's bag marked absent."""
    inside = np.unpackbits(in_bag, axis=1, bitorder="little").take(rows, axis=1)
    return leaves | inside * np.uint32(ABSENT)
