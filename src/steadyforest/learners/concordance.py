"""Harrell's concordance index."""

import numpy as np

from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.pairs import count_concordant


def concordance(y: Floats, risks: Floats, weights: Floats | None = None) -> float:
    """Return the share of comparable pairs in which the row of higher risk fails first.

    `y` is encoded as by `Survival`. Two rows are comparable if one had its event while the
    other was still at risk, and not at the same time. A pair weighs the product of its rows'
    weights, and counts half if their risks tie. With no comparable pair the result is NaN.
    """
    codes = y.astype(np.int64)
    order = np.argsort(-(codes ^ 1), kind="stable")
    distinct, ranks = np.unique(risks, return_inverse=True)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, np.float64)
    concordant, comparable = count_concordant(
        codes[order], ranks[order], weights[order], np.zeros(len(distinct) + 1)
    )
    return concordant / comparable if comparable else np.nan
