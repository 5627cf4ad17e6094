"""Training data, checked and converted."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.groups import encode_groups
from steadyforest.data.markers import refuse_markers
from steadyforest.data.matrix import (
    Matrix,
    blanked,
    conform,
    describe,
    is_sparse,
    summed,
    take_rows,
)
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target, Values
from steadyforest.data.weights import counted_rows, encode_weights
from steadyforest.kernels.arrays import Floats, Ints


@dataclass(frozen=True)
class Examples:
    """Rows to learn from. `matrix` may be the user's own array, and is never written to."""

    schema: Schema
    matrix: Matrix
    target: Target
    y: Floats  # (n_outputs, n_rows) of slots or values
    weights: Floats | None = None
    index: Any = None  # of the user's frame
    groups: Ints | None = None  # numbers, equal for rows that go into a bag together
    linked: Ints | None = None  # likewise, for rows that belong together but are drawn one by one
    found_by: str | None = None  # what showed either, in words; None if the user gave them

    @property
    def n_rows(self) -> int:
        return int(self.y.shape[1])

    @property
    def units(self) -> Ints | None:
        """Each row's group, whether or not the bags keep it whole."""
        return self.linked if self.groups is None else self.groups

    def take(self, rows: Ints) -> "Examples":
        by_row = {"weights": self.weights, "groups": self.groups, "linked": self.linked}
        taken: dict[str, Any] = {k: None if it is None else it[rows] for k, it in by_row.items()}
        matrix, y = take_rows(self.matrix, rows), self.y.take(rows, axis=1)
        return replace(self, matrix=matrix, y=y, index=None, **taken)

    def leaving_out(self, columns: Collection[int]) -> "Examples":
        """Return the rows with these columns as identifiers, which are blank."""
        schema, matrix = self.schema.leaving_out(columns), blanked(self.matrix, columns)
        return replace(self, schema=schema, matrix=summed(matrix) if is_sparse(matrix) else matrix)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint.of(self.matrix, self.y)

    def fingerprint(self) -> Fingerprint:
        """Return that of the rows as they were when it was first asked for."""
        return self._fingerprint


def read_examples(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    kind: type[Target],
    schema: Schema | None = None,
    categorical: Any = None,
    keep: Any = True,
) -> Examples:
    """Check and convert what was passed to `fit`. The schema is learned unless it is given."""
    if schema is None:
        schema, matrix = describe(X, categorical, keep)
    else:
        matrix = conform(X, schema)
    if is_sparse(matrix):
        matrix = summed(matrix.tocsc())
    n_rows = matrix.shape[0]
    target, encoded = kind.encode(y, n_rows)
    index = X.index if isinstance(X, pd.DataFrame) else None
    weights, groups = encode_weights(sample_weight, n_rows), encode_groups(groups, n_rows)
    if kind is Values:
        refuse_markers(encoded[:, counted_rows(weights, n_rows)], y)
    return Examples(schema, matrix, target, encoded, weights, index, groups)
