"""The part of a table that is searched for groups, in an order that only its content decides."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from steadyforest.data.fingerprint import cell_words, content_hashes, mixed, row_hashes
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.kernels.arrays import Floats, Ints, Singles, Words
from steadyforest.kernels.matching import find_nearest, join_pairs

FEWEST_GROUPS = 12
_MOST_COLUMNS = 48
_FEWEST_PROBES, _MOST_PROBES, _ROWS_A_PROBE = 48, 192, 16
_MOST_NEIGHBOURS = 64
_BLOCK_ROWS = 1024
_FEW_VALUES = 16  # Searching among so few is quicker than sorting the rows.


@dataclass(frozen=True)
class Sketch:
    """All rows of up to 48 columns, sorted by content. Arrays are (n_columns, n_rows)."""

    rows: Ints  # the table's number of each row
    columns: Ints
    hashes: Words  # of all of each row's cells, without its target
    cells: Floats  # with infinity for what is missing
    codes: Ints  # each cell's rank among the distinct values of its column
    shares: Floats  # the share of the rows that have the cell's value
    y: Floats  # the first output
    strata: Ints  # each row's class, or 0
    probes: Ints  # a sample of the rows, in which a rare class counts as much as a common one

    @classmethod
    def of(cls, matrix: Matrix, y: Floats, has_classes: bool) -> Self:
        hashes, keys, n_filled = content_hashes(matrix, y)
        rows = np.argsort(mixed(hashes + mixed(cell_words(y))))
        columns = np.lexsort((keys, -n_filled))[:_MOST_COLUMNS]
        cells = matrix[:, columns].toarray() if is_sparse(matrix) else matrix[:, columns]
        cells = np.asarray(cells.T, np.float64).take(rows, axis=1)
        cells[np.isnan(cells)] = np.inf
        strata = y[rows].astype(np.int64) if has_classes else np.zeros(len(y), np.int64)
        hashes = row_hashes(matrix)[rows]  # By content, columns that mirror each other are alike.
        return cls(rows, columns, hashes, cells, *ranked(cells), y[rows], strata, _probes(strata))

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def largest_group(self) -> int:
        """The most rows that one subject is taken to have."""
        return min(self.n_rows // FEWEST_GROUPS, _MOST_NEIGHBOURS)

    def share_of(self, marked: np.ndarray) -> float:
        """Return the share of rows that are marked or, if that is more, its mean over classes."""
        sizes = np.bincount(self.strata)
        by_class = np.bincount(self.strata, marked)[sizes > 0] / sizes[sizes > 0]
        return float(max(marked.mean(), by_class.mean()))


def ranked(cells: Floats) -> tuple[Any, Any]:
    """Return the rank of each cell's value in its line, and the share of the line that has it."""
    codes, shares = np.empty(cells.shape, np.int32), np.empty(cells.shape, np.float32)
    for line, values in enumerate(cells):
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= _FEW_VALUES:
            codes[line] = distinct.searchsorted(values)
        else:
            codes[line, values.argsort()] = np.arange(len(counts)).repeat(counts)
        (counts / len(values)).astype(np.float32).take(codes[line], out=shares[line], mode="clip")
    return codes, shares


def nearest(points: Singles, probes: Ints, caps: np.ndarray, n_near: int) -> tuple[Ints, Singles]:
    """Return probes by `n_near`: the nearest other rows, and their distances."""
    near = np.zeros((len(probes), n_near), np.int64)
    distances = np.full(near.shape, np.inf, np.float32)
    caps = np.broadcast_to(caps, (len(probes), len(points))).astype(np.float32, order="C")
    sums = np.empty(_BLOCK_ROWS, np.float32)
    find_nearest(np.ascontiguousarray(points), probes, caps, sums, near, distances)
    return near, distances


def numbered(labels: np.ndarray) -> Ints:
    """Number the distinct labels in the order in which they first appear."""
    return pd.factorize(labels)[0].astype(np.int64)


def joined(ones: list[Ints], others: list[Ints], n_rows: int) -> Ints:
    """Return the groups that these pairs of rows connect."""
    parents = np.arange(n_rows)
    join_pairs(np.concatenate(ones), np.concatenate(others), parents)
    return numbered(parents)


def only(groups: Ints, kept: np.ndarray) -> Ints:
    """Return the groups with each row that is not marked on its own."""
    return numbered(np.where(kept, groups, -1 - np.arange(len(groups))))


def unevenness(sizes: Ints) -> float:
    """Return 1 if all rows' groups have the same size, and more as the sizes differ."""
    return float(sizes.mean() * (1 / sizes).mean())


def _probes(strata: Ints) -> Ints:
    n_probes = min(max(len(strata) // _ROWS_A_PROBE, _FEWEST_PROBES), _MOST_PROBES)
    sizes, by_class = np.bincount(strata), np.argsort(strata, kind="stable")
    turns = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Copies share a hash, and so are neighbours. Strides pass over them.
    strides = np.repeat(np.maximum(sizes // n_probes, 1), sizes)
    on_stride = turns % strides == 0
    turns = (turns // strides)[on_stride]
    return by_class[on_stride][np.argsort(turns, kind="stable")[:n_probes]]
