"""Growing trees on a pool of threads."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steadyforest._parallel import Shared, dask_client, in_order, progress_bar, slices
from steadyforest.data.examples import Examples
from steadyforest.forest.bags import Bags, for_kernels
from steadyforest.forest.model import Model
from steadyforest.forest.storage import (
    copied,
    count_trees,
    empty_forest,
    join_forests,
    take_trees,
)
from steadyforest.kernels.arrays import Bytes, Words, read_only
from steadyforest.kernels.binning import BinnedTable
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.growing import grow_trees
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.workspace import UNSQUARED, Limits, Task, workspace

# Rows times candidate columns in one call of the kernel: some tens of milliseconds.
_BATCH_WORK = 1 << 19
_TASKS_PER_THREAD = 6


@dataclass(frozen=True)
class Grower:
    """Everything but the randomness that a tree depends on."""

    table: BinnedTable
    task: Task
    limits: Limits
    sampling: Sampling
    # What a cluster already holds, for a forest that grows in several rounds.
    _shared: list[Shared] = field(default_factory=list, init=False, compare=False)

    def grow(
        self,
        streams: Words,
        n_threads: int = 1,
        advance: Callable[[int], None] = lambda _: None,
        client: Any = None,
    ) -> Trees:
        """Grow one tree from each stream, here or on Dask, and tell `advance` of each batch."""
        parts = (
            self._batches(streams, n_threads) if client is None else self._remote(streams, client)
        )
        with closing(parts) as batches:
            return join_forests(_told(batches, advance), len(streams))

    @property
    def _n_bag(self) -> int:
        n_rows, sampling = self.table.n_rows, self.sampling
        return n_rows if len(sampling.groups) else min(n_rows, sampling.n_draws)

    @property
    def work_per_tree(self) -> int:
        return self._n_bag * self.limits.n_candidates

    def _remote(self, streams: Words, client: Any) -> Generator[Trees, None, None]:
        yield self.grow(streams[:1])  # Workers that share this disk then need not all compile.
        if not self._shared:
            self._shared.append(Shared(client, replace(self)))
        [shared] = self._shared
        n_tasks = min(_TASKS_PER_THREAD * shared.n_threads, len(streams) - 1)
        yield from shared.map(
            type(self).grow, np.array_split(streams[1:], n_tasks) if n_tasks else []
        )

    def _batches(self, streams: Words, n_threads: int) -> Generator[Trees, None, None]:
        work_per_tree = self.work_per_tree
        fair_share = -(-len(streams) // n_threads)
        batches = slices(len(streams), max(1, min(fair_share, _BATCH_WORK // work_per_tree)))
        halt = np.zeros(1, np.uint8)
        local = threading.local()
        slow = work_per_tree > _BATCH_WORK or self.limits.exact
        try:
            yield from in_order(
                lambda batch: self.grow_batch(streams[batch], local, halt),
                batches,
                n_threads,
                slow=slow,
            )
        finally:
            halt[0] = 1

    def grow_batch(self, streams: Words, local: threading.local, halt: Bytes) -> Trees:
        """Grow some trees on this thread. Growers of the same rows can share its `local` memory."""
        if not vars(local):
            local.work = workspace(self.table, self.task, self._n_bag)
            local.table, local.task = _frozen(self.table), _frozen(self.task)
            local.words_per_row = 4 if self.table.columns["n_levels"].any() else 0
            local.out = self._room(0, 0)
        if count_trees(local.out) < len(streams):
            local.out = self._room(len(streams), local.words_per_row)
        while not halt[0]:
            arguments = (local.table, local.task, self.limits, for_kernels(self.sampling))
            if grow_trees(*arguments, streams.copy(), local.work, local.out, halt):
                return copied(take_trees(local.out, 0, len(streams)))
            local.words_per_row *= 4
            local.out = self._room(len(streams), local.words_per_row)
        raise InterruptedError

    def _room(self, n_trees: int, words_per_row: int) -> Trees:
        """Return room for the largest trees possible."""
        n_rows = n_trees * self._n_bag
        n_values = n_rows * max(len(self.task.y), 2)
        return empty_forest(n_trees, 2 * n_rows, n_values, n_rows * words_per_row)


def grow_model(
    examples: Examples,
    grower: Grower,
    streams: Words,
    seed: int,
    n_threads: int = 1,
    verbose: bool = False,
) -> Model:
    """Grow one tree from each stream."""
    with progress_bar("Growing trees", len(streams), verbose) as advance:
        forest = grower.grow(streams, n_threads, advance, dask_client())
    unit = grower.task.unit
    if unit != 1:
        with np.errstate(over="ignore"):
            squared = 1.0 if grower.task.criterion in UNSQUARED else unit
            forest = forest._replace(impurities=forest.impurities * unit * squared)
    bags = Bags(grower.sampling, streams, examples.fingerprint(), weights=examples.weights)
    return Model(examples.schema, examples.target, forest, bags, seed)


def _told(batches: Iterable[Trees], advance: Callable[[int], None]) -> Iterator[Trees]:
    for trees in batches:
        yield trees
        advance(count_trees(trees))


def _frozen(record: Any) -> Any:
    """Arrays that were sent from elsewhere may differ in their flags, and would compile anew."""
    return record._make(
        read_only(part) if isinstance(part, np.ndarray) else part for part in record
    )
