"""Prediction intervals around a regressor's outputs, by normalised conformal prediction.

A small second forest predicts how large each row's error is likely to be: its *scale*. An error
over its scale is a *conformity score*, and an interval reaches from a low quantile of the
out-of-bag scores to a high one (Papadopoulos et al., 2008). The quantiles are taken apart in
*strata* of like rows (Vovk et al., 2005), so that quiet and noisy rows are both covered.

Errors of counts and amounts are logarithms of ratios. Where zeros are common the strata go by the
expected total, and there is no second forest.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import number
from steadyforest.kernels.arrays import Floats, Ints, Singles

ZERO_SCORE = -1e30  # of a target of 0, whose logarithm is not finite


class Expected(NamedTuple):
    """What a model says of some rows before their targets are known."""

    totals: Floats  # the prediction times the exposure
    exposure: Floats
    scales: Floats


@dataclass(frozen=True, eq=False)
class NestedIntervals:
    """Nested intervals, from the narrowest up, in units of a row's scale."""

    borders: Floats  # (n_strata − 1,)
    ends: Singles  # (n_steps, n_strata, 2) conformity scores
    coverages: Floats  # (n_steps,) the share of new rows that each is expected to hold
    bounds: Floats  # (2,) of the target, for one unit of exposure

    def step_for(self, coverage: float) -> int:
        if coverage > self.coverages[-1]:
            raise ValueError(
                f"There were too few rows to calibrate a coverage of {coverage:g}. Ask for at most "
                f"{np.floor(self.coverages[-1] * 1000) / 1000:g}, or fit on more rows."
            )
        return int(np.argmax(self.coverages >= coverage))


@dataclass(frozen=True, eq=False)
class Intervals:
    scale_model: Any  # if any, predicts the root of the scale from `columns` and the total
    columns: Ints
    unit: float  # of the scale
    in_logs: bool
    are_counts: bool
    usual: NestedIntervals | None = None  # None only while it is being fitted
    # If neighbours in time share their errors: those for rows after the last training time.
    later: NestedIntervals | None = None
    time_column: int = 0
    last_time: float = np.inf

    def expected(self, matrix: Any, outputs: Floats, exposure: Floats | None) -> Expected:
        exposure = np.ones(len(outputs)) if exposure is None else exposure
        totals, roots = outputs[:, 0] * exposure, np.ones((len(outputs), 1))
        if self.scale_model:
            roots = self.scale_model.outputs(self.cells(matrix, totals))
        return Expected(totals, exposure, self.unit * np.square(roots[:, 0]))

    def cells(self, matrix: Any, totals: Floats) -> Floats:
        """Return the table from which scales are predicted."""
        return np.column_stack([_dense(matrix[:, self.columns]), totals])

    def keys(self, rows: Expected) -> Floats:
        """Return what the rows are put into strata by."""
        return rows.scales if self.scale_model else rows.totals

    def ends(self, rows: Expected, nested: NestedIntervals, step: int | Ints) -> Floats:
        """Return (n_rows, 2): one of the nested intervals, in the target's units."""
        reach = (
            nested.ends[step, nested.borders.searchsorted(self.keys(rows))] * rows.scales[:, None]
        )
        totals = rows.totals[:, None]
        with np.errstate(over="ignore"):
            ends = totals * np.exp(reach.clip(max=50)) if self.in_logs else totals + reach
        exposure = np.maximum(rows.exposure, 1e-300)
        ends = ends.clip(nested.bounds[0] * exposure[:, None], nested.bounds[1] * exposure[:, None])
        ends = np.rint(ends) if self.are_counts else ends
        return np.column_stack([np.fmin(ends[:, 0], rows.totals), np.fmax(ends[:, 1], rows.totals)])

    def around(
        self, matrix: Any, outputs: Floats, coverage: float, exposure: Floats | None
    ) -> Floats:
        """Return (n_rows, 2) intervals for the rows' totals."""
        assert self.usual is not None
        rows = self.expected(matrix, outputs, exposure)
        ends = self.ends(rows, self.usual, self.usual.step_for(coverage))
        if self.later is not None:
            is_later = _dense(matrix[:, [self.time_column]])[:, 0] > self.last_time
            if is_later.any():
                wide = self.ends(rows, self.later, self.later.step_for(coverage))
                ends[is_later, 0] = np.minimum(ends, wide)[is_later, 0]
                ends[is_later, 1] = np.maximum(ends, wide)[is_later, 1]
        return ends


def checked_coverage(coverage: float) -> float:
    if not 0 < number("coverage", coverage, 0, 1) < 1:
        raise ValueError(f"coverage must be above 0 and below 1, not {coverage!r}.")
    return float(coverage)


def _dense(columns: Any) -> Floats:
    return np.asarray(columns.toarray() if hasattr(columns, "toarray") else columns, np.float64)
