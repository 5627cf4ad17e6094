"""Pruning a drafted tree, by cost complexity or by C4.5's estimate of errors."""

import math

from steadyforest.kernels.arrays import Records
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.workspace import Limits


@inlined
def _pessimistic_errors(weight: float, errors: float, limits: Limits) -> float:
    """Return the upper confidence limit on the errors of a leaf (Quinlan, 1993)."""
    z, seen = limits.confidence_z, max(errors, 1.0)
    rate = (seen + 0.5) / weight
    limit = max(weight, seen)
    if rate < 1:
        margin = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        limit = weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)
    if errors >= 1:
        return limit
    if_none = weight * (1 - math.exp(math.log(limits.confidence) / weight))
    return if_none + errors * (limit - if_none)


@subroutine
def prune(drafts: Records, limits: Limits) -> None:
    """Turn into leaves the nodes whose subtrees do not pay. This overwrites `errors`."""
    if limits.confidence:
        for index in range(len(drafts) - 1, -1, -1):
            draft = drafts[index]
            draft.errors = _pessimistic_errors(draft.weight, draft.errors, limits)
            if draft.child:
                below = drafts[draft.child].errors + drafts[draft.child + 1].errors
                if draft.errors <= below + 0.1:
                    draft.child = 0
                else:
                    draft.errors = below
    if limits.split_cost_share:
        # The allowance lets an alpha read from stored gains, in single precision, prune its split.
        cost = limits.split_cost_share * drafts[0].weight * (1 + 1e-6)
        for index in range(len(drafts) - 1, -1, -1):
            draft = drafts[index]
            profit = 0.0
            if draft.child:
                below = drafts[draft.child].errors + drafts[draft.child + 1].errors
                profit = max(draft.gain - cost + below, 0.0)
            draft.errors = profit
            if profit == 0:
                draft.child = 0
