"""Shuffling all rows to the leaves of top trees, and growing subtrees where they land.

Trees take turns among a few top trees, which depend on the seed. Those that share one are not
independent, so their seed noise is measured between the top trees.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import progress_bar, slices
from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Bytes, Floats, Ints, Words
from steadyforest.kernels.draws import INCREMENT, STATE, Sampling
from steadyforest.kernels.layout import Trees
from steadyforest.model.bags import ListedBags, tree_streams
from steadyforest.model.boosting import Boosting
from steadyforest.model.forest import Model
from steadyforest.model.leaf_refit import LeafRefitter, Smoothing
from steadyforest.model.storage import join_forests, take_trees, with_leaves_of
from steadyforest.model.traversal import leaves_in_batches
from steadyforest.training.dask.client import client, results_of, shared
from steadyforest.training.dask.survey import Keyed, Reader, Survey
from steadyforest.training.dask.tops import Top, grafted, lots
from steadyforest.training.grower import grow_model
from steadyforest.training.method import Method
from steadyforest.training.settings import Settings
from steadyforest.training.steady import BAG_SHARE

_TREES_IN_A_TASK = 32
_TASKS_TO_FORECAST = 8


@dataclass(frozen=True)
class Job:
    """All that the subtrees of one fit have in common."""

    survey: Survey
    method: Method  # with the settings of `plan.for_any_part`
    factors: Floats  # by class: its weight. In regression, 1.
    last_scored: np.uint64  # Rows up to this key are scored out of bag.
    mixture: dict[str, float] | None = None
    smoothing: Smoothing | None = None
    boosting: Boosting | None = None

    @property
    def member_size(self) -> int:
        return self.boosting.member_size if self.boosting else 1

    def weights_of(self, dataset: Dataset) -> Floats:
        own = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
        return own * self.factors[dataset.target.strata(dataset.y)]

    @property
    def total_weight(self) -> float:
        return float((self.survey.totals * self.factors).sum())


class Grown(NamedTuple):
    subtrees: Trees
    in_bag: Bytes  # trees by the part's scored rows, in the order of their keys


def shuffled(pieces: list[Any], reader: Reader, top: Top, no_rows: pd.DataFrame) -> list[Any]:
    """Return the rows of each part, delayed. `no_rows` is an empty result of `as_frame`."""
    import dask
    import dask.dataframe as dd

    sent, n_parts = shared((reader, top)), int(top.n_parts.sum())
    routed = [dask.delayed(_routed)(piece, k, sent) for k, piece in enumerate(pieces)]
    table = dd.from_delayed(routed, meta=no_rows.assign(part=0), verify_meta=False)
    # Dask's usual shuffle has buffers that cannot be spilled, on which small workers stall.
    method = dask.config.get("dataframe.shuffle.method") or ("tasks" if client() else "disk")
    divisions = [*range(n_parts), n_parts - 1]
    return list(table.set_index("part", divisions=divisions, shuffle_method=method).to_delayed())


def as_frame(dataset: Dataset, keys: Words) -> pd.DataFrame:
    frame = pd.DataFrame(dataset.matrix, copy=False).add_prefix("x")
    weights = {} if dataset.weights is None else {"weight": dataset.weights}
    return pd.concat([frame, pd.DataFrame({"y": dataset.y[0], "key": keys} | weights)], axis=1)


def _routed(piece: pd.DataFrame, number: int, sent: tuple[Reader, Top]) -> pd.DataFrame:
    rows = sent[0].read(piece, number)
    return as_frame(*rows).assign(part=sent[1].parts_of(rows))


def grow_subtrees(frame: pd.DataFrame, job: Job, streams: Words, depth: int, n_parts: int) -> Grown:
    """Grow a subtree from each stream, below a leaf at this depth that has `n_parts` like this."""
    survey, order = job.survey, np.argsort(frame["key"].to_numpy())
    dataset = Dataset(
        survey.schema,
        frame.iloc[:, : survey.schema.width].to_numpy(),
        survey.target,
        frame["y"].to_numpy()[None],
        frame["weight"].to_numpy() if "weight" in frame else None,
    ).take(order)
    weights, settings = job.weights_of(dataset), job.method.settings
    dataset, share = replace(dataset, weights=weights), weights.sum() * n_parts / job.total_weight
    bag = float(settings.max_samples or 1)
    n_draws = max(1, round(min(bag * n_parts, max(bag, BAG_SHARE)) * dataset.n_rows))
    settings = _below(settings, dataset, depth, share, survey.n_rows / n_parts)
    method = replace(job.method, settings=replace(settings, max_samples=n_draws))
    grower = method.grower(dataset, job.mixture, job.smoothing.strength if job.smoothing else 0)
    model = grow_model(dataset, grower, streams, 0)
    n_scored = int(np.count_nonzero(frame["key"].to_numpy() <= job.last_scored))
    assert model.bags is not None
    scored = np.unpackbits(model.bags.membership(), axis=1, count=n_scored, bitorder="little")
    forest = _refitted(model, dataset, job, scored) if job.smoothing else model.forest
    if n_parts > 1 or "weight" in frame or (job.factors != 1).any():
        # Each part has its own unit of weight. In the whole tree, a row of average weight is 1.
        scales = share * survey.n_rows * bag / forest.weights[forest.roots[:-1]]
        scaled = forest.weights * scales.repeat(np.diff(forest.roots))
        forest = forest._replace(weights=scaled.astype(np.float32))
    return Grown(forest, scored)


def _below(
    settings: Settings, dataset: Dataset, depth: int, share: float, n_rows: float
) -> Settings:
    """Restate a whole tree's settings for a subtree with this share of its `n_rows`' weight."""
    leaf, split = (
        size if isinstance(size, Integral) else max(math.ceil(size * n_rows), least)
        for size, least in zip(settings.node_sizes, (1, 2), strict=True)
    )
    is_empty = settings.criterion == "poisson" and not dataset.y.any()
    return replace(
        settings,
        criterion="squared_error" if is_empty else settings.criterion,
        max_depth=settings.max_depth and settings.max_depth - depth,
        min_samples_leaf=leaf,
        min_samples_split=split,
        min_weight_fraction_leaf=min(settings.min_weight_fraction_leaf / share, 0.5),
        min_impurity_decrease=settings.min_impurity_decrease / share,
        ccp_alpha=settings.ccp_alpha / share,
    )


def _refitted(model: Model, dataset: Dataset, job: Job, scored: Bytes) -> Trees:
    """Refit the leaves on all rows but those that the tree is to score.

    The nodes of a top tree are so large that nothing is shrunk toward them.
    """
    assert job.smoothing is not None
    assert dataset.weights is not None
    classifying, sharpness = dataset.target.has_classes, job.smoothing.sharpness
    smoothing = job.smoothing if classifying else replace(job.smoothing, sharpness=0.0)
    refitter = LeafRefitter.of(dataset, dataset.weights, smoothing, 1)
    seen = np.ones((model.n_trees, dataset.n_rows), np.uint8)
    seen[:, : scored.shape[1]] = scored
    bits = np.packbits(seen, axis=1, bitorder="little")
    batches = leaves_in_batches(model.forest, dataset.matrix, model.schema)
    parts = (refitter.refitted(trees, leaves, bits[own]) for own, trees, leaves in batches)
    forest = with_leaves_of(model.forest, chain.from_iterable(parts))
    if classifying:
        return forest
    least, mean, greatest = job.survey.values  # Values are stretched from the whole table's mean.
    stretched = forest.values + sharpness * (forest.values - mean)
    return forest._replace(values=stretched.clip(least, greatest))


@dataclass(frozen=True)
class ClusterGrower:
    pieces: list[Any]
    reader: Reader
    job: Job
    tops: Callable[[int, int], list[Top]]  # for the trees from one number up to another
    scored: Keyed
    seed: int

    def grow(self, first: int, stop: int) -> Model:
        """Return the trees with these numbers, as a model whose training rows are `scored`."""
        streams, dataset = tree_streams(self.seed, first, stop), self.scored.dataset
        tops = self.tops(first, stop)
        drawn = np.arange(first, stop) % len(tops)
        trees: dict[int, Trees] = {}
        in_bag = np.zeros((len(streams), dataset.n_rows), np.uint8)
        n_bytes, n_done, n_tasks = 0, 0.0, 0

        with progress_bar("Growing trees", len(streams), self.job.method.verbose) as advance:

            def tell(subtrees: Trees, n_trees: float) -> None:
                nonlocal n_bytes, n_done, n_tasks
                advance(round(n_done + n_trees) - round(n_done))
                n_bytes += sum(array.nbytes for array in subtrees)
                n_done, n_tasks = n_done + n_trees, n_tasks + 1
                if n_tasks >= _TASKS_TO_FORECAST:
                    what = f"Gathering {stop:,} trees of this size"
                    remedy = "Raise min_samples_leaf or lower n_estimators"
                    check_memory(2 * n_bytes / n_done * stop, what, remedy)

            for number in np.unique(drawn):  # One at a time, so that disks hold one copy at most.
                own = np.flatnonzero(drawn == number)
                grown, in_bag[own] = self._below(tops[number], streams[own], tell)
                trees.update(zip(own.tolist(), grown, strict=True))
        n_trees = len(streams) * self.job.member_size
        forest = join_forests((trees.pop(k) for k in range(len(streams))), n_trees)
        weights, settings = self.job.weights_of(dataset), self.job.method.settings
        n_draws = int((settings.max_samples or 1) * dataset.n_rows)
        bags = ListedBags(
            Sampling(n_draws, settings.bootstrap, weights, np.empty(0)),
            streams,
            dataset.fingerprint(),
            weights=dataset.weights,
            in_bag=np.packbits(in_bag, axis=1, bitorder="little"),
        )
        return Model(
            dataset.schema,
            dataset.target,
            forest,
            bags,
            self.seed,
            n_tops=len(tops) * (len(tops) > 1),
            boosting=self.job.boosting,
        )

    def _below(
        self, top: Top, streams: Words, tell: Callable[[Trees, float], None]
    ) -> tuple[Iterator[Trees], Bytes]:
        """Grow the trees that share a top tree. Also return which scored rows are in their bags."""
        import dask

        no_rows = as_frame(*self.scored.take(np.arange(0)))
        parts, job = shuffled(self.pieces, self.reader, top, no_rows), shared(self.job)
        tasks, calls = list(_tasks(top, streams)), []
        for leaf, part, trees in tasks:
            where = int(top.depths[leaf]), int(top.n_parts[leaf])
            own = _streams_below(streams[trees], leaf)
            calls.append(dask.delayed(grow_subtrees)(parts[part], job, own, *where))
        own_parts = top.parts_of(self.scored)
        in_bag = np.zeros((len(streams), len(own_parts)), np.uint8)
        size = self.job.member_size
        subtrees: list[dict[int, Trees]] = [{} for _ in streams]
        for number, grown in results_of(calls):
            leaf, part, trees = tasks[number]
            in_bag[np.ix_(trees, own_parts == part)] = grown.in_bag
            for place, tree in enumerate(trees):
                subtrees[tree][leaf] = take_trees(grown.subtrees, place * size, (place + 1) * size)
            tell(grown.subtrees, len(trees) * top.shares[leaf])
        by_leaf = ([own[leaf] for leaf in sorted(own)] for own in subtrees)
        return (
            own[0] if size > 1 else grafted(top.tree, top.drops, own) for own in by_leaf
        ), in_bag


def _tasks(top: Top, streams: Words) -> Iterator[tuple[int, int, Ints]]:
    """Yield a leaf, one of its parts, and some of the trees that grow their subtree on that."""
    for leaf, (first, n_parts) in enumerate(zip(top.first_part, top.n_parts, strict=False)):
        parts = first + lots(streams[:, STATE], 1 + leaf) % n_parts
        for part in np.unique(parts):
            trees = np.flatnonzero(parts == part)
            for some in slices(len(trees), _TREES_IN_A_TASK):
                yield leaf, int(part), trees[some]


def _streams_below(streams: Words, leaf: int) -> Words:
    """Return the trees' streams for one leaf. The increment stays: it sets the tree's type."""
    own = streams.copy()
    own[:, STATE] = pd.util.hash_array(streams[:, INCREMENT] + np.uint64(leaf))
    return own
