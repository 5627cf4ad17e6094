"""The effect of a yes/no treatment, from three forests' out-of-bag predictions."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify, whole
from steadyforest._utils.text import figure, listed, shown
from steadyforest.analysis.studies.overlap import (
    FEWEST_IN_AN_ARM,
    balance_table,
    chance_limits,
    comparable_rows,
    numeric_columns,
)
from steadyforest.analysis.studies.scores import (
    Study,
    residual_effects,
    summary,
    variation_p_values,
)
from steadyforest.analysis.validation.scoring import column_for, segments_of
from steadyforest.data.dataset import Dataset, encode_weights
from steadyforest.data.matrix import as_array
from steadyforest.estimators.steady import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    SteadyForestRegressor,
)
from steadyforest.kernels.arrays import Floats
from steadyforest.model.bags import resolve_seed
from steadyforest.model.evaluation import Evaluation, evaluation_of
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.intervals import sd

ASSUMPTION = (
    "This is a causal effect only if the table holds everything that influences both who is "
    "treated and the outcome, and nothing that the treatment itself has changed."
)
_RESEEDINGS = 32
_SAME = 1 - 1e-9  # a correlation
_TREATED = ("treated", "treatment")


@dataclass(frozen=True, repr=False, eq=False)
class Effect:
    """The effect of a treatment on an outcome. For a yes/no outcome it is a difference in risk.

    Attributes
    ----------
    estimate, low, high : float
        The average effect, and its 95% sampling interval.
    sampling_se, seed_sd : float
        Its SD between samples, and between seeds.
    on_treated : Series
        The same five figures for the rows that were treated.
    segments : DataFrame or None
        The same for each segment of `by`, with its `rows`. They are NaN where an arm is missing.
    variation_p_value, variation_seed_sd : float
        The p-value against the same effect for everybody, and its SD between seeds.
    rows : DataFrame
        Each row's `effect` out of bag and its `seed_se`; whether it was `treated`; its
        `propensity`, which is its chance of that; and whether it is `included` in the averages.
    balance : DataFrame
        By column, the treated rows' mean less the others', in SDs, `before` and `after` weighting.
    counted : str or None
        For a yes/no outcome, the class whose probability changes.
    applies_to : str or None
        Who the averages are for, if some rows had to be left out for want of overlap.
    unadjusted : float
        The plain difference between the two arms' mean outcomes.
    """

    estimate: float
    low: float
    high: float
    sampling_se: float
    seed_sd: float
    on_treated: pd.Series
    segments: pd.DataFrame | None
    variation_p_value: float
    variation_seed_sd: float
    rows: pd.DataFrame
    balance: pd.DataFrame
    counted: str | None
    applies_to: str | None
    unadjusted: float

    def in_words(self) -> dict[str, str]:
        """Return the findings as sentences, by heading."""
        treated, p, worst = self.on_treated, self.variation_p_value, self.balance["after"].abs()
        varies = "There is evidence that" if p < 0.05 else "There is no clear evidence that"
        unit = f" in the probability of {shown(self.counted)}," if self.counted else ""
        lines = {
            "Effect": f"{figure(self.estimate)}{unit} on average (95% interval "
            f"{figure(self.low)} to {figure(self.high)})",
            "Applies to": self.applies_to,
            "Seed noise": f"another seed would move it by about {self.seed_sd:.2g}",
            "On the treated": f"{figure(treated['estimate'])} ({figure(treated['low'])} to "
            f"{figure(treated['high'])})",
            "Unadjusted": f"{figure(self.unadjusted)}, the plain difference between the two arms",
            "Variation": "There are too few independent rows to test whether the effect varies."
            if np.isnan(p)
            else f"{varies} the effect differs between rows (p = {p:.2g}, seed SD "
            f"{self.variation_seed_sd:.1g}).",
            "Segments": self._on_segments,
            "Balance": f"After weighting, the arms differ most in {shown(worst.idxmax())}, by "
            f"{worst.max():.2f} SDs. Under 0.1 is good.",
            "Assumption": ASSUMPTION,
        }
        return {heading: said for heading, said in lines.items() if said}

    @property
    def _on_segments(self) -> str | None:
        """Test the segments against each other, by Cochran's Q."""
        from scipy.special import chdtrc

        if self.segments is None or len(known := self.segments.query("sampling_se > 0")) < 2:
            return None
        weights = known["sampling_se"] ** -2
        gaps = known["estimate"] - np.average(known["estimate"], weights=weights)
        p = chdtrc(len(known) - 1, (weights * gaps**2).sum())
        return (
            f"They {'differ' if p < 0.05 else 'do not differ'} clearly (p = {p:.2g}). If you chose "
            "them beforehand, this test is sharper than the one above."
        )

    def __repr__(self) -> str:
        lines = [f"{heading:<16}{said}" for heading, said in self.in_words().items()]
        if self.segments is not None:
            lines += ["", self.segments.to_string(float_format="{:.3g}".format)]
        return "\n".join(lines)


def effect(
    X: Any,
    y: Any,
    treatment: Any,
    by: Any = None,
    groups: Any = None,
    random_state: Any = 0,
    *,
    sample_weight: Any = None,
    propensity: Any = None,
    treated: Any = None,
    pos_label: Any = None,
    n_estimators: int = 500,
    n_jobs: int | None = None,
) -> Effect:
    """Estimate how much a yes/no treatment changes an outcome: on average, by segment and by row.

    Forests predict the outcome, the treatment and then the effect, each out of bag. The averages
    are doubly robust. They are causal only if X holds everything that influences both who is
    treated and the outcome, and nothing that the treatment itself has changed.

    Parameters
    ----------
    X : table
        What was known of each row before the treatment.
    y : array_like
        The outcome: numbers, or two classes.
    treatment : str or array_like
        A column of X, or a value for each row. It must have two values.
    by : str, int or array_like, optional
        A column, or a label for each row, whose segments get their own averages.
    groups : array_like or False, optional
        Labels of rows that belong together. By default they are found as in `fit`.
    random_state : int, default=0
        The seed.
    sample_weight : array_like, optional
        How much each row counts.
    propensity : float or array_like, optional
        Each row's chance of treatment, where it is known, as in a randomised trial.
    treated, pos_label : optional
        Which value of the treatment is the treated one, and which class of y is counted. Neither
        is needed for 1, True or 'yes'.
    n_estimators : int, default=500
        The trees in each forest.
    n_jobs : int, optional
        Threads. It changes no result.

    Returns
    -------
    Effect
        With `estimate`, `low`, `high`, `seed_sd`, `segments` and `rows`.

    Raises
    ------
    ValueError
        If an arm has under ten rows, or the columns all but decide who is treated.

    Examples
    --------
    >>> import numpy as np
    >>> import steadyforest as sf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 3))
    >>> treated = rng.normal(size=600) < X[:, 0] / 2
    >>> found = sf.effect(X, X[:, 0] + 2 * treated + rng.normal(size=600), treated)
    >>> round(found.estimate), round(found.unadjusted)
    (2, 3)
    """
    X, treatment = _without_treatment(X, treatment)
    arm, outcome = _yes_or_no(treatment, treated, "treatment", "treated"), _outcome(y, pos_label)
    counted = str(as_array(y).ravel()[outcome.argmax()]) if set(outcome) == {0, 1} else None
    if len(arm) != len(outcome):
        raise ValueError(f"The treatment has {len(arm):,} rows, but y has {len(outcome):,}.")
    given = encode_weights(sample_weight, len(arm))
    weights = np.ones(len(arm)) if given is None else given / given.max()
    _check_arms(arm[weights > 0])
    seeds = np.random.SeedSequence(resolve_seed(random_state)).generate_state(4).tolist()
    size = whole("n_estimators", n_estimators, 100, 100_000)

    def out_of_bag(kind: Any, seed: int, target: Any, counts: Any, **more: Any) -> Evaluation:
        forest = kind(size, random_state=seed, n_jobs=n_jobs, **more)
        return evaluation_of(forest.fit(X, target, counts, groups))

    plain = {"criterion": "squared_error"}
    of_outcome = out_of_bag(ObliqueForestRegressor, seeds[0], outcome, given, **plain)
    dataset, found = of_outcome.dataset, of_outcome.groups
    _check_outcome_is_apart(dataset, outcome)
    groups = groups if found is None else found
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Said at the first fit.
        if propensity is None:
            of_arm = out_of_bag(ObliqueForestClassifier, seeds[1], arm, given)
            if found is None and of_arm.groups is not None:  # Treatment went by group.
                groups = found = of_arm.groups
                of_outcome = out_of_bag(ObliqueForestRegressor, seeds[0], outcome, given, **plain)
            chances = _by_seed(of_arm)
        else:
            chances = np.tile(_known_chances(propensity, len(arm)), (1 + _RESEEDINGS, 1))
        included, applies_to, estimated = weights > 0, None, chances[0]
        if propensity is None:
            included, applies_to = comparable_rows(dataset, arm, estimated, weights)
            low, high = chance_limits(np.average(arm, weights=weights))
            chances = chances.clip(low / 2, (1 + high) / 2)
        expected = _by_seed(of_outcome)
        study = Study(outcome, arm, weights, found, expected[0], chances[0], np.zeros(len(arm)))
        effects = _by_seed(
            out_of_bag(SteadyForestRegressor, seeds[2], *residual_effects(study), **plain)
        )
    if applies_to:
        notify(f"The averages apply only to {applies_to}.")
    study, *others = studies = [
        study._replace(expected=m, chance=e, effect=tau)
        for m, e, tau in zip(expected, chances, effects, strict=True)
    ]
    order = of_outcome.model.usable_bags().order  # by content, so that sorting changes nothing
    assert order is not None
    among = order[included[order]]
    p_values = variation_p_values(dataset, studies, among, seeds[3], of_outcome.n_threads)
    rows = {"effect": study.effect, "seed_se": effects[1:].std(axis=0, ddof=1), "treated": arm == 1}
    means = [np.average(outcome, weights=weights * side) for side in (arm, 1 - arm)]
    return Effect(
        **summary(study, others, among),
        on_treated=pd.Series(summary(study, others, among, of_treated=True)),
        segments=None if by is None else _segments(column_for(by, of_outcome), studies, included),
        variation_p_value=float(p_values[0]),
        variation_seed_sd=sd(p_values[1:]),
        rows=pd.DataFrame(rows | {"propensity": estimated, "included": included}, dataset.index),
        balance=balance_table(dataset, arm, study.chance, weights * included),
        counted=counted,
        applies_to=applies_to,
        unadjusted=float(means[0] - means[1]),
    )


def _by_seed(evaluation: Evaluation) -> Floats:
    """Return the rows' out-of-bag predictions, and below them those that other seeds might give."""
    votes = evaluation.accumulator()
    found = np.array([it[:, -1] for it in (votes.means, *votes.resampled(_RESEEDINGS))])
    return np.where(np.isnan(found), np.nanmean(found[0]), found)


def _segments(labels: pd.Series, studies: list[Study], included: np.ndarray) -> pd.DataFrame:
    parts = {name: rows[included[rows]] for name, rows in segments_of(labels).items()}
    parts = {name: rows for name, rows in parts.items() if len(rows)}
    lines = [
        {"rows": len(rows)} | summary(studies[0], studies[1:], rows) for rows in parts.values()
    ]
    return pd.DataFrame(lines, pd.Index(list(parts), name=labels.name or "segment"))


def _without_treatment(X: Any, treatment: Any) -> tuple[Any, Any]:
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    names = list(X.columns) if isinstance(X, pd.DataFrame) else []
    if not np.ndim(treatment):
        if treatment not in names:
            raise ValueError(
                f"X has no column {shown(treatment)}. Name one of its columns as the treatment, or "
                "give a value for each row."
            )
        treatment = X[treatment]
    name = getattr(treatment, "name", None)
    # A treatment such as X["age"] > 65 has the name of a column that must stay.
    is_in_table = name in names and X[name].nunique() <= 2
    return X.drop(columns=[name]) if is_in_table else X, treatment


def _outcome(y: Any, pos_label: Any) -> Floats:
    values = pd.Series(as_array(y).ravel()).infer_objects()
    if values.dtype.kind in "iuf" and pos_label is None:
        return values.to_numpy(np.float64)
    return _yes_or_no(y, pos_label, "outcome", "pos_label")


def _yes_or_no(given: Any, yes: Any, what: str, parameter: str) -> Floats:
    values = pd.Series(as_array(given).ravel()).infer_objects()
    if values.isna().any():
        raise ValueError(f"The {what} is missing in {values.isna().sum():,} rows. Leave those out.")
    labels = np.sort(values.unique().tolist())
    if len(labels) != 2:
        raise ValueError(
            f"The {what} must have two values to compare, but has {len(labels):,}: "
            f"{listed(labels.tolist())}."
        )
    named = [it for it in labels.tolist() if str(it).lower() in _TREATED]
    yes = named[0] if yes is None and named else yes
    task = Classification(1, (labels,))
    if (yes is None and task.lacks_positive) or yes not in (None, *labels.tolist()):
        flag = {"pos_label": "positive"}.get(parameter, parameter)
        raise ValueError(
            f"The {what} is {' or '.join(map(shown, labels.tolist()))}. Say which of these counts "
            f"as yes, with {parameter} (--{flag})."
        )
    return (values == (labels[1] if yes is None else yes)).to_numpy(np.float64)


def _check_outcome_is_apart(dataset: Dataset, outcome: Floats) -> None:
    """Adjusting for the outcome itself would give an effect of 0."""
    for name, cells in numeric_columns(dataset).items():
        if cells.nunique() > 1 and np.ptp(outcome) and abs(cells.corr(pd.Series(outcome))) > _SAME:
            raise ValueError(f"The column {shown(name)} only restates the outcome. Leave it out.")


def _check_arms(arm: Floats) -> None:
    if min(arm.sum(), (1 - arm).sum()) < FEWEST_IN_AN_ARM:
        raise ValueError(
            f"{arm.sum():,.0f} rows are treated and {(1 - arm).sum():,.0f} are not. An effect "
            f"takes at least {FEWEST_IN_AN_ARM} of each."
        )


def _known_chances(propensity: Any, n_rows: int) -> Floats:
    chances = np.asarray(pd.to_numeric(np.ravel(propensity), errors="coerce"), np.float64)
    if len(chances) not in (1, n_rows) or not ((chances > 0) & (chances < 1)).all():
        raise ValueError("propensity must be above 0 and below 1: one number, or one for each row.")
    return np.broadcast_to(chances, n_rows)
