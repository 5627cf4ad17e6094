"""Passes over a Dask DataFrame that agree on its columns and classes, and sample its rows.

A key is a hash of the row, so neither the order of the rows nor their partitions change it. Copies
of a row would then be sampled all or none, so where there are many, their places are hashed in.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest.data.dataset import Dataset, encode_weights
from steadyforest.data.frames import (
    describe_frame,
    find_text,
    frame_to_floats,
    joint_schema,
    names_of,
)
from steadyforest.data.identifiers import identifiers_in
from steadyforest.data.matrix import texts_in
from steadyforest.data.schema import Schema, infinity_error
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints, Words
from steadyforest.training.canonical import row_hashes
from steadyforest.training.dask.client import computed, shared
from steadyforest.training.settings import Settings

_TARGET, _WEIGHT = "steadyforest target", "steadyforest weight"
HEAD_ROWS = 20_000  # of the first partition, which are searched for identifiers and groups
_EXACT_LEVELS = 1 << 24  # Single precision holds every whole number up to this.
_FEW_COPIES = 0.01  # of the rows


@dataclass(frozen=True)
class Survey:
    """What holds for the whole table. Rows of weight 0 are not counted."""

    schema: Schema
    target: Task
    sizes: Ints  # the rows of each piece
    totals: Floats  # the weight of each class; in regression, of all rows
    counts: Ints  # the rows of each class; in regression, all rows
    values: tuple[float, float, float]  # in regression, the least, the mean and the greatest
    n_missing: int  # cells
    cell: type[np.floating]  # the narrowest type that holds every cell exactly

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    def dataset(self, piece: pd.DataFrame) -> Dataset:
        """Convert the rows of a piece that have a weight."""
        X, y, weights = _columns(piece)
        own, encoded = self.target.encode(y, len(y)) if len(y) else (self.target, np.empty((1, 0)))
        matrix = frame_to_floats(X, self.schema).astype(self.cell, copy=False)
        encoded = self.target.recode(encoded, own)
        return Dataset(
            self.schema,
            matrix,
            self.target,
            encoded,
            weights,
            X.index,
            texts=texts_in(X, self.schema),
        )


class _Found(NamedTuple):
    """What the survey found in one piece."""

    schema: Schema
    labels: Any  # in regression, the least and the greatest value
    totals: Floats
    counts: Ints
    mean: float
    n_missing: int
    is_single: bool
    notices: list[str]


def survey_of(
    X: Any, y: Any, weights: Any, task_type: type[Task], settings: Settings, verbose: bool
) -> tuple[Survey, list[Any]]:
    """Return the survey, and as delayed *pieces* those partitions that have rows."""
    import dask

    added = {_TARGET: _aligned("y", y, X)}
    added |= {} if weights is None else {_WEIGHT: _aligned("sample_weight", weights, X)}
    # As one table: Dask may merge the partitions of a narrow selection and not of a wide one.
    pieces = X.assign(**added).to_delayed()
    head = dask.delayed(_head)(pieces[0], len(added)).compute()
    text = find_text(head) if settings.derived_features else frozenset[int]()
    bare = Schema(head.shape[1], names_of(head), text=text)
    bare = bare.leaving_out(identifiers_in(head, bare, settings.keep_features))
    calls = [
        dask.delayed(_survey)(piece, k, task_type, y.name, bare) for k, piece in enumerate(pieces)
    ]
    results = computed(calls, "Reading partitions", verbose)
    found = [one for one in results if one]
    if not found:
        raise ValueError(f"X has no rows{'' if weights is None else ' with a weight above zero'}.")
    for notice in dict.fromkeys(found[0].notices):
        notify(notice)
    schema = joint_schema([one.schema for one in found])
    labels = pd.Series(np.concatenate([one.labels for one in found]), name=y.name)
    target, encoded = task_type.encode(labels, len(labels))
    totals = np.concatenate([one.totals for one in found])
    slots = encoded[0].astype(np.intp) if target.has_classes else np.zeros(len(found), np.intp)
    shares = [one.totals.sum() / totals.sum() for one in found]
    mean = float(np.sum(np.multiply(shares, [one.mean for one in found])))
    few_levels = all(len(levels) <= _EXACT_LEVELS for levels in schema.levels.values())
    survey = Survey(
        schema,
        target,
        np.array([one.counts.sum() for one in found]),
        np.bincount(slots, totals).astype(np.float64),
        np.bincount(slots, np.concatenate([one.counts for one in found])).astype(np.int64),
        (encoded.min(), mean, encoded.max()),
        sum(one.n_missing for one in found),
        np.float32 if few_levels and all(one.is_single for one in found) else np.float64,
    )
    return survey, [piece for piece, one in zip(pieces, results, strict=True) if one]


def _aligned(name: str, column: Any, X: Any) -> Any:
    if getattr(column, "npartitions", None) != X.npartitions or column.ndim != 1:
        raise ValueError(
            f"{name} must be a Dask Series with the partitions of X, such as table['{name}']."
        )
    return column


def _columns(piece: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series, Floats | None]:
    """Split a piece into the columns, target and weights of the rows that have a weight."""
    import pyarrow

    # Arrow keeps the memory of past partitions, which counts against a worker's limit.
    pyarrow.default_memory_pool().release_unused()
    if _WEIGHT not in piece:
        return piece.iloc[:, :-1], piece[_TARGET], None
    piece = piece[piece[_WEIGHT].ne(0).fillna(True)]
    weights = encode_weights(piece[_WEIGHT], len(piece)) if len(piece) else None
    return piece.iloc[:, :-2], piece[_TARGET], weights


def _head(piece: pd.DataFrame, n_added: int) -> pd.DataFrame:
    return piece.iloc[:HEAD_ROWS, :-n_added]


def _survey(
    piece: pd.DataFrame, number: int, task_type: type[Task], name: Any, bare: Schema
) -> _Found | None:
    X, y, weights = _columns(piece)
    if not len(X):
        return None
    try:
        target, [encoded] = task_type.encode(y.rename(name), len(X))
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", UserWarning)
        schema = describe_frame(X, bare.left_out, bare.text)
    matrix = frame_to_floats(X, schema)
    if (infinite := np.flatnonzero(np.isinf(matrix).any(axis=0))).size:
        raise infinity_error(schema, infinite[0])
    missing = np.isnan(matrix)
    with np.errstate(over="ignore"):
        is_single = ((matrix.astype(np.float32) == matrix) | missing).all()
    slots = target.strata(encoded[None])
    ends = np.array([encoded.min(), encoded.max()])
    return _Found(
        schema,
        target.restore(np.unique(encoded)[None] if target.has_classes else ends[None]),
        np.bincount(slots, weights).astype(np.float64),
        np.bincount(slots),
        float(np.average(encoded, weights=weights)),
        int(np.count_nonzero(missing)) - len(X) * len(bare.left_out | bare.text),
        bool(is_single),
        [str(notice.message) for notice in notices if notice.category is UserWarning],
    )


class Keyed(NamedTuple):
    dataset: Dataset
    keys: Words

    def take(self, rows: Ints) -> "Keyed":
        index = self.dataset.index
        taken = replace(self.dataset.take(rows), index=None if index is None else index[rows])
        return Keyed(taken, self.keys[rows])

    @property
    def has_many_copies(self) -> bool:
        return bool((np.diff(np.sort(self.keys)) == 0).sum() > _FEW_COPIES * len(self.keys))


@dataclass(frozen=True)
class Reader:
    """Turns pieces into rows with keys."""

    survey: Survey
    by_place: bool = False  # whether copies of a row get keys of their own
    schema: Schema | None = None  # with derived columns, once those have been chosen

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
        dataset, sizes = self.survey.dataset(piece), self.survey.sizes
        if dataset.n_rows != sizes[number]:
            raise ValueError(
                "The Dask DataFrame gives other rows each time that it is read. Write it to "
                "Parquet, or persist it, and fit to that."
            )
        keys = row_hashes(dataset)
        if dataset.weights is not None:
            keys += pd.util.hash_array(dataset.weights)
        for own in dataset.texts.values():
            keys += pd.util.hash_array(own)
        if self.by_place:  # by rank, since after a join or a shuffle rows come in any order
            keys[np.argsort(keys)] = np.arange(len(keys)) + sizes[:number].sum()
            keys = pd.util.hash_array(keys + np.uint64(1))
        return Keyed(dataset.under(self.schema) if self.schema else dataset, keys)


def key_at(share: float) -> np.uint64:
    """Return the key that this share of the rows do not exceed."""
    return np.uint64(min(int(share * 2**64), 2**64 - 1))


def whole_table(survey: Survey, pieces: list[Any], verbose: bool) -> Dataset:
    """Return all rows in their order."""
    import dask

    sent = shared(survey)
    calls = [dask.delayed(Survey.dataset)(sent, piece) for piece in pieces]
    return _stacked(computed(calls, "Fetching rows", verbose))


def _sample(piece: pd.DataFrame, number: int, reader: Reader, below: np.uint64) -> Keyed | None:
    rows = reader.read(piece, number)
    return None if rows.has_many_copies else rows.take(np.flatnonzero(rows.keys <= below))


def _joined(parts: list[Keyed]) -> Keyed:
    return Keyed(_stacked([one.dataset for one in parts]), np.hstack([one.keys for one in parts]))


def _stacked(parts: list[Dataset]) -> Dataset:
    first, weights = parts[0], [one.weights for one in parts if one.weights is not None]
    return replace(
        first,
        matrix=np.vstack([one.matrix for one in parts]),
        y=np.hstack([one.y for one in parts]),
        weights=np.hstack(weights) if weights else None,
        index=first.index.append([one.index for one in parts[1:]]),
        texts={j: np.hstack([one.texts[j] for one in parts]) for j in first.texts},
    )
