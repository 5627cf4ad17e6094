"""Random survival forests (Ishwaran et al., 2008): growing, shrinking and calibrating them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from steadyforest._utils.checks import MAX_TREES, notify, number, one_of, whole
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import Matrix
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.kernels.leaf_samples import LeafSamples, add_steps
from steadyforest.model.bags import tree_streams
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.hazards import HAZARD, SURVIVAL, Hazards, leaf_members, pooled, prior_share
from steadyforest.model.leaf_samples import for_kernels, list_leaf_samples, summarise
from steadyforest.tasks.calibration import fit_log_slope
from steadyforest.tasks.event_times import integrated_brier_score, ratio, usual_times
from steadyforest.tasks.survival import Survival
from steadyforest.training.canonical import Canonical
from steadyforest.training.classical import ClassicalMethod
from steadyforest.training.grower import grow_model
from steadyforest.training.method import BinnedDataset, size_of
from steadyforest.training.settings import Settings, make_grower
from steadyforest.training.stopping import StoppingRule, grow_to

_MAX_CELLS = 1 << 29
_PRIOR_EVENTS = 0.25
_PILOT_TREES, _PILOT_SEED = 64, 2008
_SMALLEST_LEAF, _FEWEST_TO_CALIBRATE = 3, 10


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSurvival(FittedForest):
    """A survival forest. Its leaf values are risks, and `samples` lists each leaf's rows."""

    samples: LeafSamples
    hazards: Hazards | None = None  # None before format 3, where each leaf has its own curve

    @property
    def times(self) -> Floats:
        return self.target.times

    @property
    def target(self) -> Survival:
        assert isinstance(self.model.target, Survival)
        return self.model.target

    def curves(
        self,
        matrix: Matrix,
        times: Floats,
        curve: int = SURVIVAL,
        with_seed_se: bool = False,
        in_bag: Bytes | None = None,
    ) -> Any:
        """Return (n_rows, n_times) of `SURVIVAL`, `HAZARD`, or the incidence of a cause by number.

        Given `in_bag`, these are the training rows, and one that was in every bag gets NaN.
        """
        if matrix.shape[0] * len(times) > _MAX_CELLS:
            raise ValueError(
                f"Curves for {matrix.shape[0]:,} rows at {len(times):,} times would take "
                f"more than {_MAX_CELLS * 8 >> 30} GB. Pass fewer `times`, or fewer rows at once."
            )
        summary = self.curves_by(curve, times)
        return summarise(
            summary, len(times), self.model, matrix, self.n_threads, in_bag, with_seed_se
        )

    def curves_by(self, curve: int, times: Floats) -> Callable[[Ints], Floats]:
        """Return the function from (n_rows, n_trees) leaves to (n_rows, n_times) of a curve."""
        if self.hazards:
            return self.hazards.curves_by(self.samples, curve, times)
        samples = for_kernels(self.samples)
        distinct, asked = np.unique(times, return_inverse=True)
        # A step shows from the first time that is no earlier. The last column takes the rest.
        columns = np.searchsorted(distinct, self.times)

        def mean_of_leaves(leaves: Ints) -> Floats:
            steps = np.zeros((len(leaves), len(distinct) + 1))
            add_steps(samples, leaves, curve == HAZARD, columns, steps)
            n_trees = (leaves >= 0).sum(axis=1, keepdims=True)
            risen = steps.cumsum(axis=1, out=steps)[:, asked] / np.where(n_trees, n_trees, np.nan)
            return np.maximum(1 - risen, 0) if curve == SURVIVAL else risen

        return mean_of_leaves

    def notice_follow_up(self, times: Floats) -> None:
        """Tell of times that are later than the training rows can vouch for."""
        end = self.hazards.end if self.hazards else self.times[-1]
        if times.max() > end:
            notify(
                f"Few or none of the training rows were followed beyond {end:g}, so the curves "
                f"only stay level from there. At {times.max():g} the true risk is probably higher."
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
        rows = evaluation.rows
        followed = self.target.follow_up(evaluation.truth, evaluation.weights)
        times = usual_times(followed.take(rows)) if times is None else np.unique(times)
        curves = self.curves(evaluation.dataset.matrix, times, in_bag=self.in_bag_for(evaluation))
        rows = rows[~np.isnan(curves[rows, 0])]
        if not len(rows):
            raise ValueError("Every row was in every tree's bag. Grow more trees.")
        followed = followed.take(rows).from_start()
        if of_baseline:
            curves[:] = followed.survival(times)
        return integrated_brier_score(followed, curves[rows], times)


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

    def read(self, X: Any, y: Any, *more: Any, **named: Any) -> Dataset:
        dataset = super().read(X, y, *more, **named)
        target = dataset.target
        assert isinstance(target, Survival)
        rows = target.unpack(dataset.y, dataset.weights)
        target.check_causes(rows.from_start(), y)
        if n_unseen := np.sum(rows.entry == rows.exit):
            notify(
                f"{n_unseen:,} rows end when they enter, so were never at risk, and add nothing."
            )
        if (rows.exit[(rows.cause > 0) & (rows.entry < rows.exit)] <= rows.start).any():
            notify(
                f"Too few rows had entered before {rows.start:g}, so earlier events are not "
                "counted. The curves are for those who have had no event by then."
            )
        return dataset

    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedSurvival:
        assert binned.canonical is not None
        dataset, given, target = binned.dataset, binned.canonical.given, binned.dataset.target
        assert isinstance(target, Survival)
        # The rows are in order of time, which is that of `LeafSamples` too.
        rows = target.unpack(dataset.y, dataset.weights).from_start()
        counts = np.array(rows.observed_and_expected(len(target.causes)))
        if not counts[0].any():
            raise ValueError("Every row is censored, so there is nothing to learn.")
        key = "survival", repr(self.settings)
        if key not in binned.choices:
            binned.choices[key] = _pilot(binned, self.settings, counts, rows.weights, n_threads)
        _, leaf_size, lines = binned.choices[key]
        settings = replace(self.settings, min_samples_leaf=leaf_size)
        grower = make_grower(dataset, settings, n_threads, binned.table)
        parts: list[LeafSamples] = []

        def grow(first: int, stop: int) -> Model:
            streams = self.streams(grower, seed, first, stop)
            model = grow_model(dataset, grower, streams, seed, n_threads, self.verbose)
            parts.append(list_leaf_samples(model, dataset, n_threads))
            return _with_risks(model, parts[-1], counts[:, 0])

        model, converged = grow_to(self.size, grow, dataset, n_threads)
        samples = parts[0] if len(parts) == 1 else list_leaf_samples(model, dataset, n_threads)
        model, hazards = binned.canonical.restore(model), Hazards.of(rows, leaf_size, lines)
        return FittedSurvival(
            model, given, converged, samples=samples, hazards=hazards, n_threads=n_threads
        )


def _size_of(parameters: Mapping[str, Any]) -> int | StoppingRule:
    rule = StoppingRule(
        number("tolerance", parameters["tolerance"], 1e-6, 1),
        whole("max_estimators", parameters["max_estimators"], 1, MAX_TREES),
    )
    return size_of(parameters, auto=rule)


def _with_risks(model: Model, samples: LeafSamples, counts: Floats) -> Model:
    """Give each leaf its observed over its expected events, with a little of each as a prior."""
    is_leaf = np.diff(model.forest.first_value) > 0
    sums = leaf_members(samples, np.flatnonzero(is_leaf)) @ counts.T
    observed, expected = sums.T / samples.weights[samples.weights > 0].mean() + _PRIOR_EVENTS
    first_value = np.append(0, is_leaf.cumsum()).astype(np.uint32)
    leaves: dict[str, Any] = {"first_value": first_value, "slots": np.zeros(len(sums), np.uint16)}
    return replace(model, forest=model.forest._replace(values=observed / expected, **leaves))


class _Trial(NamedTuple):
    deviance: float  # out of bag, of the events of all causes
    leaf_size: int
    lines: Floats  # as in `Hazards`


def _pilot(
    binned: BinnedDataset, settings: Settings, counts: Floats, weights: Floats, n_threads: int
) -> _Trial:
    """Choose the leaf size, unless it is given, and calibrate. The user's seed has no part in it.

    `counts` is (2, n_causes, n_rows): each row's observed and expected events.
    """
    sizes = [settings.min_samples_leaf]
    if isinstance(sizes[0], str):
        one_of("min_samples_leaf, unless a number,", sizes[0], ["auto"])
        n_rows = np.count_nonzero(weights)
        largest = max(min(n_rows // 8, 4 * math.isqrt(n_rows)), _SMALLEST_LEAF)
        sizes = [largest >> k for k in range(20) if largest >> k >= _SMALLEST_LEAF]
    trials: list[_Trial] = []
    for size in sizes:
        own = replace(settings, min_samples_leaf=size, bootstrap=True)
        trials.append(_trial(binned, own, counts, weights, n_threads))
        if len(trials) > 2 and trials[-3].deviance < min(it.deviance for it in trials[-2:]):
            break
    return min(trials, key=lambda trial: trial.deviance)


def _trial(
    binned: BinnedDataset, settings: Settings, counts: Floats, weights: Floats, n_threads: int
) -> _Trial:
    """Grow a small forest, and fit each cause's events to its out-of-bag relative risks."""
    from scipy.sparse import csr_array

    dataset, n_causes = binned.dataset, counts.shape[1]
    grower = make_grower(dataset, settings, n_threads, binned.table)
    streams = tree_streams(_PILOT_SEED, 0, _PILOT_TREES)
    model = grow_model(dataset, grower, streams, _PILOT_SEED, n_threads)
    values, leaf_size = counts.reshape(2 * n_causes, -1).T, grower.limits.min_leaf
    summary = partial(
        pooled, list_leaf_samples(model, dataset, n_threads), values=csr_array(values)
    )
    in_bag = model.usable_bags().membership()
    local = summarise(summary, 2 * n_causes, model, dataset.matrix, n_threads, in_bag)
    local += prior_share(leaf_size) * np.average(values, 0, weights)
    relative = ratio(local[:, :n_causes], local[:, n_causes:]).T
    deviance, lines = 0.0, np.ones((n_causes, 2))
    for line, risks, observed, expected in zip(lines, relative, *counts, strict=True):
        if observed.sum() < _FEWEST_TO_CALIBRATE:
            continue
        known = (expected > 0) & (weights > 0)
        logs, shares = np.log(risks[known]), (weights * expected)[known] / (weights @ expected)
        slope, error = fit_log_slope(logs, observed[known] / expected[known], shares, 1)
        slope *= slope**2 / (slope**2 + error**2)  # A slope that may be chance is flattened.
        line[:] = 1 / (shares @ np.exp(slope * logs)), slope
        deviance -= (weights * observed)[known] @ (np.log(line[0]) + slope * logs)
    return _Trial(deviance, leaf_size, lines)


def read_times(times: Any) -> Floats:
    given = np.atleast_1d(times)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ValueError(f"times must be a number or a list of numbers, not {times!r}.")
    return given.astype(np.float64)


def plain_method(target: Task) -> type[ClassicalMethod]:
    """Return the plain forest for a target."""
    return SurvivalMethod if isinstance(target, Survival) else ClassicalMethod
