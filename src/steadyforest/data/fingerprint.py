"""Recognising a model's training rows, without keeping them."""

import hashlib
import zlib
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from steadyforest._parallel import slices
from steadyforest.data.matrix import Matrix, is_sparse, summed
from steadyforest.kernels.arrays import Floats, Words

TARGET_BITS = np.uint64(16)
_SAMPLED = 64
_MOST_HASHES = 1 << 15
_BLOCK_CELLS = 1 << 15


@dataclass(frozen=True)
class Fingerprint:
    """Format 1 files have only the checksums, which miss most cells of a large table."""

    checksums: tuple[int, ...]  # of the target, then of some cells in each of some rows
    digest: int | None = None  # of every cell, in its place
    # The least of the rows' hashes, ascending and with repeats. They are a random sample of the
    # rows, and the same rule picks the matching sample out of any other table.
    hashes: Words | None = field(default=None, compare=False)
    keys: Words | None = field(default=None, compare=False)  # `row_keys`, in the rows' order

    @classmethod
    def of(cls, matrix: Matrix, y: Floats | None = None) -> Self:
        hashes = row_hashes(matrix)
        digest = int(hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:15], 16)
        keys = None if y is None else row_keys(hashes, y)
        if len(hashes) > _MOST_HASHES:
            hashes = np.partition(hashes, _MOST_HASHES)[:_MOST_HASHES]
        sampled = _row_checksums(matrix[:: 1 + matrix.shape[0] // _SAMPLED])
        checksums = (0 if y is None else zlib.crc32(y.tobytes()), *sampled)
        return cls(checksums, digest, np.sort(hashes), keys)

    def matches(self, other: "Fingerprint") -> bool:
        return self.same_target(other) and self.same_cells(other)

    def same_target(self, other: "Fingerprint") -> bool:
        return self.checksums[:1] == other.checksums[:1]

    def same_cells(self, other: "Fingerprint") -> bool:
        digests = {self.digest, other.digest} - {None}
        return self.checksums[1:] == other.checksums[1:] and len(digests) < 2

    def share_in(self, matrix: Matrix, n_rows: int) -> float:
        """Return the share of a table's rows that are among these `n_rows`.

        It is 0 unless that is more than new rows would show: where there are few possible rows,
        a new one is as likely to have been seen as a training row is to have a twin.
        """
        if self.hashes is None:
            return self._share_by_checksums(matrix, n_rows)
        theirs = row_hashes(matrix)
        theirs = theirs if len(self.hashes) == n_rows else theirs[theirs <= self.hashes[-1]]
        if not len(theirs):
            return 0.0
        counts = np.unique(self.hashes, return_counts=True)[1]
        by_chance = (counts[counts > 1].sum() + 1) / (len(self.hashes) + 1)
        spread = np.sqrt(by_chance * (1 - by_chance) * (1 / len(theirs) + 2 / len(self.hashes)))
        share = np.isin(theirs, self.hashes).mean()
        return float(share) if share > by_chance + 3 * spread + 0.01 else 0.0

    def _share_by_checksums(self, matrix: Matrix, n_rows: int) -> float:
        sampled = set(self.checksums[1:])
        n_found = len(sampled.intersection(_row_checksums(matrix)))
        if n_found < 2 or len(sampled) < 0.95 * (len(self.checksums) - 1):
            return 0.0
        share = min(1, n_found / len(sampled) * n_rows / matrix.shape[0])
        return float(share) if share > 0.2 else 0.0


def row_hashes(matrix: Matrix) -> Words:
    """Hash each row's values. A zero adds nothing, so sparse and dense rows agree."""
    n_rows, n_columns = matrix.shape
    keys = _mixed(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)
    if is_sparse(matrix):
        stored = summed(matrix if matrix.format == "csc" else matrix.tocsr())
        words = np.empty(len(stored.data), np.uint64)
        for part in slices(len(words), _BLOCK_CELLS):
            words[part] = _words(stored.data[part])
        return _mixed(type(stored)((words, stored.indices, stored.indptr), stored.shape) @ keys)
    parts = slices(n_rows, 1 + _BLOCK_CELLS // n_columns)
    return _mixed(np.concatenate([_words(matrix[part]) @ keys for part in parts]))


def row_keys(hashes: Words, y: Floats) -> Words:
    """Return the rows' hashes, with one of each row's first target in the `TARGET_BITS` lowest."""
    return hashes >> TARGET_BITS << TARGET_BITS | _mixed(_words(y[0]) ^ hashes) >> (
        64 - TARGET_BITS
    )


def _words(cells: np.ndarray) -> Words:
    """Return a word for each distinct value, whose low bits vary: products lose the high ones."""
    values = np.add(cells, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
    np.copyto(values, np.inf, where=np.isnan(values))
    words = values.view(np.uint64)
    words ^= words >> np.uint64(32)
    return words


def _mixed(words: Words) -> Words:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        words = words * np.uint64(factor)
        words ^= words >> np.uint64(31)
    return words


def _row_checksums(matrix: Matrix) -> list[int]:
    cells = matrix[:, :: 1 + matrix.shape[1] // _SAMPLED]
    cells = np.array(cells.toarray() if is_sparse(cells) else cells, np.float64, order="C") + 0.0
    cells[np.isnan(cells)] = np.inf
    return list(map(zlib.crc32, cells))
