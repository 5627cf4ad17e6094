"""Estimating, from a few trees' out-of-bag votes, the loss and seed noise of a whole forest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from steadyforest.data.dataset import Dataset
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.kernels.arrays import Floats, Ints, Words
from steadyforest.kernels.layout import ABSENT
from steadyforest.kernels.voting import OobVoteSums, add_oob_votes
from steadyforest.model.bags import Bags
from steadyforest.model.leaf_refit import LeafRefitter, Smoothing, needs_prior_kept
from steadyforest.training.grower import Batch, Grower

_MOST_CELLS = 1 << 20
_FEWEST_ROWS, _MOST_ROWS = 30, 20_000
_TREES = 100  # Losses are those of a forest of this size.
_MOST_STRETCH = 2.0
_TYPICAL_SLACK, _TYPICAL_COST = 1.2, 5.0
# These keep differences that nobody could notice from counting.
_LOSS_FLOOR, _VARIANCE_FLOOR = 0.02, 0.004


class OobVotes(NamedTuple):
    """The out-of-bag votes of some of the pilot's bags."""

    places: Ints  # of the rows that each left out, among the pilot's
    votes: Floats  # (n_types, len(places), n_smoothings, n_slots)


class Costs(NamedTuple):
    """The logarithms of three costs, each (n_smoothings, n_mixtures)."""

    loss: Floats  # squared error, or Brier score
    stretched_loss: Floats  # if the predictions were spread out by the best factor
    noise: Floats  # one tree's variance, over that of the forest's predictions between rows

    @property
    def unsmoothed_loss(self) -> float:
        """The least loss without smoothing, as a share of the target's variance."""
        return max(float(np.exp(self.loss[0].min())) - _LOSS_FLOOR, 0.0)

    @property
    def explained(self) -> float:
        """The most that any candidate explains of the target's variance."""
        return float(np.clip(1 + _LOSS_FLOOR - np.exp(self.stretched_loss.min()), 0, 1))


class Moments(NamedTuple):
    """Weighted means over rows, summed over slots. The first axis of each is the smoothing.

    With t a row's target, v a tree's vote and f an endless forest's, all less the mean target and
    in units of its SD, so that the mean of t² is 1:
    """

    agreements: Floats  # f t, by tree type
    products: Floats  # f f, by pair of tree types
    squares: Floats  # v², by tree type
    typical_errors: Floats  # |t − f| of an even mixture, without the worst quarter; 1 for classes

    @property
    def harm_to_typical_rows(self) -> Floats:
        """(n_smoothings,) a penalty for spreading a few extreme targets over typical rows."""
        ratios = (self.typical_errors + 1e-15) / (self.typical_errors[0] + 1e-15)
        return _TYPICAL_COST * np.maximum(np.log(ratios / _TYPICAL_SLACK), 0)

    def costs(self, mixtures: Floats) -> Costs:
        signal = np.einsum("wa,sab,wb->sw", mixtures, self.products, mixtures)
        agreement = np.einsum("sa,wa->sw", self.agreements, mixtures)
        variance = np.maximum(np.einsum("sa,wa->sw", self.squares, mixtures) - signal, 0)
        spread = np.maximum(signal, 0) + variance / _TREES

        def loss(stretch: Floats | float) -> Floats:
            return np.log(
                np.maximum(1 - 2 * stretch * agreement + stretch**2 * spread, 0) + _LOSS_FLOOR
            )

        best = np.clip(agreement / np.maximum(spread, 1e-12), 1, _MOST_STRETCH)
        noise = (variance + _VARIANCE_FLOOR) / (np.maximum(signal, 0) + _LOSS_FLOOR)
        return Costs(loss(1.0), loss(best), np.log(noise))


@dataclass(frozen=True)
class PilotForest:
    """Trees of each type on the same bags, and the rows that at least two bags leave out."""

    dataset: Dataset
    bags: Bags
    rows: Ints
    counts: Ints  # of the bags that leave each out
    shares: Floats  # of their weight
    targets: Floats  # (n_rows, n_slots)
    grown: list[Batch]  # by tree type
    refitter: LeafRefitter

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        growers: Sequence[Grower],
        streams: Words,
        width: int,
        n_threads: int,
    ) -> Self | None:
        """Grow it, or return None for a constant target. `width` is the votes held for a row."""
        sampling = growers[0].sampling
        bags = Bags(sampling, streams, Fingerprint(()))
        inside = np.unpackbits(bags.membership(), axis=1, count=bags.n_rows, bitorder="little")
        counts = len(streams) - inside.sum(axis=0, dtype=np.int64)
        most = np.clip(_MOST_CELLS // (width * dataset.target.n_slots), _FEWEST_ROWS, _MOST_ROWS)
        rows = np.flatnonzero((counts > 1) & (sampling.weights > 0))[:most]
        targets = dataset.target.perfect_outputs(dataset.y[:, rows])
        if (targets == targets[:1]).all():
            return None
        shares = sampling.weights[rows] / sampling.weights[rows].sum()
        grown = [Batch.joined(list(it.batches(streams, n_threads, Batch._make))) for it in growers]
        directions = tuple(growers[0].task.directions.tolist())
        plain = Smoothing(0, directions=directions, keeps_prior=needs_prior_kept(dataset))
        refitter = LeafRefitter.of(dataset, sampling.weights, plain, n_threads, bags.groups)
        return cls(dataset, bags, rows, counts[rows], shares, targets, grown, refitter)

    @property
    def n_effective(self) -> float:
        """The number of equally weighted rows that would tell as much (Kish, 1965)."""
        return float(1 / np.square(self.shares).sum())

    def oob_votes(self, strengths: Floats) -> Iterator[OobVotes]:
        by_type = [self.refitter.held_out(*it, self.rows, strengths) for it in self.grown]
        for batch in zip(*by_type, strict=True):
            picks = batch[0].picks
            given = picks != ABSENT
            places = np.empty(len(batch[0].values), np.int64)
            places[picks[given]] = given.nonzero()[1]
            yield OobVotes(places, np.stack([one.values for one in batch]))

    def moments(self, by_bag: Iterable[OobVotes]) -> Moments:
        scale = max(np.abs(self.targets).max(), 1e-300)
        centre = np.average(self.targets / scale, axis=0, weights=self.shares)
        targets = self.targets / scale - centre
        unit = max(np.sqrt(np.average(np.square(targets).sum(axis=1), weights=self.shares)), 1e-100)
        # A row's votes from two different bags are independent, so their product has no noise in
        # its mean. Those are all products less the ones within a bag.
        per_vote = self.shares / self.counts
        per_pair = per_vote / (self.counts - 1)
        sums, n_slots = None, targets.shape[1]
        for places, votes in by_bag:
            if sums is None:
                n_types, _, n_smoothings, _ = votes.shape
                shape = n_smoothings, n_types, (n_slots + 3) // 4 * 4
                sums = OobVoteSums(
                    float(scale), centre, float(unit), per_vote, per_pair,
                    np.zeros((len(targets), *shape)), np.zeros((*shape[:2], n_types)),
                    np.zeros(shape[:2]), np.zeros(shape),
                )  # fmt: skip
            add_oob_votes(places, votes, sums)
        assert sums is not None
        totals, within = sums.totals[..., :n_slots], sums.within
        typical = np.ones(len(within))
        if not self.dataset.target.has_classes and not _mostly_equal(self.targets, self.shares):
            errors = totals.mean(axis=2) / self.counts[:, None, None] - targets[:, None] / unit
            typical = _trimmed_means(np.abs(errors).sum(axis=2), self.shares)
        return Moments(
            np.einsum("isak,ik->sa", totals, targets / unit * per_vote[:, None]),
            _products(totals, per_pair) - within - np.tril(within, -1).swapaxes(1, 2),
            sums.squares,
            typical,
        )


def _trimmed_means(errors: Floats, shares: Floats) -> Floats:
    """Return the mean of each column of errors, without its worst quarter."""
    order = np.argsort(errors, axis=0, kind="stable")
    kept = np.diff(np.minimum(shares[order].cumsum(axis=0), 0.75), axis=0, prepend=0)
    return (np.take_along_axis(errors, order, axis=0) * kept).sum(axis=0)


def _mostly_equal(targets: Floats, shares: Floats) -> bool:
    """Tell whether most rows share one value, as the zeros of rare counts do."""
    values = np.unique(targets[:, 0], return_inverse=True)[1]
    return bool(np.bincount(values, shares).max() > 0.5)


def _products(values: Floats, weights: Floats) -> Floats:
    n_rows, n_smoothings, n_types, n_slots = values.shape
    products, roots = np.empty((n_smoothings, n_types, n_types)), np.sqrt(weights)[:, None]
    for own, out in zip(values.transpose(1, 2, 0, 3), products, strict=True):
        flat = np.multiply(own, roots, order="C").reshape(n_types, n_rows * n_slots)
        out[:] = flat @ flat.T
    return products
