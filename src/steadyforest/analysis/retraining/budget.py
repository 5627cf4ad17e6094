"""Forecasting the churn of an update, and finding how many trees a budget allows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest.analysis.retraining.mixing import calibration_between
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import Matrix, is_sparse, take_rows
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.kernels.layout import Votes
from steadyforest.model.forest import Model
from steadyforest.model.noise import mean_flips, row_noise
from steadyforest.model.votes import out_of_bag_votes
from steadyforest.tasks.intervals import resampled_error, standard_error, student
from steadyforest.tasks.metrics import RESAMPLES, Metric, metric_for, no_skill
from steadyforest.tasks.scores import Predicted
from steadyforest.training.stopping import monitored_rows

_ENOUGH_FLIPS = 60  # to count them with an error of an eighth
_ASSUMED_FLIPS = 0.5  # A small table may have no row near a boundary by luck.
_CROSSED_ROWS, _CROSSED_CELLS, _CROSSINGS = 4000, 1 << 22, 16
_ENOUGH_ROWS, _FEWEST_ROWS = 500, 20
_NEARLY_INTACT = 0.97
# A real change costs this share of the model's loss and this share of the loss without skill, and
# is so many sampling SEs. More rows of the same kind seldom come to all three.
_OF_OWN_LOSS, _OF_ALL_LOSS, _SURE = 0.1, 0.03, 3.0


def paired_change(metric: Metric, old: Predicted, new: Predicted) -> dict[str, float]:
    """Return both scores, the change, and its sampling SE and 95% interval."""
    before, after = metric.estimate(old), metric.estimate(new)
    change, error = after.value - before.value, np.nan
    if before.influence is not None and after.influence is not None:
        error = standard_error(old, after.influence - before.influence)
    elif metric.score is None:

        def difference(rows: Predicted) -> float:
            first, second = np.hsplit(rows.outputs, 2)
            return metric.on(rows.with_outputs(second)) - metric.on(rows.with_outputs(first))

        both = old.with_outputs(np.hstack([old.outputs, new.outputs]))
        error = resampled_error(both, difference, RESAMPLES)
    reach = student(old.count_units() - 1) * error
    ends = {"low": change - reach, "high": change + reach, "sampling_se": error}
    return {"old": before.value, "new": after.value, "change": change, **ends}


class _Stratum(NamedTuple):
    """The votes of one fit's trees."""

    n_members: int
    means: Floats  # (n_rows, n_slots), before any calibration
    counts: Ints


class Forecast:
    """The votes of an old and a fresh forest on some rows, and the churn that follows from them.

    `votes` gives a model's votes on the rows, and `unit` is the target's SD, or 1 for classes.
    """

    def __init__(
        self,
        old: Model,
        fresh: Model,
        votes: Callable[[Model], Iterator[Votes]],
        weights: Floats,
        unit: float,
    ) -> None:
        self._old, self._fresh, self._unit = old, fresh, unit
        self.old_votes = old.accumulator(len(weights))
        self.fresh_votes = fresh.accumulator(len(weights)).add(votes(fresh))
        strata = []
        for part in _by_cohort(old):
            own = part.accumulator(len(weights), 1)
            for batch in votes(part):
                own.add([batch])
                self.old_votes.add([batch])
            strata.append(_Stratum(part.n_members, own.mean_votes, own.counts))
        rows = self._rows = (self.old_votes.counts > 1) & (self.fresh_votes.counts > 1)
        self.n_rows, self._shares = int(rows.sum()), weights[rows] / weights[rows].sum()
        pooled = self.old_votes.mean_votes[rows]  # for a row on which a small cohort has no vote
        self._strata = [
            _Stratum(size, np.where(counts[rows, None] > 0, means[rows], pooled), counts[rows])
            for size, means, counts in strata
        ]
        self._before = sum(one.n_members / old.n_members * one.means for one in self._strata)
        self._fresh_means = self.fresh_votes.mean_votes[rows]
        spreads = [accumulator.spreads[rows] for accumulator in (self.old_votes, self.fresh_votes)]
        self._variances = [self._shares * np.square(it / unit).sum(axis=1) for it in spreads]
        if old.target.has_classes and not old.boosting:
            # Few whole votes tie with a boundary far more often than all do.
            blur = np.random.RandomState(0).uniform(-1, 1, pooled.shape)
            self._before += blur * spreads[0] / self.old_votes.counts[rows, None]

    def churn(self, n_new: int) -> float:
        """Return the share of decisions that would change, or the relative change of values."""
        old, share = self._old, n_new / self._old.n_members
        updated = replace(old, calibration=calibration_between(old, self._fresh, share))
        before = old.calibrated(np.maximum(self._before, old.least_vote))
        means = self._before + self._step(n_new)
        if not old.target.has_classes:
            changes = (updated.calibrated(means) - before)[:, 0] / self._unit
            return float(np.sqrt((self._shares * np.square(changes)).sum()))
        step = updated.calibrated(np.maximum(means, old.least_vote)) - before
        choose = old.target.choose
        size = 1 / np.square(self._shares).sum()

        def crossing(reach: float) -> float:
            flips = choose(before - reach * step) != choose(before + (1 + reach) * step)
            return float(self._shares[flips].sum() / (1 + 2 * reach))

        # Where few rows cross, those that a step up to three times as long would take across are
        # counted, and their share is scaled back.
        counted = crossing(0)
        reach = np.clip((_ENOUGH_FLIPS / max(counted * size, 1) - 1) / 2, 0, 1)
        least = counted - np.sqrt(counted / size)
        return float(max(crossing(reach), least) + _ASSUMED_FLIPS * np.sqrt(share) / size)

    def seed_noise(self) -> float:
        """Return how far two seeds of the fresh forest differ on these rows."""
        noise = row_noise(self.fresh_votes)
        if self._old.target.has_classes:
            return mean_flips(noise.flips[self._rows], self._shares)
        errors = noise.seed_se[self._rows, 0] / self._unit
        return float(np.sqrt((self._shares * np.square(errors)).sum()))

    def _step(self, n_new: int) -> Floats:
        """Return the change in the mean votes, with as much seed noise as it will really have.

        It is measured from all trees that can score a row, which are not as many as are replaced.
        """
        old_variance, fresh_variance = self._variances
        step, left = n_new * self._fresh_means, n_new
        measured = (fresh_variance * n_new**2 / self.fresh_votes.counts[self._rows]).sum()
        for stratum in self._strata:
            taken = min(left, stratum.n_members)
            step, left = step - taken * stratum.means, left - taken
            measured += (old_variance * taken**2 / np.maximum(stratum.counts, 1)).sum()
        real = n_new * (old_variance + fresh_variance).sum()
        found = (self._shares * np.square(step / self._unit).sum(axis=1)).sum()
        factor = np.sqrt((max(found - measured, 0) + real) / found) if found else 0.0
        return step * (factor / self._old.n_members)


def _by_cohort(model: Model) -> Iterator[Model]:
    bags = model.bags
    assert bags is not None
    if not bags.cohorts:
        yield model
    for cohort, trees in zip(bags.cohorts, bags.strata, strict=False):
        own = replace(bags, streams=bags.streams[trees], cohorts=(cohort,))
        yield replace(model, forest=model.trees_of(trees), bags=own)


def crossed_rows(dataset: Dataset, rows: Ints) -> Matrix:
    """Return rows that no tree has seen: each has half of the cells of each of two real ones."""
    random, n_columns, parts = np.random.RandomState(0), dataset.schema.n_columns, []
    size = max(min(_CROSSED_ROWS, _CROSSED_CELLS // n_columns) // _CROSSINGS, 30)
    matrix = take_rows(dataset.matrix, random.choice(rows, 2 * size * _CROSSINGS))
    for start in range(0, matrix.shape[0], 2 * size):
        a, b = matrix[start : start + size], matrix[start + size : start + 2 * size]
        own = (random.permutation(n_columns) % 2 == 0)[None, dataset.schema.sources[0]]
        parts.append(a.multiply(own) + b.multiply(~own) if is_sparse(a) else np.where(own, a, b))
    if is_sparse(matrix):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    return np.vstack(parts)


class Candidates:
    """An old forest, from `on_todays_rows`, and a fresh one to take members from."""

    def __init__(self, old: Model, fresh: Model, dataset: Dataset, n_threads: int) -> None:
        assert old.bags is not None
        self.old, self.fresh, self._dataset, self._n_threads = old, fresh, dataset, n_threads
        weights = old.bags.row_weights
        self._all = monitored_rows(weights, dataset)
        self._rows = monitored_rows(weights * ~old.bags.oob_excluded, dataset)
        self._weights = np.ones(len(weights)) if dataset.weights is None else dataset.weights
        self._leaves_rows_out, self._unit = old.bags.leave_rows_out, 1.0
        if not old.target.has_classes:
            unit = power_of_two(np.abs(dataset.y).max())
            mean = np.full((dataset.n_rows, 1), np.average(dataset.y[0] / unit, 0, self._weights))
            sizes = old.target.noise_reference(dataset.y[0] / unit, mean, self._weights)[:, 0]
            self._unit = float(np.sqrt(np.average(sizes**2, 0, self._weights)) or 1.0) * unit

    @cached_property
    def _out_of_bag(self) -> Forecast | None:
        if not self._leaves_rows_out or len(self._rows) < _FEWEST_ROWS:
            return None
        found = self._out_of_bag_on(self.old, self._rows)
        return found if found.n_rows >= _FEWEST_ROWS else None

    @cached_property
    def is_measured(self) -> bool:
        """Whether out-of-bag votes alone tell the churn."""
        enough = min(_ENOUGH_ROWS, len(self._all) / 2)
        faithful = all(one.intact >= _NEARLY_INTACT for one in self.old.cohorts if one.smoothing)
        return bool(faithful and self._out_of_bag and self._out_of_bag.n_rows >= enough)

    @cached_property
    def churn(self) -> Callable[[int], float]:
        """The forecast, from the number of trees that are replaced."""
        if self._out_of_bag and self.is_measured:
            return self._out_of_bag.churn
        # Made-up rows lie nearer to the boundaries than real ones do. Seed noise tells by how much.
        matrix, factor = crossed_rows(self._dataset, self._all), 1.0
        crossed = self._on(matrix, np.ones(matrix.shape[0]))
        if self._leaves_rows_out and (real := self._fresh_alone).n_rows and crossed.seed_noise():
            factor = real.seed_noise() / crossed.seed_noise()
        # Rows that the trees have seen hide small changes, but show any great one.
        floors = [self._on(take_rows(self._dataset.matrix, self._all), self._weights[self._all])]
        floors += [self._out_of_bag] if self._out_of_bag else []
        return lambda n: max(factor * crossed.churn(n), *(one.churn(n) for one in floors))

    def most_trees(self, max_churn: float) -> int:
        """Return how many trees can be replaced within the budget."""
        low, high = 0, self.old.n_members
        if max_churn and self.churn(high) <= max_churn:
            return high
        while max_churn and high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.churn(middle) <= max_churn else (low, middle)
        return low

    def old_trees_know_added_rows(self) -> bool:
        """Tell whether the old members predict the added rows too well, as if edited ones."""
        if not self._out_of_bag or all(one.intact == 1 for one in self.old.cohorts):
            return False
        votes, added = self._out_of_bag, ~self.old.cohorts[-1].seen[self._rows]
        outputs = votes.fresh_votes.means[added], votes.old_votes.means[added]
        return self._is_real(*self._pair(self._rows[added], *outputs))

    def scores(self, updated: Model) -> dict[str, Any]:
        """Score the three models on the same rows, and warn if a fresh fit is really better."""
        metric, votes = self._lead(), self._out_of_bag
        scores = dict.fromkeys(["old_score", "score", "fresh_score", "fresh_gain"], np.nan)
        scores |= {"fresh_gain_low": np.nan, "fresh_gain_high": np.nan}
        pairs, n_scored = {}, 0
        if votes:
            rows, fresh = self._rows, votes.fresh_votes.means
            own = out_of_bag_votes(updated, self._dataset, self._n_threads, rows)
            outputs = updated.accumulator(len(rows), 1).add(own).means
            unscored = np.isnan(votes.old_votes.means + outputs + fresh).any(axis=1)
            rows = rows[~unscored]
            old, outputs, fresh = (it[~unscored] for it in (votes.old_votes.means, outputs, fresh))
            added = ~self.old.cohorts[-1].seen[rows]
            pairs["today's rows"] = self._pair(rows, outputs, fresh)
            pairs["the added rows"] = self._pair(rows[added], outputs[added], fresh[added])
            gain = paired_change(metric, *pairs["today's rows"])
            before = metric.on(pairs["today's rows"][0].with_outputs(old))
            figures = before, *(gain[key] for key in ("old", "new", "change", "low", "high"))
            scores, n_scored = dict(zip(scores, map(float, figures), strict=True)), len(rows)
        if self._leaves_rows_out and not self.is_measured:
            # Having seen rows can only flatter a model, so if it still does worse, it is worse.
            outputs = updated.outputs(take_rows(self._dataset.matrix, self._all), self._n_threads)
            fresh = self._fresh_alone.fresh_votes.means
            pairs["the whole table"] = self._pair(self._all, outputs, fresh)
        behind = [where for where, pair in pairs.items() if self._is_real(*pair)]
        held_back = updated is not self.fresh and bool(behind)
        if held_back:
            self._warn(behind[0], *pairs[behind[0]])
        return {"metric": metric.name, **scores, "rows_scored": n_scored, "held_back": held_back}

    def _lead(self) -> Metric:
        """Return the leading metric, which is the AUC for a rare class or a threshold."""
        target = self.old.target
        rows = Predicted.perfectly(target, self._dataset.y[:, self._all])
        ranks = target.threshold is not None or rows.is_lopsided
        return metric_for(target, "roc_auc" if ranks else None)

    @cached_property
    def _fresh_alone(self) -> Forecast:
        """The fresh forest out of bag, on all rows."""
        return self._out_of_bag_on(self.fresh, self._all)

    def _out_of_bag_on(self, old: Model, rows: Ints) -> Forecast:
        votes = lambda model: out_of_bag_votes(model, self._dataset, self._n_threads, rows)  # noqa: E731
        return Forecast(old, self.fresh, votes, self._weights[rows], self._unit)

    def _on(self, matrix: Matrix, weights: Floats) -> Forecast:
        votes = lambda model: model.votes(matrix, self._n_threads)  # noqa: E731
        return Forecast(self.old, self.fresh, votes, weights, self._unit)

    def _pair(self, rows: Ints, first: Floats, second: Floats) -> tuple[Predicted, Predicted]:
        known, dataset = ~np.isnan(first + second).any(axis=1), self._dataset
        rows, target = rows[known], self.old.target
        groups = None if dataset.units is None else dataset.units[rows]
        truth = target.restore(dataset.y[:, rows])
        one = Predicted(target, truth, first[known], self._weights[rows], groups)
        return one, replace(one, outputs=second[known])

    def _is_real(self, worse: Predicted, better: Predicted) -> bool:
        """Tell whether the better model's gain is both large and beyond sampling noise."""
        if len(worse) < _FEWEST_ROWS:
            return False
        loss = metric_for(worse.target, worse.target.loss_name)
        found = paired_change(loss, worse, better)
        power = 2 if loss.name == "root_mean_squared_error" else 1
        first, second, most = (
            (value / self._unit) ** power
            for value in (found["old"], found["new"], no_skill(worse, loss))
        )
        large = first - second > max(_OF_OWN_LOSS * first, _OF_ALL_LOSS * most)
        return bool(large and -found["change"] > _SURE * found["sampling_se"])

    def _warn(self, where: str, updated: Predicted, fresh: Predicted) -> None:
        metric = metric_for(updated.target, "brier" if updated.target.has_classes else None)
        notify(
            f"The budget is holding back a real change: on {where}, a fresh fit's {metric.label} "
            f"is {metric.on(fresh):.3f} and the updated model's {metric.on(updated):.3f}. To "
            f"follow it, raise max_churn (--max-churn) to {self.churn(self.old.n_members):.2g} or "
            "more, or fit afresh."
        )
