"""Out-of-bag votes: what each member says of the training rows that it did not see."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from steadyforest._utils.parallel import slices
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import take_rows
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints
from steadyforest.kernels.layout import ABSENT, Trees, Votes
from steadyforest.model.boosting import member_votes
from steadyforest.model.forest import Model
from steadyforest.model.leaf_refit import LeafRefitter
from steadyforest.model.predictor import leaf_votes
from steadyforest.model.storage import with_leaves_of
from steadyforest.model.traversal import leaves_in_batches, mean_outputs


def out_of_bag_votes(
    model: Model, dataset: Dataset, n_threads: int = 1, rows: Ints | None = None
) -> Iterator[Votes]:
    """Yield the votes on the training rows, or on those in `rows`, a few members at a time."""
    bags = model.usable_bags()
    listed = np.arange(dataset.n_rows) if rows is None else rows
    if model.boosting:
        members = (
            (model.trees_of(own), np.flatnonzero(~bags.holds(own.start)[listed]))
            for own in slices(model.n_members, 1)
        )
        matrix = dataset.matrix if rows is None else take_rows(dataset.matrix, rows)
        yield from member_votes(members, matrix, model.schema, model.target.n_slots, n_threads)
        return
    for own, forest, refitter in _by_fit(model, dataset, n_threads, bags.groups):
        matrix = dataset.matrix if refitter or rows is None else take_rows(dataset.matrix, rows)
        for part, trees, leaves in leaves_in_batches(forest, matrix, model.schema, n_threads):
            in_bag = bags.membership(_within(own, part), n_threads)
            if refitter is None:
                yield leaf_votes(trees, _out_of_bag_only(leaves, in_bag, listed))
                continue
            held = refitter.held_out(trees, leaves, in_bag, listed)
            votes = (it.as_votes(refitter.targets.classifying) for it in held)
            if own.start < bags.strata[-1].start:
                emptied = emptied_nodes(trees, leaves, in_bag, refitter.targets.weights)
                yield from abstaining(votes, emptied[leaves[:, listed] + trees.roots[:-1, None]])
            else:
                yield from votes


def _by_fit(
    model: Model, dataset: Dataset, n_threads: int, groups: Indices | None = None
) -> Iterator[tuple[slice, Trees, LeafRefitter | None]]:
    """Yield the members and trees of each fit that the model stems from, with their refitter."""
    bags = model.usable_bags()
    fits = [(cohort.weights, cohort.smoothing) for cohort in bags.cohorts]
    fits.append((bags.row_weights, None if bags.in_bag_leaves else model.smoothing))
    for own, (weights, smoothing) in zip(bags.strata, fits, strict=True):
        if own.start < own.stop:
            trees = model.trees_of(own) if bags.cohorts else model.forest
            refitter = None
            if smoothing is not None:
                refitter = LeafRefitter.of(dataset, weights, smoothing, n_threads, groups)
            yield own, trees, refitter


def _within(whole: slice, part: slice) -> slice:
    return slice(whole.start + part.start, whole.start + part.stop)


def out_of_bag_outputs(model: Model, dataset: Dataset, n_threads: int = 1) -> Floats:
    """Return (n_rows, n_slots): the mean of `out_of_bag_votes`, or NaN if a row has none."""
    if model.smoothing is not None or model.cohorts or model.boosting:
        votes = out_of_bag_votes(model, dataset, n_threads)
        return model.accumulator(dataset.n_rows, 1).add(votes).means
    in_bag, n_slots = model.usable_bags().membership(n_threads=n_threads), model.target.n_slots
    means = mean_outputs(model.forest, dataset.matrix, model.schema, n_slots, n_threads, in_bag)
    return model.calibrated(means)


def with_in_bag_leaves(model: Model, dataset: Dataset, n_threads: int = 1) -> Model:
    """Return the model with each leaf refitted to its tree's bag alone."""
    if model.boosting or (model.smoothing is None and not model.cohorts):
        return model
    bags = model.usable_bags()

    def refitted_on_bags() -> Iterator[Trees]:
        for own, forest, refitter in _by_fit(model, dataset, n_threads):
            if refitter is None:
                yield forest
                continue
            batches = leaves_in_batches(forest, dataset.matrix, model.schema, n_threads)
            for part, trees, leaves in batches:
                in_bag = bags.membership(_within(own, part), n_threads)
                refitted = refitter.refitted(trees, leaves, in_bag)
                if bags.cohorts:
                    emptied = emptied_nodes(trees, leaves, in_bag, refitter.targets.weights)
                    refitted = with_mean_in(refitted, emptied, model.target.mean_output(dataset.y))
                yield from refitted

    forest = with_leaves_of(model.forest, refitted_on_bags())
    cohorts = tuple(replace(cohort, smoothing=None) for cohort in bags.cohorts)
    return replace(model, forest=forest, smoothing=None, bags=replace(bags, cohorts=cohorts))


def _out_of_bag_only(leaves: Indices, in_bag: Bytes, rows: Ints) -> Indices:
    """Return `leaves` (trees by `rows`) with the rows of each tree's bag marked absent."""
    inside = np.unpackbits(in_bag, axis=1, bitorder="little").take(rows, axis=1)
    return leaves | inside * np.uint32(ABSENT)


def emptied_nodes(trees: Trees, leaves: Indices, in_bag: Bytes, weights: Floats) -> np.ndarray:
    """Mark the nodes in which no row of the bag ends. `leaves` is (n_trees, n_rows)."""
    inside = np.unpackbits(in_bag, axis=1, count=len(weights), bitorder="little").view(bool)
    emptied = np.ones(len(trees.nodes), bool)
    emptied[(leaves + trees.roots[:-1, None])[inside & (weights > 0)]] = False
    return emptied


def abstaining(batches: Iterable[Votes], silent: np.ndarray) -> Iterator[Votes]:
    """Withdraw the votes that are marked in (n_trees, n_rows)."""
    start = 0
    for votes in batches:
        stop = start + len(votes.picks)
        yield votes._replace(picks=votes.picks | silent[start:stop] * np.uint32(ABSENT))
        start = stop


def with_mean_in(parts: Iterable[Trees], emptied: np.ndarray, mean: Floats) -> Iterator[Trees]:
    """Give the marked leaves the mean output. Refitting has left every slot in them."""
    start = 0
    for trees in parts:
        stop = start + len(trees.nodes)
        lost = emptied[start:stop].repeat(np.diff(trees.first_value))
        yield trees._replace(values=np.where(lost, mean[trees.slots], trees.values))
        start = stop
