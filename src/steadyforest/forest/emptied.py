"""Leaves of kept trees whose rows have all left the table, so that nothing can refit them."""

from collections.abc import Iterable, Iterator

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.voting import ABSENT, Votes


def emptied_nodes(trees: Trees, leaves: Indices, in_bag: Bytes, weights: Floats) -> np.ndarray:
    """Mark the nodes in which no row of the bag ends. `leaves` is trees by rows."""
    inside = np.unpackbits(in_bag, axis=1, count=len(weights), bitorder="little").view(bool)
    emptied = np.ones(len(trees.nodes), bool)
    emptied[(leaves + trees.roots[:-1, None])[inside & (weights > 0)]] = False
    return emptied


def abstaining(batches: Iterable[Votes], silent: np.ndarray) -> Iterator[Votes]:
    """Withdraw the votes that are marked in trees by rows."""
    start = 0
    for votes in batches:
        stop = start + len(votes.picks)
        yield votes._replace(picks=votes.picks | silent[start:stop] * np.uint32(ABSENT))
        start = stop


def guessing(parts: Iterable[Trees], emptied: np.ndarray, mean: Floats) -> Iterator[Trees]:
    """Give the marked leaves the mean output. Refitting has left every slot in them."""
    start = 0
    for trees in parts:
        stop = start + len(trees.nodes)
        lost = emptied[start:stop].repeat(np.diff(trees.first_value))
        yield trees._replace(values=np.where(lost, mean[trees.slots], trees.values))
        start = stop
