"""Giving each row a random key, by which rows are sampled and put in order.

A key is a hash of the row, so neither the order of the rows nor their partitions change it. Copies
of a row would then be sampled all or none, so where there are many, their places are hashed in.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest.data.examples import Examples
from steadyforest.growing.canonical import row_hashes
from steadyforest.kernels.arrays import Ints, Words
from steadyforest.partitions.survey import Survey
from steadyforest.partitions.tasks import computed, shared

_FEW_COPIES = 0.01  # of the rows


class Keyed(NamedTuple):
    examples: Examples
    keys: Words

    def take(self, rows: Ints) -> "Keyed":
        index = self.examples.index
        taken = replace(self.examples.take(rows), index=None if index is None else index[rows])
        return Keyed(taken, self.keys[rows])

    @property
    def has_many_copies(self) -> bool:
        return bool((np.diff(np.sort(self.keys)) == 0).sum() > _FEW_COPIES * len(self.keys))


@dataclass(frozen=True)
class Reader:
    """Turns pieces into rows with keys."""

    survey: Survey
    by_place: bool = False  # whether copies of a row get keys of their own

    @classmethod
    def sampling(
        cls, survey: Survey, pieces: list[Any], share: float, verbose: bool
    ) -> tuple[Self, Keyed]:
        """Return the reader that suits the table, and a share of the rows in the keys' order."""
        import dask

        for reader in (cls(survey), cls(survey, by_place=True)):
            sent, below = shared(reader), key_at(share)
            calls = [dask.delayed(_sample)(one, k, sent, below) for k, one in enumerate(pieces)]
            parts = computed(calls, "Sampling rows", verbose)
            if all(parts) and not (sample := _joined(parts)).has_many_copies:
                break
        return reader, sample.take(np.argsort(sample.keys, kind="stable"))

    def read(self, piece: pd.DataFrame, number: int) -> Keyed:
        examples, sizes = self.survey.examples(piece), self.survey.sizes
        if examples.n_rows != sizes[number]:
            raise ValueError(
                "The Dask DataFrame gives other rows each time that it is read. Write it to "
                "Parquet, or persist it, and fit to that."
            )
        keys = row_hashes(examples)
        if examples.weights is not None:
            keys += pd.util.hash_array(examples.weights)
        if self.by_place:  # by rank, since after a join or a shuffle rows come in any order
            keys[np.argsort(keys)] = np.arange(len(keys)) + sizes[:number].sum()
            keys = pd.util.hash_array(keys + np.uint64(1))
        return Keyed(examples, keys)


def key_at(share: float) -> np.uint64:
    """Return the key that this share of the rows do not exceed."""
    return np.uint64(min(int(share * 2**64), 2**64 - 1))


def whole_table(survey: Survey, pieces: list[Any], verbose: bool) -> Examples:
    """Return all rows in their order."""
    import dask

    sent = shared(survey)
    calls = [dask.delayed(Survey.examples)(sent, piece) for piece in pieces]
    return _stacked(computed(calls, "Fetching rows", verbose))


def _sample(piece: pd.DataFrame, number: int, reader: Reader, below: np.uint64) -> Keyed | None:
    rows = reader.read(piece, number)
    return None if rows.has_many_copies else rows.take(np.flatnonzero(rows.keys <= below))


def _joined(parts: list[Keyed]) -> Keyed:
    return Keyed(_stacked([one.examples for one in parts]), np.hstack([one.keys for one in parts]))


def _stacked(parts: list[Examples]) -> Examples:
    first, weights = parts[0], [one.weights for one in parts if one.weights is not None]
    return replace(
        first,
        matrix=np.vstack([one.matrix for one in parts]),
        y=np.hstack([one.y for one in parts]),
        weights=np.hstack(weights) if weights else None,
        index=first.index.append([one.index for one in parts[1:]]),
    )
