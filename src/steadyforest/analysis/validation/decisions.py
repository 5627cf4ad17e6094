"""Choosing a threshold from what each kind of error costs, or from a capacity."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import number
from steadyforest._utils.text import figure, shown
from steadyforest.analysis.validation.evaluate import on_later_rows
from steadyforest.analysis.validation.scoring import churn_at, score_tables
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import Evaluation, check_out_of_bag, evaluation_of
from steadyforest.model.fitted import HoldsFit, last_step, method_of
from steadyforest.model.forest import Model
from steadyforest.tasks.calibration import SoftmaxCalibration
from steadyforest.tasks.metrics import Metric, count_resamples
from steadyforest.tasks.scores import Estimate, Predicted, mean_over, ranked

_GAINS_AT = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Costs:
    """What the user said of a decision. Without the two costs there is only a capacity."""

    false_positive: float | None
    false_negative: float | None
    capacity: float | None

    def check(self, target: Task) -> None:
        given = self.false_positive, self.false_negative
        if given.count(None) == 1 or (None in given and self.capacity is None):
            raise ValueError(
                "Give both cost_fp and cost_fn (--cost-fp, --cost-fn), or a capacity, or all three."
            )
        for name, value in zip(
            ("cost_fp", "cost_fn", "capacity"), (*given, self.capacity), strict=True
        ):
            if value is not None and not 0 < number(name, value, 0) < math.inf:
                raise ValueError(f"{name} must be a number above 0, not {value!r}.")
        if not target.is_binary:
            raise ValueError("Costs and a capacity are for a decision between two classes.")
        target.require_positive("A cost or a capacity")

    @property
    def break_even(self) -> float | None:
        """The true probability from which acting costs less than not acting (Elkan, 2001)."""
        if self.false_positive is None or self.false_negative is None:
            return None
        return self.false_positive / (self.false_positive + self.false_negative)

    def by_row(self, rows: Predicted, flagged: Any) -> Floats:
        is_positive = rows.slots == rows.target.positive
        missed, needless = (self.false_negative or np.nan), (self.false_positive or np.nan)
        return missed * (is_positive & ~flagged) + needless * (flagged & ~is_positive)


@dataclass(frozen=True, repr=False, eq=False)
class Decision:
    """A threshold, and what acting on it would bring. Costs are for one row, and NaN if not given.

    Attributes
    ----------
    threshold : float
        Act from this probability of `pos_label` on. `model.set_params(threshold=...)` applies it.
    pos_label
    flagged : float
        The share of rows that are acted on.
    cost, cost_of_nothing, cost_of_all : float
        The expected cost at the threshold, of acting on no row, and of acting on all.
    saving, saving_low, saving_high, saving_seed_sd : float
        What is saved against doing nothing, its 95% sampling interval, and its SD between seeds.
    churn : float
        The share of decisions that another seed would change.
    gains : DataFrame
        For the rows with the highest probabilities, by their share: the `threshold`, the share of
        all positives `found`, the `precision`, the `lift` over chance, the `cost` and the `churn`.
    n_rows : int
        The rows that were scored.
    """

    threshold: float
    pos_label: Any
    flagged: float
    cost: float
    cost_of_nothing: float
    cost_of_all: float
    saving: float
    saving_low: float
    saving_high: float
    saving_seed_sd: float
    churn: float
    gains: pd.DataFrame
    n_rows: int

    def in_words(self) -> dict[str, str]:
        """Return the findings as sentences, under short headings."""
        said = {
            "Decision": f"Act when the probability of {shown(self.pos_label)} is at least "
            f"{self.threshold:.3g}, as it is for {self.flagged:.1%} of the rows."
        }
        if not math.isnan(self.cost):
            said["Cost"] = (
                f"That costs {figure(self.cost)} a row, against {figure(self.cost_of_nothing)} for "
                f"doing nothing and {figure(self.cost_of_all)} for acting on all."
            )
            said["Saving"] = (
                f"It saves {figure(self.saving)} a row against doing nothing (95% interval "
                f"{figure(self.saving_low)} to {figure(self.saving_high)})."
            )
        if not math.isnan(self.churn):
            said["Seed"] = (
                f"Another seed would change about {self.churn * self.n_rows:,.0f} of these "
                f"{self.n_rows:,} decisions ({self.churn:.1%})."
            )
        return said

    def __repr__(self) -> str:
        gains = self.gains.dropna(axis=1, how="all").to_string(float_format="{:.3g}".format)
        return "\n".join([*self.in_words().values(), gains])


def choose_threshold(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    capacity: float | None = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Decision:
    """Choose the probability from which to act, and say what that gains. The model is not changed.

    Parameters
    ----------
    model : fitted forest
        For two classes.
    X, y : table and target, optional
        The rows to judge by. By default the training rows, as `evaluate` scores them.
    cost_fp, cost_fn : float, optional
        What it costs to act on a negative row, and not to act on a positive one, each against the
        right decision. If the model is not calibrated, the threshold makes up for that.
    capacity : float, optional
        The most rows that can be acted on: a share below 1, or a number of these rows.
    sample_weight, groups : array_like, optional
        As in `evaluate`.

    Returns
    -------
    Decision
        With `threshold`, `cost`, `saving`, `churn` and `gains`.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = sf.SteadyForestClassifier(random_state=0).fit(X, y == 0)
    >>> decision = sf.choose_threshold(model, cost_fp=100, cost_fn=900)
    >>> decision.threshold
    0.1
    >>> decision.cost < decision.cost_of_all < decision.cost_of_nothing
    True
    """
    check_out_of_bag(model, X, y)
    model, X = last_step(model, X)
    evaluation = evaluation_of(model, X, y, sample_weight, groups)
    costs = Costs(cost_fp, cost_fn, capacity)
    costs.check(evaluation.model.target)
    votes = evaluation.accumulator()
    threshold = threshold_for(costs, evaluation.model, evaluation.scored(votes)[1])
    if isinstance(model, HoldsFit) and (later := on_later_rows(evaluation, method_of(model))):
        evaluation, votes = later, later.accumulator()
    return decision_in(evaluation, votes.with_target(votes.target.at(threshold)), costs)


def threshold_for(costs: Costs, model: Model, rows: Predicted) -> float:
    """Return the threshold of least cost that keeps within the capacity."""
    threshold = costs.break_even or 0.0
    is_calibrated = model.calibration and (model.calibration.slopes != 1).any()
    if threshold and not is_calibrated and rows.class_shares.all():
        threshold = _stated_for(threshold, rows.take(rows.slots >= 0))
    if costs.capacity is not None:
        total = len(rows) if rows.weights is None else rows.weights.sum()
        share = costs.capacity if costs.capacity < 1 else costs.capacity / total
        threshold = max(threshold, _flagging(rows, share))
    return threshold


def _stated_for(probability: float, rows: Predicted) -> float:
    """Return what the model says of rows that have this true probability."""
    noise, doubt = np.zeros(rows.outputs.shape), 2 * np.square(rows.shares).sum()
    slope, offsets = SoftmaxCalibration.fit_output(
        rows.target, rows.outputs, noise, rows.slots.astype(float), rows.shares, doubt
    )
    stated = SoftmaxCalibration(np.array([slope]), offsets).mean_at(
        probability, rows.target.positive
    )
    return float(f"{np.clip(stated, 1e-6, 1):.3g}")


def _flagging(rows: Predicted, share: float) -> float:
    """Return a threshold that flags as many rows as it can, up to this share of them."""
    _, hits, others = ranked(rows, rows.target.positive)
    stated = np.r_[1, np.unique(rows.sort_keys[:, rows.target.positive])[::-1], 0]
    n_ranks = ((hits + others).cumsum() / rows.counts.sum()).searchsorted(share + 1e-9)
    if n_ranks == len(hits):
        return 0.0
    above, below = stated[n_ranks : n_ranks + 2]
    shortest = (float(f"{(above + below) / 2:.{digits}g}") for digits in range(3, 18))
    return next((it for it in shortest if below < it <= above), float(above))


def decision_in(evaluation: Evaluation, votes: VoteAccumulator, costs: Costs) -> Decision:
    """Measure the decision that the votes' target makes."""
    places, rows = evaluation.scored(votes)
    target, nobody = rows.target, np.zeros(len(rows), bool)

    def saving(own: Predicted) -> Estimate:
        return mean_over(
            own, costs.by_row(own, nobody) - costs.by_row(own, own.choices == target.positive)
        )

    reseeded = (it[places] for it in votes.resampled(count_resamples(rows.outputs.size)))
    [table] = score_tables(
        rows, [Metric("saving", target, saving)], reseeded, is_forecast=bool(evaluation.later)
    )
    flagged, (saved, seed_sd, low, high) = rows.choices == target.positive, table.iloc[0, :4]
    cost, of_nothing, of_all = (
        float(rows.shares @ costs.by_row(rows, it)) for it in (flagged, nobody, ~nobody)
    )
    assert target.threshold is not None
    return Decision(
        target.threshold,
        target.pos_label,
        float(rows.shares @ flagged),
        cost,
        of_nothing,
        of_all,
        saved,
        low,
        high,
        seed_sd,
        churn_at(votes, places, rows),
        _gains(votes, places, rows, costs),
        len(rows),
    )


def _gains(votes: VoteAccumulator, places: Ints, rows: Predicted, costs: Costs) -> pd.DataFrame:
    slot, lines = rows.target.positive, {}
    rate = rows.class_shares[slot] or np.nan
    for threshold in (_flagging(rows, share) for share in _GAINS_AT):
        at = replace(rows, target=rows.target.at(threshold))
        if share := float(rows.shares @ (flagged := at.choices == slot)):
            hits = rows.shares @ (flagged & (rows.slots == slot))
            cost, churn = rows.shares @ costs.by_row(rows, flagged), churn_at(votes, places, at)
            lines[share] = (threshold, hits / rate, hits / share, hits / share / rate, cost, churn)
    columns = ["threshold", "found", "precision", "lift", "cost", "churn"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("flagged")
