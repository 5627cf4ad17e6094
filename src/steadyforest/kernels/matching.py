"""Matching rows: hashes of their values, their nearest neighbours, and the groups that pairs make.

Points are (n_columns, n_rows). A distance is the sum over columns of the difference, cut off at a
cap, so that a column in which two rows have nothing in common cannot outweigh the rest.
"""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats, Indices, Ints, Singles, Words, at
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
    """Add to `hashes` a hash of each cell ((n_rows, n_columns)) with its column's key.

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


@kernel
def find_nearest(
    points: Singles, probes: Ints, caps: Singles, sums: Singles, near: Ints, distances: Singles
) -> None:
    """List each probe's nearest other rows, nearest first, and the earlier of two as near.

    `caps` is probes by columns, and `distances` starts at infinity. `sums` is room for a block.
    """
    n_columns, n_rows = points.shape
    last = near.shape[1] - 1
    for start in range(0, n_rows, len(sums)):
        size = min(len(sums), n_rows - start)
        for k in range(len(probes)):
            for i in range(size):
                sums[at(i)] = 0
            for column in range(n_columns):
                own, cap = points[column, probes[k]], caps[k, column]
                for i in range(size):
                    gap = np.abs(points[at(column), at(start + i)] - own)
                    sums[at(i)] += gap if gap < cap else cap
            furthest = distances[k, last]
            for i in range(size):
                if sums[at(i)] < furthest and start + i != probes[k]:
                    place = last
                    while place and distances[k, at(place - 1)] > sums[at(i)]:
                        distances[k, at(place)] = distances[k, at(place - 1)]
                        near[k, at(place)] = near[k, at(place - 1)]
                        place -= 1
                    distances[k, place], near[k, place] = sums[at(i)], start + i
                    furthest = distances[k, last]


@inlined
def _root(parents: Ints, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def join_pairs(ones: Ints, others: Ints, parents: Ints) -> None:
    """Union-find. `parents` starts as each row's number, and ends as its group's first row."""
    for k in range(len(ones)):
        one, other = _root(parents, ones[k]), _root(parents, others[k])
        parents[max(one, other)] = min(one, other)
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]
