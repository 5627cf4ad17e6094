"""Each tree's random stream, and the rows that it was grown on."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.parallel import run_all, slices
from steadyforest.data.dataset import sizes_by_row, spread_to_groups
from steadyforest.data.fingerprint import Fingerprint, row_hashes
from steadyforest.data.matrix import Matrix
from steadyforest.kernels.arrays import Array, Bytes, Floats, Indices, Ints, Words, read_only
from steadyforest.kernels.draws import INCREMENT, STATE, Sampling, redraw_bags
from steadyforest.model.leaf_refit import Smoothing

_MARK, _STREAM_BYTES = b"tree", 24
_FEWEST_VOTERS = 4


def resolve_seed(random_state: Any) -> int:
    """Return the seed that `random_state` stands for. None draws one from numpy's global state."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**32, dtype=np.int64))
    raise ValueError(
        "random_state must be None, a whole number from 0 up, or a numpy generator, not "
        f"{random_state!r}."
    )


def tree_streams(seed: int, start: int, stop: int) -> Words:
    """Return the streams of the trees numbered from `start` up to `stop`.

    Each depends on the seed and the tree's number alone, so threads and warm starts change
    nothing. Both are hashed: with arithmetic on seeds, nearby seeds would share trees.
    """
    keys = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    words = keys + np.arange(start, stop, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    streams = np.zeros((stop - start, 3), np.uint64)
    streams[:, STATE] = words[:, 0]
    streams[:, INCREMENT] = words[:, 1] | np.uint64(1)
    return streams


def seed_for(stream: Words) -> int:
    """Return the seed that gives a single tree this very stream: its words, under a mark."""
    return int.from_bytes(_MARK + stream.astype(">u8").tobytes())


def lone_stream(seed: int) -> Words:
    """Return the stream of a single tree, which is that of a forest's first or from `seed_for`."""
    spelled = seed.to_bytes((seed.bit_length() + 7) // 8)
    if spelled[:-_STREAM_BYTES] != _MARK:
        return tree_streams(seed, 0, 1)
    return np.frombuffer(spelled[-_STREAM_BYTES:], ">u8").astype(np.uint64)[None]


@dataclass(frozen=True, eq=False)
class RetainedTrees:
    """Members that an update kept from one earlier fit, and which of today's rows they saw."""

    # (n_trees, n_rows), in bits. Of rows that came later, each tree has a share at random, as if in
    # its bag. Or else out of bag the old trees would outvote the new ones there.
    in_bag: Bytes
    seen: NDArray[np.bool_]  # by row: whether it, or one of its group, may have been in that fit
    weights: Floats  # by row: its weight in that fit, if it is still as it was, and else 0
    n_fitted: int  # the rows of that fit that had a weight
    smoothing: Smoothing | None  # with which to take a row back out of the leaves
    oob_unavailable: (
        bool  # If that cannot be done, or the bags are unknown, no row that was seen is scored.
    )

    @property
    def n_members(self) -> int:
        return len(self.in_bag)

    @property
    def intact(self) -> float:
        """The share of that fit's rows that are still there."""
        return np.count_nonzero(self.weights) / self.n_fitted


@dataclass(frozen=True)
class Bags:
    """The rows that each member was grown on.

    They are not stored, but drawn again from its stream.
    """

    sampling: Sampling
    streams: Words  # (n_trees, 3) as they were before growing
    fingerprint: Fingerprint  # of the training rows
    # The user's rows in the order that the grower and `sampling` had them, if that was another.
    # Every method answers in the user's order.
    order: Ints | None = None
    weights: Floats | None = None  # the user's own, which scores follow; in the order of `sampling`
    cohorts: tuple[RetainedTrees, ...] = ()  # of the first trees, oldest first; in the user's order
    # Groups that the bags ignore, in the user's order. A tree has seen all or none of each.
    linked: Indices | None = None
    found_by: str | None = None  # what showed the groups, in words, if the user gave none

    # Whether leaves that were refitted owe nothing to the rows that are out of the bag.
    in_bag_leaves: ClassVar[bool] = False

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
    def units(self) -> Indices | None:
        """Each row's group, whether or not the bags hold it whole."""
        return self.linked if self.groups is None else self.groups

    @property
    def obstacle(self) -> str:
        """Why there are no out-of-bag results, or an empty string if there are."""
        if not self.leave_rows_out:
            return (
                "Out of bag estimation needs trees that leave rows out: a max_samples below all "
                "rows or, in a classical forest, bootstrap=True."
            )
        if self.linked is not None and self._median_voters(self.linked) < _FEWEST_VOTERS:
            return (
                f"There are no out-of-bag results. The rows come in groups, by {self.found_by}, "
                "and too few trees saw none of a group. Keep each group whole in the bags with "
                "--find-groups (groups=True), or use the steady forest, which does so."
            )
        if self.cohorts and self.oob_excluded.all():
            return (
                "There are no out-of-bag results, since the trees that an update kept may have "
                "seen every row. Score the model on rows that it has not seen."
            )
        return ""

    @property
    def row_weights(self) -> Floats:
        """The weight of one copy of each row."""
        return self._as_given(self.sampling.weights)

    @property
    def sample_weight(self) -> Floats | None:
        return None if self.weights is None else self._as_given(self.weights)

    @property
    def strata(self) -> list[slice]:
        """The members that were kept from each earlier fit, and then those of the latest."""
        ends = [*accumulate((cohort.n_members for cohort in self.cohorts), initial=0)]
        return [slice(*pair) for pair in pairwise([*ends, len(self.streams)])]

    @property
    def oob_excluded(self) -> NDArray[np.bool_]:
        """The rows that some kept members cannot vote on out of bag, and so are not scored."""
        hidden = [cohort.seen for cohort in self.cohorts if cohort.oob_unavailable]
        return np.logical_or.reduce([np.zeros(self.n_rows, bool), *hidden])

    def counts(self, tree: int) -> Indices:
        """Return (n_rows,): how often each row is in one bag. For a kept member, 0 or 1."""
        for cohort, trees in zip(self.cohorts, self.strata, strict=False):
            if tree < trees.stop:
                bits = np.unpackbits(cohort.in_bag[tree - trees.start], bitorder="little")
                return (bits[: self.n_rows] * (cohort.weights > 0)).astype(np.uint32)
        return self._as_given(self._redraw(self.streams[[tree]], self._no_members(1)))

    def stream_after(self, tree: int) -> Words:
        """Return a tree's stream as it was when its bag had been drawn."""
        streams = self.streams[[tree]]
        self._redraw(streams, self._no_members(1))
        return streams[0]

    def membership(self, trees: slice = slice(None), n_threads: int = 1) -> Bytes:
        """Return (n_members, n_rows) as little-endian bits: set where the member saw the row."""
        streams = self.streams[trees].copy()
        in_bag = self._no_members(len(streams))
        parts = slices(len(streams), 1 + (1 << 20) // self.n_rows)

        def draw(part: slice) -> None:
            self._redraw(streams[part], in_bag[part])
            if self.order is not None or self.linked is not None:
                bits = np.unpackbits(in_bag[part], axis=1, count=self.n_rows, bitorder="little")
                seen = spread_to_groups(self._as_given(bits).view(bool), self.linked)
                in_bag[part] = np.packbits(seen, axis=1, bitorder="little")

        run_all(draw, parts, n_threads)
        if self.cohorts:
            numbers = np.arange(len(self.streams))[trees]
            for cohort, own in zip(self.cohorts, self.strata, strict=False):
                among = (own.start <= numbers) & (numbers < own.stop)
                in_bag[among] = cohort.in_bag[numbers[among] - own.start]
            in_bag |= np.packbits(self.oob_excluded, bitorder="little")
        return in_bag

    def holds(self, member: int) -> NDArray[np.bool_]:
        """Return (n_rows,): whether one member saw each row."""
        [bits] = self.membership(slice(member, member + 1))
        return np.unpackbits(bits, count=self.n_rows, bitorder="little").view(bool)

    def extended(self, more: Self) -> Self:
        """Return these bags and those of further trees, which were drawn in the same way."""
        return replace(self, streams=np.concatenate([self.streams, more.streams]))

    def training_rows(self, matrix: Matrix) -> NDArray[np.bool_]:
        """Mark the rows that were fitted, if more match than would by chance."""
        known = self.fingerprint
        if known.keys is None:  # It can only tell that there are some.
            return np.full(matrix.shape[0], known.holds_sampled_rows(matrix, self.n_rows))
        return known.seen_among(row_hashes(matrix), self.units)

    def _as_given(self, by_row: Array) -> Array:
        """Put values by row back into the order in which the user gave the rows."""
        if self.order is None:
            return by_row
        restored = np.empty_like(by_row)
        restored[..., self.order] = by_row
        return restored

    def _median_voters(self, linked: Indices) -> float:
        """Return how many trees saw nothing of the median row's group."""
        share, size = self.sampling.n_draws / self.n_rows, np.median(sizes_by_row(linked))
        left_out = np.exp(-share) if self.sampling.replace else 1 - share
        return np.inf if size == 1 else float(len(self.streams) * left_out**size)

    def _no_members(self, n_members: int) -> Bytes:
        return np.zeros((n_members, (self.n_rows + 7) // 8), np.uint8)

    def _redraw(self, streams: Words, in_bag: Bytes) -> Indices:
        counts = np.empty(self.n_rows, np.uint32)
        redraw_bags(streams, for_kernels(self.sampling), counts, in_bag)
        return counts


@dataclass(frozen=True, kw_only=True)
class ListedBags(Bags):
    """The bags of a forest that was grown on Dask, listed for the rows of its sample."""

    in_bag: Bytes  # as `membership` returns it

    in_bag_leaves = True

    def counts(self, tree: int) -> Indices:
        bits = np.unpackbits(self.in_bag[tree], count=self.n_rows, bitorder="little")
        return bits.astype(np.uint32)

    def membership(self, trees: slice = slice(None), n_threads: int = 1) -> Bytes:
        return self.in_bag[trees].copy()

    def extended(self, more: Self) -> Self:
        return replace(super().extended(more), in_bag=np.vstack([self.in_bag, more.in_bag]))


def for_kernels(sampling: Sampling) -> Sampling:
    """Return it with the exact types that the kernels were compiled for."""
    n_draws, replace, weights, cumulative, groups = sampling
    return Sampling(
        int(n_draws), bool(replace), read_only(weights), read_only(cumulative), read_only(groups)
    )


def count_units(sampling: Sampling) -> int:
    """Count the groups, or else the rows, that can be drawn."""
    if len(sampling.groups):
        return int(sampling.groups.max()) + 1
    return int(np.count_nonzero(sampling.weights))
