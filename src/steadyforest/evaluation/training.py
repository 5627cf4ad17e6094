"""Telling a model's training rows from new ones, so that no tree judges a row that it saw."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._checks import notify
from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.fingerprint import Fingerprint, paired, row_hashes, row_keys
from steadyforest.data.groups import encode_groups, sizes_by_row
from steadyforest.data.linkage.ids import left_out_ids
from steadyforest.data.linkage.search import find_groups
from steadyforest.data.weights import encode_weights
from steadyforest.evaluation.access import fitted_forest
from steadyforest.evaluation.rows import Evaluation
from steadyforest.forest.bags import Bags
from steadyforest.kernels.arrays import Ints

_FEWEST_TO_RECOGNISE = 20


def evaluation_of(
    estimator: Any, X: Any = None, y: Any = None, sample_weight: Any = None, groups: Any = None
) -> Evaluation:
    """Judge on the given rows, or else on the training rows."""
    fitted = fitted_forest(estimator)
    if X is None and y is None:
        fitted = fitted.on_sample()
        examples = fitted.training_examples()
        if sample_weight is not None:
            examples = replace(examples, weights=encode_weights(sample_weight, examples.n_rows))
        if (given := encode_groups(groups, examples.n_rows)) is not None:
            examples = replace(examples, groups=given)
        return _out_of_bag(Evaluation(fitted, examples, True))
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither to use the training rows out of bag.")
    target, bags = fitted.target, fitted.model.bags
    examples = read_examples(X, y, sample_weight, groups, kind=type(target), schema=fitted.schema)
    evaluation = Evaluation(fitted, examples, False)
    _check_target(evaluation)
    if bags is not None:
        evaluation = _recognised(evaluation, bags)
    if evaluation.out_of_bag:
        return _out_of_bag(evaluation)
    found = None
    if groups is None and bags and bags.units is not None:
        found = find_groups(examples, dict(left_out_ids(X, fitted.schema)))
    return (
        replace(evaluation, examples=replace(examples, groups=found.groups))
        if found
        else evaluation
    )


def training_evaluation(estimator: Any, X: Any, y: Any, names: str) -> Evaluation:
    """`names` are those of the arguments, if any, in which the user can give the rows."""
    fitted = fitted_forest(estimator)
    if X is None or y is None:
        if X is not None or y is not None:
            raise ValueError(f"Give both {names}, or neither.")
        remedy = f"Give them as {names}." if names else "Fit it again."
        return Evaluation(fitted, fitted.training_examples(remedy), True)
    evaluation = evaluation_of(estimator, X, y)
    if not evaluation.out_of_bag:
        raise ValueError(f"{names} must be the training rows, with the values that were fitted.")
    return evaluation


def _check_target(evaluation: Evaluation) -> None:
    known, given = evaluation.model.target, evaluation.examples.target
    if given.n_outputs != known.n_outputs:
        raise ValueError(f"y has {given.n_outputs} output(s), but the model has {known.n_outputs}.")
    if known.classes and given.classes and (evaluation.y < 0).all(axis=1).any():
        raise ValueError(
            f"y holds labels such as {given.classes[0].tolist()[0]!r}, but the model's classes are "
            f"such as {known.classes[0].tolist()[0]!r}. Give y as in training."
        )


def _out_of_bag(evaluation: Evaluation) -> Evaluation:
    """Refuse groups that the trees did not keep apart: they saw some rows of each."""
    groups, bags = evaluation.examples.groups, evaluation.model.bags
    if groups is None or bags is None or sizes_by_row(groups).max() == 1:
        return evaluation
    own = np.arange(len(groups)) if bags.units is None else bags.units
    counted = bags.row_weights > 0
    pairs = pd.DataFrame({"given": groups, "own": own})[counted].drop_duplicates()
    if pairs["given"].duplicated().any():
        raise ValueError(
            "The model was fitted without these groups, so out of bag a row would be judged by "
            "trees that saw others of its group. Fit it with groups (--groups)."
        )
    return evaluation


def _recognised(evaluation: Evaluation, bags: Bags) -> Evaluation:
    """Judge training rows out of bag or, where they stand among new rows, leave them out."""
    examples, known = evaluation.examples, bags.fingerprint
    if bags.n_rows == examples.n_rows and known.matches(examples.fingerprint()):
        return replace(evaluation, out_of_bag=True)
    if known.keys is None:
        _check_without_keys(examples, bags)
        return evaluation
    hashes = row_hashes(examples.matrix)
    places = paired(row_keys(hashes, evaluation.y), known.keys)
    if examples.n_rows == bags.n_rows and (places >= 0).all():
        return Evaluation(evaluation.fitted, examples.take(np.argsort(places)), True, None, places)
    seen = known.seen_among(hashes, bags.units)
    if not seen.any():
        if examples.n_rows == bags.n_rows >= _FEWEST_TO_RECOGNISE:
            _notice_same_targets(examples, known)
        return evaluation
    if not seen.all():
        notify(f"Left out {seen.sum():,} of the {len(seen):,} rows, which are training rows.")
        return replace(evaluation, skipped=seen)
    training = evaluation.fitted.training
    if training is None or (places < 0).any():
        raise ValueError(
            "These are training rows, which would flatter the model. Give new rows or, for "
            "out-of-bag results, all the training rows with the targets that were fitted."
        )
    return _among_training_rows(evaluation, places)


def _among_training_rows(evaluation: Evaluation, places: Ints) -> Evaluation:
    """Judge some of the training rows. Taking one out of a leaf needs all the others."""
    training, given = evaluation.fitted.training_examples(), evaluation.examples
    skipped = np.ones(training.n_rows, bool)
    skipped[places] = False
    if given.weights is not None:
        weights = np.bincount(places, given.weights, training.n_rows).astype(np.float64)
        training = replace(training, weights=weights)
    return Evaluation(evaluation.fitted, training, True, skipped, places)


def _check_without_keys(examples: Examples, bags: Bags) -> None:
    """A model of format 1 knows only a sample of its rows, and one saved for sharing none."""
    if bags.fingerprint.holds_sampled_rows(examples.matrix, bags.n_rows):
        raise ValueError(
            "Some of these are training rows, and this model, from an older release, cannot tell "
            "which. Give only new rows, or the training rows exactly as they were fitted."
        )
    if len(bags.fingerprint.checksums) == 1:
        notify(
            "This model was saved for sharing, so it cannot tell its training rows from new ones. "
            "All are taken as new."
        )


def _notice_same_targets(examples: Examples, known: Fingerprint) -> None:
    if known.same_target(examples.fingerprint()):
        notify(
            "These rows have the very targets of the training rows, so they may be those, edited. "
            "They are judged as new ones. For out-of-bag results, give them as they were fitted."
        )
