"""A fitted forest with all that it knows of its data. It needs no scikit-learn."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.parallel import slices
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.layout import Trees
from steadyforest.model.accumulator import MOST_GROUPS, VoteAccumulator
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.calibration import Calibration
from steadyforest.model.leaf_refit import Smoothing
from steadyforest.model.projections import refuse_oblique
from steadyforest.model.storage import count_trees, frozen, join_forests
from steadyforest.model.traversal import mean_outputs

_OUTPUTS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Model:
    schema: Schema
    target: Task
    forest: Trees
    bags: Bags | None  # None if the trees were not all drawn from the same rows in the same way
    seed: int
    smoothing: Smoothing | None = None  # of the leaves, if they were refitted on all rows
    calibration: Calibration | None = None  # of the mean of the leaves
    mixture: dict[str, float] | None = None  # the chance of each kind of tree
    n_tops: int = 0  # On a cluster, tree t shares a top tree with others of the same t % n_tops.

    def __post_init__(self) -> None:
        # A pickle from a machine of the other byte order keeps that order in its records.
        native = (it.astype(it.dtype.newbyteorder("="), copy=False) for it in self.forest)
        object.__setattr__(self, "forest", frozen(Trees._make(native)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_trees(self) -> int:
        return count_trees(self.forest)

    @property
    def cohorts(self) -> tuple[RetainedTrees, ...]:
        """The trees that updates have kept from earlier fits."""
        return self.bags.cohorts if self.bags else ()

    def outputs(self, matrix: Matrix, n_threads: int = 1) -> Floats:
        """Return rows by slots: class probabilities or predicted values."""
        means = mean_outputs(self.forest, matrix, self.schema, self.target.n_slots, n_threads)
        return self.calibrated(means)

    def calibrated(self, means: Floats) -> Floats:
        return self.calibration.apply(self.target, means) if self.calibration else means

    def as_mean_of_leaves(self, what: str) -> "Model":
        """Return the trees without their calibration, for a caller that applies it itself."""
        refuse_oblique(self.forest, what)
        return replace(self, calibration=None)

    def accumulator(self, n_rows: int, most_groups: int = MOST_GROUPS) -> VoteAccumulator:
        """Return an empty tally for this model's votes on so many rows."""
        breaks = (
            [trees.start for trees in self.bags.strata[1:]] if self.cohorts and self.bags else []
        )
        return VoteAccumulator(
            self.target, n_rows, most_groups, self.calibration, breaks, self.n_tops
        )

    def predictions(self, matrix: Matrix, n_threads: int = 1) -> NDArray[Any]:
        """Return each row's class or its value, never holding all rows by all classes."""
        parts = slices(matrix.shape[0], _OUTPUTS_AT_ONCE // self.target.n_slots)
        if len(parts) == 1:
            return self.target.decide(self.outputs(matrix, n_threads))
        rows = matrix.tocsr() if is_sparse(matrix) else matrix
        return np.concatenate([self.predictions(rows[part], n_threads) for part in parts])

    def usable_bags(self) -> Bags:
        if self.bags is None:
            raise ValueError(
                "There are no out-of-bag results, since the trees were not all drawn from the same "
                "rows in the same way. Score the model on rows that it has not seen."
            )
        if self.bags.obstacle:
            raise ValueError(self.bags.obstacle)
        return self.bags

    def extended(self, more: "Model") -> "Model":
        """Return this model with the trees of another, which has the same schema and target."""
        forest = join_forests([self.forest, more.forest])
        return replace(self, forest=forest, bags=self.bags_with(more))

    def bags_with(self, more: "Model") -> Bags | None:
        """Return the bags of both models, if they were drawn from the same rows in the same way."""
        bags, new = self.bags, more.bags
        if (
            bags is not None
            and new is not None
            and self.smoothing == more.smoothing
            and bags.fingerprint.matches(new.fingerprint)
            and all(map(np.array_equal, list[Any](bags.sampling), list[Any](new.sampling)))
        ):
            return bags.extended(new)
        return None
