"""A survival forest's curves: the Aalen-Johansen estimate from the rows that share its leaves.

A new row gives each training row a weight: its share of their common leaves, averaged over the
trees. Events and risk sets are summed with those weights, and then shrunk toward those of all rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.leaf_samples import LeafSamples
from steadyforest.tasks.event_times import FollowUp, ratio

SURVIVAL, HAZARD = 0, -1  # Any other curve is the cumulative incidence of the cause of that number.
_MOST_TIMES = 400
_ROWS_OF_ALL, _ROWS_OF_SHAPE = 0.5, 3.0  # the weight of each prior, in rows of a smallest leaf


@dataclass(frozen=True, eq=False)
class Hazards:
    """What curves are made from, besides the rows in each leaf."""

    times: Floats  # at which a curve can step: those of the events, thinned to 400
    # (3, n_rows), in the order of `LeafSamples`: the first and the last step at which a row is at
    # risk, and the cause that ends it.
    spans: Ints
    shares: Floats  # (1 + n_causes, n_times) of all rows: those at risk, and each cause's events
    leaf_size: int
    lines: Floats  # (n_causes, 2): a relative risk r is calibrated as lines[0] * r ** lines[1]
    end: float  # of the follow-up that supports a curve

    @classmethod
    def of(cls, rows: FollowUp, leaf_size: int, lines: Floats) -> "Hazards":
        had = (rows.cause > 0) & (rows.weights > 0)
        times = np.unique(rows.exit[had])
        if len(times) > _MOST_TIMES:
            # Evenly by events, and evenly by time, so that the thin tail keeps its steps.
            even = np.linspace(0, 1, _MOST_TIMES // 2)
            by_time = times.searchsorted(times[0] + even * np.ptp(times)).clip(0, len(times) - 1)
            times = np.union1d(np.quantile(rows.exit[had], even, method="higher"), times[by_time])
        first = times.searchsorted(rows.entry, "right")
        last = np.where(
            had, times.searchsorted(rows.exit), times.searchsorted(rows.exit, "right") - 1
        )
        spans = np.array([first, np.maximum(last, first - 1), rows.cause * had], np.int64)
        marks = _marks(spans, len(lines), len(times))
        shares = _unmarked((rows.weights / rows.weights.sum() @ marks)[None], len(times))[0]
        return cls(times, spans, shares, leaf_size, lines, rows.end)

    def curves_by(self, samples: LeafSamples, curve: int, times: Floats) -> Any:
        """Return the function from (n_rows, n_trees) leaves to (n_rows, n_times) of a curve."""
        marks = _marks(self.spans, len(self.lines), len(self.times))
        steps = self.times.searchsorted(times, "right")

        def curves(leaves: Ints) -> Floats:
            hazards = self._hazards(_unmarked(pooled(samples, leaves, marks), len(self.times)))
            total = hazards.sum(axis=1)
            survival = np.pad(np.maximum(1 - total, 0), ((0, 0), (1, 0)), constant_values=1)
            survival = survival.cumprod(axis=1)
            if curve == SURVIVAL:
                found = survival
            else:
                rises = total if curve == HAZARD else hazards[:, curve - 1] * survival[:, :-1]
                found = np.pad(rises, ((0, 0), (1, 0))).cumsum(axis=1)
            return np.where((leaves >= 0).any(axis=1, keepdims=True), found[:, steps], np.nan)

        return curves

    def _hazards(self, local: Floats) -> Floats:
        """Turn (n_rows, 1 + n_causes, n_times) shares into each cause's calibrated hazard."""
        local = local + prior_share(self.leaf_size) * self.shares
        at_risk, events = local[:, :1], local[:, 1:]
        usual = ratio(self.shares[1:], self.shares[0])
        relative = ratio(events.sum(axis=2), (at_risk * usual).sum(axis=2))[:, :, None]
        # Where few neighbours are at risk, a hazard is the usual one times the relative risk.
        prior = _ROWS_OF_SHAPE / self.leaf_size
        shape = (ratio(events, relative) + prior * usual) / (at_risk + prior)
        hazards = shape * self.lines[:, :1] * relative ** self.lines[:, 1:]
        return hazards / np.maximum(hazards.sum(axis=1, keepdims=True), 1)


def prior_share(leaf_size: int) -> float:
    """Return the weight of all rows beside that of a row's neighbours, which is 1."""
    return _ROWS_OF_ALL / leaf_size


def _marks(spans: Ints, n_causes: int, n_times: int) -> Any:
    """Return sparse rows that mark where each row joins and leaves the risk set, and its event."""
    from scipy.sparse import csr_array

    first, last, cause = spans
    columns = np.column_stack([first, last + 1, cause * (n_times + 1) + np.maximum(last, 0)])
    values = np.column_stack([np.ones(len(first)), -np.ones(len(first)), cause > 0])
    shape = len(first), (1 + n_causes) * (n_times + 1)
    return csr_array((values.ravel(), columns.ravel(), np.arange(0, values.size + 1, 3)), shape)


def _unmarked(sums: Floats, n_times: int) -> Floats:
    """Turn sums of marks into (n_rows, 1 + n_causes, n_times) shares at risk, and of events."""
    shares = sums.reshape(len(sums), -1, n_times + 1)[:, :, :-1]
    shares[:, 0] = np.maximum(shares[:, 0].cumsum(axis=1), shares[:, 1:].sum(axis=1))
    return shares


def leaf_members(samples: LeafSamples, leaves: Ints) -> Any:
    """Return sparse (n_leaves, n_training_rows): the weight of each row in each of these leaves."""
    from scipy.sparse import csr_array

    starts, stops = (samples.first[leaves + k].astype(np.int64) for k in (0, 1))
    ends = np.append(0, (stops - starts).cumsum())
    places = samples.places[np.arange(ends[-1]) + np.repeat(starts - ends[:-1], stops - starts)]
    return csr_array((samples.weights[places], places, ends), (len(leaves), len(samples.y)))


def pooled(samples: LeafSamples, leaves: Ints, values: Any) -> Floats:
    """Average sparse (n_training_rows, n) `values` in each row's leaves, and then over those."""
    from scipy.sparse import csr_array

    voting = leaves >= 0
    distinct, places = np.unique(leaves[voting], return_inverse=True)
    members, counts = leaf_members(samples, distinct), voting.sum(axis=1)
    shares = 1 / (members.sum(axis=1)[places] * np.repeat(counts, counts))
    mean = csr_array((shares, places, np.append(0, counts.cumsum())), (len(leaves), len(distinct)))
    return (mean @ (members @ values)).toarray()
