"""The part of a model that predicts: arrays and nothing else. It loads without Numba.

A *member* is a forest's independent unit: a random stream, the bag drawn from it, and the trees
grown on that bag. Each member casts one vote on a row, and the prediction is the calibrated mean
vote. Seed noise, stopping rules and updates all count members.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.parallel import slices
from steadyforest.data.matrix import Matrix, is_sparse, refuse_infinity
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Indices
from steadyforest.kernels.compiling import is_numba_loaded
from steadyforest.kernels.layout import Trees, Votes
from steadyforest.model.boosting import Boosting, member_votes
from steadyforest.model.numpy_walk import NumpyForest
from steadyforest.model.storage import count_trees, frozen, take_trees
from steadyforest.model.traversal import leaves_in_batches, mean_outputs
from steadyforest.tasks.calibration import Calibration

_OUTPUTS_AT_ONCE = 1 << 23
# In rows times trees. Loading the kernel takes about as long as walking this many in NumPy.
_WORK_OF_LOADING, _WORK_OF_A_CALL = 2_000_000, 2000
_work_done = 0


@dataclass(frozen=True)
class Predictor:
    schema: Schema
    target: Task
    forest: Trees
    calibration: Calibration | None = field(default=None, kw_only=True)  # of the mean vote
    boosting: Boosting | None = field(default=None, kw_only=True)  # None if a member is one tree

    def __post_init__(self) -> None:
        # A pickle from a machine of the other byte order keeps that order in its records.
        native = (it.astype(it.dtype.newbyteorder("="), copy=False) for it in self.forest)
        object.__setattr__(self, "forest", frozen(Trees._make(native)))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{it.name: getattr(self, it.name) for it in fields(self)}), ()

    @property
    def n_trees(self) -> int:
        return count_trees(self.forest)

    @property
    def n_members(self) -> int:
        return self.n_trees // self.member_size

    @property
    def member_size(self) -> int:
        """The number of trees in each member."""
        return self.boosting.member_size if self.boosting else 1

    @property
    def size_in_words(self) -> str:
        return f"{self.n_members:,} {self.units_in_words}"

    @property
    def units_in_words(self) -> str:
        return "members" if self.boosting else "trees"

    @property
    def least_vote(self) -> float:
        """The lower end of a vote's range. A logit has none."""
        return -np.inf if self.boosting else self.target.output_range[0]

    def refuse_boosted(self, what: str) -> None:
        if self.boosting:
            raise ValueError(
                f"{what} need trees that each predict the target, but a boosted forest's trees "
                "correct one another. Fit a steady forest (--method steady) for those."
            )

    def trees_of(self, members: slice) -> Trees:
        """Return the trees of these members, sharing memory with `forest`."""
        return take_trees(
            self.forest, members.start * self.member_size, members.stop * self.member_size
        )

    def votes(self, matrix: Matrix, n_threads: int = 1) -> Iterator[Votes]:
        """Yield every member's vote on each row, a few members at a time."""
        if self.boosting:
            members = ((self.trees_of(own), None) for own in slices(self.n_members, 1))
            yield from member_votes(members, matrix, self.schema, self.target.n_slots, n_threads)
            return
        for _, trees, leaves in leaves_in_batches(self.forest, matrix, self.schema, n_threads):
            yield leaf_votes(trees, leaves)

    def mean_votes(self, matrix: Matrix, n_threads: int = 1) -> Floats:
        """Return (n_rows, n_slots): the mean over members, before any calibration."""
        if _is_quicker_in_numpy(self.forest, matrix):
            cells = np.asarray(refuse_infinity(matrix, self.schema), np.float64)
            return NumpyForest(self.forest, cells.shape[1], self.target.n_slots).mean_leaves(cells)
        return mean_outputs(self.forest, matrix, self.schema, self.target.n_slots, n_threads)

    def outputs(self, matrix: Matrix, n_threads: int = 1) -> Floats:
        """Return (n_rows, n_slots): class probabilities or predicted values."""
        return self.calibrated(self.mean_votes(matrix, n_threads))

    def calibrated(self, means: Floats) -> Floats:
        return self.calibration.apply(self.target, means) if self.calibration else means

    def predictions(self, matrix: Matrix, n_threads: int = 1) -> NDArray[Any]:
        """Return each row's class or its value, never holding all rows by all classes."""
        parts = slices(matrix.shape[0], _OUTPUTS_AT_ONCE // self.target.n_slots)
        if len(parts) == 1:
            return self.target.decide(self.outputs(matrix, n_threads))
        rows = matrix.tocsr() if is_sparse(matrix) else matrix
        return np.concatenate([self.predictions(rows[part], n_threads) for part in parts])


def leaf_votes(trees: Trees, leaves: Indices) -> Votes:
    return Votes(trees.roots, leaves, trees.first_value, trees.slots, trees.values)


def _is_quicker_in_numpy(forest: Trees, matrix: Matrix) -> bool:
    """Tell whether this process has still walked too little to repay loading the kernel."""
    global _work_done
    if is_numba_loaded() or is_sparse(matrix):
        return False
    _work_done += _WORK_OF_A_CALL + len(forest.nodes) // 8
    _work_done += len(matrix) * (count_trees(forest) + len(forest.terms) // 64 + matrix.shape[1])
    return _work_done < _WORK_OF_LOADING
