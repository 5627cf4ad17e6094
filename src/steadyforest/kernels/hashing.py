"""A hash of each row's values, by which rows get an order that is not the file's."""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats, Indices, Ints, Words
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.simd import as_bits


@inlined
def _hash_cell(value: float, key: Any) -> Any:
    """-0.0 counts as 0.0, and all NaNs are alike."""
    word = np.uint64(as_bits(value + 0.0) if value == value else -1) ^ key
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(32))


@kernel
def add_hashes(cells: Floats, keys: Words, hashes: Words) -> None:
    """Add to `hashes` a hash of each cell (rows by columns) with its column's key.

    Adding makes the order of columns irrelevant.
    """
    for row in range(len(hashes)):
        total = hashes[row]
        for column in range(len(keys)):
            total += _hash_cell(cells[row, column], keys[column])
        hashes[row] = total


@kernel
def add_stored_hashes(
    values: Floats, starts: Ints, rows: Indices, keys: Words, hashes: Words
) -> None:
    """Do as `add_hashes` does, for a CSC matrix that stores no cell twice."""
    all_zero = np.uint64(0)
    for column in range(len(keys)):
        zero = _hash_cell(0.0, keys[column])
        all_zero += zero
        for k in range(starts[column], starts[column + 1]):
            hashes[rows[k]] += _hash_cell(values[k], keys[column]) - zero
    for row in range(len(hashes)):
        hashes[row] += all_zero
