"""One of two models that are compared, with its votes on the rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from steadyforest.data.matrix import Matrix
from steadyforest.data.targets import Classes, Target
from steadyforest.evaluation.access import HoldsFit, fitted_forest, last_step
from steadyforest.evaluation.predicted import Predicted
from steadyforest.forest.fitted import Fit, FittedForest
from steadyforest.forest.tally import Tally
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.noise import foreign
from steadyforest.retraining.widening import slots_in


@dataclass(frozen=True, eq=False)
class Decided(Predicted):
    """Outputs for the classes of two models, with the decisions that one made by its own rule."""

    decided: Any = field(default=None, kw_only=True)

    @cached_property
    def choices(self) -> Ints:
        return self.decided


@dataclass(frozen=True)
class Side:
    tally: Tally
    X: Any  # as the forest itself was given it
    fitted: FittedForest | None = None  # None for scikit-learn's
    matrix: Matrix = None

    @classmethod
    def of(cls, model: Any, X: Any) -> Self:
        model, X = last_step(model, X)
        if isinstance(model, HoldsFit | Fit):
            fitted = fitted_forest(model)
            matrix = fitted.conform(X)
            tally = fitted.model.tally(matrix.shape[0]).add(fitted.votes(matrix))
            return cls(tally, X, fitted, matrix)
        foreign.check_readable(model, "compare")
        return cls(foreign.tally_of(model, X), X)

    @property
    def target(self) -> Target:
        return self.tally.target

    @cached_property
    def outputs(self) -> Floats:
        """Exactly as `predict` has them, so that a tie falls the same way."""
        return self.fitted.outputs(self.matrix) if self.fitted else self.tally.means

    def widened(self, values: Floats, joint: Target) -> Floats:
        """Return rows by the slots of both models, with 0 for a class that this one lacks."""
        wide = np.zeros((len(values), joint.n_slots))
        wide[:, slots_in(joint, self.target)] = values
        return wide

    def choices(self, outputs: Floats, joint: Target) -> Ints:
        if not isinstance(self.target, Classes):
            return np.zeros(len(outputs), np.int64)
        return slots_in(joint, self.target)[self.target.choose(outputs)]

    def beside(self, known: Predicted, outputs: Floats) -> Predicted:
        """Return the `known` rows, under the joint target, with some outputs of this model."""
        wide, parts = self.widened(outputs, known.target), (known.weights, known.groups)
        if not known.target.classes:
            return known.with_outputs(wide)
        decided = self.choices(outputs, known.target)
        return Decided(known.target, known.truth, wide, *parts, decided=decided)

    def training_rows(self) -> np.ndarray:
        bags = self.fitted.model.bags if self.fitted else None
        return bags.training_rows(self.matrix) if bags else np.zeros(len(self.outputs), bool)

    def trees(self) -> set[tuple]:
        """Tell each tree by its stream and its leaves, which an update leaves as they are."""
        if self.fitted is None or self.fitted.model.bags is None:
            return set()
        forest, streams = self.fitted.model.forest, self.fitted.model.bags.streams
        leaves = np.split(forest.values, forest.first_value[forest.roots[1:-1]])
        pairs = zip(streams, leaves, strict=True)
        return {(stream.tobytes(), hash(values.tobytes())) for stream, values in pairs}
