"""The functions of single columns that oblique trees combine.

Their values are multiples of `VALUE_STEP`, at most `REACH` in size, and a projection's weights are
multiples of `WEIGHT_STEP` with a norm of at most 1. With up to `MOST_TERMS` terms, every sum then
fits in 53 bits. So BLAS, our kernels and ONNX agree to the bit on which side of a cut a row is.
"""

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints, Records
from steadyforest.kernels.layout import NO_LEVEL, Trees

VALUE_STEP, WEIGHT_STEP, REACH, MOST_TERMS = 2.0**-24, 2.0**-20, 8.0, 1024


def basis_values(basis: Records, cells: Floats) -> Floats:
    """Return rows by the basis, from (n_rows, n_columns)."""
    values, is_level = cells[:, basis["column"]], basis["level"] != NO_LEVEL
    values[:, is_level] = values[:, is_level] == basis["level"][is_level]
    np.clip(values, basis["low"], basis["high"], out=values)
    values -= basis["centre"]
    values *= basis["scale"]
    values /= VALUE_STEP
    np.rint(values, out=values)
    values *= VALUE_STEP
    values[np.isnan(values)] = 0
    return values


def with_basis(forest: Trees, cells: Floats) -> Floats:
    """Return (n_rows, n_columns) as the kernels walk them."""
    if not len(forest.basis):
        return cells
    return np.ascontiguousarray(np.hstack([cells, basis_values(forest.basis, cells)]))


def column_shares(forest: Trees) -> tuple[Ints, Ints, Floats]:
    """Return each term's projection, its column, and its share of the squared weights."""
    owners = np.repeat(np.arange(len(forest.first_term) - 1), np.diff(forest.first_term))
    squares = np.square(forest.terms["weight"].astype(np.float64))
    totals = np.bincount(owners, squares)
    return owners, forest.basis["column"][forest.terms["place"]], squares / totals[owners]


def refuse_oblique(forest: Trees, what: str) -> None:
    if len(forest.basis):
        raise ValueError(
            f"{what} need splits on one column each, but an oblique forest splits on mixes of "
            "columns. Fit a steady forest for those. This one has sf.importance, "
            "sf.partial_dependence and sf.to_onnx."
        )
