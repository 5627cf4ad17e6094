"""Choosing how many trees an update may replace, and judging what that holds back."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest.data.examples import Examples
from steadyforest.data.matrix import Matrix, take_rows
from steadyforest.evaluation.metrics import Metric, metric_for, no_skill
from steadyforest.evaluation.predicted import Predicted
from steadyforest.forest.model import Model
from steadyforest.forest.votes import out_of_bag_votes, votes_on
from steadyforest.growing.stopping import judged_rows
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.retraining.forecast import Forecast, crossed_rows
from steadyforest.retraining.paired import paired_change

_ENOUGH_ROWS, _FEWEST_ROWS = 500, 20
_NEARLY_INTACT = 0.97
# A real change costs this share of the model's loss and this share of the loss without skill, and
# is so many sampling SEs. More rows of the same kind seldom come to all three.
_OF_OWN_LOSS, _OF_ALL_LOSS, _SURE = 0.1, 0.03, 3.0


class Candidates:
    """An old forest, from `on_todays_rows`, and a fresh one to take trees from."""

    def __init__(self, old: Model, fresh: Model, examples: Examples, n_threads: int) -> None:
        assert old.bags is not None
        self.old, self.fresh, self._examples, self._n_threads = old, fresh, examples, n_threads
        weights, n_slots = old.bags.row_weights, old.target.n_slots
        self._all = judged_rows(weights, n_slots)
        self._rows = judged_rows(weights * ~old.bags.barred, n_slots)
        self._weights = np.ones(len(weights)) if examples.weights is None else examples.weights
        self._leaves_rows_out, self._unit = old.bags.leave_rows_out, 1.0
        if not old.target.classes:
            unit = power_of_two(np.abs(examples.y).max())
            variance = np.cov(examples.y[0] / unit, aweights=self._weights, ddof=0)
            self._unit = float(np.sqrt(variance) or 1.0) * unit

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
        matrix, factor = crossed_rows(self._examples, self._all), 1.0
        crossed = self._on(matrix, np.ones(matrix.shape[0]))
        if self._leaves_rows_out and (real := self._fresh_alone).n_rows and crossed.seed_noise():
            factor = real.seed_noise() / crossed.seed_noise()
        # Rows that the trees have seen hide small changes, but show any great one.
        floors = [self._on(take_rows(self._examples.matrix, self._all), self._weights[self._all])]
        floors += [self._out_of_bag] if self._out_of_bag else []
        return lambda n: max(factor * crossed.churn(n), *(one.churn(n) for one in floors))

    def most_trees(self, max_churn: float) -> int:
        """Return how many trees can be replaced within the budget."""
        low, high = 0, self.old.n_trees
        if max_churn and self.churn(high) <= max_churn:
            return high
        while max_churn and high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.churn(middle) <= max_churn else (low, middle)
        return low

    def flatters_the_old(self) -> bool:
        """Whether the old trees know the rows that seem new too well, as they do edited ones."""
        if not self._out_of_bag or all(one.intact == 1 for one in self.old.cohorts):
            return False
        votes, added = self._out_of_bag, ~self.old.cohorts[-1].seen[self._rows]
        outputs = votes.fresh_votes.means[added], votes.old_votes.means[added]
        return self._is_real(*self._pair(self._rows[added], *outputs))

    def judge(self, updated: Model) -> dict[str, Any]:
        """Score the three models on the same rows, and warn if a fresh fit is really better."""
        metric, votes = self._lead(), self._out_of_bag
        scores = dict.fromkeys(["old_score", "score", "fresh_score", "fresh_gain"], np.nan)
        scores |= {"fresh_gain_low": np.nan, "fresh_gain_high": np.nan}
        pairs, n_scored = {}, 0
        if votes:
            rows, fresh = self._rows, votes.fresh_votes.means
            own = out_of_bag_votes(updated, self._examples, self._n_threads, rows)
            outputs = updated.tally(len(rows), 1).add(own).means
            unjudged = np.isnan(votes.old_votes.means + outputs + fresh).any(axis=1)
            rows = rows[~unjudged]
            old, outputs, fresh = (it[~unjudged] for it in (votes.old_votes.means, outputs, fresh))
            added = ~self.old.cohorts[-1].seen[rows]
            pairs["today's rows"] = self._pair(rows, outputs, fresh)
            pairs["the added rows"] = self._pair(rows[added], outputs[added], fresh[added])
            gain = paired_change(metric, *pairs["today's rows"])
            before = metric.on(pairs["today's rows"][0].with_outputs(old))
            figures = before, *(gain[key] for key in ("old", "new", "change", "low", "high"))
            scores, n_scored = dict(zip(scores, map(float, figures), strict=True)), len(rows)
        if self._leaves_rows_out and not self.is_measured:
            # Having seen rows can only flatter a model, so if it still does worse, it is worse.
            outputs = updated.outputs(take_rows(self._examples.matrix, self._all), self._n_threads)
            fresh = self._fresh_alone.fresh_votes.means
            pairs["the whole table"] = self._pair(self._all, outputs, fresh)
        behind = [where for where, pair in pairs.items() if self._is_real(*pair)]
        held_back = updated is not self.fresh and bool(behind)
        if held_back:
            self._warn(behind[0], *pairs[behind[0]])
        return {"metric": metric.name, **scores, "rows_scored": n_scored, "held_back": held_back}

    def _lead(self) -> Metric:
        """Accuracy says little of a rare class, or at a threshold."""
        target = self.old.target
        rows = Predicted.perfectly(target, self._examples.y[:, self._all])
        ranks = target.threshold is not None or rows.is_lopsided
        return metric_for(target, "roc_auc" if ranks else None)

    @cached_property
    def _fresh_alone(self) -> Forecast:
        """The fresh forest out of bag, on all rows."""
        return self._out_of_bag_on(self.fresh, self._all)

    def _out_of_bag_on(self, old: Model, rows: Ints) -> Forecast:
        votes = lambda model: out_of_bag_votes(model, self._examples, self._n_threads, rows)  # noqa: E731
        return Forecast(old, self.fresh, votes, self._weights[rows], self._unit)

    def _on(self, matrix: Matrix, weights: Floats) -> Forecast:
        votes = lambda model: votes_on(model, matrix, self._n_threads)  # noqa: E731
        return Forecast(self.old, self.fresh, votes, weights, self._unit)

    def _pair(self, rows: Ints, first: Floats, second: Floats) -> tuple[Predicted, Predicted]:
        known, examples = ~np.isnan(first + second).any(axis=1), self._examples
        rows, target = rows[known], self.old.target
        groups = None if examples.units is None else examples.units[rows]
        truth = target.restore(examples.y[:, rows])
        one = Predicted(target, truth, first[known], self._weights[rows], groups)
        return one, replace(one, outputs=second[known])

    def _is_real(self, worse: Predicted, better: Predicted) -> bool:
        if len(worse) < _FEWEST_ROWS:
            return False
        loss = metric_for(worse.target, "brier" if worse.target.classes else "rmse")
        found, power = paired_change(loss, worse, better), 1 if worse.target.classes else 2
        first, second, most = (
            (value / self._unit) ** power
            for value in (found["old"], found["new"], no_skill(worse, loss))
        )
        large = first - second > max(_OF_OWN_LOSS * first, _OF_ALL_LOSS * most)
        return bool(large and -found["change"] > _SURE * found["sampling_se"])

    def _warn(self, where: str, updated: Predicted, fresh: Predicted) -> None:
        metric = metric_for(updated.target, "brier" if updated.target.classes else None)
        notify(
            f"The budget is holding back a real change: on {where}, a fresh fit's {metric.label} "
            f"is {metric.on(fresh):.3f} and the updated model's {metric.on(updated):.3f}. To "
            f"follow it, raise max_churn (--max-churn) to {self.churn(self.old.n_trees):.2g} or "
            "more, or fit afresh."
        )
