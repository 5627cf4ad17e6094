"""Fitting to a Dask DataFrame that no one machine holds, and predicting one.

Rows are shuffled into parts that are each a random sample of all, so that the order of the files
does not matter. Each part grows its share of the trees.
"""

import sys
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._checks import notify
from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.frames import describe_frame, frame_to_floats, joint_schema
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.storage import join_forests
from steadyforest.growing.settings import Settings
from steadyforest.learners.learner import Learner

_SMALLEST_PART = 16 << 20  # bytes; smaller partitions are merged
_MOST_SHARES = 32  # of one partition, so that tasks grow only in step with the partitions
_TARGET = "steadyforest target"


class _Survey(NamedTuple):
    n_rows: int
    schema: Schema
    labels: Any  # those of the target; in regression, one value


def is_partitioned(X: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(X, frames.DataFrame)


def fit_partitions(learner: Learner, kind: type[Target], X: Any, y: Any, seed: int) -> Model:
    import dask

    if getattr(y, "npartitions", None) != X.npartitions or y.ndim != 1:
        raise ValueError("y must be a Dask Series with the partitions of X, such as table['y'].")
    # As one table: Dask may merge the partitions of a narrow selection and not of a wide one.
    pieces = X.assign(**{_TARGET: y}).to_delayed()
    surveys = dask.compute(*(dask.delayed(_survey)(piece, kind) for piece in pieces))
    surveys = [survey for survey in surveys if survey]
    if not surveys:
        raise ValueError("X has no rows.")
    schema = joint_schema([survey.schema for survey in surveys])
    labels = pd.Series(np.concatenate([survey.labels for survey in surveys]), name=y.name)
    target = kind.encode(labels, len(labels))[0]

    n_bytes = 8 * schema.n_columns * sum(survey.n_rows for survey in surveys)
    n_parts = min(len(pieces), -(-n_bytes // _SMALLEST_PART))
    parts = _dealt(pieces, n_parts, dask.delayed((schema, target, seed), traverse=False))

    # Compiling takes memory. Done here, it is spared the workers that share this disk.
    plain = replace(
        learner,
        settings=Settings(learner.settings.criterion, max_samples=0.8),
        size=2,
        verbose=False,
    )
    plain.learn(read_examples(np.eye(8) / 3, np.arange(8) % 2, kind=kind), 0)
    grow, n_trees = dask.delayed(_grow), learner.size
    job = dask.delayed((replace(learner, verbose=False), schema, target), traverse=False)
    seeds = np.random.SeedSequence(seed).generate_state(n_parts, np.uint64).tolist()
    if not isinstance(n_trees, int):
        n_trees = max(grow(job, parts[0], None, seeds[0]).n_trees.compute(), n_parts)
    if n_trees < n_parts:
        notify(
            f"The rows make {n_parts:,} parts, so with {n_trees:,} trees some are never used. Grow "
            "more trees, or make fewer and larger partitions."
        )
    shares = map(len, np.array_split(np.arange(n_trees), n_parts))
    tasks = [grow(job, *each).forest for each in zip(parts, shares, seeds, strict=True) if each[1]]
    return Model(schema, target, join_forests(dask.compute(*tasks)), None, seed)


def predict_partitions(fitted: FittedForest, X: Any, probabilities: bool) -> Any:
    """Return a lazy series of predictions, or a frame of probabilities, with the index of X."""
    import dask

    target, no_rows = fitted.target, X._meta.index  # noqa: SLF001
    if target.n_outputs > 1:
        raise ValueError("A Dask DataFrame can be predicted only by a model of one output.")
    nothing = np.empty((0, target.n_slots))
    if probabilities:
        meta = pd.DataFrame(nothing, no_rows, target.output_names())
    else:
        meta = pd.Series(target.decide(nothing), no_rows, name="prediction")
    shared = dask.delayed(replace(fitted, training=None), traverse=False)
    return X.map_partitions(partial(_predict, meta), shared, meta=meta)


def _predict(empty: Any, part: pd.DataFrame, fitted: FittedForest) -> Any:
    if not len(part):
        return empty
    matrix = fitted.conform(part)
    if empty.ndim == 1:
        return pd.Series(fitted.predictions(matrix), part.index, empty.dtype, empty.name)
    return pd.DataFrame(fitted.outputs(matrix), part.index, empty.columns)


def _release_read_buffers() -> None:
    """Arrow keeps the memory of past partitions, which counts against a worker's limit."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()


def _survey(piece: pd.DataFrame, kind: type[Target]) -> _Survey | None:
    _release_read_buffers()
    if not len(piece):
        return None
    X, y = piece.iloc[:, :-1], piece[_TARGET].rename(None)
    target, encoded = kind.encode(y, len(X))
    return _Survey(
        len(X), describe_frame(X), target.classes[0] if target.classes else encoded[0, :1]
    )


def _dealt(pieces: list[Any], n_parts: int, coding: Any) -> list[list[Any]]:
    """Return, for each part, its lazy shares of the rows of pieces from all over the table.

    Unlike Dask's own shuffle, these small results can be spilled to disk one by one, and a lost
    worker costs only those that it held.
    """
    import dask

    n_teams = -(-n_parts // _MOST_SHARES)
    parts: list[tuple[Any, ...]] = []
    for team in range(n_teams):
        n_shares = len(range(team, n_parts, n_teams))
        deal = dask.delayed(_shares, nout=n_shares)
        numbers = range(team, len(pieces), n_teams)
        parts += zip(*(deal(pieces[k], k, n_shares, coding) for k in numbers), strict=True)
    return [list(shares) for shares in parts]


def _shares(
    piece: pd.DataFrame, number: int, n_shares: int, coding: tuple[Schema, Target, int]
) -> tuple[Any, ...]:
    """Split a piece at random into matrices, each with its encoded target."""
    schema, target, seed = coding
    _release_read_buffers()
    y = piece[_TARGET].to_numpy()
    y = pd.Index(target.classes[0]).get_indexer(y) if target.classes else y
    X = frame_to_floats(piece.iloc[:, :-1], schema)
    generator = np.random.RandomState(np.random.SeedSequence([seed, number]).generate_state(4))
    owners = (generator.permutation(len(y)) + number) % n_shares
    return tuple((X[owners == k], y[owners == k]) for k in range(n_shares))


def _grow(
    job: tuple[Learner, Schema, Target], shares: list[Any], size: int | None, seed: int
) -> Model:
    learner, schema, target = job
    X, y = map(np.concatenate, zip(*shares, strict=True))
    examples = Examples(schema, X, target, y.astype(np.float64)[None])
    return replace(learner, size=size or learner.size).learn(examples, seed).model
