"""A hash of each row's values, by which rows get an order that is not the file's."""

import numpy as np

from steadyforest.kernels.arrays import Floats, Words
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.simd import as_bits


@kernel
def add_hashes(cells: Floats, keys: Words, hashes: Words) -> None:
    """Add to `hashes` a hash of each cell (rows by columns) with its column's key.

    Adding makes the order of columns irrelevant. -0.0 counts as 0.0, and all NaNs are alike.
    """
    for row in range(len(hashes)):
        total = hashes[row]
        for column in range(len(keys)):
            value = cells[row, column] + 0.0
            word = np.uint64(as_bits(value) if value == value else -1) ^ keys[column]
            word = (word ^ (word >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            word = (word ^ (word >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            total += word ^ (word >> np.uint64(32))
        hashes[row] = total
