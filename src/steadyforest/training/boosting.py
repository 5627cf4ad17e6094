"""The boosted forest: independent members that are short boosted chains, with some plain trees."""

import math
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from steadyforest._utils.checks import MAX_TREES, whole
from steadyforest._utils.parallel import one_blas_thread
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import is_wide_sparse
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.model.accumulator import VoteAccumulator, fit_calibration
from steadyforest.model.bags import tree_streams
from steadyforest.model.boosting import Boosting
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.leaf_refit import Smoothing
from steadyforest.model.votes import out_of_bag_votes
from steadyforest.tasks.amounts import deviances
from steadyforest.tasks.calibration import Calibration, calibration_type
from steadyforest.training.boosting_pilot import choose_boosting
from steadyforest.training.calibrating import check_for_calibration, with_total
from steadyforest.training.chains import ChainData
from steadyforest.training.grower import Grower, grow_model
from steadyforest.training.members import MemberGrower, MemberParts
from steadyforest.training.method import BinnedDataset
from steadyforest.training.settings import make_grower
from steadyforest.training.steady import BAG_SHARE, SteadyMethod
from steadyforest.training.stopping import StoppingRule, empty_accumulator, grow_to, monitored_rows

_FEWEST_MEMBERS = 20  # 99% of the rows are then out of some member's bag.
_CHEAP_ROWS = 100_000  # summed over the members
_TREES_FOR_A_MEMBER = 5  # in max_estimators
_MOST_CLASSES, _FEWEST_ROWS = 100, 30
_FEW_ROWS, _RULING_SHARE = 3, 2 / 3  # of the target's variance


@dataclass(frozen=True)
class BoostedMethod(SteadyMethod):
    plan: Boosting | None = None  # None if it is to be chosen
    boosts: bool = True  # False to grow the steady forest, as an earlier fit did

    @classmethod
    def defaults(cls, task: type[Task]) -> dict[str, Any]:
        return super().defaults(task) | {"n_members": "auto"}

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        members, estimators = parameters["n_members"], parameters["n_estimators"]
        if not isinstance(members, str) or members not in ("auto", "settled"):
            members = whole("n_members, unless 'auto',", members, 1, MAX_TREES)
        if members != "auto" and estimators not in ("auto", members):
            raise ValueError("n_estimators is another name for n_members here. Give only one.")
        return super().of(
            {**parameters, "n_estimators": estimators if members == "auto" else members}
        )

    @one_blas_thread()
    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        dataset, canonical = binned.dataset, binned.canonical
        assert canonical is not None
        method = self.to_extend(start) if start else self
        if not method.can_boost(dataset):
            return self.steady.fit(binned, seed, n_threads, start)
        seconds = self.size.most_seconds if isinstance(self.size, StoppingRule) else None
        deadline = math.inf if seconds is None else time.monotonic() + seconds / 2
        # The plain trees are calibrated along with the chains, so they are not sharpened.
        steady = replace(method.steady, sharpness=0.0, calibrate=True, small_pilot=True)
        plain, mixture, smoothing = steady.choices(binned, n_threads)
        parts = method.member_parts(dataset, plain, mixture, smoothing.strength, n_threads)
        key = pickle.dumps(replace(method, size=0, verbose=False))
        if key not in binned.choices:
            binned.choices[key] = method.plan or choose_boosting(parts, n_threads, deadline)
        plan = binned.choices[key]
        if not plan.n_rounds and isinstance(self.size, StoppingRule) and not start:
            return self.steady.fit(binned, seed, n_threads)
        grower = MemberGrower.of(parts, plan)

        def grow(first: int, stop: int) -> Model:
            streams = tree_streams(seed, first, stop)
            model = grow_model(dataset, grower, streams, seed, n_threads, self.verbose)
            return replace(model, mixture=mixture)

        kept = start and canonical.adopt(start)
        method, weights = replace(method, plan=plan), plain.sampling.weights
        votes = empty_accumulator(dataset, monitored_rows(weights, dataset))
        model, converged = method.grown(grow, dataset, weights, n_threads, kept, votes)
        return method.finished(model, canonical, converged, votes, n_threads)

    def grower(self, dataset: Dataset, mixture: Any, strength: float) -> Grower:
        if self.plan is None:
            return super().grower(dataset, mixture, strength)
        plain = make_grower(dataset, replace(self.settings, max_features=1))
        return MemberGrower.of(
            self.member_parts(dataset, plain, mixture, self.plan.strength, 1), self.plan
        )

    def grown(
        self,
        grow: Callable[[int, int], Model],
        dataset: Dataset,
        row_weights: Floats,
        n_threads: int,
        start: Model | None = None,
        accumulator: VoteAccumulator | None = None,
    ) -> tuple[Model, bool | None]:
        if self.plan is None:
            return super().grown(grow, dataset, row_weights, n_threads, start, accumulator)
        rows, size = monitored_rows(row_weights, dataset), self.size
        y, accumulator = dataset.y[:, rows], accumulator or empty_accumulator(dataset, rows)
        identity = calibration_type(dataset.target, True).identity(dataset.target, dataset.y)
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        calibrates = (
            self.settings.class_weight is None if self.calibrate is None else self.calibrate
        )

        def calibration(votes: VoteAccumulator) -> Calibration:
            found = fit_calibration(votes, y, weights, True) if calibrates else identity
            return replace(found, bounds=identity.bounds)

        if isinstance(size, StoppingRule):
            most = math.ceil(size.most_trees / _TREES_FOR_A_MEMBER)
            size = replace(size, most_trees=most, fewest=_fewest_members(dataset.n_rows))
        model, converged = grow_to(size, grow, dataset, n_threads, start, calibration, accumulator)
        has_votes = model.bags is not None and not model.bags.obstacle
        if self.calibrate:
            check_for_calibration(model)
        if calibrates and has_votes and not accumulator.n_members:
            accumulator.add(out_of_bag_votes(model, dataset, n_threads, rows))
        model = replace(model, calibration=calibration(accumulator))
        return with_total(model, dataset, n_threads), converged

    def as_chosen_for(self, model: Model) -> Self:
        if model.boosting is None:
            return replace(super().as_chosen_for(model), boosts=False)
        plan = model.boosting
        return replace(self, plan=plan, mixture=model.mixture, strength=plan.strength)

    def to_extend(self, model: Model) -> Self:
        return self.as_chosen_for(model) if model.boosting else replace(self, boosts=False)

    @property
    def steady(self) -> SteadyMethod:
        return SteadyMethod(**{it.name: getattr(self, it.name) for it in fields(SteadyMethod)})

    def can_boost(self, dataset: Dataset) -> bool:
        target = dataset.target
        return self.plan is not None or (
            self.boosts
            and target.n_outputs == 1
            and target.n_slots <= _MOST_CLASSES
            and dataset.n_rows >= _FEWEST_ROWS
            and not _is_ruled_by_few_rows(dataset)
            and not is_wide_sparse(dataset.matrix)
        )

    def member_parts(
        self, dataset: Dataset, plain: Grower, mixture: Any, strength: float, n_threads: int
    ) -> MemberParts:
        data = ChainData.of(dataset, plain, self.settings.max_bins, n_threads)
        smoothing = Smoothing(strength, directions=tuple(plain.task.directions.tolist()))
        mixed = self.mixed_grower(dataset, plain, mixture, strength)
        return MemberParts(dataset, self.settings, data, mixed, smoothing)


def _fewest_members(n_rows: int) -> int:
    """Return enough members to judge every row out of bag, as far as that is cheap."""
    enough = math.ceil(math.log(10 * n_rows, 1 / BAG_SHARE))
    return max(min(enough, _CHEAP_ROWS // n_rows), _FEWEST_MEMBERS)


def _is_ruled_by_few_rows(dataset: Dataset) -> bool:
    """Tell whether a few extreme targets hold most of the variance, or there is none.

    A chain's large leaves would spread them over all rows. The steady forest keeps them local.
    """
    y = dataset.y[0] / (np.abs(dataset.y).max() or 1)
    weights = np.ones(len(y)) if dataset.weights is None else dataset.weights
    mean = np.average(y, weights=weights)
    power = dataset.target.power
    squares = weights * (deviances(y, mean, power) if power else np.square(y - mean))
    largest = np.partition(squares, -_FEW_ROWS)[-_FEW_ROWS:]
    return not np.ptp(y[weights > 0]) or bool(largest.sum() > _RULING_SHARE * squares.sum())
