"""Choosing what oblique trees may combine. The target plays no part in that."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from steadyforest._limits import check_memory
from steadyforest.data.examples import Examples
from steadyforest.data.matrix import dense_floats, is_sparse
from steadyforest.forest.projections import MOST_TERMS, REACH, basis_values
from steadyforest.kernels.arrays import Floats, Ints, Records, power_of_two
from steadyforest.kernels.trees import BASIS, NO_LEVEL

_SURVEYED_ROWS = 20_000  # Rows come in a random order, so the first are a sample.
_MOST_PIECES, _MOST_PIECES_IN_ALL = 4, 256
_MOST_LEVELS = 32  # of a column. Trees still split on the rarer ones.
_LEVEL_SCALE = 2.0  # A level that holds half of the rows then has an SD of 1.


@dataclass(frozen=True)
class Design:
    """The basis and its values on the training rows. The other fields are places in it."""

    basis: Records
    values: Floats
    numbers: Ints  # standardised columns
    linear: Ints  # those and the levels of categories
    additive: Ints  # the same, but with numbers in pieces, between quantiles

    @classmethod
    def of(cls, examples: Examples, basis: Records | None = None) -> Self | None:
        """Return None if no column varies. Trees that join others must take their `basis`."""
        basis = _chosen_basis(examples) if basis is None or not len(basis) else basis
        if not len(basis):
            return None
        check_memory(24 * examples.n_rows * len(basis), "An oblique forest", "Use a steady forest")
        used, places = np.unique(basis["column"], return_inverse=True)
        narrow = basis.copy()
        narrow["column"] = places
        # A column's first entry is the whole of it, and any others are its pieces.
        is_level, is_first = basis["level"] != NO_LEVEL, np.zeros(len(basis), bool)
        is_first[np.unique(places, return_index=True)[1]] = True
        is_alone = np.bincount(places)[places] == 1
        kinds = is_first & ~is_level, is_first | is_level, ~is_first | is_level | is_alone
        values = basis_values(narrow, dense_floats(examples.matrix[:, used]))
        return cls(basis, np.ascontiguousarray(values), *map(np.flatnonzero, kinds))


def _chosen_basis(examples: Examples) -> Records:
    """Of too many columns and levels, keep those in which most rows stand out from the rest."""
    rows = (
        np.arange(examples.n_rows) if examples.weights is None else np.flatnonzero(examples.weights)
    )
    matrix = examples.take(rows[:_SURVEYED_ROWS]).matrix
    columns = np.arange(matrix.shape[1])
    if is_sparse(matrix):
        columns = np.sort(np.argsort(-np.diff(matrix.indptr), kind="stable")[:MOST_TERMS])
    found: list[tuple[int, tuple, Floats | None]] = []
    for column in columns:
        cells = dense_floats(matrix[:, [column]])[:, 0]
        known = cells[~np.isnan(cells)]
        distinct, counts = np.unique(known, return_counts=True)
        if column in examples.schema.levels and column not in examples.schema.ordered:
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            for level, count in zip(distinct[common], counts[common], strict=True):
                entry = (column, int(level), 0.0, 1.0, count / len(cells), _LEVEL_SCALE)
                found += [(min(count, len(cells) - count), entry, None)] * bool(
                    1 < count < len(cells)
                )
        elif len(distinct) > 1 and (whole := _standardised(column, known, -np.inf, np.inf)):
            edges = np.quantile(known, np.linspace(0, 1, _MOST_PIECES + 1), method="inverted_cdf")
            found.append((len(known) - counts.max(), whole, edges))
    kept = sorted(sorted(range(len(found)), key=lambda k: -found[k][0])[:MOST_TERMS])
    entries, spare = [found[k][1] for k in kept], _MOST_PIECES_IN_ALL
    for _, whole, quantiles in (found[k] for k in kept):
        if quantiles is not None and 2 < len(edges := np.unique(quantiles)) <= spare:
            cells = dense_floats(matrix[:, [whole[0]]])[:, 0]
            ranges = pairwise(edges)
            pieces = [_standardised(whole[0], cells[~np.isnan(cells)], *ends) for ends in ranges]
            entries += filter(None, pieces)
            spare -= len(pieces) - 1
    return np.array(entries, BASIS)


def _standardised(column: int, known: Floats, low: float, high: float) -> tuple | None:
    """Describe values clipped to a range, and to `REACH` SDs. None if no float can scale them."""
    unit = power_of_two(np.abs(known).max())
    clipped = np.clip(known, low, high) / unit
    with np.errstate(all="ignore"):
        centre, spread = clipped.mean() * unit, clipped.std() * unit
        ends = max(low, centre - REACH * spread), min(high, centre + REACH * spread)
        entry = (*ends, centre, 1 / spread)
    return (column, NO_LEVEL, *entry) if np.isfinite([*entry, ends[1] - ends[0]]).all() else None
