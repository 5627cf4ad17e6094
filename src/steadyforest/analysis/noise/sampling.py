"""Sampling noise: how far results would move with other training rows, by refits on halves.

Two disjoint halves of the rows are two independent samples, so their forests differ as forests of
half the data do. The whole sample does better, by a factor between 1 (a deep tree, which looks at
a few neighbours however many rows there are) and 2 (a mean). That factor is taken to be the one
that is seen from quarters to halves.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd

from steadyforest._utils.checks import number, whole
from steadyforest._utils.parallel import progress_bar
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import Matrix, take_rows
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.model.evaluation import training_evaluation
from steadyforest.model.fitted import FittedForest
from steadyforest.tasks.intervals import LEVEL
from steadyforest.training.fit import fit
from steadyforest.training.method import Method

N_SAMPLES = 20
_TREES, _MEMBERS = 64, 5  # of a refit
_FEWEST_UNITS = 16
_MOST_PROBES = 200
_FIRST_STREAM = 1 << 40

# Values and their seed SEs, of any one shape.
Figure = Callable[[FittedForest], tuple[Floats, Floats]]


def predictions_on(matrix: Matrix) -> Figure:
    def figure(fitted: FittedForest) -> tuple[Floats, Floats]:
        accumulator = fitted.model.accumulator(matrix.shape[0], 1).add(fitted.votes(matrix))
        return accumulator.means, accumulator.output_spreads / np.sqrt(accumulator.n_members)

    return figure


def interval(
    values: Floats,
    errors: Floats,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    coverage: float = LEVEL,
) -> dict[str, Floats]:
    """Return the columns that every result with sampling noise has."""
    reach = NormalDist().inv_cdf(0.5 + coverage / 2) * errors
    low, high = np.clip([values - reach, values + reach], *bounds)
    return {"sampling_se": errors, "low": low, "high": high}


@dataclass(frozen=True)
class HalfSampling:
    """Refits a model on halves and quarters of its training rows."""

    fitted: FittedForest
    method: Method
    dataset: Dataset
    units: Ints  # each row's group, or its own number; -1 if it has no weight

    @classmethod
    def of(cls, estimator: Any, X: Any = None, y: Any = None, names: str = "") -> Self:
        """Prepare it. `names` are the arguments, if any, in which the user gave X and y."""
        from steadyforest.estimators.base import Supervised, recipe_of

        if not isinstance(estimator, Supervised):
            raise ValueError(
                f"Sampling noise takes a model that has a target, not a {type(estimator).__name__}."
            )
        training = training_evaluation(estimator, X, y, names)
        fitted, dataset = training.fitted, training.dataset
        if X is not None and (bags := fitted.model.bags):
            groups = None if bags.units is None else bags.units.astype(np.int64)
            dataset = replace(dataset, weights=bags.sample_weight, groups=groups)
        counted = slice(None) if dataset.weights is None else dataset.weights > 0
        labels = np.arange(dataset.n_rows) if dataset.groups is None else dataset.groups
        units = np.full(dataset.n_rows, -1)
        units[counted] = pd.factorize(labels[counted])[0]
        if dataset.groups is not None:  # A saved model has them under other numbers.
            dataset = replace(dataset, groups=np.maximum(units, 0))
        if units.max() + 1 < _FEWEST_UNITS:
            raise ValueError(
                f"Sampling noise takes at least {_FEWEST_UNITS} training "
                f"{'rows' if dataset.groups is None else 'groups'}, not {units.max() + 1}."
            )
        size = _MEMBERS if fitted.model.boosting else _TREES if fitted.model.n_trees > 1 else 1
        method = recipe_of(estimator).method.as_chosen_for(fitted.model)
        method = replace(method, size=size, verbose=False)
        return cls(fitted, method, dataset, units)

    def sampling_se(
        self,
        figure: Figure,
        seed_se: Floats,
        n_samples: int = N_SAMPLES,
        figure_on: Callable[[Matrix], Figure] | None = None,
    ) -> Floats:
        """Return the SD of the figure over training samples. That includes its own `seed_se`.

        For a figure of rows, `figure_on` makes it for other rows. The gain from more data is then
        measured on rows that are set aside, and does not hang on which were asked about.
        """
        n_units = int(self.units.max()) + 1
        n_probes = min(n_units // 12, _MOST_PROBES) if figure_on else 0
        quarter = (n_units - n_probes) // 4
        seeds = np.random.SeedSequence([self.fitted.model.seed, _FIRST_STREAM]).generate_state(4)
        generator, variances = np.random.RandomState(seeds), _Variances()
        total, (large, small) = np.zeros(seed_se.shape), np.zeros(2)
        with progress_bar("Refitting", whole("n_samples", n_samples, 2), None) as advance:
            for _ in range(n_samples):
                parts = np.append(generator.permutation(n_units) // quarter, -1)[self.units]
                a, b, c, d = (
                    self._refit(np.isin(parts, numbers), generator)
                    for numbers in ([0, 1], [2, 3], [0], [1])
                )
                found, gauge = variances.between(a, b, figure), figure
                total += found
                if figure_on:
                    aside = generator.permutation(np.flatnonzero(parts > 3))[:_MOST_PROBES]
                    gauge = figure_on(take_rows(self.dataset.matrix, np.sort(aside)))
                    found = variances.between(a, b, gauge)
                large, small = large + found.sum(), small + variances.between(c, d, gauge).sum()
                advance(1)
        gain = np.clip(large / small, 0.5, 1) if small > 0 else 1.0
        variance = np.maximum(total / n_samples, 0) * gain ** np.log2(n_units / (2 * quarter))
        return np.hypot(np.sqrt(variance) * (variances.unit or 1), np.nan_to_num(seed_se))

    def _refit(self, taken: np.ndarray, generator: np.random.RandomState) -> FittedForest:
        method, settings = self.method, self.method.settings
        if isinstance(settings.max_samples, Integral):
            share = len(np.unique(self.units[taken])) / (self.units.max() + 1)
            fewer = max(1, int(int(settings.max_samples) * share))
            method = replace(method, settings=replace(settings, max_samples=fewer))
        part, seed = self.dataset.take(np.flatnonzero(taken)), int(generator.randint(2**31))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # Said at the fit.
                return fit(part, method, seed=seed, n_threads=self.fitted.n_threads)
        except ValueError as error:
            raise ValueError(
                f"There is too little data for sampling noise, which refits on a quarter. {error}"
            ) from error


@dataclass
class _Variances:
    unit: float = 0.0  # so that squares neither overflow nor vanish

    def between(self, one: FittedForest, other: FittedForest, figure: Figure) -> Floats:
        """Return the variance between two forests' figures, less what their seeds explain."""
        (a, luck_a), (b, luck_b) = figure(one), figure(other)
        parts = np.nan_to_num([a - b, luck_a, luck_b])
        if not self.unit and parts.any():
            self.unit = power_of_two(np.abs(parts).max())
        apart, *lucks = np.square(parts / (self.unit or 1))
        return (apart - sum(lucks)) / 2


def sampling_noise(
    model: Any,
    X: Any,
    *,
    coverage: float = 0.95,
    n_samples: int = N_SAMPLES,
    X_train: Any = None,
    y_train: Any = None,
) -> pd.DataFrame:
    """Estimate how far each prediction would move if the model were fitted on another sample.

    The model's settings, with what a steady forest chose for itself, are refitted on disjoint
    halves and quarters of its training rows: 80 forests of 64 trees, or of 5 boosted members.
    Groups stay whole.

    The interval is for what such a model predicts on average over samples. It does not cover bias,
    so it need not hold the truth, and it says nothing of how far one outcome strays: for that see
    `prediction_sets` and `QuantileForestRegressor.predict_interval`.

    Parameters
    ----------
    model : fitted forest
        For classes, numbers or survival.
    X : table
        New rows. A training row's interval is too wide, since only one half knows its outcome.
    coverage : float, default=0.95
        The level of the interval.
    n_samples : int, default=20
        The pairs of halves. With 20, luck moves a row's SE by about a sixth.
    X_train, y_train : table and target, optional
        The training rows, for a saved model, which does not hold them.

    Returns
    -------
    DataFrame
        A row for each of X, and with several outputs for each of those. `prediction` is the value,
        the risk, or the probability of the class in `output`: the positive one of two, or else the
        predicted one. `sampling_se` is its SD over training samples, which includes the smaller
        `seed_se`. `low` and `high` are the ends of the interval.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X[:200], y[:200])
    >>> noise = sf.sampling_noise(model, X[200:], n_samples=10)
    >>> print(noise["sampling_se"].mean() > 2 * noise["seed_se"].mean())
    True
    """
    coverage = number("coverage", coverage, 0.01, 0.9999)
    halves = HalfSampling.of(model, X_train, y_train, "X_train and y_train")
    target, figure = halves.fitted.target, predictions_on(halves.fitted.validate_input(X))
    values, seed_se = figure(halves.fitted)
    errors = halves.sampling_se(figure, seed_se, n_samples, predictions_on)
    bounds = target.slot_bounds
    parts = np.split(values, bounds[1:-1], axis=1)
    slots = np.column_stack([part.argmax(axis=1) for part in parts]) + bounds[:-1]
    if target.is_binary:
        slots[:] = target.positive
    values, errors, seed_se = (
        np.take_along_axis(figures, slots, axis=1).ravel() for figures in (values, errors, seed_se)
    )
    columns = {"prediction": values} | interval(values, errors, target.output_range, coverage)
    columns |= {"seed_se": seed_se, "output": pd.Index(target.output_names())[slots.ravel()]}
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(slots))
    table = pd.DataFrame(columns, index.repeat(target.n_outputs))
    table.attrs = {"coverage": coverage, "n_samples": n_samples}
    return table
