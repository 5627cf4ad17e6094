"""Forecasting what replacing some of a forest's trees would change on rows still to come."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import Matrix, is_sparse, take_rows
from steadyforest.data.targets import Classes
from steadyforest.forest.model import Model
from steadyforest.forest.noise import mean_flips, row_noise
from steadyforest.forest.storage import take_trees
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.voting import Votes
from steadyforest.retraining.mixing import calibration_between

_ENOUGH_FLIPS = 60  # to count them with an error of an eighth
_ASSUMED_FLIPS = 0.5  # A small table may have no row near a boundary by luck.
_CROSSED_ROWS, _CROSSED_CELLS, _CROSSINGS = 4000, 1 << 22, 16


class _Stratum(NamedTuple):
    """The votes of one fit's trees."""

    n_trees: int
    means: Floats  # rows by slots, before any calibration
    counts: Ints


class Forecast:
    """The votes of an old and a fresh forest on some rows, and the churn that follows from them.

    `votes` gives a model's votes on the rows, and `unit` is the target's SD, or 1 for classes.
    """

    def __init__(
        self,
        old: Model,
        fresh: Model,
        votes: Callable[[Model], Iterator[Votes]],
        weights: Floats,
        unit: float,
    ) -> None:
        self._old, self._fresh, self._unit = old, fresh, unit
        self.old_votes = old.tally(len(weights))
        self.fresh_votes = fresh.tally(len(weights)).add(votes(fresh))
        strata = []
        for part in _by_cohort(old):
            own = part.tally(len(weights), 1)
            for batch in votes(part):
                own.add([batch])
                self.old_votes.add([batch])
            strata.append(_Stratum(part.n_trees, own.mean_votes, own.counts))
        rows = self._rows = (self.old_votes.counts > 1) & (self.fresh_votes.counts > 1)
        self.n_rows, self._shares = int(rows.sum()), weights[rows] / weights[rows].sum()
        pooled = self.old_votes.mean_votes[rows]  # for a row on which a small cohort has no vote
        self._strata = [
            _Stratum(size, np.where(counts[rows, None] > 0, means[rows], pooled), counts[rows])
            for size, means, counts in strata
        ]
        self._before = sum(one.n_trees / old.n_trees * one.means for one in self._strata)
        self._fresh_means = self.fresh_votes.mean_votes[rows]
        spreads = [tally.spreads[rows] for tally in (self.old_votes, self.fresh_votes)]
        self._variances = [self._shares * np.square(it / unit).sum(axis=1) for it in spreads]
        if old.target.classes:  # Few whole votes tie with a boundary far more often than all do.
            blur = np.random.RandomState(0).uniform(-1, 1, pooled.shape)
            self._before += blur * spreads[0] / self.old_votes.counts[rows, None]

    def churn(self, n_new: int) -> float:
        """Return the share of decisions that would change, or the relative change of values."""
        old, share = self._old, n_new / self._old.n_trees
        updated = replace(old, calibration=calibration_between(old, self._fresh, share))
        before = old.calibrated(np.maximum(self._before, 0 if old.target.classes else -np.inf))
        means = self._before + self._step(n_new)
        if not isinstance(old.target, Classes):
            changes = (updated.calibrated(means) - before)[:, 0] / self._unit
            return float(np.sqrt((self._shares * np.square(changes)).sum()))
        step, choose = updated.calibrated(np.maximum(means, 0)) - before, old.target.choose
        size = 1 / np.square(self._shares).sum()

        def crossing(reach: float) -> float:
            flips = choose(before - reach * step) != choose(before + (1 + reach) * step)
            return float(self._shares[flips].sum() / (1 + 2 * reach))

        # Where few rows cross, those that a step up to three times as long would take across are
        # counted, and their share is scaled back.
        counted = crossing(0)
        reach = np.clip((_ENOUGH_FLIPS / max(counted * size, 1) - 1) / 2, 0, 1)
        least = counted - np.sqrt(counted / size)
        return float(max(crossing(reach), least) + _ASSUMED_FLIPS * np.sqrt(share) / size)

    def seed_noise(self) -> float:
        """Return how far two seeds of the fresh forest differ on these rows."""
        noise = row_noise(self.fresh_votes)
        if self._old.target.classes:
            return mean_flips(noise.flips[self._rows], self._shares)
        errors = noise.seed_se[self._rows, 0] / self._unit
        return float(np.sqrt((self._shares * np.square(errors)).sum()))

    def _step(self, n_new: int) -> Floats:
        """Return the change in the mean votes, with as much seed noise as it will really have.

        It is measured from all trees that can judge a row, which are not as many as are replaced.
        """
        old_variance, fresh_variance = self._variances
        step, left = n_new * self._fresh_means, n_new
        measured = (fresh_variance * n_new**2 / self.fresh_votes.counts[self._rows]).sum()
        for stratum in self._strata:
            taken = min(left, stratum.n_trees)
            step, left = step - taken * stratum.means, left - taken
            measured += (old_variance * taken**2 / np.maximum(stratum.counts, 1)).sum()
        real = n_new * (old_variance + fresh_variance).sum()
        found = (self._shares * np.square(step / self._unit).sum(axis=1)).sum()
        factor = np.sqrt((max(found - measured, 0) + real) / found) if found else 0.0
        return step * (factor / self._old.n_trees)


def _by_cohort(model: Model) -> Iterator[Model]:
    bags = model.bags
    assert bags is not None
    if not bags.cohorts:
        yield model
    for cohort, trees in zip(bags.cohorts, bags.strata, strict=False):
        own = replace(bags, streams=bags.streams[trees], cohorts=(cohort,))
        yield replace(model, forest=take_trees(model.forest, trees.start, trees.stop), bags=own)


def crossed_rows(examples: Examples, rows: Ints) -> Matrix:
    """Return rows that no tree has seen: each has half of the cells of each of two real ones."""
    random, n_columns, parts = np.random.RandomState(0), examples.schema.n_columns, []
    size = max(min(_CROSSED_ROWS, _CROSSED_CELLS // n_columns) // _CROSSINGS, 30)
    matrix = take_rows(examples.matrix, random.choice(rows, 2 * size * _CROSSINGS))
    for start in range(0, matrix.shape[0], 2 * size):
        a, b = matrix[start : start + size], matrix[start + size : start + 2 * size]
        own = (random.permutation(n_columns) % 2 == 0)[None]
        parts.append(a.multiply(own) + b.multiply(~own) if is_sparse(a) else np.where(own, a, b))
    if is_sparse(matrix):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    return np.vstack(parts)
