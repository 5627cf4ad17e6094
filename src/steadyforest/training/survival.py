"""Random survival forests (Ishwaran et al., 2008): log-rank splits, and a curve in each leaf."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steadyforest._utils.checks import MAX_TREES, number, whole
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import Matrix
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.kernels.leaf_samples import LeafSamples, add_steps
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.leaf_samples import for_kernels, list_leaf_samples, summarise
from steadyforest.tasks.survival import (
    Outcome,
    Survival,
    integrated_brier_score,
    kaplan_meier,
    usual_times,
)
from steadyforest.training.canonical import Canonical
from steadyforest.training.classical import ClassicalMethod
from steadyforest.training.grower import grow_model
from steadyforest.training.method import BinnedDataset, size_of
from steadyforest.training.settings import Settings, make_grower
from steadyforest.training.stopping import StoppingRule, grow_to

_MAX_CELLS = 1 << 29
_NONE_KNOWN = np.empty(0, np.int64), np.empty((0, 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSurvival(FittedForest):
    """A survival forest. Its leaf values are risks, and `samples` lists each leaf's rows."""

    samples: LeafSamples

    @property
    def times(self) -> Floats:
        return _times_of(self.model)

    def curves(
        self,
        matrix: Matrix,
        times: Floats,
        hazard: bool,
        with_seed_se: bool = False,
        in_bag: Bytes | None = None,
    ) -> Any:
        """Return (n_rows, n_times): the mean of the leaves' Kaplan-Meier or Nelson-Aalen curves.

        Given `in_bag`, these are the training rows, and one that was in every bag gets NaN.
        """
        if matrix.shape[0] * len(times) > _MAX_CELLS:
            raise ValueError(
                f"Curves for {matrix.shape[0]:,} rows at {len(times):,} times would take "
                f"more than {_MAX_CELLS * 8 >> 30} GB. Pass fewer `times`, or fewer rows at once."
            )
        samples, (distinct, asked) = (
            for_kernels(self.samples),
            np.unique(times, return_inverse=True),
        )
        # A step shows from the first time that is no earlier. The last column takes the rest.
        columns, width = np.searchsorted(distinct, self.times), len(distinct) + 1
        how = hazard, columns, np.ones(len(columns))
        # A large leaf that several rows will reach is worked out once.
        least = max(2 * width, len(samples.y) // matrix.shape[0])
        large = np.flatnonzero(np.diff(samples.first) > least)
        large_steps = np.zeros((len(large), width))
        add_steps(samples, large.reshape(-1, 1), *how, *_NONE_KNOWN, large_steps)

        def average(leaves: Ints) -> Floats:
            steps = np.zeros((len(leaves), width))
            add_steps(samples, leaves, *how, large, large_steps, steps)
            n_trees = (leaves >= 0).sum(axis=1, keepdims=True)
            risen = steps.cumsum(axis=1, out=steps)[:, asked] / np.where(n_trees, n_trees, np.nan)
            return risen if hazard else np.maximum(1 - risen, 0)

        return summarise(
            average, len(times), self.model, matrix, self.n_threads, in_bag, with_seed_se
        )

    def in_bag_for(self, evaluation: Evaluation) -> Bytes | None:
        """Return the bags if these are the training rows, and else None."""
        if not evaluation.out_of_bag:
            return None
        return self.model.usable_bags().membership(n_threads=self.n_threads)

    def brier_score(
        self, evaluation: Evaluation, times: Floats | None = None, of_baseline: bool = False
    ) -> float:
        """Return the integrated Brier score, or that of one Kaplan-Meier curve for all rows."""
        rows, outcomes, weights = evaluation.rows, evaluation.truth, evaluation.weights
        times = usual_times(outcomes[rows]) if times is None else np.unique(times)
        matrix, in_bag = evaluation.dataset.matrix, self.in_bag_for(evaluation)
        curves = self.curves(matrix, times, hazard=False, in_bag=in_bag)
        rows = rows[~np.isnan(curves[rows, 0])]
        if not len(rows):
            raise ValueError("Every row was in every tree's bag. Grow more trees.")
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        if of_baseline:
            curves[:] = kaplan_meier(outcomes[rows], times, weights)
        return integrated_brier_score(outcomes[rows], curves[rows], times, weights)

    def on_scale_of(self, other: FittedForest) -> Self:
        """Sum the risks over the other's event times, since a risk grows with their number."""
        assert isinstance(other, FittedSurvival)
        return replace(
            self, model=_with_risks(self.model, self.samples, _event_ranks(other.samples))
        )


def _by_time(dataset: Dataset, n_threads: int) -> Canonical:
    rows = np.argsort(dataset.y[0], kind="stable")
    return Canonical.by(dataset, rows, np.arange(dataset.schema.n_columns))


@dataclass(frozen=True)
class SurvivalMethod(ClassicalMethod):
    sort = staticmethod(_by_time)
    takes_partitions = False
    bags_found_groups = True

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        settings = Settings.of(parameters, criterion="log_rank")
        return cls(settings, _size_of(parameters), bool(parameters["verbose"]))

    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedSurvival:
        assert binned.canonical is not None
        dataset, given = binned.dataset, binned.canonical.given
        events = Outcome.unpack(dataset.y[0]).event
        if dataset.weights is not None:
            events &= dataset.weights > 0
        if not events.any():
            raise ValueError(
                "Every row is censored, so there is nothing to learn. The event must be True or 1 "
                "where it was seen."
            )
        grower = make_grower(dataset, self.settings, n_threads, binned.table)
        parts: list[LeafSamples] = []

        def grow(first: int, stop: int) -> Model:
            streams = self.streams(grower, seed, first, stop)
            model = grow_model(dataset, grower, streams, seed, n_threads, self.verbose)
            parts.append(list_leaf_samples(model, dataset, n_threads))
            return _with_risks(model, parts[-1], _event_ranks(parts[-1]))

        model, converged = grow_to(self.size, grow, dataset, n_threads)
        samples = parts[0] if len(parts) == 1 else list_leaf_samples(model, dataset, n_threads)
        model = binned.canonical.restore(model)
        return FittedSurvival(model, given, converged, samples=samples, n_threads=n_threads)


def _size_of(parameters: Mapping[str, Any]) -> int | StoppingRule:
    rule = StoppingRule(
        number("tolerance", parameters["tolerance"], 1e-6, 1),
        whole("max_estimators", parameters["max_estimators"], 1, MAX_TREES),
    )
    return size_of(parameters, auto=rule)


def _event_ranks(samples: LeafSamples) -> Ints:
    outcome = Outcome.unpack(samples.y)
    return outcome.time_rank[outcome.event & (samples.weights > 0)]


def _with_risks(model: Model, samples: LeafSamples, event_ranks: Ints) -> Model:
    """Give each leaf its cumulative hazard, summed over the distinct times of events."""
    has_event = np.bincount(event_ranks, minlength=len(_times_of(model))) > 0
    times_left = np.cumsum(has_event[::-1], dtype=np.float64)[::-1].copy()
    leaves = np.flatnonzero(np.diff(model.forest.first_value)).reshape(-1, 1)
    risks, one_column = np.zeros(leaves.shape), np.zeros(len(times_left), np.int64)
    add_steps(for_kernels(samples), leaves, True, one_column, times_left, *_NONE_KNOWN, risks)
    return replace(model, forest=model.forest._replace(values=risks.ravel()))


def _times_of(model: Model) -> Floats:
    assert isinstance(model.target, Survival)
    return model.target.times


def read_times(times: Any) -> Floats:
    given = np.atleast_1d(times)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ValueError(f"times must be a number or a list of numbers, not {times!r}.")
    return given.astype(np.float64)


def plain_method(target: Task) -> type[ClassicalMethod]:
    """Return the plain forest for a target."""
    return SurvivalMethod if isinstance(target, Survival) else ClassicalMethod
