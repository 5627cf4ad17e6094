"""Summing the members' votes and their squares, in memory that does not grow with them."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import slices
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints, power_of_two, read_only
from steadyforest.kernels.layout import Votes
from steadyforest.kernels.voting import VoteSums, add_votes
from steadyforest.tasks.calibration import Calibration, calibration_type

_GROUP_CELLS = 1 << 24
_FEWEST_GROUPS, MOST_GROUPS = 16, 128
_CELLS_AT_ONCE = 1 << 22
_DOUBT = 2.0  # rows' worth of belief that a forest needs no calibration


class _Strata(NamedTuple):
    """Sums of votes, by row, where the members come from several fits."""

    totals: Any
    counts: Any
    explained: Any  # the part of the sums of squares that is due to the strata's means
    number: Any  # by row: the strata that have voted


class VoteAccumulator:
    """Each row's mean vote and its variance between members.

    Votes are also summed in up to 128 groups of members, from which other seeds are imitated.
    """

    def __init__(
        self,
        target: Task,
        n_rows: int,
        most_groups: int = MOST_GROUPS,
        calibration: Calibration | None = None,
        breaks: Sequence[int] = (),
        n_tops: int = 0,
        boosted: bool = False,
    ) -> None:
        """Start with no votes.

        At each of `breaks` the members of another fit begin; how fits differ is not seed noise.
        With `n_tops`, members take turns among so many top trees, and only those are independent.
        """
        shape = (n_rows, target.n_slots)
        n_cells = n_rows * target.n_slots
        n_groups = min(most_groups, MOST_GROUPS, max(_FEWEST_GROUPS, _GROUP_CELLS // n_cells))
        n_groups, self.n_tops = n_tops or n_groups, n_tops
        what = f"The seed noise of {n_rows:,} rows by {target.n_slots:,} classes or outputs"
        check_memory(n_cells * (40 + 4 * n_groups), what, "Pass fewer rows at a time")
        self.target, self.n_members, self._unit = target, 0, 1.0
        self.calibration, self._breaks, self.boosted = calibration, breaks, boosted
        self._earlier: _Strata | None = None
        self._sums = VoteSums(
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(n_rows, np.int64),
            np.zeros((n_groups, *shape), np.float32),
            np.zeros((n_groups, n_rows), np.float32),
        )

    def add(self, batches: Iterable[Votes]) -> Self:
        """Add batches of votes, in the order of their members."""
        centred = not self.target.has_classes
        for votes in batches:
            if centred and not self._sums.totals.any():
                self._unit = power_of_two(np.abs(votes.values).max(initial=0))
            size = len(votes.picks)
            cuts = [at - self.n_members for at in self._breaks if 0 < at - self.n_members < size]
            for start, stop in pairwise([0, *cuts, size]):
                if self.n_members in self._breaks:
                    self._earlier = self._strata()
                some = votes._replace(
                    starts=votes.starts[start : stop + 1], picks=votes.picks[start:stop]
                )
                add_votes(
                    Votes._make(map(read_only, some)),
                    self.n_members,
                    centred,
                    self._unit,
                    self._sums,
                )
                self.n_members += stop - start
        return self

    def add_dense(self, votes: Floats) -> Self:
        """Take all (n_members, n_rows, n_slots) votes at once, in NumPy alone."""
        sums, n_groups = self._sums, len(self._sums.group_counts)
        if not self.target.has_classes:
            self._unit = power_of_two(np.abs(votes).max())
            sums.origins[:] = votes[0]
            votes = votes / self._unit - votes[0] / self._unit
        for start, stop in pairwise(sorted({0, *self._breaks, len(votes)})):
            self._earlier = self._strata() if start else None
            sums.totals[:] += votes[start:stop].cumsum(axis=0)[-1]
            sums.squares[:] += np.square(votes[start:stop]).sum(axis=0)
            sums.counts[:] += stop - start
        for group in range(min(n_groups, len(votes))):
            sums.group_totals[group] = votes[group::n_groups].sum(axis=0)
            sums.group_counts[group] = len(votes[group::n_groups])
        self.n_members = len(votes)
        return self

    @property
    def units_in_words(self) -> str:
        return "members" if self.boosted else "trees"

    def with_target(self, target: Task) -> Self:
        """Return a view of the same votes under another decision."""
        view = copy.copy(self)
        view.target = target
        return view

    @property
    def counts(self) -> Ints:
        """(n_rows,) the number of members that voted on each row."""
        return self._sums.counts

    @property
    def means(self) -> Floats:
        """(n_rows, n_slots) the calibrated mean vote. NaN for a row without votes."""
        return self._calibrated(self.mean_votes)

    @property
    def mean_votes(self) -> Floats:
        """(n_rows, n_slots) the mean vote, before any calibration."""
        return self._sums.origins + self._deviations * self._unit

    @property
    def spreads(self) -> Floats:
        """(n_rows, n_slots) the SD of one member's vote. NaN for a row with under two."""
        residues = np.maximum(self._sums.squares - self._sums.totals * self._deviations, 0)
        freedom = np.where(self.counts > 1, self.counts - 1, np.nan)
        if self.n_tops:
            residues, freedom = self._between_tops()
        elif self._earlier:
            strata = self._strata()
            enough = self.counts > strata.number
            residues[enough] = np.maximum(self._sums.squares - strata.explained, 0)[enough]
            freedom[enough] = (self.counts - strata.number)[enough]
        return np.sqrt(residues / freedom[:, None]) * self._unit

    @property
    def output_spreads(self) -> Floats:
        """`spreads` on the scale of `means`."""
        if not self.calibration:
            return self.spreads
        return self.calibration.output_spreads(self.target, self.mean_votes, self.spreads)

    def correlations(self, rows: Ints, slots: Ints, others: Ints) -> Floats:
        """Return, for each of `rows`, the correlation between its votes for two slots."""
        sums, means = self._sums, self._deviations
        counts = sums.group_counts[:, rows]
        a, b = (sums.group_totals[:, rows, k] - counts * means[rows, k] for k in (slots, others))
        size = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
        return (a * b).sum(axis=0) / np.where(size > 0, size, 1)

    def resampled(self, n_forests: int) -> Iterator[Floats]:
        """Yield `means` as other seeds might give it, by a bootstrap of members (Lopes, 2019)."""
        sums, n_groups = self._sums, min(self.n_members, len(self._sums.group_counts))
        # The same weights each time, in another order. Drawn afresh, some sets would be more uneven
        # than others, and move every row's accuracy at once.
        generator, uneven = np.random.RandomState(0), _uneven_weights(n_groups)
        weights = np.array([generator.permutation(uneven) for _ in range(n_forests)])
        totals = sums.group_totals[:n_groups].reshape(n_groups, -1)
        for part in slices(n_forests, 1 + _CELLS_AT_ONCE // totals.shape[1]):
            some = weights[part].astype(np.float32)
            for total, count in zip(
                some @ totals, some @ sums.group_counts[:n_groups], strict=True
            ):
                divisor = np.where(count > 0, count, np.nan).astype(np.float64)[:, None]
                deviations = total.reshape(sums.totals.shape) / divisor
                yield self._calibrated(sums.origins + deviations * self._unit)

    def noise_to_remove(self, rows: Ints) -> float:
        """Return the noise of few votes in these rows' means, as a multiple of `resampled`'s.

        It is 0 unless the members are boosted: a row is then out of only a few bags.
        """
        counts = self.counts[rows]
        imitated = ((counts - 1) / (counts * (counts + 1))).sum() * self.boosted
        return float((1 / counts - 1 / self.n_members).sum() / imitated) if imitated else 0.0

    def _strata(self) -> _Strata:
        """Sum up the votes so far, with those since the last break as one more stratum."""
        last, sums = self._earlier or _Strata(0, 0, 0, 0), self._sums
        totals, counts = sums.totals - last.totals, sums.counts - last.counts
        explained = last.explained + np.square(totals) / np.maximum(counts, 1)[:, None]
        return _Strata(
            sums.totals.copy(), sums.counts.copy(), explained, last.number + (counts > 0)
        )

    def _between_tops(self) -> tuple[Floats, Floats]:
        """Return the sums of squares between top trees, and their degrees of freedom."""
        counts = self._sums.group_counts.astype(np.float64)
        gaps = self._sums.group_totals - counts[:, :, None] * self._deviations
        freedom = self.counts - np.square(counts).sum(axis=0) / np.maximum(self.counts, 1)
        return np.square(gaps).sum(axis=0), np.where(freedom > 0, freedom, np.nan)

    def _calibrated(self, means: Floats) -> Floats:
        return self.calibration.apply(self.target, means) if self.calibration else means

    @property
    def _deviations(self) -> Floats:
        return self._sums.totals / np.where(self.counts, self.counts, np.nan)[:, None]


def _uneven_weights(size: int) -> Floats:
    """Return positive weights whose SD is their mean, with which a mean varies by its own SE."""
    weights = -np.log((np.arange(size) + 0.5) / size)
    for _ in range(10 * (size > 1)):
        weights = (weights / weights.mean()) ** (weights.mean() / weights.std())
    return weights


def fit_calibration(
    accumulator: VoteAccumulator, y: Floats, weights: Floats, boosted: bool = False
) -> Calibration:
    """Fit the map to out-of-bag votes. `y` and `weights` are those of the accumulator's rows."""
    target, scored = accumulator.target, accumulator.counts > 1
    found = calibration_type(target, boosted).identity(target, y)
    if scored.sum() < 2:
        return found
    means, shares = accumulator.mean_votes[scored], weights[scored] / weights[scored].sum()
    doubt = _DOUBT * np.square(shares).sum()
    # A row out of bag has fewer votes than a new one, and the noise of that would flatten the map.
    excess = np.sqrt(1 / accumulator.counts[scored] - 1 / accumulator.n_members)
    noise = accumulator.spreads[scored] * excess[:, None]
    for output, (start, stop) in enumerate(pairwise(target.slot_bounds)):
        own, slots = y[output, scored] - start * target.has_classes, slice(start, stop)
        line = found.fit_output(target, means[:, slots], noise[:, slots], own, shares, doubt)
        found.slopes[output], found.offsets[slots] = line
    return found


def is_faultless(accumulator: VoteAccumulator, y: Floats) -> bool:
    """Tell whether every member was sure and right, so that calibrating could only add doubt."""
    scored = accumulator.counts > 0
    errors = accumulator.mean_votes[scored] - accumulator.target.perfect_outputs(y)[scored]
    return bool(accumulator.target.has_classes and scored.any() and np.abs(errors).max() < 1e-9)
