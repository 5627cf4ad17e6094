"""Growing several types of tree into one forest."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import number, one_of
from steadyforest.kernels.arrays import Bytes, Floats, Words
from steadyforest.kernels.draws import INCREMENT
from steadyforest.kernels.workspace import GINI, SQUARED_ERROR
from steadyforest.model.rounding import with_rounded_gains
from steadyforest.training.grower import Batch, Grower
from steadyforest.training.oblique import ObliqueGrower, ProjectionBasis, Projections
from steadyforest.training.settings import count_candidates

_MOST_CANDIDATES = 120
_SCREENED_ROWS, _ROWS_A_PART = 320, 8  # A part is a level, a class or a quarter of the least leaf.
_DRAWS_PER_CANDIDATE = 8  # Without a limit, a node of a sparse table would look at every column.

_LEVEL_PRIOR = 10.0

Rule = Callable[[int], float]


class TreeType(NamedTuple):
    """How one type of tree chooses its splits."""

    random_cuts: bool
    for_classes: Rule  # the number of candidates, from the number of columns
    for_values: Rule
    projections: Projections | None = None


AXIS_ALIGNED = {
    "best_few": TreeType(False, math.isqrt, lambda p: p / 3),
    "best_many": TreeType(False, lambda p: 0.7 * p, lambda p: 0.8 * p),
    "random_few": TreeType(True, lambda p: min(math.sqrt(p), math.log2(p) + 1), lambda p: p / 2),
    "random_many": TreeType(True, lambda p: p, lambda p: p),
}
OBLIQUE = {name: tree_type for name, tree_type in AXIS_ALIGNED.items() if name != "best_few"} | {
    "rotated": TreeType(True, math.sqrt, lambda p: 0.5 * p, Projections(n_local=0, additive=False)),
    "local": TreeType(
        True, lambda p: 0.4 * p, lambda p: 0.7 * p, Projections(n_local=24, additive=False)
    ),
    "additive": TreeType(
        True, lambda p: 1.5 * math.sqrt(p), lambda p: 0.5 * p, Projections(n_local=0, additive=True)
    ),
}


def read_mixture(given: Any, tree_types: Mapping[str, TreeType]) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise ValueError(
            f"mixture must be 'auto', or a dict of weights for {', '.join(tree_types)}, not "
            f"{given!r}."
        )
    weights = {
        one_of("Each key of mixture", name, tree_types): number(
            "Each weight in mixture", weight, 0, 1e9
        )
        for name, weight in given.items()
    }
    if not any(weights.values()):
        raise ValueError("mixture must hold a weight above zero.")
    return {name: weights.get(name, 0.0) for name in tree_types}


def grower_of(
    tree_type: TreeType, plain: Grower, max_features: Any, basis: ProjectionBasis | None
) -> Grower:
    """Return `plain` set to a type of tree. A `max_features` other than "auto" is obeyed."""
    grower, n_columns = plain, len(plain.table.columns)
    if tree_type.projections and basis:
        parts = plain.table, plain.task, plain.limits, plain.sampling
        grower = ObliqueGrower(*parts, basis, tree_type.projections)
        n_columns = grower.n_columns
    if isinstance(max_features, str) and max_features == "auto":
        rule = tree_type.for_classes if plain.task.classifying else tree_type.for_values
        max_features = min(max(round(rule(n_columns)), 1), _MOST_CANDIDATES)
    n_candidates = count_candidates(max_features, n_columns)
    limits = plain.limits._replace(
        n_columns=n_columns,
        n_candidates=n_candidates,
        most_draws=n_candidates * _DRAWS_PER_CANDIDATE,
        random_cuts=tree_type.random_cuts,
        screened_rows=_screened_rows(plain),
        level_prior=_LEVEL_PRIOR,
    )
    return replace(grower, limits=limits)


def _screened_rows(grower: Grower) -> int:
    """Return the rows that are enough to choose a split by, or 0 if trees cannot be screened."""
    table, task, limits = grower.table, grower.task, grower.limits
    by_row = len(table.codes) > table.n_rows * len(table.columns) and not table.wide_sparse
    squares = task.criterion in (GINI, SQUARED_ERROR) and len(task.y) == 1
    needs_all_rows = limits.exact or limits.max_leaves or limits.min_leaf_share
    if not (by_row and squares) or needs_all_rows or len(task.directions):
        return 0
    n_parts = max(int(table.columns["n_levels"].max()), task.n_slots, 4 * limits.min_leaf)
    return max(_SCREENED_ROWS, _ROWS_A_PART * n_parts)


@dataclass(frozen=True)
class MixedGrower(Grower):
    """Draws each tree's type from its own stream, so that the trees stay independent."""

    growers: tuple[Grower, ...]
    weights: Floats

    @classmethod
    def of(cls, growers: list[Grower], weights: Floats) -> "MixedGrower":
        used = [grower for grower, weight in zip(growers, weights, strict=True) if weight]
        slowest = max(used, key=lambda grower: grower.work_per_tree)
        parts = slowest.table, slowest.task, slowest.limits, slowest.sampling
        return cls(*parts, tuple(used), weights[weights > 0])

    def grow_batch(
        self, streams: Words, local: threading.local, halt: Bytes, placing: bool
    ) -> Batch:
        chances = (streams[:, INCREMENT] >> np.uint64(11)) * 2.0**-53
        borders = np.cumsum(self.weights)[:-1] / self.weights.sum()
        tree_types = np.searchsorted(borders, chances, side="right")
        parts = [
            self.growers[tree_type].grow_batch(
                streams[tree_types == tree_type], local, halt, placing
            )
            for tree_type in np.unique(tree_types)
        ]
        batch = Batch.joined(parts, np.argsort(np.argsort(tree_types, kind="stable")))
        return batch._replace(trees=with_rounded_gains(batch.trees))
