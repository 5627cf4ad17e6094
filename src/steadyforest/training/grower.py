"""Growing trees on a pool of threads."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.parallel import Shared, dask_client, in_order, progress_bar, slices
from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Bytes, Indices, Ints, Words, read_only
from steadyforest.kernels.binning import BinnedTable
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.growing import grow_trees
from steadyforest.kernels.layout import Trees, Votes
from steadyforest.kernels.workspace import UNSQUARED, SplitTarget, TreeParams, workspace
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.bags import Bags, for_kernels
from steadyforest.model.boosting import Boosting
from steadyforest.model.forest import Model
from steadyforest.model.leaf_refit import LeafRefitter
from steadyforest.model.storage import (
    copied,
    count_trees,
    empty_forest,
    join_forests,
    pick_trees,
    take_trees,
)

# Rows times candidate columns in one call of the kernel: some tens of milliseconds.
_BATCH_WORK = 1 << 19
_TASKS_PER_THREAD = 6


class Batch(NamedTuple):
    """Newly grown trees. `leaves` and `in_bag` have no columns unless they were asked for."""

    trees: Trees
    leaves: Indices  # trees by training rows
    in_bag: Bytes  # trees by training rows, in bits

    @classmethod
    def joined(cls, parts: list["Batch"], order: Ints | None = None) -> "Batch":
        """Number the parts' trees one after another, and return them in this order."""
        if len(parts) == 1:
            return parts[0]
        trees = join_forests([part.trees for part in parts])
        leaves = np.vstack([part.leaves for part in parts])
        in_bag = np.vstack([part.in_bag for part in parts])
        if order is None:
            return cls(trees, leaves, in_bag)
        return cls(pick_trees(trees, order), leaves[order], in_bag[order])


Finish = Callable[[Batch], Any]


@dataclass(frozen=True, eq=False)
class Refit:
    """Gives new trees their smoothed leaves, and takes their out-of-bag votes on some rows."""

    refitter: LeafRefitter
    rows: Ints | None

    def __call__(self, batch: Batch) -> tuple[Trees, list[Votes]]:
        votes = [] if self.rows is None else self.refitter.held_out(*batch, self.rows)
        trees = list(map(self.refitter.rounded, self.refitter.refitted(batch.trees, batch.leaves)))
        listed = [it.as_votes(self.refitter.targets.classifying) for it in votes]
        return trees[0] if len(trees) == 1 else join_forests(trees), listed


@dataclass(frozen=True)
class Grower:
    """Grows trees. It holds all that a tree depends on, except its random stream."""

    table: BinnedTable
    task: SplitTarget
    limits: TreeParams
    sampling: Sampling
    # What a cluster already holds, for a forest that grows in several rounds.
    _shared: dict[Finish | None, Shared] = field(default_factory=dict, init=False, compare=False)

    @property
    def boosting(self) -> Boosting | None:
        """What each stream grows, unless that is one tree."""
        return None

    def grow(self, streams: Words, n_threads: int = 1) -> Trees:
        """Grow one tree from each stream."""
        with closing(self.batches(streams, n_threads)) as batches:
            return join_forests((batch.trees for batch in batches), len(streams))

    def batches(
        self, streams: Words, n_threads: int = 1, finish: Finish | None = None, client: Any = None
    ) -> Generator[Any, None, None]:
        """Yield the trees in order, a few at a time, as grown here or on Dask.

        Given `finish`, yield what it makes of each batch, on the thread that placed its rows.
        """
        if client is not None:
            yield from self._remote(streams, finish, client)
            return
        halt, local = np.zeros(1, np.uint8), threading.local()

        def grow(part: slice) -> Any:
            batch = self.grow_batch(streams[part], local, halt, finish is not None)
            return finish(batch) if finish else batch

        fair_share = -(-len(streams) // n_threads)
        parts = slices(len(streams), max(1, min(fair_share, _BATCH_WORK // self.work_per_tree)))
        slow = self.work_per_tree > _BATCH_WORK or self.limits.exact
        try:
            yield from in_order(grow, parts, n_threads, slow=slow)
        finally:
            halt[0] = 1

    @property
    def _n_bag(self) -> int:
        n_rows, sampling = self.table.n_rows, self.sampling
        return n_rows if len(sampling.groups) else min(n_rows, sampling.n_draws)

    @property
    def work_per_tree(self) -> int:
        n_passes = self.limits.n_candidates
        if self.limits.screened_rows:  # It takes many candidates at once, and then refits.
            n_passes = 8 + n_passes // 16
        return self._n_bag * n_passes

    def _remote(self, streams: Words, finish: Finish | None, client: Any) -> Iterator[Any]:
        # Workers that share this disk then need not all compile.
        yield from self.batches(streams[:1], finish=finish)
        if finish not in self._shared:
            self._shared[finish] = Shared(client, (replace(self), finish))
        shared = self._shared[finish]
        n_tasks = min(_TASKS_PER_THREAD * shared.n_threads, len(streams) - 1)
        parts = np.array_split(streams[1:], n_tasks) if n_tasks else []
        for batches in shared.map(_list_batches, parts):
            yield from batches

    def grow_batch(
        self, streams: Words, local: threading.local, halt: Bytes, placing: bool
    ) -> Batch:
        """Grow some trees on this thread. Growers of the same rows can share its `local` memory."""
        if not vars(local):
            local.work = workspace(self.table, self.task, self._n_bag)
            local.table, local.task = _frozen(self.table), _frozen(self.task)
            local.words_per_row = 4 if self.table.columns["n_levels"].any() else 0
            local.out = self._room(0, 0)
        if count_trees(local.out) < len(streams):
            local.out = self._room(len(streams), local.words_per_row)
        n_rows = self.table.n_rows * placing
        leaves = np.empty((len(streams), n_rows), np.uint32)
        in_bag = np.empty((len(streams), (n_rows + 7) // 8), np.uint8)
        while not halt[0]:
            arguments = (local.table, local.task, self.limits, for_kernels(self.sampling))
            if grow_trees(*arguments, streams.copy(), local.work, local.out, leaves, in_bag, halt):
                return Batch(copied(take_trees(local.out, 0, len(streams))), leaves, in_bag)
            local.words_per_row *= 4
            local.out = self._room(len(streams), local.words_per_row)
        raise InterruptedError

    def _room(self, n_trees: int, words_per_row: int) -> Trees:
        """Return room for the largest trees possible."""
        n_rows = n_trees * self._n_bag
        n_values = n_rows * max(len(self.task.y), 2)
        return empty_forest(n_trees, 2 * n_rows, n_values, n_rows * words_per_row)


def grow_model(
    dataset: Dataset,
    grower: Grower,
    streams: Words,
    seed: int,
    n_threads: int = 1,
    verbose: bool = False,
    refit: Refit | None = None,
    accumulator: VoteAccumulator | None = None,
) -> Model:
    """Grow one member from each stream. `accumulator` gets the votes that `refit` takes."""
    size = grower.boosting.member_size if grower.boosting else 1

    def told(batches: Iterator[Any], advance: Callable[[int], None]) -> Iterator[Trees]:
        for batch in batches:
            if refit and accumulator:
                accumulator.add(batch[1])
            yield batch[0]
            advance(count_trees(batch[0]) // size)

    with (
        progress_bar(
            "Growing members" if size > 1 else "Growing trees", len(streams), verbose
        ) as advance,
        closing(grower.batches(streams, n_threads, refit, dask_client())) as batches,
    ):
        forest = join_forests(told(batches, advance), size * len(streams))
    unit = grower.task.unit
    if unit != 1:
        with np.errstate(over="ignore"):
            squared = 1.0 if grower.task.criterion in UNSQUARED else unit
            forest = forest._replace(impurities=forest.impurities * unit * squared)
    bags = Bags(
        grower.sampling,
        streams,
        dataset.fingerprint(),
        weights=dataset.weights,
        linked=None
        if dataset.linked is None
        else pd.factorize(dataset.linked)[0].astype(np.uint32),
        found_by=dataset.found_by,
    )
    smoothing = refit.refitter.smoothing if refit else None
    return Model(
        dataset.schema, dataset.target, forest, bags, seed, smoothing, boosting=grower.boosting
    )


def _list_batches(job: tuple[Grower, Finish | None], streams: Words) -> list[Any]:
    return list(job[0].batches(streams, finish=job[1]))


def _frozen(record: Any) -> Any:
    """Make a record's arrays read-only, since arrays with other flags would compile anew."""
    return record._make(
        read_only(part) if isinstance(part, np.ndarray) else part for part in record
    )
