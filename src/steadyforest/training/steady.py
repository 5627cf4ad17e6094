"""The steady and the oblique forest: a mixture of tree types, with refitted and shrunken leaves."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from steadyforest._utils.checks import MAX_TREES, number, one_of, whole
from steadyforest._utils.parallel import one_blas_thread
from steadyforest.data.dataset import Dataset
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints, Records
from steadyforest.model.accumulator import VoteAccumulator, fit_calibration, is_faultless
from steadyforest.model.bags import count_units, tree_streams
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.leaf_refit import MOST_SHARPNESS, LeafRefitter, Smoothing, needs_prior_kept
from steadyforest.model.votes import out_of_bag_votes
from steadyforest.tasks.amounts import DEVIANCES, USUAL_POWER, amounts_for, criterion_by_shape
from steadyforest.training.calibrating import check_for_calibration, with_total
from steadyforest.training.canonical import Canonical
from steadyforest.training.grower import Grower, Refit, grow_model
from steadyforest.training.intervals import fit_intervals, has_intervals, with_later_rows
from steadyforest.training.method import BinnedDataset, Method, size_of
from steadyforest.training.mixture import (
    AXIS_ALIGNED,
    OBLIQUE,
    MixedGrower,
    TreeType,
    grower_of,
    read_mixture,
)
from steadyforest.training.oblique import ProjectionBasis
from steadyforest.training.pilot import (
    choose_trees,
    grow_pilot,
    pilot_rows,
    strength_for_all_rows,
    strength_for_new_groups,
    with_bag_share,
)
from steadyforest.training.pilot_forest import PilotForest
from steadyforest.training.settings import Settings, by_column_name, make_grower
from steadyforest.training.shared_errors import explained_share
from steadyforest.training.sharpness import choose_sharpening
from steadyforest.training.stopping import (
    MOST_TREES,
    StoppingRule,
    empty_accumulator,
    grow_to,
    monitored_rows,
)

TOLERANCE, BAG_SHARE = 0.01, 0.8
_DEFAULTS = {
    "n_estimators": "auto",
    "tolerance": TOLERANCE,
    "max_estimators": MOST_TREES,
    "max_time": None,
    "mixture": "auto",
    "strength": "auto",
    "sharpness": "auto",
    "calibrate": "auto",
    "max_depth": None,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0.0,
    "max_features": "auto",
    "max_leaf_nodes": None,
    "max_samples": BAG_SHARE,
    "max_bins": 256,
    "monotonic_cst": None,
    "categorical_features": None,
    "keep_features": None,
    "derived_features": True,
    "oob_score": False,
    "n_jobs": None,
    "random_state": None,
    "verbose": 0,
    "warm_start": False,
}
_DEFAULTS_BY_TASK: dict[str, dict[str, Any]] = {
    "classification": {
        "criterion": "gini",
        "class_weight": None,
        "threshold": None,
        "pos_label": None,
    },
    "regression": {"criterion": "auto", "tweedie_power": USUAL_POWER, "tolerance": "auto"},
}
_LOSSES = ("auto", "squared_error", "friedman_mse", *DEVIANCES)
# A seed SE of this share of the RMSE adds 1% to the squared error, and 0.5% to the RMSE.
_ERROR_SHARE = 0.1
# A split in a node of under strength / 4 rows would count for 6% at most, so none is made.
_NEGLIGIBLE = 4
_AMPLE_SHARE = 0.3  # of the rows. From so many, a small pilot's strength is not revised.
_MOSTLY_CHANCE = 0.4  # the most that is explained of such a target


@dataclass(frozen=True)
class SteadyMethod(Method):
    # Each of these three is None if it is to be chosen.
    mixture: dict[str, float] | None = None
    strength: float | None = None
    sharpness: float | None = None
    calibrate: bool | None = None  # None to go by the data
    loss: str | None = None  # the criterion of a regressor, as the user gave it
    tweedie_power: float = USUAL_POWER
    intervals: bool = False  # Most refits for an analysis need none.
    small_pilot: bool = False  # enough for trees that are only part of a model

    tree_types: ClassVar[dict[str, TreeType]] = AXIS_ALIGNED
    sort = staticmethod(Canonical.of)

    @property
    def takes_partitions(self) -> bool:  # type: ignore[override]
        return self.tree_types is AXIS_ALIGNED

    @classmethod
    def defaults(cls, task: type[Task]) -> dict[str, Any]:
        """Return the estimator's default parameters, without importing scikit-learn."""
        return _DEFAULTS | _DEFAULTS_BY_TASK[task.task]

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        settings = Settings.of(parameters)
        if isinstance(settings.class_weight, str) and settings.class_weight != "balanced":
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict, not {settings.class_weight!r}."
            )
        if settings.criterion == "absolute_error":
            raise ValueError(
                "criterion='absolute_error' gives leaves of medians, and this forest refits its "
                "leaves as means. Use RandomForestRegressor or ExtraTreesRegressor for medians."
            )

        loss, power = None, parameters.get("tweedie_power", USUAL_POWER)
        if "tweedie_power" in parameters:
            loss = one_of("criterion", settings.criterion, _LOSSES)
            if loss in ("auto", "tweedie", "gamma"):  # The task then says how to split.
                settings = replace(settings, criterion="squared_error")

        def unless_auto(name: str, read: Callable[[Any], Any]) -> Any:
            value = parameters[name]
            return None if isinstance(value, str) and value == "auto" else read(value)

        return cls(
            settings,
            size_from(parameters),
            bool(parameters["verbose"]),
            unless_auto("mixture", lambda it: read_mixture(it, cls.tree_types)),
            unless_auto("strength", lambda it: number("strength, unless 'auto',", it, 0, 1e6)),
            unless_auto(
                "sharpness", lambda it: number("sharpness, unless 'auto',", it, 0, MOST_SHARPNESS)
            ),
            unless_auto(
                "calibrate", lambda it: bool(one_of("calibrate", it, ("auto", True, False)))
            ),
            loss,
            number("tweedie_power", power, 1.01, 1.99),
        )

    def task_for(self, dataset: Dataset) -> Task:
        if self.loss is None:
            return dataset.target
        loss = self.loss
        if loss == "auto" and dataset.target.n_outputs == 1:
            loss = criterion_by_shape(dataset.totals[dataset.counted], dataset.exposure is not None)
        # Where the columns tell which rows are zeros, squared error has no trouble with them.
        by_shape = loss != self.loss and loss in DEVIANCES and dataset.exposure is None
        if by_shape and explained_share(dataset) > _MOSTLY_CHANCE:
            loss = "squared_error"
        if loss in DEVIANCES and not dataset.y[:, dataset.counted].any():
            raise ValueError(f"criterion={loss!r} needs a target that is not all 0.")
        return amounts_for(dataset.target, loss, self.tweedie_power)

    @one_blas_thread()
    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        dataset, canonical = binned.dataset, binned.canonical
        assert canonical is not None
        kept = start and replace(canonical.adopt(start), calibration=None)
        plain, mixture, smoothing = self.choices(binned, n_threads)
        smoothing = replace(smoothing, keeps_prior=needs_prior_kept(dataset))
        basis = kept.forest.basis if kept else None
        grower = self.mixed_grower(dataset, plain, mixture, smoothing.strength, basis)
        # Without either, there is no noise to smooth, and refitting could only blur exact values.
        refits = bool(smoothing.strength or smoothing.sharpness or plain.task.classifying)

        row_weights, rows = plain.sampling.weights, None
        needs_votes = isinstance(self.size, StoppingRule) or (
            self.intervals and has_intervals(dataset)
        )
        if refits and not kept and (needs_votes or self._calibrates(dataset)):
            rows = monitored_rows(row_weights, dataset)
        groups = plain.sampling.groups if len(plain.sampling.groups) else None
        refit = Refit(LeafRefitter.of(dataset, row_weights, smoothing, 1, groups), rows)
        accumulator = None if rows is None else empty_accumulator(dataset, rows)

        def grow(first: int, stop: int) -> Model:
            streams = tree_streams(seed, first, stop)
            how = n_threads, self.verbose, refit if refits else None, accumulator
            return replace(grow_model(dataset, grower, streams, seed, *how), mixture=mixture)

        model, converged = self.grown(grow, dataset, row_weights, n_threads, kept, accumulator)
        return self.finished(model, canonical, converged, accumulator, n_threads)

    def finished(
        self,
        model: Model,
        canonical: Canonical,
        converged: bool | None,
        votes: VoteAccumulator | None,
        n_threads: int,
    ) -> FittedForest:
        """Add intervals to a model of the canonical rows, and return it for the given rows."""
        found, dataset = None, canonical.dataset
        if self.intervals and model.bags:
            rows = monitored_rows(model.bags.row_weights, dataset)
            found = fit_intervals(model, dataset, rows, votes, n_threads)
        model = canonical.restore(model)
        if found:
            found = replace(found, columns=canonical.columns[found.columns])
            plain = replace(self, intervals=False)
            found = with_later_rows(found, plain, model, canonical.given, n_threads)
        return FittedForest(model, canonical.given, converged, n_threads=n_threads, errors=found)

    def with_intervals(self) -> Self:
        return replace(self, intervals=True)

    def choices(
        self, binned: BinnedDataset, n_threads: int
    ) -> tuple[Grower, dict[str, float], Smoothing]:
        """Return a grower with the user's settings, and the mixture and smoothing for the rows."""
        dataset, table, canonical, choices = binned
        assert canonical is not None
        # Columns are sorted before growing, so a list of constraints would go astray.
        constraints = by_column_name(canonical.given.schema, self.settings.monotonic_cst)
        settings = replace(self.settings, monotonic_cst=constraints, max_features=1)
        plain = make_grower(dataset, settings, n_threads, table)
        key = pickle.dumps(replace(self, size=0, verbose=False, intervals=False))
        if key not in choices:
            choices[key] = self._choose(dataset, settings, plain, n_threads)
        mixture, smoothing = choices[key]
        return plain, mixture, smoothing

    def grower(self, dataset: Dataset, mixture: Any, strength: float) -> Grower:
        plain = make_grower(dataset, replace(self.settings, max_features=1))
        return self.mixed_grower(dataset, plain, mixture, strength)

    def grown(
        self,
        grow: Callable[[int, int], Model],
        dataset: Dataset,
        row_weights: Floats,
        n_threads: int,
        start: Model | None = None,
        accumulator: VoteAccumulator | None = None,
    ) -> tuple[Model, bool | None]:
        rows = monitored_rows(row_weights, dataset)
        # Classes that the user asked to balance are calibrated to the rows, if at all.
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        calibrate = partial(fit_calibration, y=dataset.y[:, rows], weights=weights)
        calibrates = self._calibrates(dataset)
        calibrator = calibrate if calibrates else None
        model, converged = grow_to(
            self.size, grow, dataset, n_threads, start, calibrator, accumulator
        )
        if self.calibrate and len(rows) > 1:
            check_for_calibration(model)
        if calibrates and len(rows) > 1 and model.bags and not model.bags.obstacle:
            if accumulator is None:
                votes = out_of_bag_votes(model, dataset, n_threads, rows)
                accumulator = model.accumulator(len(rows), 1).add(votes)
            accumulator.calibration = None
            if not is_faultless(accumulator, dataset.y[:, rows]):
                model = replace(model, calibration=calibrate(accumulator))
        return with_total(model, dataset, n_threads), converged

    def _calibrates(self, dataset: Dataset) -> bool:
        """Tell whether to calibrate. Plain numbers need it only if the rows have weights."""
        if self.calibrate is not None:
            return self.calibrate
        if dataset.target.has_classes:
            return self.settings.class_weight is None
        is_weighted = dataset.weights is not None and bool(np.ptp(dataset.weights))
        return is_weighted or bool(dataset.target.power)

    def _choose(
        self, dataset: Dataset, settings: Settings, plain: Grower, n_threads: int
    ) -> tuple[dict[str, float], Smoothing]:
        """Choose the mixture and the smoothing, where they are not given, with pilot forests."""
        if dataset.found_by is None:
            mixture, strength, pilot = self._choose_for(dataset, settings, plain, n_threads)
        else:
            rows = replace(dataset, groups=None)
            by_row = make_grower(rows, settings, n_threads, plain.table)
            mixture, strength, _ = self._choose_for(rows, settings, by_row, n_threads)
            pilot = self._pilot(dataset, plain, mixture, strength, n_threads)
            if pilot and self.strength is None:
                strength = _rounded(strength_for_new_groups(pilot, strength))
        sharpness, class_factors = self.sharpness or 0.0, tuple[float, ...]()
        if self._sharpens(dataset):
            pilot = pilot or self._pilot(dataset, plain, mixture, strength, n_threads)
            if pilot:
                sharpness, class_factors = choose_sharpening(pilot, strength, self.sharpness)
        directions = tuple(plain.task.directions.tolist())
        return mixture, Smoothing(strength, sharpness, class_factors, directions)

    def _choose_for(
        self, dataset: Dataset, settings: Settings, plain: Grower, n_threads: int
    ) -> tuple[dict[str, float], float, PilotForest | None]:
        """Return the mixture, the strength, and the pilot on all rows if one had to be grown."""
        rows = pilot_rows(dataset, plain.sampling)
        share = len(rows) / np.count_nonzero(plain.sampling.weights)
        mixture, strength = self._choose_trees(dataset, rows, settings, plain, n_threads)
        if self.strength is not None or share >= (_AMPLE_SHARE if self.small_pilot else 1):
            return mixture, strength, None
        # A strength that may yet fall must stop no tree early.
        if pilot := self._pilot(dataset, plain, mixture, 0.0, n_threads):
            strength = _rounded(strength_for_all_rows(pilot, strength, share))
        return mixture, strength, pilot

    def _pilot(
        self,
        dataset: Dataset,
        plain: Grower,
        mixture: dict[str, float],
        strength: float,
        n_threads: int,
    ) -> PilotForest | None:
        grower = self.mixed_grower(dataset, with_bag_share(plain, BAG_SHARE), mixture, strength)
        return grow_pilot(dataset, grower, n_threads)

    def _sharpens(self, dataset: Dataset) -> bool:
        """Tell whether there is a sharpness to choose, or class factors to fit."""
        if (self._calibrates(dataset) or dataset.target.power) and not self.sharpness:
            return False
        return self.sharpness is None or dataset.target.has_classes

    def as_chosen_for(self, model: Model) -> Self:
        smoothing = model.smoothing or Smoothing(0.0, 0.0)
        chosen = replace(self, strength=smoothing.strength, sharpness=smoothing.sharpness)
        return replace(chosen, mixture=model.mixture or self.mixture)

    def _choose_trees(
        self, dataset: Dataset, rows: Ints, settings: Settings, plain: Grower, n_threads: int
    ) -> tuple[dict[str, float], float]:
        if self.mixture is not None and self.strength is not None:
            return self.mixture, self.strength
        if len(rows) < dataset.n_rows:
            share = plain.sampling.n_draws / count_units(plain.sampling)
            dataset = replace(dataset, weights=plain.sampling.weights).take(rows)
            settings = replace(settings, max_samples=share, class_weight=None)
            plain = make_grower(dataset, settings, n_threads)
        given = np.array(list(self.mixture.values())) if self.mixture else None
        growers = self._growers(dataset, plain)
        weights, strength = choose_trees(
            dataset, growers, given, self.strength, n_threads, self.small_pilot
        )
        mixture = dict(zip(self.tree_types, map(_rounded, weights), strict=True))
        strength = _rounded(strength) if self.strength is None else self.strength
        return self.mixture or mixture, strength

    def mixed_grower(
        self,
        dataset: Dataset,
        plain: Grower,
        mixture: dict[str, float],
        strength: float,
        basis: Records | None = None,
    ) -> MixedGrower:
        """Return the grower that draws each tree's type from the mixture."""
        min_split = max(plain.limits.min_split, int(strength / _NEGLIGIBLE))
        plain = replace(plain, limits=plain.limits._replace(min_split=min_split))
        return MixedGrower.of(self._growers(dataset, plain, basis), np.array([*mixture.values()]))

    def _growers(
        self, dataset: Dataset, plain: Grower, basis: Records | None = None
    ) -> list[Grower]:
        oblique = any(tree_type.projections for tree_type in self.tree_types.values())
        space = ProjectionBasis.of(dataset, basis) if oblique else None
        return [
            grower_of(tree_type, plain, self.settings.max_features, space)
            for tree_type in self.tree_types.values()
        ]


@dataclass(frozen=True)
class ObliqueMethod(SteadyMethod):
    tree_types = OBLIQUE

    @classmethod
    def defaults(cls, task: type[Task]) -> dict[str, Any]:
        return super().defaults(task) | {"calibrate": True}

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        if parameters["monotonic_cst"] is not None:
            raise ValueError(
                "An oblique forest cannot keep monotonic_cst, since one split mixes several "
                "columns. Use a steady forest, with calibrate=True if you wish."
            )
        return super().of(parameters)


def _rounded(value: float) -> float:
    """Round a choice, so that it can be printed and typed back in."""
    return round(float(value), 3) + 0.0


def size_from(parameters: Mapping[str, Any]) -> int | StoppingRule:
    """Read the parameters that set the number of trees. A bad one is refused even if unused."""
    tolerance, seconds = parameters["tolerance"], parameters["max_time"]
    is_auto = isinstance(tolerance, str) and tolerance == "auto"
    rule = StoppingRule(
        TOLERANCE if is_auto else number("tolerance, unless 'auto',", tolerance, 1e-6, 1),
        whole("max_estimators", parameters["max_estimators"], 1, MAX_TREES),
        None if seconds is None else number("max_time", seconds, 0),
        _ERROR_SHARE * is_auto,
    )
    return size_of(parameters, auto=rule, settled=replace(rule, tolerance=None))
