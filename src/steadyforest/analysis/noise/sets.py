"""Sets of classes that hold the true one at a stated rate (Sadinle, Lei and Wasserman, 2019)."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify, number
from steadyforest._utils.text import listed
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import Evaluation, training_evaluation
from steadyforest.model.fitted import fitted_forest

_ROUNDING = 1e-12
_NEGLECTED = 2 / 3  # of the coverage that was asked for
_FEWEST_TO_TELL = 10


def prediction_sets(
    model: Any,
    X: Any,
    coverage: float = 0.9,
    *,
    by_class: bool = False,
    X_train: Any = None,
    y_train: Any = None,
) -> pd.DataFrame:
    """Return, for each row, the classes that cannot be ruled out.

    A class is in a row's set if its probability is as high as that of the true class was for
    `coverage` of the training rows, out of bag. So about that share of new rows, if they are like
    the training rows, have their true class in their set. Weights and groups from `fit` are heeded.

    A set is empty if no class is likely enough, which is common where the model's accuracy is above
    `coverage`. Like a set of several classes, it marks a row that is hard to call.

    Parameters
    ----------
    model : fitted forest
        For classes, of one output.
    X : table
        New rows.
    coverage : float, default=0.9
        The share of rows whose set holds their class.
    by_class : bool, default=False
        Keep that share within each class. Otherwise a rare class may hardly ever be in a set.
    X_train, y_train : table and target, optional
        The training rows, for a saved model, which does not hold them.

    Returns
    -------
    DataFrame
        Rows by classes, True where the class is in the row's set. `attrs` holds `coverage`, and by
        class the `least_probability` that is let in and the out-of-bag `class_coverage`.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> sf.prediction_sets(model, X[1:2], coverage=0.95)
          0      1      2
    1  True  False  False
    """
    if not 0 < number("coverage", coverage, 0, 1) < 1:
        raise ValueError(f"coverage must be above 0 and below 1, not {coverage!r}.")
    training = training_evaluation(
        fitted_forest(model).on_sample(), X_train, y_train, "X_train and y_train"
    )
    fitted, target = training.fitted, training.fitted.target
    if not target.has_classes or target.n_outputs > 1:
        raise ValueError(
            "Prediction sets are for classes, of one output. For numbers, use "
            "QuantileForestRegressor.predict_interval."
        )
    names, (scores, slots, weights, units) = target.output_names(), _scored(training)
    members = [slots == slot for slot in range(target.n_slots)]
    pools = members if by_class else [np.ones(len(slots), bool)]
    least = np.array([_least(scores[m], weights[m], units[m], coverage) for m in pools])
    least = np.broadcast_to(least, len(names))
    held = scores >= least[slots]
    shares = [np.average(held[m], weights=weights[m]) if m.any() else np.nan for m in members]
    if few := [name for name, bound in zip(names, least, strict=True) if bound < 0]:
        notify(
            f"There are too few training rows to rule out {listed(few)} at a coverage of "
            f"{coverage:g}, so every set holds {'it' if len(few) == 1 else 'them'}."
        )
    told = zip(names, shares, members, strict=True)
    if poor := [n for n, s, m in told if s < _NEGLECTED * coverage and m.sum() >= _FEWEST_TO_TELL]:
        notify(
            f"The coverage holds over all rows, but is under {_NEGLECTED * coverage:.0%} for those "
            f"of class {listed(poor)}. To keep it within each class, pass by_class=True."
        )
    inside = fitted.outputs(fitted.validate_input(X)) >= least - _ROUNDING
    table = pd.DataFrame(inside, X.index if isinstance(X, pd.DataFrame) else None, names)
    table.attrs = {
        "coverage": coverage,
        "least_probability": dict(zip(names, np.maximum(least, 0).tolist(), strict=True)),
        "class_coverage": dict(zip(names, map(float, shares), strict=True)),
    }
    return table


def _scored(training: Evaluation) -> tuple[Floats, Ints, Floats, Ints]:
    """Return each scored row's probability of its own class; that class; its weight; its group."""
    accumulator = training.accumulator(most_groups=1)
    rows, seen = training.scored(accumulator)
    scores = _as_by_all_trees(accumulator, rows, seen.slots)
    weights = np.ones(len(rows)) if seen.weights is None else seen.weights
    return scores, seen.slots, weights, rows if seen.groups is None else seen.groups


def _as_by_all_trees(accumulator: VoteAccumulator, rows: Ints, slots: Ints) -> Floats:
    """Few trees score a row out of bag. Spread the scores as those of a whole forest would be."""
    scores, counts = accumulator.means[rows, slots], accumulator.counts[rows]
    variances = np.nan_to_num(accumulator.output_spreads[rows, slots]) ** 2
    excess = variances * (1 / counts - 1 / accumulator.n_members)
    for slot in np.flatnonzero(np.bincount(slots) >= _FEWEST_TO_TELL):
        own = slots == slot
        centre, seen = scores[own].mean(), scores[own].var(ddof=1)
        whole = max(
            seen - excess[own].mean(), variances[own].mean() / accumulator.n_members, _ROUNDING
        )
        scores[own] = centre + (scores[own] - centre) * np.sqrt(whole / (whole + excess[own]))
    # Few trees are also of one mind more often. Such rows get the votes that others might cast.
    unanimous = np.flatnonzero(accumulator.mean_votes[rows, slots] > 1 - _ROUNDING)
    doubts = -np.log((np.arange(len(unanimous)) + 0.5) / max(len(unanimous), 1))
    scores[unanimous] *= 1 - np.minimum(doubts / (2 * counts[unanimous] + 2), 0.5)
    return scores


def _least(scores: Floats, weights: Floats, units: Ints, coverage: float) -> float:
    """Return the score that a new row reaches with at least this chance, or -1 if none is known."""
    n_units = len(np.unique(units))
    if not n_units or (share := coverage * (n_units + 1) / n_units - _ROUNDING) > 1:
        return -1.0
    return -float(np.quantile(-scores, max(share, 0), weights=weights, method="inverted_cdf"))
