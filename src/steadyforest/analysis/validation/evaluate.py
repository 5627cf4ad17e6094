"""A model's scores, each with how far the seed and the rows at hand could move it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest._utils.text import listed, shown
from steadyforest.analysis.validation.drift import drift_in, drifted_as_html, drifted_as_text
from steadyforest.analysis.validation.leaks import warn_of_leaks
from steadyforest.analysis.validation.risks import risks_at
from steadyforest.analysis.validation.scoring import (
    column_for,
    interval_table,
    lift_table,
    score_tables,
    segments_of,
    threshold_table,
)
from steadyforest.data.schema import values_as_given
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import Evaluation, check_out_of_bag, evaluation_of
from steadyforest.model.fitted import HoldsFit, last_step, method_of
from steadyforest.model.noise import mean_flips, row_noise
from steadyforest.tasks.classification import decision_in_words
from steadyforest.tasks.intervals import LEVEL
from steadyforest.tasks.metrics import Metric, all_metrics, count_resamples, metric_for
from steadyforest.tasks.scores import Predicted
from steadyforest.training.method import Method
from steadyforest.training.time_order import (
    fit_to_earlier,
    later_than,
    notice_range,
    periods_of,
    time_column,
    times_in,
)


@dataclass(frozen=True, repr=False, eq=False)
class Performance:
    """How well a model predicts some rows.

    Attributes
    ----------
    metrics : DataFrame
        Indexed by metric or, given `by`, by segment and metric. `value`; `seed_sd`, its SD between
        seeds; `low` to `high`, its 95% sampling interval, and its `sampling_se`; and
        `baseline`, its value for a model without skill. A score is NaN where the rows lack what it
        needs, as precision is when no row is predicted positive.
    overall : DataFrame
        The same for all rows together, whether or not there are segments.
    segments : DataFrame or None
        For each segment its `rows` and its `churn`. For two classes also the share that is
        `observed` positive, the mean `predicted` probability and the share `flagged`. For numbers,
        the `observed` and `predicted` means.
    thresholds : DataFrame or None
        For two classes, by threshold: the share `flagged`, `recall`, `precision`,
        `false_positive_rate` and `churn`.
    lift : DataFrame or None
        For counts and amounts, by tenth of the exposure from the lowest prediction up: the `rows`,
        the `observed` and `predicted` means, the `lift` over the mean of all, and
        `actual_over_expected` with its `low`, `high` and `seed_sd`.
    intervals : DataFrame or None
        For a model with prediction intervals, by the coverage that is asked for: the share of rows
        that is `covered`, its sampling interval from `low` to `high`, and the mean `width`.
    churn : float
        The expected share of rows on which two seeds decide differently. NaN unless for classes.
    pos_label, threshold
        The decision that was scored. None where it does not apply or, for the threshold, where the
        likelier class is predicted.
    n_rows : int
        The rows that were scored.
    out_of_bag : bool
    drift : DataFrame or None
        What `drift` says of new rows. None out of bag, and for a model without a profile.
    later : str or None
        If neighbours in time share their errors, which training rows were scored: the latest
        fifth, by a forest that was fitted to the others.
    interpolation : Performance or None
        In that case, the out-of-bag result. It holds only between the dates of training.
    event : str or None
        For survival at a given time, the event that was scored, as in "cause 1 by 120".
    """

    metrics: pd.DataFrame
    overall: pd.DataFrame
    segments: pd.DataFrame | None
    thresholds: pd.DataFrame | None
    churn: float
    pos_label: Any
    threshold: float | None
    n_rows: int
    out_of_bag: bool
    predicted: Predicted = field(compare=False)  # for the plots
    drift: pd.DataFrame | None = None
    later: str | None = None
    interpolation: "Performance | None" = None
    lift: pd.DataFrame | None = None
    intervals: pd.DataFrame | None = None
    event: str | None = None

    def __repr__(self) -> str:
        table = self.metrics.to_string(float_format="{:.4g}".format)
        beside = [f"\nInterpolation: {self.interpolation!r}"] if self.interpolation else []
        return "\n".join(
            [self._title, table, *self._on_intervals, *drifted_as_text(self.drift), *beside]
        )

    def _repr_html_(self) -> str:
        table = self.metrics.rename_axis(columns=self._title)
        beside = self.interpolation and f"<p>Interpolation:</p>{self.interpolation._repr_html_()}"
        return (
            table.to_html(float_format="{:.4g}".format)
            + "".join(f"<p>{it}</p>" for it in self._on_intervals)
            + drifted_as_html(self.drift)
            + (beside or "")
        )

    @property
    def _on_intervals(self) -> list[str]:
        if self.intervals is None or 0.9 not in self.intervals.index:
            return []
        covered, *_, width = self.intervals.loc[0.9]
        return [
            f"90% prediction intervals cover {covered:.1%}, and are {width:.4g} wide on average."
        ]

    @property
    def _title(self) -> str:
        where = "out of bag" if self.out_of_bag else "taken as new"
        where = f"with {self.later}, predicted from the earlier ones" if self.later else where
        title = f"{self.n_rows:,} rows, {where}, with {LEVEL:.0%} sampling intervals"
        target = self.predicted.target
        if self.event:
            return f"{title}; the risk of {self.event}, where that is known"
        return title + (f"; predicts {decision_in_words(target)}" if target.is_binary else "")


def evaluate(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    metric: Any = None,
    time: float | None = None,
    cause: Any = None,
) -> Performance:
    """Score a forest, and say how far the seed and the rows at hand could move each score.

    For classes the scores are `accuracy`, `balanced_accuracy`, `recall`, `precision`, `roc_auc`,
    `average_precision`, `brier_score`, `log_loss` and `calibration_error`. They follow the model's
    `threshold` and `pos_label`; of more than two classes they are means over classes. For numbers
    they are `r2`, `root_mean_squared_error` and `mean_absolute_error`. Counts and amounts have
    `deviance_explained`, `mean_deviance`, `gini` and `actual_over_expected` too. Survival has its
    concordance, and several outputs their accuracy or R².

    Where the table has a date and neighbours in time share their errors, the scores of the training
    rows are those on the latest fifth, by a forest that is fitted to the others. The out-of-bag
    result is then in `interpolation`. A warning tells of a column that gives the target away.

    Parameters
    ----------
    model : fitted forest
        Or a pipeline or a search that ends in one.
    X, y : table and target, optional
        The training rows, which are the default, are scored out of bag, in any order. Among new
        rows they are left out.
    by : str, int or array_like, optional
        A column, or a label for each row, whose segments are scored apart. More than 12 numbers
        or dates are cut at their quartiles.
    sample_weight, groups : array_like, optional
        How much each row counts, and which rows belong together, which widens the intervals.
        Training rows have those that they were fitted with.
    exposure : array_like, optional
        That of each row of X, if the model was fitted with exposure.
    metric : str, scorer or function, optional
        One more score: a scikit-learn scorer or its name, or ``metric(y_true, y_pred)``.
    time : float, optional
        For survival: score the risk of an event by this time, by its `roc_auc`, `brier_score`,
        `calibration_slope` and `actual_over_expected`. `plots.calibration` takes the result.
    cause : optional
        With `time` and competing risks: the cause to score. By default the first.

    Returns
    -------
    Performance
        With `metrics`, `segments`, `thresholds` and `churn`.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(threshold=0.2, pos_label=0, random_state=0).fit(X, y)
    >>> auc = sf.evaluate(model).metrics.loc["roc_auc"]
    >>> bool(0.95 < auc["low"] < auc["value"] < auc["high"])
    True
    >>> len(sf.evaluate(model, by="mean radius").segments)
    4
    """
    if isinstance(X, pd.DataFrame) and by is not None and not np.ndim(by) and by in X.columns:
        by = X[by]  # before a pipeline changes it, and with categories that the model lacks
    check_out_of_bag(model, X, y)
    model, X = last_step(model, X)
    evaluation = evaluation_of(model, X, y, sample_weight, groups, exposure)
    if time is not None or cause is not None:
        if by is not None or metric is not None:
            raise ValueError("With time or cause, leave out by and metric.")
        return performance_at(evaluation, time, cause)
    labels = None if by is None else column_for(by, evaluation)
    metrics = metrics_with(evaluation, metric)
    warn_of_leaks(evaluation.dataset)
    found = performance_in(evaluation, evaluation.accumulator(), metrics, labels)
    if isinstance(model, HoldsFit) and (later := on_later_rows(evaluation, method_of(model))):
        return replace(
            performance_in(later, later.accumulator(), metrics, labels), interpolation=found
        )
    return replace(found, drift=drift_in(evaluation, X))


def performance_at(evaluation: Evaluation, time: float | None, cause: Any = None) -> Performance:
    """Score a survival forest's risks at a time, which by default is a late and round one."""
    rows, table = risks_at(evaluation, time, cause)
    event, known = rows.target.pos_label, (len(rows), evaluation.out_of_bag, rows)
    return Performance(table, table, None, None, np.nan, event, None, *known, event=event)


def metrics_with(evaluation: Evaluation, metric: Any = None) -> list[Metric]:
    """Return all the scores for the model's target, and one more unless it is among them."""
    target = evaluation.model.target
    ours, more = all_metrics(target), metric_for(target, metric)
    return ours if more.name in [one.name for one in ours] else [*ours, more]


def performance_in(
    evaluation: Evaluation,
    accumulator: VoteAccumulator,
    metrics: Sequence[Metric],
    by: pd.Series | None = None,
    in_full: bool = True,
) -> Performance:
    """Score the evaluation's rows from their votes. `by` has a segment for each row.

    The tables of thresholds, lift and intervals are made only `in_full`.
    """
    places, rows = evaluation.scored(accumulator)
    _check_coverage(evaluation, rows)
    target = rows.target
    parts = {} if by is None else segments_of(by.iloc[places])
    # One tree has no spread to measure.
    n_seeds = (
        count_resamples(len(accumulator.counts) * target.n_slots)
        if (accumulator.counts > 1).any()
        else 0
    )

    def reseeded() -> Iterator[Floats]:
        return (outputs[places] for outputs in accumulator.resampled(n_seeds))

    absent = 1 - accumulator.counts[places].mean() / accumulator.n_members
    subsets: list[Any] = [slice(None), *parts.values()]
    overall, *tables = score_tables(
        rows,
        metrics,
        reseeded(),
        subsets,
        absent,
        bool(evaluation.later),
        accumulator.noise_to_remove(places),
    )
    flips, table, segments = row_noise(accumulator).flips[places], overall, None
    if by is not None:
        names = pd.Index(list(parts), name=by.name or "segment", tupleize_cols=False)
        table = pd.concat(tables, keys=names)
        segments = pd.DataFrame([_described(rows, flips, part) for part in parts.values()], names)
    return Performance(
        table,
        overall,
        segments,
        threshold_table(accumulator, places, rows) if target.is_binary and in_full else None,
        mean_flips(flips, rows.weights),
        target.pos_label,
        target.threshold,
        len(rows),
        evaluation.out_of_bag,
        rows,
        later=evaluation.later,
        lift=lift_table(rows, reseeded()) if target.power and in_full else None,
        intervals=interval_table(evaluation, accumulator.means, places) if in_full else None,
    )


def _check_coverage(evaluation: Evaluation, rows: Predicted) -> None:
    if not len(rows):
        raise ValueError("No row was left out of any tree's bag. Grow more trees.")
    if len(rows) > 1 and rows.count_units() < 1.5:
        notify(
            f"One {'row' if rows.groups is None else 'group'} has nearly all the weight, so there "
            "are no sampling intervals: they take several independent parts. Score it apart with "
            "by (--by)."
        )
    n_unscored = len(evaluation.rows) - len(rows)
    if n_unscored > 0.01 * len(rows) and any(
        one.oob_unavailable for one in evaluation.model.cohorts
    ):
        notify(
            f"{n_unscored:,} rows may have been seen by the trees that an update kept, and are "
            "left out of the scores."
        )
    elif n_unscored > 0.02 * len(rows):
        notify(
            f"{n_unscored:,} of the rows fell in every tree's bag. Such rows are left out of the "
            "scores. More trees would cover them."
        )
    if rows.target.has_classes and rows.target.n_outputs == 1 and (new := rows.slots < 0).any():
        notify(
            f"{new.sum():,} rows are of a class that the model has not seen, and count as wrong: "
            f"{listed(pd.unique(rows.truth[new]).tolist())}."
        )


def _described(rows: Predicted, flips: Floats, part: Ints) -> dict[str, Any]:
    rows, target = rows.take(part), rows.target
    means = {}
    if target.is_binary:
        means = {
            "observed": rows.slots == target.positive,
            "predicted": rows.outputs[:, target.positive],
            "flagged": rows.choices == target.positive,
        }
    elif rows.truth.dtype.kind == "f" and target.n_slots == 1:
        means = {"observed": rows.truth, "predicted": rows.outputs[:, 0]}
    found = {name: np.average(values, weights=rows.weights) for name, values in means.items()}
    return {"rows": len(part), **found, "churn": mean_flips(flips[part], rows.weights)}


def on_later_rows(evaluation: Evaluation, method: Method) -> Evaluation | None:
    """Fit to the earlier training rows, and score the rest. None if time does not matter."""
    model = evaluation.model
    if not evaluation.out_of_bag or evaluation.skipped is not None:
        return None
    dataset = replace(
        evaluation.dataset,
        target=model.target,
        y=evaluation.y,
        weights=evaluation.weights,
        groups=evaluation.groups,
        linked=None,
    )
    if (column := time_column(dataset)) is None:
        return None
    times = times_in(dataset, column)
    last = later_than(times)
    is_later = times > last
    if model.usable_bags().groups is None:
        dataset = replace(dataset, groups=None)
    refit = replace(method.to_extend(model), size=model.n_members, verbose=False).with_intervals()
    fitted, dataset = fit_to_earlier(refit, dataset, ~is_later, model.seed, evaluation.n_threads)
    notice_range(dataset.take(np.flatnonzero(~is_later)), dataset.y[:, is_later])
    later = dataset.take(np.flatnonzero(is_later))
    errors = model.target.perfect_outputs(later.y) - fitted.outputs(later.matrix)
    periods = np.zeros(dataset.n_rows, np.int64)
    periods[is_later] = periods_of(times[is_later], errors)
    cut = str(values_as_given(model.schema, column, np.array([last]))[0])
    cut = cut.removesuffix(" 00:00:00").removesuffix(".0")
    return Evaluation(
        replace(
            fitted.with_target(model.target),
            name=evaluation.fitted.name,
            provenance=evaluation.fitted.provenance,
        ),
        replace(dataset, groups=periods),
        False,
        ~is_later,
        evaluation.places,
        f"{shown(model.schema.name(column))} after {cut}",
    )
