"""Doubly robust scores of a treatment's effect, their means, and the test of whether it varies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.tasks.intervals import sd, standard_error, student
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.scores import Predicted
from steadyforest.training.classical import ClassicalMethod
from steadyforest.training.settings import Settings

_FEW_EVENTS = 10
_FOLDS, _TREES_IN_A_FOLD, _FEWEST_UNITS = 5, 200, 20


class Study(NamedTuple):
    """What was observed, and three out-of-bag predictions. Each array has a number for each row."""

    outcome: Floats
    treated: Floats
    weights: Floats
    groups: Ints | None
    expected: Floats  # the outcome, whatever the treatment
    chance: Floats  # of treatment
    effect: Floats

    @property
    def treated_less_chance(self) -> Floats:
        return self.treated - self.chance

    @property
    def scores(self) -> Floats:
        """Each row's effect, corrected by its weighted residual (Robins et al., 1994)."""
        residuals = self.outcome - self.expected - self.treated_less_chance * self.effect
        variances = self.chance * (1 - self.chance)
        return self.effect + self.treated_less_chance / variances * residuals

    def mean_effect(self, among: Ints, of_treated: bool = False) -> tuple[float, float, float]:
        """Return the mean effect in some rows, its SE, and the half width of its 95% interval."""
        terms, counted = self.scores, np.ones(len(self.treated))
        if of_treated:
            untreated = self.expected - self.chance * self.effect
            terms = self.treated_less_chance / (1 - self.chance) * (self.outcome - untreated)
            counted = self.treated
        rows = self.as_rows().take(among)
        size = (rows.shares * counted[among]).sum()
        value = float((rows.shares * terms[among]).sum() / size)
        error = standard_error(rows, rows.shares * (terms - value * counted)[among] / size)
        error = max(error, self._least_error(among, rows.shares / size, of_treated))
        n_fewer = min(rows.count_units(self.treated[among] == arm) for arm in (0, 1))
        if n_fewer < 2:  # With one arm alone, the value would be the forest's guess.
            return np.nan, np.nan, np.nan
        return value, error, error * student(min(rows.count_units(), 2 * n_fewer) - 1)

    def _least_error(self, among: Ints, shares: Floats, of_treated: bool) -> float:
        """Return the SE if there were no effect, where an arm has few events of a yes/no outcome.

        Without events the residuals show no spread, though the arm's risk is far from sure.
        """
        outcome, treated, chance = (it[among] for it in (self.outcome, self.treated, self.chance))
        if not np.isin(self.outcome, (0, 1)).all():
            return 0.0
        if np.bincount((2 * treated + outcome).astype(int), minlength=4).min() >= _FEW_EVENTS:
            return 0.0
        risk = self.expected[among].clip(0, 1)
        factors = shares * (treated - chance) / (1 - chance) / (1 if of_treated else chance)
        return float(np.sqrt((np.square(factors) * risk * (1 - risk)).sum()))

    def as_rows(self) -> Predicted:
        return Predicted(
            Regression(1), self.outcome, self.effect[:, None], self.weights, self.groups
        )


def summary(
    study: Study, reseeded: Sequence[Study], among: Ints, of_treated: bool = False
) -> dict[str, float]:
    value, error, reach = study.mean_effect(among, of_treated)
    others = [other.mean_effect(among, of_treated)[0] for other in reseeded]
    ends = {"low": value - reach, "high": value + reach}
    return {"estimate": value, **ends, "sampling_se": error, "seed_sd": sd(others)}


def variation_p_values(
    dataset: Dataset, studies: Sequence[Study], among: Ints, seed: int, n_threads: int
) -> Floats:
    """Test whether effects vary, by sequential validation (Wager, 2024), in each of the studies.

    The rows are cut into folds. Effects are learned on the earlier folds, and held against the
    scores of the next. No row both learns and judges within a step, so the steps' t values add up.
    """
    from scipy.special import ndtr

    study = studies[0]
    units = np.arange(len(among)) if study.groups is None else pd.factorize(study.groups[among])[0]
    if units.max() + 1 < _FEWEST_UNITS:
        return np.full(len(studies), np.nan)
    folds = np.random.RandomState(0).permutation(units.max() + 1)[units] % _FOLDS
    y, weights = residual_effects(study)
    dataset = replace(dataset, y=y[None], weights=weights, groups=None, linked=None)
    total = np.zeros(len(studies))
    for fold in range(1, _FOLDS):
        earlier, judged = dataset.take(among[folds < fold]), among[folds == fold]
        leaf = max(round(np.sqrt(earlier.n_rows) / 2), 5)
        settings = Settings(
            "squared_error", min_samples_leaf=leaf, max_features=0.5, bootstrap=True
        )
        method = ClassicalMethod(settings, _TREES_IN_A_FOLD)
        model = method.fit(method.prepare(earlier, n_threads), seed + fold, n_threads).model
        votes = model.accumulator(len(judged)).add(
            model.votes(dataset.take(judged).matrix, n_threads)
        )
        guesses = [votes.means, *votes.resampled(len(studies) - 1)]
        total += [
            _t_value(it, judged, guess[:, 0]) for it, guess in zip(studies, guesses, strict=True)
        ]
    return ndtr(-total / np.sqrt(_FOLDS - 1))


def residual_effects(study: Study) -> tuple[Floats, Floats]:
    """Return the target and the weights whose squared error is the R-loss (Nie and Wager, 2021)."""
    spread = study.treated_less_chance
    return (study.outcome - study.expected) / spread, study.weights * spread**2


def _t_value(study: Study, judged: Ints, guesses: Floats) -> float:
    """Return the t value of the covariance between guessed effects and scores."""
    precision = study.weights * study.chance * (1 - study.chance)
    rows = study._replace(weights=precision).as_rows().take(judged)
    a, b = (it - (rows.shares * it).sum() for it in (guesses, study.scores[judged]))
    error = standard_error(rows, rows.shares * a * b)
    return float((rows.shares * a * b).sum() / error) if error > 0 and np.ptp(guesses) else 0.0
