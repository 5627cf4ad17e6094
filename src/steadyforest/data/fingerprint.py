"""Recognising a model's training rows, without keeping them."""

import hashlib
import zlib
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.parallel import slices
from steadyforest.data.matrix import Matrix, is_sparse, summed
from steadyforest.kernels.arrays import Floats, Indices, Ints, Words

TARGET_BITS = np.uint64(16)
_SAMPLED = 64
_RARE_TWINS, _FEW_TWINS = 0.02, 2  # a share of the rows, and a number
_BLOCK_CELLS = 1 << 15


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of a table and of its rows. Format 1 has only checksums of a sample."""

    checksums: tuple[int, ...]  # of the target, then of some cells in each of some rows
    digest: int | None = None  # of every cell, in its place
    keys: Words | None = field(default=None, compare=False)  # `row_keys`, in the rows' order
    total: int | None = None  # of the keys, which stands in for them in a model for sharing

    @classmethod
    def of(cls, matrix: Matrix, y: Floats | None = None) -> Self:
        matrix = matrix.tocsr() if is_sparse(matrix) and matrix.format != "csc" else matrix
        hashes = row_hashes(matrix)
        digest = int(hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:15], 16)
        keys = None if y is None else row_keys(hashes, y)
        sampled = _row_checksums(matrix[:: 1 + matrix.shape[0] // _SAMPLED])
        checksums = (0 if y is None else zlib.crc32(y.tobytes()), *sampled)
        return cls(checksums, digest, keys)

    def matches(self, other: "Fingerprint") -> bool:
        return self.same_target(other) and self.same_cells(other)

    def same_target(self, other: "Fingerprint") -> bool:
        return self.checksums[:1] == other.checksums[:1]

    def same_cells(self, other: "Fingerprint") -> bool:
        if None in (self.digest, other.digest):
            return self.checksums[1:] == other.checksums[1:]
        return self.digest == other.digest

    def seen_among(self, hashes: Words, groups: Indices | None) -> NDArray[np.bool_]:
        """Mark the training rows among some rows, unless no more match than new rows would.

        Where there are few possible rows, a new one is as likely to have been seen as a training
        row is to have a twin outside its own group.
        """
        assert self.keys is not None
        known, theirs = self.keys >> TARGET_BITS, hashes >> TARGET_BITS
        if groups is not None:
            known = (
                pd.DataFrame({"key": known, "group": groups}).drop_duplicates()["key"].to_numpy()
            )
        distinct, counts = np.unique(known, return_counts=True)
        by_chance = counts[counts > 1].sum() / len(known)
        spread = np.sqrt(by_chance * (1 - by_chance) * (1 / len(theirs) + 2 / len(known)))
        seen = np.isin(theirs, distinct)
        is_few = seen.sum() <= _FEW_TWINS and not seen.all()
        if is_few or seen.mean() <= by_chance + 3 * spread + 0.1 * by_chance:
            return np.zeros(len(theirs), bool)
        # If new rows have twins too, dropping all of those would leave only the unusual ones.
        return seen if by_chance < _RARE_TWINS else paired(theirs, self.keys >> TARGET_BITS) >= 0

    def holds_sampled_rows(self, matrix: Matrix, n_rows: int) -> bool:
        """Without keys, tell whether much of a table is among the `n_rows` training rows."""
        sampled = set(self.checksums[1:])
        n_found = len(sampled.intersection(_row_checksums(matrix)))
        if n_found < 2 or len(sampled) < 0.95 * (len(self.checksums) - 1):
            return False
        return n_found / len(sampled) * n_rows / matrix.shape[0] > 0.2

    def of_whole_table(self) -> "Fingerprint":
        """Return only what tells the whole table again, and says nothing of any one row."""
        total = self.total if self.keys is None else int(self.keys.sum())
        return Fingerprint(self.checksums[:1], self.digest, None, total)


def row_hashes(matrix: Matrix) -> Words:
    """Hash each row's values. A zero adds nothing, so sparse and dense rows agree."""
    n_rows, n_columns = matrix.shape
    keys = mixed(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)
    if is_sparse(matrix):
        stored = summed(matrix if matrix.format == "csc" else matrix.tocsr())
        words = np.empty(len(stored.data), np.uint64)
        for part in slices(len(words), _BLOCK_CELLS):
            words[part] = cell_words(stored.data[part])
        return mixed(type(stored)((words, stored.indices, stored.indptr), stored.shape) @ keys)
    parts = slices(n_rows, 1 + _BLOCK_CELLS // n_columns)
    return mixed(np.concatenate([cell_words(matrix[part]) @ keys for part in parts]))


def row_keys(hashes: Words, y: Floats) -> Words:
    """Return the rows' hashes, with one of each row's first target in the `TARGET_BITS` lowest."""
    return hashes >> TARGET_BITS << TARGET_BITS | mixed(cell_words(y[0]) ^ hashes) >> (
        64 - TARGET_BITS
    )


def paired(keys: Words, known: Words) -> Ints:
    """Pair the k-th row that has a key with the k-th known one. Twins beyond those are new."""
    order = np.argsort(known, kind="stable")
    places = known[order].searchsorted(keys) + pd.Series(keys).groupby(keys).cumcount().to_numpy()
    found = places < known[order].searchsorted(keys, "right")
    return np.append(order, -1)[np.where(found, places, -1)]


def content_hashes(matrix: Matrix, y: Floats) -> tuple[Words, Words, Ints]:
    """Hash each row and each column by its content alone. Also count each column's non-zeros.

    A column's key is a hash of its cells, each with the unordered cells and target of its row.
    """
    n_rows, n_columns = matrix.shape
    targets = cell_words(y) + np.uint64(1)
    if is_sparse(matrix):
        words = type(matrix)((cell_words(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        keys = mixed(words.T @ mixed(words @ np.ones(n_columns, np.uint64) + targets))
        counts = np.asarray((matrix != 0).sum(axis=0), np.int64).ravel()
        return words @ (keys | np.uint64(1)), keys, counts
    parts = slices(n_rows, 1 + _BLOCK_CELLS // n_columns)
    keys, counts = np.zeros(n_columns, np.uint64), np.zeros(n_columns, np.int64)
    for part in parts:
        block = cell_words(matrix[part])
        keys += np.einsum("i,ij->j", mixed(block.sum(axis=1) + targets[part]), block)
        counts += np.count_nonzero(block, axis=0)
    keys = mixed(keys)
    odd = keys | np.uint64(1)
    hashes = [np.einsum("ij,j->i", cell_words(matrix[part]), odd) for part in parts]
    return np.concatenate(hashes), keys, counts


def cell_words(cells: np.ndarray) -> Words:
    """Return a word for each distinct value, whose low bits vary: products lose the high ones."""
    values = np.add(cells, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
    np.copyto(values, np.inf, where=np.isnan(values))
    words = values.view(np.uint64)
    words ^= words >> np.uint64(32)
    return words


def mixed(words: Words) -> Words:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        words = words * np.uint64(factor)
        words ^= words >> np.uint64(31)
    return words


def _row_checksums(matrix: Matrix) -> list[int]:
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    cells = matrix[:, :: 1 + matrix.shape[1] // _SAMPLED]
    cells = np.array(cells.toarray() if is_sparse(cells) else cells, np.float64, order="C") + 0.0
    cells[np.isnan(cells)] = np.inf
    return list(map(zlib.crc32, cells))
