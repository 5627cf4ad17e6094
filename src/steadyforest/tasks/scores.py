"""The usual scores, as scikit-learn defines them, each with every row's influence on it.

A row's *influence* is its weight times the score's derivative by that weight. The influences of
independent units add up to the score's sampling error, with no resampling; for the AUC this is
DeLong's estimate. Those of two models on the same rows subtract to give a paired error.

Of two classes, a score is about the positive one. Of more, it is the mean over classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest.data.fingerprint import row_hashes
from steadyforest.data.matrix import Matrix
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.tasks.amounts import deviances
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression

_DOMINANT = 0.8
_OF_THE_ROWS = ("counts", "shares", "slots", "class_shares")  # whatever the outputs
_BINS = 10
POOLED_ROWS = 20  # In a cell of so many, a row's own target hardly moves its prediction.
_LARGE_CELL, _LARGE_SHARE = 50, 0.02  # rows, and of all rows
_FEW_PAIRS = 0.004  # If no more of the pairs of rows are equal, they move no score.
_TINY = np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Predicted:
    """Some rows' true targets and a model's outputs: all that a score is made from."""

    target: Task  # the model's, with its decision
    truth: Any  # labels, values or outcomes, as the user gave them
    outputs: Floats  # (n_rows, n_slots)
    weights: Floats | None = None
    groups: Ints | None = None  # Rows of one group are not independent.
    # Out of bag, if many rows are equal in every column: a number for each *cell* of those. The
    # model would give them one prediction. Out of bag each gets its own, which leans against its
    # own target, and that must not count as a ranking.
    cells: Ints | None = None

    @classmethod
    def perfectly(cls, target: Task, y: Floats, weights: Floats | None = None) -> Self:
        """Return rows, from their encoded targets, as a model without error predicts them."""
        return cls(target, target.restore(y), target.perfect_outputs(y), weights)

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: Any) -> Self:
        others = (
            None if it is None else it[rows] for it in (self.weights, self.groups, self.cells)
        )
        return type(self)(self.target, self.truth[rows], self.outputs[rows], *others)

    def with_outputs(self, outputs: Floats) -> Self:
        """Return the same rows as another model predicts them."""
        other = replace(self, outputs=outputs)
        vars(other).update({k: v for k, v in vars(self).items() if k in _OF_THE_ROWS})
        return other

    @cached_property
    def counts(self) -> Floats:
        """How much each row counts, up to 1."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.max()

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the weight."""
        return self.counts / self.counts.sum()

    @cached_property
    def slots(self) -> Ints:
        """Of one output with classes: each row's true slot, or -1 if the model lacks its class."""
        codes, labels = pd.factorize(self.truth)
        slot = {label: place for place, label in enumerate(self.target.output_names())}
        return np.array([slot.get(label, -1) for label in labels.tolist()], np.int64)[codes]

    @cached_property
    def sort_keys(self) -> Floats:
        """The outputs to sort the rows by. Those of a large cell share their mean."""
        return pooled_in(self.cells, self.outputs, max(_LARGE_CELL, _LARGE_SHARE * len(self)))

    @cached_property
    def choices(self) -> Ints:
        """Each row's predicted slot, for one output with classes."""
        assert isinstance(self.target, Classification)
        return self.target.choose(self.outputs)

    @cached_property
    def class_shares(self) -> Floats:
        """Each class's share of the weight, for one output with classes."""
        return np.bincount(self.slots + 1, self.shares, self.target.n_slots + 1)[1:].astype(float)

    @property
    def is_lopsided(self) -> bool:
        """Whether one of several classes is so common that accuracy says little."""
        if not self.target.has_classes or self.target.n_outputs > 1 or not len(self):
            return False
        return bool(self.class_shares.max() > _DOMINANT and np.count_nonzero(self.class_shares) > 1)

    def by_unit(self, values: Floats) -> Floats:
        """Sum values over each independent unit: a group, or else a row."""
        if self.groups is None:
            return values
        return np.bincount(pd.factorize(self.groups)[0], values).astype(float)

    def count_units(self, among: Any = True) -> float:
        """Return how many units of equal weight these rows, or some of them, are worth (Kish)."""
        shares = self.by_unit(self.shares * among)
        return float(shares.sum() ** 2 / np.square(shares).sum()) if shares.any() else 0.0


class Estimate(NamedTuple):
    """A score's value, with what its interval is made from."""

    value: float  # NaN if the rows lack what the score needs
    influence: Floats | None = None  # by row
    basis: Any = True  # the rows whose number limits what a perfect score proves
    bias: float = 0.0  # how much of the value chance alone could give


class Score(NamedTuple):
    label: str
    estimate: Callable[[Predicted], Estimate]
    # A share lies in [0, 1], a loss above 0, and a skill is 1 less a ratio of losses. A signed
    # score lies in [−1, 1], and a ratio is best at 1.
    scale: Literal["share", "loss", "skill", "signed", "ratio"] = "share"


def cells_in(matrix: Matrix) -> Ints | None:
    """Give rows that are equal in every column one number, or return None if few pairs are."""
    cells = pd.factorize(row_hashes(matrix))[0]
    n_pairs = np.square(np.bincount(cells)).sum() - len(cells)
    return cells if n_pairs > _FEW_PAIRS * len(cells) ** 2 else None


def pooled_in(cells: Ints | None, outputs: Floats, fewest_rows: float = POOLED_ROWS) -> Floats:
    """Give the rows of each cell that has so many the mean of their outputs."""
    if cells is None:
        return outputs
    means = pd.DataFrame(outputs).groupby(cells).transform("mean").to_numpy()
    return np.where(np.bincount(cells)[cells, None] >= fewest_rows, means, outputs)


def over_pairs(estimate: Callable[[Predicted], Estimate]) -> Callable[[Predicted], Estimate]:
    """Make a score that is a sum over pairs of rows count each pair within a cell as a tie."""

    def with_ties(rows: Predicted) -> Estimate:
        if rows.cells is None:
            return estimate(rows)
        # The last two orders agree between cells, so their difference is what is within cells.
        tied = np.repeat(rows.cells[:, None], rows.outputs.shape[1], axis=1).astype(float)
        ranks = pd.DataFrame(rows.outputs).rank(method="dense").to_numpy()
        plain = replace(rows, cells=None)
        own, with_order, without = (
            estimate(plain.with_outputs(it))
            for it in (rows.outputs, tied * len(rows) + ranks, tied)
        )
        if own.influence is not None:
            own = own._replace(influence=own.influence - with_order.influence + without.influence)  # type: ignore[operator]
        return own._replace(value=own.value - with_order.value + without.value)

    return with_ties


def _mean(values: Any, counts: Floats, among: Any = True) -> Estimate:
    weights = counts * among
    total = weights.sum()
    if not total:
        return Estimate(np.nan)
    value = float((weights * values).sum() / total)
    return Estimate(value, weights * (values - value) / total, among)


def mean_over(rows: Predicted, values: Any) -> Estimate:
    return _mean(values, rows.counts)


def _over_classes(
    score: Callable[[Predicted, int], Estimate], every: bool = False
) -> Callable[[Predicted], Estimate]:
    """Average over the classes that have the score. Of two, `every` counts the negative too."""

    def averaged(rows: Predicted) -> Estimate:
        if rows.target.is_binary and not every:
            return score(rows, rows.target.positive)
        present = np.flatnonzero(rows.class_shares)
        values, influence = [], np.zeros(len(rows))
        for slot in present:
            found = score(rows, int(slot))
            values.append(found.value)
            influence += 0 if found.influence is None else found.influence
        if not values:
            return Estimate(np.nan)
        rarest = present[rows.class_shares[present].argmin()]
        return Estimate(float(np.mean(values)), influence / len(values), rows.slots == rarest)

    return averaged


def _accuracy(rows: Predicted) -> Estimate:
    return _mean(rows.slots == rows.choices, rows.counts)


def _recall(rows: Predicted, slot: int) -> Estimate:
    return _mean(rows.choices == slot, rows.counts, rows.slots == slot)


def _precision(rows: Predicted, slot: int) -> Estimate:
    chosen = rows.choices == slot
    if not chosen.any() and not rows.target.is_binary:
        return Estimate(0.0)  # as in scikit-learn's mean over classes
    return _mean(rows.slots == slot, rows.counts, chosen)


def ranked(rows: Predicted, slot: int) -> tuple[Ints, Any, Any]:
    """Rank a class's distinct probabilities from the top: each row's rank, and the weight of the
    class and of the others at each rank."""
    ranks = np.unique(-rows.sort_keys[:, slot], return_inverse=True)[1]
    own = rows.slots == slot
    return ranks, np.bincount(ranks, rows.counts * own), np.bincount(ranks, rows.counts * ~own)


def _roc_auc(rows: Predicted, slot: int) -> Estimate:
    own, (ranks, hits, others) = rows.slots == slot, ranked(rows, slot)
    if not (hits.any() and others.any()):
        return Estimate(np.nan)
    n_own, n_others = hits.sum(), others.sum()
    below, above = 1 - (others.cumsum() - others / 2) / n_others, (hits.cumsum() - hits / 2) / n_own
    value = float((hits * below).sum() / n_own)
    slopes = np.where(own, (below[ranks] - value) / n_own, (above[ranks] - value) / n_others)
    return Estimate(value, rows.counts * slopes, own if n_own < n_others else ~own)


def _average_precision(rows: Predicted, slot: int) -> Estimate:
    own, (ranks, hits, others) = rows.slots == slot, ranked(rows, slot)
    if not hits.any():
        return Estimate(np.nan)
    flagged = np.maximum((hits + others).cumsum(), np.finfo(np.float64).tiny)
    precision = hits.cumsum() / flagged
    value = float((hits * precision).sum() / hits.sum())
    # A row enters the precision at its own rank and at all below it.
    gain, cost = (np.cumsum((hits / flagged * k)[::-1])[::-1][ranks] for k in (1, precision))
    slopes = (own * (precision[ranks] - value + gain) - cost) / hits.sum()
    return Estimate(value, rows.counts * slopes, own)


def _probability_of_truth(rows: Predicted) -> Floats:
    return rows.outputs[np.arange(len(rows)), rows.slots] * (rows.slots >= 0)


def _brier_score(rows: Predicted) -> Estimate:
    errors = np.square(rows.outputs).sum(axis=1) - 2 * _probability_of_truth(rows) + 1
    return _mean(np.maximum(errors, 0) / (2 if rows.target.is_binary else 1), rows.counts)


def _log_loss(rows: Predicted) -> Estimate:
    return _mean(-np.log(np.clip(_probability_of_truth(rows), _TINY, 1 - _TINY)), rows.counts)


def binned(rows: Predicted) -> tuple[Ints, Floats, Any]:
    """Return each row's tenth by probability, that probability, and whether it came true.

    The probability is the positive class's or, of more than two, the likeliest one's.
    """
    slots = rows.target.positive if rows.target.is_binary else rows.sort_keys.argmax(axis=1)
    stated = rows.sort_keys[np.arange(len(rows)), slots]
    ranks = np.unique(stated, return_inverse=True)[1]
    weights = np.bincount(ranks, rows.shares)
    bins = np.minimum(((weights.cumsum() - weights / 2) * _BINS).astype(np.int64), _BINS - 1)
    return bins[ranks], stated, rows.slots == slots


def _calibration_error(rows: Predicted) -> Estimate:
    bins, stated, happened = binned(rows)
    errors = happened - stated
    gaps, sizes = np.bincount(bins, rows.shares * errors), np.bincount(bins, rows.shares)
    found = _mean(np.sign(gaps)[bins] * errors, rows.counts)
    # Gaps count whatever their sign, so even true probabilities show some.
    terms = rows.shares * (errors - (gaps / np.where(sizes > 0, sizes, 1))[bins])
    # A tenth in which nothing happened shows no variance, but its probabilities imply some.
    implied = np.bincount(bins, rows.shares**2 * stated * (1 - stated))
    if rows.groups is not None:
        cells, places = np.unique(rows.groups * _BINS + bins, return_inverse=True)
        bins, terms = cells % _BINS, np.bincount(places, terms)
    variances = np.maximum(np.bincount(bins, terms**2), implied)
    return found._replace(bias=float(np.sqrt(2 / np.pi * variances).sum()))


def _errors(rows: Predicted) -> tuple[Floats, float]:
    """Return the errors in a unit in which their squares neither overflow nor vanish."""
    errors = rows.truth - rows.outputs[:, 0]
    unit = power_of_two(np.abs(errors).max())
    return errors / unit, unit


def _root_mean_squared_error(rows: Predicted) -> Estimate:
    errors, unit = _errors(rows)
    value, influence, *_ = _mean(errors**2, rows.counts)
    assert influence is not None
    return Estimate(np.sqrt(value) * unit, influence * (unit / (2 * np.sqrt(value) or 1)))


def _mean_absolute_error(rows: Predicted) -> Estimate:
    return _mean(np.abs(rows.truth - rows.outputs[:, 0]), rows.counts)


def _r2(rows: Predicted) -> Estimate:
    unit = power_of_two(np.abs(rows.truth).max())
    deviations = (rows.truth - rows.truth[0]) / unit
    squares = np.square(deviations - (rows.shares * deviations).sum())
    errors = np.square((rows.truth - rows.outputs[:, 0]) / unit)
    spread, loss = (rows.shares * squares).sum(), (rows.shares * errors).sum()
    if not spread:
        return Estimate(float(loss == 0))
    return Estimate(1 - loss / spread, rows.shares * (loss / spread * squares - errors) / spread)


def _mean_deviance(rows: Predicted) -> Estimate:
    return _mean(rows.target.losses(rows.truth[None], rows.outputs), rows.counts)


def _deviance_explained(rows: Predicted) -> Estimate:
    guess, power = np.array([(rows.shares * rows.truth).sum()]), rows.target.power
    own, plain = (deviances(rows.truth, it, power) for it in (rows.outputs[:, 0], guess))
    left, total = (rows.shares * own).sum(), (rows.shares * plain).sum()
    if not np.ptp(rows.truth) or not total:
        return Estimate(np.nan)
    return Estimate(1 - left / total, rows.shares * (left / total * plain - own) / total)


def _gini(rows: Predicted) -> Estimate:
    """Twice the area between the diagonal and the Lorenz curve, with rows in predicted order."""
    if not (total := (rows.shares * rows.truth).sum()):
        return Estimate(np.nan)
    amounts = rows.shares * rows.truth / total
    ranks = np.unique(rows.outputs[:, 0], return_inverse=True)[1]
    # For each row, the share that ranks below it less the share that ranks above.
    weight_below, amount_below = (
        (2 * by_rank.cumsum() - by_rank - 1)[ranks]
        for by_rank in (np.bincount(ranks, it) for it in (rows.shares, amounts))
    )
    value = float((amounts * weight_below).sum())
    return Estimate(value, amounts * (weight_below - value) - rows.shares * (amount_below + value))


def _actual_over_expected(rows: Predicted) -> Estimate:
    expected = rows.shares * rows.outputs[:, 0]
    value = float((rows.shares * rows.truth).sum() / expected.sum())
    return Estimate(value, (rows.shares * rows.truth - value * expected) / expected.sum())


_BY_TASK = {
    Classification.task: {
        "accuracy": Score("accuracy", _accuracy),
        "balanced_accuracy": Score("balanced accuracy", _over_classes(_recall, every=True)),
        "recall": Score("recall", _over_classes(_recall)),
        "precision": Score("precision", _over_classes(_precision)),
        "roc_auc": Score("ROC AUC", over_pairs(_over_classes(_roc_auc))),
        "average_precision": Score("average precision", _over_classes(_average_precision)),
        "brier_score": Score("Brier score", _brier_score, "loss"),
        "log_loss": Score("log loss", _log_loss, "loss"),
        "calibration_error": Score("calibration error", _calibration_error, "loss"),
    },
    Regression.task: {
        "r2": Score("R²", _r2, "skill"),
        "root_mean_squared_error": Score("RMSE", _root_mean_squared_error, "loss"),
        "mean_absolute_error": Score("MAE", _mean_absolute_error, "loss"),
    },
}

_OF_AMOUNTS = {
    "deviance_explained": Score("deviance explained", _deviance_explained, "skill"),
    "mean_deviance": Score("mean deviance", _mean_deviance, "loss"),
    "gini": Score("Gini index", over_pairs(_gini), "signed"),
    "actual_over_expected": Score("actual / expected", _actual_over_expected, "ratio"),
}


def scores_for(target: Task) -> dict[str, Score]:
    """Return the scores that apply, by name. Several outputs have none."""
    usual = _BY_TASK.get(target.task, {}) if target.n_outputs == 1 else {}
    return _OF_AMOUNTS | usual if target.power else usual
