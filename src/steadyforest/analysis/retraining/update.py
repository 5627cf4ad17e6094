"""Retraining a model within a budget of changed decisions."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steadyforest._utils.checks import notify, number
from steadyforest._utils.text import listed
from steadyforest.analysis.retraining.budget import Candidates
from steadyforest.analysis.retraining.mixing import (
    Matches,
    find_training_rows,
    mixed,
    on_todays_rows,
    widened,
    wider_schema,
    with_classes_of,
)
from steadyforest.data.dataset import Dataset, read_dataset
from steadyforest.estimators.base import recipe_of
from steadyforest.model.bags import resolve_seed
from steadyforest.model.drift import warn_of_drift
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.fitted import FittedForest, HoldsFit, get_fitted, set_fitted
from steadyforest.tasks.amounts import with_loss_of
from steadyforest.training.dask.client import is_partitioned
from steadyforest.training.fit import fit, score_out_of_bag
from steadyforest.training.method import with_groups


def update(
    model: Any,
    X: Any,
    y: Any,
    max_churn: float = 0.01,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    random_state: Any = None,
) -> Any:
    """Learn from today's table while changing at most a given share of a model's decisions.

    A fresh forest is fitted with the model's settings, and its trees replace as many of the
    model's oldest as the budget allows. The number of trees stays the same. The churn is a forecast
    for new rows like today's, made out of bag, so on one batch it may be somewhat more or less.

    Parameters
    ----------
    model : fitted forest
        A boosted, steady, oblique or classical forest of ours for one target, which may be a loaded
        or an updated one. It is not changed.
    X, y : table and target
        All of today's training rows, old and new, in any order. They may hold new levels and
        classes, and lack some of the old rows.
    max_churn : float, default=0.01
        The share of decisions that may change, at the model's threshold. In regression, the root
        mean square change of a prediction, as a share of the target's SD or, for counts and
        amounts, of its mean.
    sample_weight, groups, exposure : array_like, optional
        As in `fit`, for all of today's rows.
    random_state : int, optional
        The seed of the new trees. By default it follows from the model's.

    Returns
    -------
    estimator
        Of the model's class. Its `update_` holds `trees_replaced`; the forecast `churn`, and the
        `fresh_churn` of replacing all; the out-of-bag `old_score`, `score` and `fresh_score` by
        `metric`, on `rows_scored` rows; the `fresh_gain` over this model, with a 95% sampling
        interval from `fresh_gain_low` to `fresh_gain_high`; and whether a change was `held_back`.

    Warns
    -----
    UserWarning
        If the budget is holding back a real change, or allows no new tree.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> old = sf.RandomForestClassifier(random_state=0).fit(X[:1000], y[:1000])
    >>> new = sf.update(old, X[:1100], y[:1100], max_churn=0.01)
    >>> 0 < new.update_["trees_replaced"] < 100
    True
    >>> new.update_["churn"] <= 0.01 < new.update_["fresh_churn"]
    True
    """
    fitted, budget = updatable(model), number("max_churn", max_churn, 0)
    if fitted.target.has_classes and budget > 1:
        raise ValueError(f"max_churn is a share, such as 0.01 for 1%, and not {max_churn!r}.")
    if is_partitioned(X):
        raise ValueError("An update needs the table in memory. Pass X.compute() and y.compute().")
    dataset, matches = _read(fitted, X, y, sample_weight, groups, exposure)
    method, n_threads = recipe_of(model).method, fitted.n_threads
    was_whole = fitted.model.bags is not None and fitted.model.bags.groups is not None
    dataset = with_groups(dataset, X, groups, True, was_whole or method.bags_found_groups)
    seed = _next_seed(fitted.model.seed, 0 if random_state is None else resolve_seed(random_state))
    fresh = fit(
        dataset,
        replace(method.to_extend(fitted.model), size=fitted.model.n_members),
        seed=seed,
        n_threads=n_threads,
    )
    old = widened(fitted.model, fresh.schema, fresh.target)

    def candidates(matches: Matches | None) -> Candidates:
        return Candidates(
            on_todays_rows(old, fresh.model, matches), fresh.model, dataset, n_threads
        )

    both = candidates(matches)
    if both.old_trees_know_added_rows():
        both, matches = candidates(None), None
    n_new = both.most_trees(budget)
    updated = mixed(both.old, fresh.model, n_new)
    record = {
        "max_churn": budget,
        "trees_replaced": n_new,
        "churn": both.churn(n_new) if n_new else 0.0,
        "fresh_churn": both.churn(old.n_members),
        "rows_added": None if matches is None else int((matches.places < 0).sum()),
    } | both.scores(updated)
    _tell(record, both)
    # Intervals stay those of the fit that has most of the members.
    errors = (
        fresh.errors
        if 2 * n_new > old.n_members or fresh.schema != fitted.schema
        else fitted.errors
    )
    result = replace(fresh, model=updated, update=record, errors=errors or fresh.errors)
    if (scored := vars(model).get("oob_score")) and record["rows_scored"]:
        metric = scored if callable(scored) else None
        result = replace(result, out_of_bag=score_out_of_bag(result, metric))
    return set_fitted(copy.copy(model), result)


def updatable(model: Any) -> FittedForest:
    """Return the forest in a model, or refuse one whose trees cannot be mixed with others."""
    kind, way_out = type(model), "Fit it afresh, and see what changes with compare."
    if not isinstance(model, HoldsFit):
        raise ValueError(
            f"update takes steadyforest's own forests, not {kind.__module__.split('.')[0]}'s "
            f"{kind.__name__}. {way_out} Of a pipeline, update the last step."
        )
    fitted = get_fitted(model)
    if not isinstance(fitted, FittedForest) or not fitted.is_mean_of_leaves:
        raise ValueError(
            f"A {kind.__name__} cannot be updated, since its answers rest on the rows of one fit "
            f"and not on its trees alone. {way_out}"
        )
    if fitted.model.n_members < 2:
        raise ValueError(f"An update replaces some of the trees, and this model has one. {way_out}")
    if fitted.target.n_outputs > 1:
        raise ValueError("A budget is for the decisions on one target. Fit a model for each.")
    return fitted


def _read(
    fitted: FittedForest, X: Any, y: Any, weights: Any, groups: Any, exposure: Any
) -> tuple[Dataset, Matches | None]:
    schema, target, bags = fitted.schema, fitted.target, fitted.model.bags
    if (exposure is None) != (target.exposure is None):
        had = "without exposure. Leave it out" if exposure is not None else "with exposure. Give it"
        raise ValueError(f"The model was fitted {had} for today's rows too (--exposure).")
    read = partial(read_dataset, X, y, weights, groups, task_type=type(target), exposure=exposure)
    known = dataset = read(schema=schema)
    known.check_for(target, y)
    if known.target.n_outputs > 1:
        raise ValueError(f"y has {known.target.n_outputs} outputs, but the model has one.")
    if (wider := wider_schema(schema, X)) != schema:
        dataset = read(schema=wider)
    dataset = with_classes_of(replace(dataset, target=with_loss_of(target, dataset.target)), target)
    if dataset.target.n_slots > target.n_slots and (target.threshold, target.chosen) != (None,) * 2:
        new = [one for one in dataset.target.output_names() if one not in target.output_names()]
        raise ValueError(
            f"The model's threshold or positive class is for two classes, and y now has "
            f"{listed(new)} too. Correct those labels, or fit afresh without that decision."
        )
    if dataset.target.n_slots > target.n_slots and fitted.model.boosting:
        raise ValueError(
            "y has a new class, which the old members of a boosted forest cannot vote against. "
            "Fit it afresh, and see what changes with compare."
        )
    if bags and groups is None and bags.groups is not None and not bags.found_by:
        raise ValueError("The model was fitted with groups. Give them for today's rows (--groups).")
    has_weights = weights is not None or exposure is not None
    if bags and not has_weights and bags.weights is not None and np.ptp(bags.weights):
        raise ValueError(
            "The model was fitted with weights. Give them for today's rows (--weights), even if "
            "they are all 1."
        )
    matches = find_training_rows(bags, known.matrix, Evaluation(fitted, known, False).y)
    # Once it is learned from, a change of units would be in the profile, and pass for normal.
    added = np.arange(known.n_rows) if matches is None else np.flatnonzero(matches.places < 0)
    warn_of_drift(fitted.profile, schema, known.matrix, X, added)
    return dataset, matches


def _next_seed(seed: int, given: int) -> int:
    """Return a seed whose streams differ from the old ones, even if `given` is always the same."""
    return int(np.random.SeedSequence([seed, given, 1]).generate_state(1)[0])


def _tell(record: dict[str, Any], both: Candidates) -> None:
    if not record["rows_scored"]:
        notify(
            "No row is known to be new to the trees that would judge it, so there are no scores, "
            "and the change is a rougher forecast. Check it on new rows with compare."
        )
    if not record["trees_replaced"] and record["max_churn"]:
        notify(
            f"No tree was replaced, since even one would come to a change of {both.churn(1):.2g}. "
            "Raise max_churn (--max-churn), or fit a model of more trees."
        )
