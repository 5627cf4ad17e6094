"""Random survival forests (Ishwaran et al., 2008): log-rank splits, and a curve in each leaf."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import Matrix
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.members import for_kernels, list_members, summarise
from steadyforest.forest.model import Model
from steadyforest.growing.canonical import Canonical
from steadyforest.growing.settings import Settings
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.members import Members, add_steps
from steadyforest.learners.classical import ClassicalLearner
from steadyforest.learners.learner import Prepared, count_of_trees
from steadyforest.learners.survival_target import Survival

_MAX_CELLS = 1 << 29


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSurvival(FittedForest):
    """Its leaf values are risks."""

    members: Members

    @property
    def times(self) -> Floats:
        return _times_of(self.model)

    def curves(
        self, matrix: Matrix, times: Floats, hazard: bool, with_seed_se: bool = False
    ) -> Any:
        """Return rows by times: the mean of the leaves' Kaplan-Meier or Nelson-Aalen curves."""
        if matrix.shape[0] * len(times) > _MAX_CELLS:
            raise ValueError(
                f"Curves for {matrix.shape[0]:,} rows at {len(times):,} times would take "
                f"more than {_MAX_CELLS * 8 >> 30} GB. Pass fewer `times`, or fewer rows at once."
            )
        members, (distinct, asked) = (
            for_kernels(self.members),
            np.unique(times, return_inverse=True),
        )
        # A step shows from the first time that is no earlier. The last column takes the rest.
        columns = np.searchsorted(distinct, self.times)

        def average(leaves: Ints) -> Floats:
            steps = np.zeros((len(leaves), len(distinct) + 1))
            add_steps(members, leaves, hazard, columns, np.ones(len(columns)), steps)
            n_trees = (leaves >= 0).sum(axis=1, keepdims=True)
            risen = steps.cumsum(axis=1, out=steps)[:, asked] / np.where(n_trees, n_trees, np.nan)
            return risen if hazard else np.maximum(1 - risen, 0)

        return summarise(
            average, len(times), self.model, matrix, self.n_threads, None, with_seed_se
        )


def _by_time(examples: Examples, n_threads: int) -> Canonical:
    rows = np.argsort(examples.y[0], kind="stable")
    return Canonical.by(examples, rows, np.arange(examples.schema.n_columns))


@dataclass(frozen=True)
class SurvivalLearner(ClassicalLearner):
    sort = staticmethod(_by_time)
    takes_partitions = False

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        settings = Settings.of(parameters, criterion="log_rank")
        return cls(settings, count_of_trees(parameters), bool(parameters["verbose"]))

    def fit(
        self, prepared: Prepared, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedSurvival:
        assert prepared.canonical is not None
        examples = prepared.canonical.given
        events = examples.y[0] % 2 == 1
        if examples.weights is not None:
            events &= examples.weights > 0
        if not events.any():
            raise ValueError(
                "Every row is censored, so there is nothing to learn. The event must be True or 1 "
                "where it was seen."
            )
        model = prepared.canonical.restore(super().fit(prepared, seed, n_threads).model)
        members = list_members(model, examples, n_threads)
        risks = _leaf_risks(model, members, examples.y[0, events].astype(np.int64) >> 1)
        model = replace(model, forest=model.forest._replace(values=risks))
        return FittedSurvival(model, examples, members=members, n_threads=n_threads)


def _leaf_risks(model: Model, members: Members, event_ranks: Ints) -> Floats:
    """Return each leaf's cumulative hazard, summed over the distinct times of events."""
    has_event = np.bincount(event_ranks, minlength=len(_times_of(model))) > 0
    times_left = np.cumsum(has_event[::-1], dtype=np.float64)[::-1].copy()
    leaves = np.flatnonzero(np.diff(model.forest.first_value)).reshape(-1, 1)
    risks, one_column = np.zeros(leaves.shape), np.zeros(len(times_left), np.int64)
    add_steps(for_kernels(members), leaves, True, one_column, times_left, risks)
    return risks.ravel()


def _times_of(model: Model) -> Floats:
    assert isinstance(model.target, Survival)
    return model.target.times


def read_times(times: Any) -> Floats:
    given = np.atleast_1d(times)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ValueError(f"times must be a number or a list of numbers, not {times!r}.")
    return given.astype(np.float64)
