"""A first pass over a Dask DataFrame, which agrees on its columns and classes and counts them."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._checks import notify
from steadyforest.data.examples import Examples
from steadyforest.data.frames import describe_frame, frame_to_floats, joint_schema, names_of
from steadyforest.data.identifiers import identifiers_in
from steadyforest.data.matrix import infinity_error
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.data.weights import encode_weights
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.partitions.tasks import computed

_TARGET, _WEIGHT = "steadyforest target", "steadyforest weight"
HEAD_ROWS = 20_000  # of the first partition, which are searched for identifiers and groups
_EXACT_LEVELS = 1 << 24  # Single precision holds every whole number up to this.


@dataclass(frozen=True)
class Survey:
    """What holds for the whole table. Rows of weight 0 are not counted."""

    schema: Schema
    target: Target
    sizes: Ints  # the rows of each piece
    totals: Floats  # the weight of each class; in regression, of all rows
    counts: Ints  # likewise, the rows
    values: tuple[float, float, float]  # in regression, the least, the mean and the greatest
    n_missing: int  # cells
    cell: type[np.floating]  # the narrowest type that holds every cell exactly

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    def examples(self, piece: pd.DataFrame) -> Examples:
        """Convert the rows of a piece that have a weight."""
        X, y, weights = _columns(piece)
        y = pd.Index(self.target.classes[0]).get_indexer(y) if self.target.classes else y
        matrix = frame_to_floats(X, self.schema).astype(self.cell, copy=False)
        encoded = np.asarray(y, np.float64)[None]
        return Examples(self.schema, matrix, self.target, encoded, weights, X.index)


class _Found(NamedTuple):
    """In one piece."""

    schema: Schema
    labels: Any  # in regression, the least and the greatest value
    totals: Floats
    counts: Ints
    mean: float
    n_missing: int
    is_single: bool
    notices: list[str]


def survey_of(
    X: Any, y: Any, weights: Any, kind: type[Target], keep: Any, verbose: bool
) -> tuple[Survey, list[Any]]:
    """Return the survey, and as delayed *pieces* those partitions that have rows."""
    import dask

    added = {_TARGET: _aligned("y", y, X)}
    added |= {} if weights is None else {_WEIGHT: _aligned("sample_weight", weights, X)}
    # As one table: Dask may merge the partitions of a narrow selection and not of a wide one.
    pieces = X.assign(**added).to_delayed()
    head = dask.delayed(_head)(pieces[0], len(added)).compute()
    left_out = identifiers_in(head, Schema(head.shape[1], names_of(head)), keep)
    calls = [
        dask.delayed(_survey)(piece, k, kind, y.name, left_out) for k, piece in enumerate(pieces)
    ]
    results = computed(calls, "Reading partitions", verbose)
    found = [one for one in results if one]
    if not found:
        raise ValueError(f"X has no rows{'' if weights is None else ' with a weight above zero'}.")
    for notice in dict.fromkeys(found[0].notices):
        notify(notice)
    schema = joint_schema([one.schema for one in found])
    labels = pd.Series(np.concatenate([one.labels for one in found]), name=y.name)
    target, encoded = kind.encode(labels, len(labels))
    totals = np.concatenate([one.totals for one in found])
    slots = encoded[0].astype(np.intp) if target.classes else np.zeros(len(found), np.intp)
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
    piece: pd.DataFrame, number: int, kind: type[Target], name: Any, left_out: frozenset[int]
) -> _Found | None:
    X, y, weights = _columns(piece)
    if not len(X):
        return None
    try:
        target, [encoded] = kind.encode(y.rename(name), len(X))
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", UserWarning)
        schema = describe_frame(X, left_out)
    matrix = frame_to_floats(X, schema)
    if (infinite := np.flatnonzero(np.isinf(matrix).any(axis=0))).size:
        raise infinity_error(schema, infinite[0])
    missing = np.isnan(matrix)
    with np.errstate(over="ignore"):
        is_single = ((matrix.astype(np.float32) == matrix) | missing).all()
    slots = encoded.astype(np.intp) if target.classes else np.zeros(len(X), np.intp)
    return _Found(
        schema,
        target.classes[0] if target.classes else np.array([encoded.min(), encoded.max()]),
        np.bincount(slots, weights).astype(np.float64),
        np.bincount(slots),
        float(np.average(encoded, weights=weights)),
        int(np.count_nonzero(missing)) - len(X) * len(left_out),
        bool(is_single),
        [str(notice.message) for notice in notices if notice.category is UserWarning],
    )
