"""Training data, checked and converted: rows with their targets, weights and groups."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest.data.exposure import name_of, per_unit
from steadyforest.data.features.base import Texts
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import (
    Matrix,
    as_array,
    blanked,
    describe,
    is_sparse,
    some_rows,
    summed,
    take_rows,
    texts_in,
    validate_input,
)
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Indices, Ints


def encode_groups(groups: Any, n_rows: int) -> Ints | None:
    """Number the groups in the order of their labels, which the order of rows does not change."""
    if groups is None or isinstance(groups, bool):
        return None
    labels = as_array(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows.")
    numbers = pd.factorize(labels.ravel(), sort=True)[0].astype(np.int64)
    if (missing := np.flatnonzero(numbers < 0)).size:
        raise ValueError(
            f"The group is missing at index {missing[0]} ({missing.size} in all). Fill it in, or "
            "drop those rows."
        )
    return numbers


def spread_to_groups(marks: NDArray[np.bool_], groups: Any) -> NDArray[np.bool_]:
    """Spread each mark, in (n_trees, n_rows), to the row's whole group."""
    if groups is None:
        return marks
    marked = np.zeros((len(marks), int(groups.max()) + 1), bool)
    trees, rows = marks.nonzero()
    marked[trees, groups[rows]] = True
    return marked[:, groups]


def sizes_by_row(groups: Ints | Indices) -> Ints:
    return np.bincount(groups)[groups]


def encode_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    try:
        weights = as_array(sample_weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite, and negative values are not allowed.")
    if not weights.any():
        raise ValueError("sample_weight must hold a weight above zero, but all weights are zero.")
    return weights


def counted_rows(weights: Floats | None, n_rows: int) -> Ints:
    """Return the rows that have a say: all but those of weight 0."""
    return np.arange(n_rows) if weights is None else np.flatnonzero(weights)


def spread_over(n_rows: int, most: int) -> Ints:
    """Pick one row from each of equal stretches, at places that follow no period of a table."""
    if n_rows <= most:
        return np.arange(n_rows)
    return (_places(most) * (n_rows / most)).astype(np.int64)


def spread_by_weight(weights: Floats, most: int) -> tuple[Ints, Floats]:
    """Return at most so many rows that stand for all, and their weights, of which the most is 1.

    Of too many rows, one is picked from each of equal stretches of the total weight.
    """
    rows = np.flatnonzero(weights)
    shares = weights[rows] / weights.max()
    if len(rows) <= most:
        return rows, shares
    ends = shares.cumsum()
    picked = ends.searchsorted(_places(most) * (ends[-1] / most), "right")
    picked, counts = np.unique(picked, return_counts=True)
    return rows[picked], counts / counts.max()


def representative_rows(weights: Floats | None, n_rows: int, most: int) -> tuple[Ints, Floats]:
    """Return at most so many rows that stand for all, and their weights."""
    if weights is not None:
        return spread_by_weight(weights, most)
    rows = some_rows(n_rows, most)
    return rows, np.ones(len(rows))


def _places(n_places: int) -> Floats:
    steps = np.arange(n_places)
    return steps + steps * 0.6180339887498949 % 1


def class_weights(class_weight: Any, target: Task, y: Floats, weights: Floats | None) -> Floats:
    """Return each row's factor from "balanced", a dict, or one dict for each output."""
    slots = y.astype(np.intp)
    if class_weight == "balanced":
        factors = []
        for output, first, stop in zip(
            slots, target.slot_bounds, target.slot_bounds[1:], strict=False
        ):
            totals = np.bincount(output, weights, minlength=stop)[first:]
            factors.append(totals.mean() / np.where(totals > 0, totals, np.inf))
        return np.concatenate(factors)[slots].prod(axis=0)
    tables = [class_weight] if isinstance(class_weight, dict) else class_weight
    if not (
        isinstance(tables, list)
        and len(tables) == target.n_outputs
        and all(isinstance(table, dict) for table in tables)
    ):
        raise ValueError(
            "class_weight must be None, 'balanced', 'balanced_subsample', a dict, or one dict for "
            f"each output, not {class_weight!r}."
        )
    by_slot: list[float] = []
    for table, classes in zip(tables, target.classes or (), strict=True):
        labels = classes.tolist()
        # A fold may lack a rare class, so a spare key is a mistake only if a class has none.
        if set(table) - set(labels) and set(labels) - set(table):
            raise ValueError(f"class_weight names {list(table)}, but the classes are {labels}.")
        by_slot += [table.get(label, 1.0) for label in labels]
    if not all(0 <= factor < np.inf for factor in by_slot):
        raise ValueError(f"class_weight must be finite and 0 or more, not {class_weight!r}.")
    return np.array(by_slot, np.float64)[slots].prod(axis=0)


def typical_rows(n_rows: int, weights: Floats | None, most: int) -> Ints:
    """Return rows that stand for the population as they are. A heavy one may come several times."""
    if weights is None or weights.min() == weights.max():
        return spread_over(n_rows, most)
    ends = (weights / weights.max()).cumsum()
    return ends.searchsorted(_places(most) * (ends[-1] / most), "right")


def effective_rows(rows: Ints) -> int:
    """Return how many rows of equal weight a list with repeats is worth (Kish, 1965)."""
    return round(len(rows) ** 2 / np.square(np.unique(rows, return_counts=True)[1]).sum())


@dataclass(frozen=True)
class Dataset:
    """Rows to learn from. `matrix` may be the user's own array, and is never written to."""

    schema: Schema
    matrix: Matrix
    target: Task
    y: Floats  # (n_outputs, n_rows) of slots or values
    weights: Floats | None = None
    index: Any = None  # of the user's frame
    groups: Ints | None = None  # numbers, equal for rows that go into a bag together
    linked: Ints | None = None  # groups whose rows are still drawn one by one
    found_by: str | None = None  # what showed either, in words; None if the user gave them
    texts: Texts = field(default_factory=dict)  # of the schema's text columns
    exposure: Floats | None = None  # `y` has been divided by it, and `weights` multiplied

    @property
    def n_rows(self) -> int:
        return int(self.y.shape[1])

    @property
    def counted(self) -> Ints:
        return counted_rows(self.weights, self.n_rows)

    @property
    def totals(self) -> Floats:
        """The first output as it was given, before any division by the exposure."""
        if self.exposure is None:
            return self.y[0]
        totals = self.y[0] * self.exposure
        whole = np.rint(totals)  # A count must not come back as 0.9999999.
        return np.where(np.abs(totals - whole) <= 1e-12 * np.abs(whole), whole, totals)

    def check_for(self, target: Task, given: Any) -> None:
        """Refuse a row that counts, if `target` cannot score it. `given` is the user's y."""
        y = self.y if self.weights is None else np.where(self.weights > 0, self.y, np.nan)
        target.check_values(y, given)

    @property
    def units(self) -> Ints | None:
        """Each row's group, whether or not the bags keep it whole."""
        return self.linked if self.groups is None else self.groups

    def take(self, rows: Ints) -> "Dataset":
        by_row = {"weights": self.weights, "groups": self.groups, "linked": self.linked}
        by_row["exposure"] = self.exposure
        taken: dict[str, Any] = {k: None if it is None else it[rows] for k, it in by_row.items()}
        matrix, y = take_rows(self.matrix, rows), self.y.take(rows, axis=1)
        texts = {column: own[rows] for column, own in self.texts.items()}
        return replace(self, matrix=matrix, y=y, index=None, texts=texts, **taken)

    def under(self, schema: Schema) -> "Dataset":
        """Return the same rows with the derived columns, and the text levels, of another schema."""
        return replace(self, schema=schema, matrix=schema.completed(self.matrix, self.texts))

    def for_linkage(self) -> "Dataset":
        """Return the user's own columns, with a level for each distinct text, to find copies in."""
        schema = self.schema
        if not (schema.derived or schema.text):
            return self
        matrix, levels = self.matrix[:, : schema.n_columns].copy(order="F"), dict(schema.levels)
        for column, own in self.texts.items():
            codes, distinct = pd.factorize(own, sort=True)
            matrix[:, column] = np.where(own == "", np.nan, codes)
            levels[column] = tuple(range(len(distinct)))
        return replace(self, matrix=matrix, schema=replace(schema, levels=levels, derived=()))

    def leaving_out(self, columns: Collection[int]) -> "Dataset":
        """Return the rows with these columns as identifiers, which are blank."""
        schema, matrix = self.schema.leaving_out(columns), blanked(self.matrix, columns)
        matrix = summed(matrix) if is_sparse(matrix) else matrix
        texts = {column: self.texts[column] for column in schema.text}
        return replace(self, schema=schema, matrix=matrix, texts=texts)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint.of(self.matrix, self.y)

    def fingerprint(self) -> Fingerprint:
        """Return the fingerprint of the rows as they were when it was first asked for."""
        return self._fingerprint


def read_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    task_type: type[Task],
    schema: Schema | None = None,
    categorical: Any = None,
    keep: Any = True,
    reads_text: bool = False,
    exposure: Any = None,
) -> Dataset:
    """Check and convert what was passed to `fit`. The schema is learned unless it is given."""
    if schema is None:
        schema, matrix = describe(X, categorical, keep, reads_text)
    else:
        matrix = validate_input(X, schema)
    if is_sparse(matrix):
        matrix = summed(matrix.tocsc())
    n_rows = matrix.shape[0]
    target, encoded = task_type.encode(y, n_rows)
    index = X.index if isinstance(X, pd.DataFrame) else None
    weights, groups = encode_weights(sample_weight, n_rows), encode_groups(groups, n_rows)
    task_type.check_for_training(encoded[:, counted_rows(weights, n_rows)], y)
    texts = texts_in(X, schema)
    if exposure is not None:
        if target.has_classes or target.scored_in_pairs:
            raise ValueError(f"An exposure is for counts and amounts, not for {target.task}.")
        target = replace(target, exposure=name_of(exposure, "exposure"))
        encoded, weights, exposure = per_unit(encoded, weights, exposure)
    more: dict[str, Any] = {"texts": texts, "exposure": exposure}
    return Dataset(schema, matrix, target, encoded, weights, index, groups, **more)
