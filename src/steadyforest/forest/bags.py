"""Which rows each tree was grown on."""

from dataclasses import dataclass

import numpy as np

from steadyforest._parallel import run_all, slices
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.kernels.arrays import Array, Bytes, Floats, Indices, Ints, Words, read_only
from steadyforest.kernels.draws import Sampling, redraw_bags


@dataclass(frozen=True)
class Bags:
    """Bags are not stored: each is drawn again from its tree's stream."""

    sampling: Sampling
    streams: Words  # (n_trees, 3) as they were before growing
    fingerprint: Fingerprint  # of the training examples
    # The user's rows in the order that the grower and `sampling` had them, if that was another.
    # Every method answers in the user's order.
    order: Ints | None = None
    weights: Floats | None = None  # the user's own, which scores follow; in the order of `sampling`

    @property
    def n_rows(self) -> int:
        return len(self.sampling.weights)

    @property
    def leave_rows_out(self) -> bool:
        sampling = self.sampling
        return sampling.replace or sampling.n_draws < count_units(sampling)

    @property
    def groups(self) -> Indices | None:
        """Each row's group, if the bags hold whole groups."""
        return self._as_given(self.sampling.groups) if len(self.sampling.groups) else None

    @property
    def row_weights(self) -> Floats:
        """The weight of one copy of each row."""
        return self._as_given(self.sampling.weights)

    @property
    def sample_weight(self) -> Floats | None:
        return None if self.weights is None else self._as_given(self.weights)

    def counts(self, tree: int) -> Indices:
        """Return how often each row is in a tree's bag."""
        return self._as_given(self._redraw(self.streams[[tree]], self._no_members(1)))

    def membership(self, trees: slice = slice(None), n_threads: int = 1) -> Bytes:
        """Return trees by rows, packed into bits (little-endian): set for the rows in a bag."""
        streams = self.streams[trees].copy()
        in_bag = self._no_members(len(streams))
        parts = slices(len(streams), 1 + (1 << 20) // self.n_rows)

        def draw(part: slice) -> None:
            self._redraw(streams[part], in_bag[part])
            if self.order is not None:
                bits = np.unpackbits(in_bag[part], axis=1, count=self.n_rows, bitorder="little")
                in_bag[part] = np.packbits(self._as_given(bits), axis=1, bitorder="little")

        run_all(draw, parts, n_threads)
        return in_bag

    def _as_given(self, by_row: Array) -> Array:
        if self.order is None:
            return by_row
        restored = np.empty_like(by_row)
        restored[..., self.order] = by_row
        return restored

    def _no_members(self, n_trees: int) -> Bytes:
        return np.zeros((n_trees, (self.n_rows + 7) // 8), np.uint8)

    def _redraw(self, streams: Words, in_bag: Bytes) -> Indices:
        counts = np.empty(self.n_rows, np.uint32)
        redraw_bags(streams, for_kernels(self.sampling), counts, in_bag)
        return counts


def for_kernels(sampling: Sampling) -> Sampling:
    n_draws, replace, weights, cumulative, groups = sampling
    return Sampling(
        int(n_draws), bool(replace), read_only(weights), read_only(cumulative), read_only(groups)
    )


def count_units(sampling: Sampling) -> int:
    """Count the groups, or else the rows, that can be drawn."""
    if len(sampling.groups):
        return int(sampling.groups.max()) + 1
    return int(np.count_nonzero(sampling.weights))
