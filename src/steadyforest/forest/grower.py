"""Growing trees on a pool of threads."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from steadyforest.forest.bags import for_kernels
from steadyforest.forest.pool import in_order, slices
from steadyforest.forest.storage import (
    count_trees,
    empty_forest,
    join_forests,
    take_trees,
    within_memory,
)
from steadyforest.kernels.arrays import Bytes, Words
from steadyforest.kernels.binning import Table
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.growing import grow_trees
from steadyforest.kernels.trees import Forest
from steadyforest.kernels.workspace import Limits, Task, workspace

# Rows times candidate columns in one call of the kernel: some tens of milliseconds.
_BATCH_WORK = 1 << 19


@dataclass(frozen=True)
class Grower:
    """Everything but the randomness that a tree depends on."""

    table: Table
    task: Task
    limits: Limits
    sampling: Sampling

    def grow(
        self, streams: Words, n_threads: int = 1, advance: Callable[[int], None] = lambda _: None
    ) -> Forest:
        """Grow one tree from each stream, and tell `advance` of each batch of trees."""
        with closing(self._batches(streams, n_threads, advance)) as batches:
            return join_forests(within_memory(batches, len(streams)))

    @property
    def _n_bag(self) -> int:
        return min(self.table.n_rows, self.sampling.n_draws)

    def _batches(
        self, streams: Words, n_threads: int, advance: Callable[[int], None]
    ) -> Generator[Forest, None, None]:
        work_per_tree = self._n_bag * self.limits.n_candidates
        fair_share = -(-len(streams) // n_threads)
        batches = slices(len(streams), max(1, min(fair_share, _BATCH_WORK // work_per_tree)))
        halt = np.zeros(1, np.uint8)
        local = threading.local()
        slow = work_per_tree > _BATCH_WORK or self.limits.exact
        try:
            for trees in in_order(
                lambda batch: self._grow_batch(streams[batch], local, halt),
                batches,
                n_threads,
                slow=slow,
            ):
                yield trees
                advance(count_trees(trees))
        finally:
            halt[0] = 1

    def _grow_batch(self, streams: Words, local: threading.local, halt: Bytes) -> Forest:
        if not hasattr(local, "work"):
            local.work = workspace(self.table, self.task, self._n_bag)
            local.words_per_row = 4 if self.table.columns["n_levels"].any() else 0
        n_rows = len(streams) * self._n_bag
        while not halt[0]:
            n_values = n_rows * max(len(self.task.y), 2)
            out = empty_forest(len(streams), 2 * n_rows, n_values, n_rows * local.words_per_row)
            arguments = (self.table, self.task, self.limits, for_kernels(self.sampling))
            if grow_trees(*arguments, streams.copy(), local.work, out, halt):
                return take_trees(out, 0, len(streams))
            local.words_per_row *= 4
        raise InterruptedError
