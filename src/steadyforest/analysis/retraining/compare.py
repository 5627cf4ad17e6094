"""What changes when one model takes another's place, and how much of that is the seed's doing."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest.analysis.noise import foreign
from steadyforest.analysis.retraining.budget import paired_change
from steadyforest.analysis.validation.drift import drift_table, drifted_as_html, drifted_as_text
from steadyforest.data.dataset import encode_groups, encode_weights
from steadyforest.data.exposure import check_exposure, per_unit
from steadyforest.data.matrix import Matrix
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.fitted import Fit, FittedForest, HoldsFit, fitted_forest, last_step
from steadyforest.model.noise import mean_flips, row_noise
from steadyforest.tasks.intervals import sd
from steadyforest.tasks.metrics import all_metrics, count_resamples
from steadyforest.tasks.scores import Predicted
from steadyforest.tasks.wording import wording

_FALSE_MOVES = 0.05
NO_SPREAD = "the values do not vary, so a change has no size in SDs"


@dataclass(frozen=True, eq=False)
class Decided(Predicted):
    """Outputs for the classes of two models, with the decisions that one made by its own rule."""

    decided: Any = field(default=None, kw_only=True)

    @cached_property
    def choices(self) -> Ints:
        return self.decided


@dataclass(frozen=True)
class Side:
    """One of the two models, with its votes on the rows."""

    accumulator: VoteAccumulator
    X: Any  # as the forest itself was given it
    fitted: FittedForest | None = None  # None for scikit-learn's
    matrix: Matrix = None

    @classmethod
    def of(cls, model: Any, X: Any) -> Self:
        model, X = last_step(model, X)
        if isinstance(model, HoldsFit | Fit):
            fitted = fitted_forest(model)
            matrix = fitted.validate_input(X)
            accumulator = fitted.model.accumulator(matrix.shape[0]).add(fitted.votes(matrix))
            return cls(accumulator, X, fitted, matrix)
        foreign.check_readable(model, "compare")
        return cls(foreign.accumulator_of(model, X), X)

    @property
    def target(self) -> Task:
        return self.accumulator.target

    @cached_property
    def outputs(self) -> Floats:
        """The outputs exactly as `predict` has them, so that a tie falls the same way."""
        return self.fitted.outputs(self.matrix) if self.fitted else self.accumulator.means

    def widened(self, values: Floats, joint: Task) -> Floats:
        """Return rows by the slots of both models, with 0 for a class that this one lacks."""
        wide = np.zeros((len(values), joint.n_slots))
        wide[:, joint.slots_of(self.target)] = values
        return wide

    def choices(self, outputs: Floats, joint: Task) -> Ints:
        return joint.slots_of(self.target)[self.target.choose(outputs)]

    def beside(self, known: Predicted, outputs: Floats) -> Predicted:
        """Return the `known` rows, under the joint target, with some outputs of this model."""
        wide, parts = self.widened(outputs, known.target), (known.weights, known.groups)
        decided = self.choices(outputs, known.target)
        return Decided(known.target, known.truth, wide, *parts, decided=decided)

    def training_rows(self) -> np.ndarray:
        bags = self.fitted.model.bags if self.fitted else None
        return bags.training_rows(self.matrix) if bags else np.zeros(len(self.outputs), bool)

    def trees(self) -> set[tuple]:
        """Identify each member by its stream and its leaves, which an update leaves as they are."""
        if self.fitted is None or self.fitted.model.bags is None:
            return set()
        forest, streams = self.fitted.model.forest, self.fitted.model.bags.streams
        roots = forest.roots[:: self.fitted.model.member_size]
        leaves = np.split(forest.values, forest.first_value[roots[1:-1]])
        pairs = zip(streams, leaves, strict=True)
        return {(stream.tobytes(), hash(values.tobytes())) for stream, values in pairs}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """How a new model's predictions differ from an old one's.

    Attributes
    ----------
    churn : float
        The share of decisions that differ. For numbers, the root mean square change over the SD of
        `y`, or without `y` of the old predictions.
    seed_churn : float
        What that would be if the models differed in nothing but their seeds. Trees that they share,
        as after `update`, count for none. NaN for a single tree.
    rows : DataFrame
        The `old` and `new` predictions, and for classes whether they have `changed`. The `change`
        in the value or, from `old_probability` to `new_probability`, in the probability of the
        positive class, or else of the new prediction. Its `seed_se`. And whether the row really
        `moved`: its prediction changed, by more than the seed explains at a false-discovery rate
        of 5%.
    flows : DataFrame or None
        For classes, the number of rows by old decision (down) and new one (across).
    metrics : DataFrame or None
        Given `y`, by metric: `old`, `new`, their `change`, its 95% sampling interval from `low` to
        `high`, its `sampling_se` and its `seed_sd`.
    right_to_wrong, wrong_to_right : int or None
        Given `y`, for classes, numbers of rows.
    n_scored : int
        The rows behind those. Rows that either model was fitted on are left out.
    drift : DataFrame or None
        What `drift` says of the rows by the old model's profile, if it has one.
    """

    churn: float
    seed_churn: float
    rows: pd.DataFrame
    flows: pd.DataFrame | None
    drift: pd.DataFrame | None
    target: Task = field(compare=False)  # with the classes of both
    metrics: pd.DataFrame | None = None
    right_to_wrong: int | None = None
    wrong_to_right: int | None = None
    n_scored: int = 0

    def __repr__(self) -> str:
        tables = [it.to_string(float_format="{:.4g}".format) for it in self._tables]
        return "\n".join([self._title, *tables, *drifted_as_text(self.drift)])

    def _repr_html_(self) -> str:
        tables = "".join(it.to_html(float_format="{:.4g}".format) for it in self._tables)
        return f"<p>{self._title}</p>{tables}{drifted_as_html(self.drift)}"

    @property
    def _tables(self) -> list[pd.DataFrame]:
        return [table for table in (self.flows, self.metrics) if table is not None]

    @property
    def _title(self) -> str:
        what = wording(self.target).change
        if np.isnan(self.churn):
            return (
                f"{len(self.rows):,} rows: {NO_SPREAD}; {self.rows['moved'].sum():,} really moved"
            )
        if np.isnan(self.seed_churn):
            return f"{len(self.rows):,} rows: {what} {self.churn:.2%}"
        return (
            f"{len(self.rows):,} rows: {what} {self.churn:.2%}, where the seed alone would give "
            f"{self.seed_churn:.2%}; {self.rows['moved'].sum():,} really moved"
        )


def compare(
    old: Any,
    new: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
) -> Comparison:
    """Say which decisions a new model would change, and whether it is better.

    Each model decides by its own threshold. They may differ in kind, columns, levels and classes.

    Parameters
    ----------
    old, new : fitted forests
        For one target. Each is one of ours, or one of scikit-learn's forests or baggings, or a
        pipeline or a search that ends in one.
    X : table
        Rows that neither was fitted on, with the columns of both.
    y : array_like, optional
        Their targets, for the paired change in each score.
    sample_weight, groups : array_like, optional
        How much each row counts in churn and scores, and which rows belong together, which widens
        the intervals.
    exposure : array_like, optional
        That of each row, if y is given and the models were fitted with exposure.

    Returns
    -------
    Comparison
        With `churn`, `seed_churn`, `rows`, `flows` and `drift`; and given `y`, with `metrics`,
        `right_to_wrong` and `wrong_to_right`.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> old = sf.RandomForestClassifier(random_state=0).fit(X[:300], y[:300])
    >>> new = sf.RandomForestClassifier(random_state=1).fit(X[:1200], y[:1200])
    >>> found = sf.compare(old, new, X[1200:], y[1200:])
    >>> found.churn > found.seed_churn
    True
    >>> bool(found.metrics.loc["accuracy", "low"] > 0)
    True
    """
    return comparison_of(Side.of(old, X), Side.of(new, X), X, y, sample_weight, groups, exposure)


def comparison_of(
    old: Side,
    new: Side,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    exposure: Any,
    labelled: Any = None,
) -> Comparison:
    """Compare the two. `y` is for the rows that are marked as `labelled`, or else for all."""
    joint, n_rows = target_of_both(old.target, new.target), len(old.outputs)
    if y is not None:
        check_exposure(joint, exposure, weights)
    weights, groups = encode_weights(weights, n_rows), encode_groups(groups, n_rows)
    labelled = np.ones(n_rows, bool) if labelled is None else labelled
    truth = None if y is None else _truth(joint, y, int(labelled.sum()))
    if truth is not None and exposure is not None:
        totals = np.zeros((1, n_rows))
        totals[0, labelled] = truth
        rates, weights, _ = per_unit(totals, weights, exposure)
        truth = rates[0, labelled]
    shared = (
        2 * len(old.trees() & new.trees()) / (old.accumulator.n_members + new.accumulator.n_members)
    )
    own_noise = float(np.sqrt(1 - shared))
    rows = _rows(old, new, joint, own_noise)
    rows.index = X.index if isinstance(X, pd.DataFrame) else rows.index
    flows = None
    if joint.classes:
        churn = float(np.average(rows["changed"], weights=weights))
        # Each is that of two seeds of one model, and goes as the root of its variance.
        alone = [mean_flips(row_noise(side.accumulator).flips, weights) for side in (old, new)]
        seed_churn = float(np.sqrt(np.mean(np.square(alone))) * own_noise)
        flows = pd.crosstab(*(rows[side].reset_index(drop=True) for side in ("old", "new")))
    else:
        among = slice(None) if truth is None else labelled
        counts = None if weights is None else weights[among]
        reference = joint.noise_reference(truth, old.outputs[among], counts)[:, 0]
        spread = _size(reference, counts) or np.nan
        churn, seed_churn = (_size(rows[k], weights) / spread for k in ("change", "seed_se"))
    drift = drift_table(old.fitted, old.matrix, old.X) if old.fitted else None
    found = Comparison(churn, seed_churn, rows, flows, drift, joint)
    scored = _unseen(old, new, y is not None) & labelled & (weights is None or weights > 0)
    if truth is None or not scored.any():
        return found
    weights, groups = (None if it is None else it[scored] for it in (weights, groups))
    outputs = new.widened(new.outputs[scored], joint)
    known = Predicted(joint, truth[scored[labelled]], outputs, weights, groups)
    return _scored(found, old, new, known, scored, own_noise)


def target_of_both(old: Task, new: Task) -> Task:
    """Return the target that both are scored by, or refuse a pair that has none."""
    if old.task != new.task:
        raise ValueError(f"The old model is for {old.task}, and the new one for {new.task}.")
    if max(old.n_outputs, new.n_outputs) > 1:
        raise ValueError("compare takes models of one target. Fit a model for each output.")
    if (old.exposure is None) != (new.exposure is None):
        raise ValueError("One model predicts for a unit of exposure, and the other a whole total.")
    if old.name and new.name and old.name != new.name:
        notify(f"The old model predicts {old.name!r}, and the new one {new.name!r}.")
    joint = new.including(old)
    if joint.is_binary and old.is_binary and joint.chosen is None and joint.threshold is None:
        return joint.deciding(None, old.named_label)
    return joint


def _truth(joint: Task, y: Any, n_rows: int) -> Any:
    given, encoded = joint.encode(y, n_rows)
    if given.n_outputs > 1:
        raise ValueError(f"y has {given.n_outputs} outputs, but the models have one.")
    joint.check_labels_of(given)
    joint.check_values(encoded, y)
    return given.restore(encoded)


def _rows(old: Side, new: Side, joint: Task, own_noise: float) -> pd.DataFrame:
    choices = [side.choices(side.outputs, joint) for side in (old, new)]
    cells = np.arange(len(old.outputs)), joint.positive if joint.is_binary else choices[1]
    before, after = (side.widened(side.outputs, joint)[cells] for side in (old, new))
    errors = (
        side.widened(side.accumulator.output_spreads, joint)[cells]
        / np.sqrt(side.accumulator.n_members)
        for side in (old, new)
    )
    seed_se, changed = np.hypot(*errors) * own_noise, before != after
    table: dict[str, Any] = {"old": before, "new": after}
    if joint.classes:
        changed = choices[0] != choices[1]
        table = {
            side: joint.predictions_at(after, it) for side, it in zip(table, choices, strict=True)
        }
        table |= {"changed": changed, "old_probability": before, "new_probability": after}
    moved = changed & _beyond_the_seed(after - before, seed_se)
    return pd.DataFrame(table | {"change": after - before, "seed_se": seed_se, "moved": moved})


def _beyond_the_seed(changes: Floats, errors: Floats) -> np.ndarray:
    """Test all rows at once, as Benjamini and Hochberg (1995) do."""
    from scipy.special import ndtr
    from scipy.stats import false_discovery_control

    with np.errstate(divide="ignore", invalid="ignore"):
        chances = np.nan_to_num(2 * ndtr(-np.abs(changes) / errors), nan=1.0)
    return false_discovery_control(chances) <= _FALSE_MOVES


def _size(values: Any, weights: Floats | None) -> float:
    """Return the root mean square."""
    unit = power_of_two(np.abs(np.nan_to_num(values)).max())
    return float(np.sqrt(np.average(np.square(np.asarray(values) / unit), weights=weights)) * unit)


def _unseen(old: Side, new: Side, scored: bool) -> np.ndarray:
    seen = old.training_rows() | new.training_rows()
    if seen.any():
        left_out = " They are left out of the scores." * scored
        notify(
            f"{seen.sum():,} of these {len(seen):,} rows may be training rows of one model or "
            f"both, which change less or more than new rows do.{left_out} Compare on rows that "
            "neither has seen."
        )
    return ~seen


def _scored(
    found: Comparison, old: Side, new: Side, known: Predicted, rows: np.ndarray, own_noise: float
) -> Comparison:
    metrics = all_metrics(known.target)
    before, after = (side.beside(known, side.outputs[rows]) for side in (old, new))
    table = pd.DataFrame(
        [paired_change(metric, before, after) for metric in metrics],
        pd.Index([metric.name for metric in metrics], name="metric"),
    )

    def seed_sds(side: Side) -> list[float]:
        n_seeds = count_resamples(side.outputs.size) * (side.accumulator.n_members > 1)
        others = (
            side.beside(known, outputs[rows]) for outputs in side.accumulator.resampled(n_seeds)
        )
        scores = np.array([[metric.on(one) for metric in metrics] for one in others])
        return [sd(column) for column in scores.reshape(-1, len(metrics)).T]

    table["seed_sd"] = np.hypot(seed_sds(old), seed_sds(new)) * own_noise
    found = replace(found, metrics=table, n_scored=len(known))
    if not known.target.has_classes:
        return found
    was, is_now = (one.choices == known.slots for one in (before, after))
    lost, won = int((was & ~is_now).sum()), int((is_now & ~was).sum())
    return replace(found, right_to_wrong=lost, wrong_to_right=won)
