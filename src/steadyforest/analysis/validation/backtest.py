"""Fitting on the past and scoring on the next period, again and again (Tashman, 2000)."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest._utils.parallel import progress_bar
from steadyforest.analysis.validation.periods import (
    Period,
    means_by,
    periods_in,
    read_times,
    seasons_of,
    series_of,
)
from steadyforest.data.dataset import encode_weights
from steadyforest.data.exposure import per_unit
from steadyforest.data.matrix import is_sparse
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.fitted import HoldsFit, fitted_forest
from steadyforest.model.intervals import checked_coverage
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.intervals import sd, student
from steadyforest.tasks.metrics import Metric, metric_for
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.survival import holds_outcomes
from steadyforest.training.time_order import TREND, has_left_range, share_beyond

_RULES = ["naive", "seasonal", "constant"]
_SEEDS, _TRACE = 30, 0.01
_LEAST_SKILL = 0.02


def backtest(
    estimator: Any,
    X: Any,
    y: Any,
    time: Any = None,
    n_splits: int = 5,
    *,
    gap: Any = 0,
    season: int | None = None,
    metric: Any = None,
    coverage: float = 0.9,
    sample_weight: Any = None,
    exposure: Any = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Fit on the past and score on the next period, repeatedly, beside simple rules.

    The later half of the times is cut into periods. Rows of one time are never parted, and the
    rows may come in any order. Each model predicts its whole period at once, so X must hold only
    what would have been known before the period began.

    Parameters
    ----------
    estimator : estimator
        A classifier or regressor of any library, or a pipeline. It is cloned for each period.
        Another library's bare estimator gets dates as days since 1970.
    X, y : table and target
        All rows, early and late.
    time : str or array_like, optional
        The column of dates or numbers, or each row's time. By default the one column of dates.
    n_splits : int, default=5
        The number of periods.
    gap : float or str, default=0
        Rows this close before a period are not fitted on, as if their outcomes were not known yet.
        For dates it is days, or a span such as '12h'.
    season : int, optional
        The steps in one cycle. By default dates go by the hour of the week, the weekday or the
        month, whichever suits their spacing.
    metric : str, scorer or function, optional
        By default R², the deviance explained, the ROC AUC of two classes, or accuracy.
    coverage : float, default=0.9
        Of the prediction intervals, if the estimator has `predict_interval`.
    sample_weight, exposure : array_like, optional
        As in `fit`. They count in the scores too.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    DataFrame
        A row for each period: its `start`, `end` and `rows`; the `score` and its `seed_sd`; the
        scores of three rules; the best of those as `baseline`; and `skill`, the share of that
        one's error which the model removes. The rules are `naive`, the latest value; `seasonal`,
        the past mean for the same place in the cycle; and `constant`, the past mean. Where a table
        holds several series, such as shops, each has its own. For classes and counts, `naive` is
        the mean of the latest period.

        Then come the `observed` and `predicted` means, and the `bias`, which is predicted less
        observed; the `coverage` and mean `width` of the intervals; and `beyond_range`, the share of
        values outside the range of those fitted on. What does not apply is NaN.

        `attrs` holds `metric`, `season`, `has_skill`, `left_range` and a `verdict` in words.

    Examples
    --------
    >>> import steadyforest as sf
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"date": pd.date_range("2024", periods=300), "sun": rng.random(300)})
    >>> sales = 50 + 30 * X["sun"] + rng.normal(0, 3, 300)
    >>> found = sf.backtest(sf.SteadyForestRegressor(30), X, sales, time="date", n_splits=3)
    >>> (found["score"] > found["baseline"]).tolist()
    [True, True, True]
    """
    history = _History.of(estimator, X, y, time, season, sample_weight, exposure)
    periods, coverage = list(periods_in(history.times, n_splits, gap)), checked_coverage(coverage)
    lines, scorer = [], None
    with progress_bar("Periods", len(periods), verbose) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Later rows always drift in their date.
        for period in periods:
            model = history.fit(estimator, period.past)
            scorer = scorer or history.scorer(model, metric)
            lines.append(
                history.scores(model, scorer, period)
                | history.errors(model, scorer.target, period, coverage)
            )
            advance(1)
    assert scorer is not None
    table = pd.DataFrame(lines, pd.RangeIndex(1, len(lines) + 1, name="period"))
    table.attrs = {"metric": scorer.name, "label": scorer.label, "coverage": coverage}
    table.attrs |= {"season": history.seasons and history.seasons[1]} | _findings(table, periods)
    if table.attrs["left_range"]:
        notify(_on_range(table))
    return table


@dataclass(frozen=True)
class _History:
    X: Any
    given: dict[str, Any]  # y and the other arguments of `fit` that have a value for each row
    target: Task
    y: Floats  # encoded, for one unit of exposure
    weights: Floats
    times: pd.Series
    seasons: tuple[Ints, str] | None
    series: Ints

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        time: Any,
        season: int | None,
        weights: Any,
        exposure: Any,
    ) -> "_History":
        from sklearn.base import is_classifier

        if not all(hasattr(estimator, it) for it in ("fit", "predict", "get_params")):
            raise ValueError(f"backtest takes a scikit-learn estimator, not {estimator!r}.")
        X = X.to_pandas() if hasattr(X, "to_pandas") else X.tocsr() if is_sparse(X) else X
        X = X if hasattr(X, "shape") else np.asarray(X)
        if holds_outcomes(y) or np.shape(y)[1:] not in ((), (1,)):
            raise ValueError("A backtest takes one target, of classes or numbers.")
        n_rows, kind = X.shape[0], Classification if is_classifier(estimator) else Regression
        (target, encoded), times = kind.encode(y, n_rows), read_times(X, time, n_rows)
        given = {"y": y if isinstance(y, pd.Series) else np.ravel(y)}
        if (counts := encode_weights(weights, n_rows)) is not None:
            given["sample_weight"] = counts
        if exposure is not None:
            encoded, counts, given["exposure"] = per_unit(encoded, counts, exposure)
            if "exposure" not in signature(estimator.fit).parameters:
                given = {"y": encoded[0], "sample_weight": counts}
        series = series_of(X, times)
        if (
            isinstance(X, pd.DataFrame)
            and not isinstance(estimator, HoldsFit)
            and not hasattr(estimator, "steps")
        ):
            X = X.apply(
                lambda it: (
                    it
                    if it.dtype.kind != "M"
                    else (it - pd.Timestamp(0, tz=it.dt.tz)) / pd.Timedelta(days=1)
                )
            )
        counts = np.ones(n_rows) if counts is None else counts
        return cls(X, given, target, encoded, counts, times, seasons_of(times, season), series)

    def fit(self, estimator: Any, rows: Ints) -> Any:
        from sklearn.base import clone

        more = {name: _take(values, rows) for name, values in self.given.items()}
        y = more.pop("y")
        step = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
        return clone(estimator).fit(
            _take(self.X, rows), y, **{step + name: it for name, it in more.items()}
        )

    def scorer(self, model: Any, metric: Any) -> Metric:
        target = self.target
        if isinstance(model, HoldsFit):
            own = fitted_forest(model).target
            target = target.deciding(own.threshold, own.named_label) if own.has_classes else own
        return metric_for(target, metric or ("roc_auc" if target.is_binary else None))

    def outputs(self, model: Any, rows: Ints) -> Floats:
        X = _take(self.X, rows)
        if self.target.classes is None:
            return np.reshape(model.predict(X), (-1, 1)).astype(float)
        if hasattr(model, "predict_proba"):
            return self._widened(model, model.predict_proba(X))
        return (model.predict(X)[:, None] == self.target.classes[0]).astype(float)

    def _widened(self, model: Any, outputs: Floats) -> Floats:
        """Add the classes that had not been seen yet."""
        if self.target.classes is None:
            return outputs
        return outputs @ (np.asarray(model.classes_)[:, None] == self.target.classes[0])

    def scores(self, model: Any, scorer: Metric, period: Period) -> dict[str, Any]:
        rows = period.rows[self.weights[period.rows] > 0]
        truth, weights, seed_sd = self.target.restore(self.y[:, rows]), self.weights[rows], np.nan

        def score(outputs: Floats | None) -> float:
            return np.nan if outputs is None else scorer.of(truth, outputs, weights)

        if isinstance(model, HoldsFit) and (fitted := fitted_forest(model)).model.n_members > 1:
            votes = fitted.votes(fitted.validate_input(_take(self.X, rows)))
            others = fitted.model.accumulator(len(rows)).add(votes).resampled(_SEEDS)
            seed_sd = sd([score(self._widened(model, it)) for it in others])
        rules = pd.Series(map(score, self._rules(scorer.target, period.past, rows)), _RULES)
        own = score(self.outputs(model, rows))
        baseline = rules.min() if scorer.is_loss else rules.max()
        best = 0 if scorer.is_loss or scorer.name.startswith("neg_") else 1
        skill = 1 - (own - best) / (baseline - best) if baseline != best else np.nan
        times = self.times.iloc[rows]
        line = {"start": times.min(), "end": times.max(), "rows": len(rows), "score": own}
        return line | {"seed_sd": seed_sd, **rules, "baseline": baseline, "skill": skill}

    def _rules(self, target: Task, past: Ints, rows: Ints) -> list[Floats | None]:
        """Return the outputs of the naive, the seasonal and the constant rule."""
        values, past = self.target.perfect_outputs(self.y), past[self.weights[past] > 0]
        overall = np.average(values[past], 0, self.weights[past])
        constant = means_by(self.series, past, rows, values, self.weights, overall)
        times, is_rate = self.times.iloc[past], bool(target.has_classes or target.power)
        span = self.times.iloc[rows].max() - self.times.iloc[rows].min()
        since = times.groupby(self.series[past]).transform("max") - span * int(is_rate)
        found: list[Floats | None] = [
            means_by(self.series, past[times >= since], rows, values, self.weights, constant),
            None,
            constant,
        ]
        if self.seasons:
            keys = pd.factorize(self.series * (self.seasons[0].max() + 1) + self.seasons[0])[0]
            found[1] = means_by(keys, past, rows, values, self.weights, constant)
        # A rate of exactly 0 would have an endless loss.
        return [it if it is None else it + _TRACE * is_rate * (overall - it) for it in found]

    def errors(self, model: Any, target: Task, period: Period, coverage: float) -> dict[str, float]:
        line = dict.fromkeys(
            ["observed", "predicted", "bias", "coverage", "width", "beyond_range"], np.nan
        )
        past, rows = (it[self.weights[it] > 0] for it in period)
        if target.n_slots <= 2:
            slot = target.positive * target.is_binary
            for name, values in (
                ("observed", target.perfect_outputs(self.y[:, rows])),
                ("predicted", self.outputs(model, rows)),
            ):
                line[name] = np.average(values[:, slot], weights=self.weights[rows])
            line["bias"] = line["predicted"] - line["observed"]
        if not target.has_classes:
            line["beyond_range"] = share_beyond(self.y[0, past], self.y[0, rows])
        if hasattr(model, "predict_interval"):
            more = {"exposure": self.given["exposure"][rows]} if "exposure" in self.given else {}
            with suppress(ValueError):  # The past may be too short for this coverage.
                low, high = np.transpose(
                    model.predict_interval(_take(self.X, rows), coverage, **more)
                )
                y = np.asarray(self.given["y"], float)[rows]
                weights = self.weights[rows] / more.get("exposure", 1)
                line["coverage"] = np.average((low <= y) & (y <= high), weights=weights)
                line["width"] = np.average(high - low, weights=weights)
        return line


def _take(values: Any, rows: Ints) -> Any:
    return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


def _findings(table: pd.DataFrame, periods: list[Period]) -> dict[str, Any]:
    """Skill is clear if the mean log ratio of the errors is, by a t-test over the periods."""
    gains = -np.log(np.maximum(1 - table["skill"].dropna().to_numpy(), 1e-6))
    reach = student(len(gains) - 1) * sd(gains) / np.sqrt(max(len(gains), 1))
    is_sure = len(gains) > 1 and (gains.mean() > reach or ((gains > 0).all() and len(gains) > 4))
    has_skill, n_better = bool(is_sure and gains.mean() > _LEAST_SKILL), int((gains > 0).sum())
    verdict = f"It beats the best simple rule in {n_better} of {len(table)} periods"
    if has_skill:
        verdict += f", and typically has {-np.expm1(-gains.mean()):.0%} less error."
    else:
        verdict += ". That shows no clear skill in forecasting."
    left_range = any(
        has_left_range(share, len(it.past), len(it.rows))
        for share, it in zip(table["beyond_range"], periods, strict=True)
    )
    return {"has_skill": has_skill, "left_range": left_range, "verdict": verdict}


def _on_range(table: pd.DataFrame) -> str:
    worst = table["beyond_range"].idxmax()
    return (
        f"In period {worst}, {table['beyond_range'][worst]:.0%} of the values lie outside the "
        f"range of all earlier ones. {TREND}"
    )
