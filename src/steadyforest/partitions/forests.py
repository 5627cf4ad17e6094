"""Growing whole trees on a cluster: each is a top tree with subtrees of its own.

Trees take turns among a few top trees, which depend on the seed. Those that share one are not
independent, so their seed noise is measured between the top trees.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._limits import check_memory
from steadyforest._parallel import progress_bar, slices
from steadyforest.forest.bags import ListedBags
from steadyforest.forest.grafting import grafted
from steadyforest.forest.model import Model
from steadyforest.forest.storage import join_forests, take_trees
from steadyforest.forest.streams import tree_streams
from steadyforest.kernels.arrays import Bytes, Ints, Words
from steadyforest.kernels.draws import INCREMENT, STATE, Sampling
from steadyforest.kernels.trees import Trees
from steadyforest.partitions.parts import Job, as_frame, grow_subtrees, shuffled
from steadyforest.partitions.sampling import Keyed, Reader
from steadyforest.partitions.tasks import results_of, shared
from steadyforest.partitions.tops import Top, lots

_TREES_IN_A_TASK = 32
_TASKS_TO_FORECAST = 8


@dataclass(frozen=True)
class ClusterGrower:
    pieces: list[Any]
    reader: Reader
    job: Job
    tops: Callable[[int, int], list[Top]]  # for the trees from one number up to another
    judged: Keyed
    seed: int

    def grow(self, first: int, stop: int) -> Model:
        """Return the trees with these numbers, as a model whose training rows are `judged`."""
        streams, examples = tree_streams(self.seed, first, stop), self.judged.examples
        tops = self.tops(first, stop)
        drawn = np.arange(first, stop) % len(tops)
        trees: dict[int, Trees] = {}
        in_bag = np.zeros((len(streams), examples.n_rows), np.uint8)
        n_bytes, n_done, n_tasks = 0, 0.0, 0

        with progress_bar("Growing trees", len(streams), self.job.learner.verbose) as advance:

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
        forest = join_forests((trees.pop(k) for k in range(len(streams))), len(streams))
        weights, settings = self.job.weights_of(examples), self.job.learner.settings
        n_draws = int((settings.max_samples or 1) * examples.n_rows)
        bags = ListedBags(
            Sampling(n_draws, settings.bootstrap, weights, np.empty(0)),
            streams,
            examples.fingerprint(),
            weights=examples.weights,
            in_bag=np.packbits(in_bag, axis=1, bitorder="little"),
        )
        return Model(
            examples.schema,
            examples.target,
            forest,
            bags,
            self.seed,
            n_tops=len(tops) * (len(tops) > 1),
        )

    def _below(
        self, top: Top, streams: Words, tell: Callable[[Trees, float], None]
    ) -> tuple[Iterator[Trees], Bytes]:
        """Grow the trees that share a top tree. Also return which judged rows are in their bags."""
        import dask

        no_rows = as_frame(*self.judged.take(np.arange(0)))
        parts, job = shuffled(self.pieces, self.reader, top, no_rows), shared(self.job)
        tasks, calls = list(_tasks(top, streams)), []
        for leaf, part, trees in tasks:
            where = int(top.depths[leaf]), int(top.n_parts[leaf])
            own = _streams_below(streams[trees], leaf)
            calls.append(dask.delayed(grow_subtrees)(parts[part], job, own, *where))
        homes = top.parts_of(self.judged)
        in_bag = np.zeros((len(streams), len(homes)), np.uint8)
        subtrees: list[dict[int, Trees]] = [{} for _ in streams]
        for number, grown in results_of(calls):
            leaf, part, trees = tasks[number]
            in_bag[np.ix_(trees, homes == part)] = grown.in_bag
            for place, tree in enumerate(trees):
                subtrees[tree][leaf] = take_trees(grown.subtrees, place, place + 1)
            tell(grown.subtrees, len(trees) * top.shares[leaf])
        by_leaf = ([own[leaf] for leaf in sorted(own)] for own in subtrees)
        return (grafted(top.tree, top.drops, own) for own in by_leaf), in_bag


def _tasks(top: Top, streams: Words) -> Iterator[tuple[int, int, Ints]]:
    """Yield a leaf, one of its parts, and some of the trees that grow their subtree on that."""
    for leaf, (first, n_parts) in enumerate(zip(top.first_part, top.n_parts, strict=False)):
        parts = first + lots(streams[:, STATE], 1 + leaf) % n_parts
        for part in np.unique(parts):
            trees = np.flatnonzero(parts == part)
            for some in slices(len(trees), _TREES_IN_A_TASK):
                yield leaf, int(part), trees[some]


def _streams_below(streams: Words, leaf: int) -> Words:
    """The increment stays, since it tells the tree's kind."""
    own = streams.copy()
    own[:, STATE] = pd.util.hash_array(streams[:, INCREMENT] + np.uint64(leaf))
    return own
