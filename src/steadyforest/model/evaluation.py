"""A fitted forest and the rows that it is scored on. No member may vote on a row that it saw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.checks import notify
from steadyforest.data.dataset import (
    Dataset,
    encode_groups,
    encode_weights,
    read_dataset,
    sizes_by_row,
)
from steadyforest.data.exposure import check_exposure
from steadyforest.data.fingerprint import Fingerprint, paired, row_hashes, row_keys
from steadyforest.data.linkage.ids import left_out_ids
from steadyforest.data.linkage.search import find_groups
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.layout import Votes
from steadyforest.model.accumulator import MOST_GROUPS, VoteAccumulator
from steadyforest.model.bags import Bags
from steadyforest.model.fitted import FittedForest, HoldsFit, fitted_forest, last_step
from steadyforest.model.forest import Model
from steadyforest.tasks.scores import Predicted, cells_in

_FEWEST_TO_RECOGNISE = 20


@dataclass(frozen=True)
class Evaluation:
    """The `dataset` follows the model's schema, but has its own list of classes."""

    fitted: FittedForest
    dataset: Dataset
    out_of_bag: bool  # They are the training rows, so only trees that left a row out may score it.
    skipped: NDArray[np.bool_] | None = None  # rows that do not count, such as training rows
    places: Ints | None = None  # of the user's rows among `dataset`, if those are other rows
    later: str | None = None  # which training rows were held out from a refit, in words

    @property
    def model(self) -> Model:
        return self.fitted.model

    @property
    def n_threads(self) -> int:
        return self.fitted.n_threads

    @property
    def rows(self) -> Ints:
        """The rows that count: all but those of weight 0."""
        counted = np.ones(self.dataset.n_rows, bool) if self.weights is None else self.weights > 0
        if self.skipped is not None:
            counted &= ~self.skipped
        if self.out_of_bag:
            counted &= self.model.usable_bags().row_weights > 0
        return np.flatnonzero(counted)

    @property
    def weights(self) -> Floats | None:
        """The weights that were given or, out of bag, those that the rows were fitted with."""
        if self.dataset.weights is None and self.out_of_bag:
            return self.model.usable_bags().sample_weight
        return self.dataset.weights

    @property
    def groups(self) -> Ints | None:
        """The groups that were given or, out of bag, those that the rows were fitted with."""
        if self.dataset.groups is None and self.out_of_bag:
            groups = self.model.usable_bags().units
            return None if groups is None else groups.astype(np.int64)
        return self.dataset.groups

    @cached_property
    def cells(self) -> Ints | None:
        """Out of bag, a number that rows share if they are equal in every column."""
        return cells_in(self.dataset.matrix) if self.out_of_bag else None

    def aligned(self, labels: pd.Series) -> pd.Series:
        """Reorder labels of the user's rows to match the rows of `dataset`."""
        if self.places is None:
            return labels
        return labels.set_axis(self.places).reindex(range(self.dataset.n_rows))

    def accumulator(self, most_groups: int = MOST_GROUPS) -> VoteAccumulator:
        return self.model.accumulator(self.dataset.n_rows, most_groups).add(self.votes())

    def scored(self, accumulator: VoteAccumulator) -> tuple[Ints, Predicted]:
        """Return the numbers of the rows that count and have a vote, and their predictions."""
        rows = self.rows[accumulator.counts[self.rows] > 0]
        return rows, self.beside(accumulator).take(rows)

    def beside(self, accumulator: VoteAccumulator) -> Predicted:
        """Return the accumulator's outputs for all rows, together with the true targets."""
        return Predicted(
            accumulator.target, self.truth, accumulator.means, self.weights, self.groups, self.cells
        )

    @property
    def truth(self) -> Any:
        """The labels, values or outcomes, as a metric takes them."""
        return self.dataset.target.restore(self.dataset.y)

    def votes(self) -> Iterator[Votes]:
        if self.out_of_bag:
            return self.fitted.out_of_bag_votes(self.dataset)
        return self.fitted.votes(self.dataset.matrix)

    @property
    def y(self) -> Floats:
        """The target in the model's encoding. A class that is new to the model is -1."""
        return self.model.target.recode(self.dataset.y, self.dataset.target)


def evaluation_of(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
) -> Evaluation:
    """Pair a model with the given rows, or else with its training rows, out of bag."""
    fitted = fitted_forest(estimator)
    if X is None and y is None:
        fitted = fitted.on_sample()
        dataset = fitted.training_data()
        if exposure is not None:
            raise ValueError("exposure goes with X and y. The training rows have their own.")
        if (weights := encode_weights(sample_weight, dataset.n_rows)) is not None:
            factors = 1 if dataset.exposure is None else dataset.exposure
            dataset = replace(dataset, weights=weights * factors)
        if (given := encode_groups(groups, dataset.n_rows)) is not None:
            dataset = replace(dataset, groups=given)
        return _out_of_bag(Evaluation(fitted, dataset, True))
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither to use the training rows out of bag.")
    target, bags = fitted.target, fitted.model.bags
    dataset = read_dataset(
        X, y, sample_weight, groups, task_type=type(target), schema=fitted.schema, exposure=exposure
    )
    evaluation = Evaluation(fitted, dataset, False)
    _check_target(evaluation)
    dataset.check_for(target, y)
    if bags is not None:
        evaluation = _recognised(evaluation, bags)
    if evaluation.out_of_bag:
        return _out_of_bag(evaluation)
    check_exposure(target, exposure, sample_weight)
    found = None
    if groups is None and bags and bags.units is not None:
        found = find_groups(dataset, dict(left_out_ids(X, fitted.schema)))
    return (
        replace(evaluation, dataset=replace(dataset, groups=found.groups)) if found else evaluation
    )


def training_evaluation(estimator: Any, X: Any, y: Any, names: str) -> Evaluation:
    """Pair a model with its training rows. `names` are the arguments that can give them."""
    fitted = fitted_forest(estimator)
    if X is None or y is None:
        if X is not None or y is not None:
            raise ValueError(f"Give both {names}, or neither.")
        remedy = f"Give them as {names}." if names else "Fit it again."
        return Evaluation(fitted, fitted.training_data(remedy), True)
    evaluation = evaluation_of(estimator, X, y)
    if not evaluation.out_of_bag:
        raise ValueError(f"{names} must be the training rows, with the values that were fitted.")
    return evaluation


def _check_target(evaluation: Evaluation) -> None:
    known, given = evaluation.model.target, evaluation.dataset.target
    if given.n_outputs != known.n_outputs:
        raise ValueError(f"y has {given.n_outputs} output(s), but the model has {known.n_outputs}.")
    known.check_labels_of(given)


def _out_of_bag(evaluation: Evaluation) -> Evaluation:
    """Return the evaluation, unless it has groups that the bags did not keep whole."""
    groups, bags = evaluation.dataset.groups, evaluation.model.bags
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
    """Score training rows out of bag or, where they stand among new rows, leave them out."""
    dataset, known = evaluation.dataset, bags.fingerprint
    if bags.n_rows == dataset.n_rows and known.matches(dataset.fingerprint()):
        return replace(evaluation, out_of_bag=True)
    if known.keys is None:
        _check_without_keys(dataset, bags)
        return evaluation
    hashes = row_hashes(dataset.matrix)
    places = paired(row_keys(hashes, evaluation.y), known.keys)
    if dataset.n_rows == bags.n_rows and (places >= 0).all():
        return Evaluation(evaluation.fitted, dataset.take(np.argsort(places)), True, None, places)
    seen = known.seen_among(hashes, bags.units)
    if not seen.any():
        if dataset.n_rows == bags.n_rows >= _FEWEST_TO_RECOGNISE:
            _notice_same_targets(dataset, known)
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
    """Score some of the training rows. Their out-of-bag votes need all the others too."""
    training, given = evaluation.fitted.training_data(), evaluation.dataset
    skipped = np.ones(training.n_rows, bool)
    skipped[places] = False
    if given.weights is not None:
        weights = np.bincount(places, given.weights, training.n_rows).astype(np.float64)
        training = replace(training, weights=weights)
    return Evaluation(evaluation.fitted, training, True, skipped, places)


def _check_without_keys(dataset: Dataset, bags: Bags) -> None:
    """Refuse what may be training rows, for a model that has no hash of each row."""
    if bags.fingerprint.holds_sampled_rows(dataset.matrix, bags.n_rows):
        raise ValueError(
            "Some of these are training rows, and this model, from an older release, cannot tell "
            "which. Give only new rows, or the training rows exactly as they were fitted."
        )
    if bags.fingerprint.total is not None:
        if bags.fingerprint.total == dataset.fingerprint().of_whole_table().total:
            raise ValueError(
                "These are the training rows in another order. This model was saved for sharing, "
                "and can score them out of bag only in the order in which they were fitted."
            )
        notify(
            "This model was saved for sharing, so it cannot tell its training rows from new ones. "
            "All are taken as new."
        )


def _notice_same_targets(dataset: Dataset, known: Fingerprint) -> None:
    if known.same_target(dataset.fingerprint()):
        notify(
            "These rows have the very targets of the training rows, so they may be those, edited. "
            "They are judged as new ones. For out-of-bag results, give them as they were fitted."
        )


def check_out_of_bag(model: Any, X: Any = None, y: Any = None) -> None:
    """Refuse a pipeline that is to be scored on training rows whose targets an earlier step saw."""
    step = next(_supervised_steps(model), None)
    if step is not None and (X is None or (y is not None and _are_training_rows(model, X, y))):
        raise ValueError(
            f"The pipeline's {type(step).__name__} may have learned from the targets of the "
            "training rows, so a score on those would flatter the model, even out of bag. Give new "
            "rows, or refit the whole pipeline in folds with sf.audit or cross_val_score. If the "
            "step ignores the target, pass the pipeline's last step alone."
        )


def _supervised_steps(model: Any) -> Iterator[Any]:
    attributes = getattr(model, "__dict__", {})
    if "best_estimator_" in attributes:
        yield from _supervised_steps(model.best_estimator_)
    elif "steps" in attributes:
        for _, step in model.steps[:-1]:
            parts = step.get_params().values() if hasattr(step, "get_params") else ()
            yield from filter(_may_use_target, [step, *parts])
        yield from _supervised_steps(model[-1])


def _may_use_target(step: Any) -> bool:
    """Tell whether a pipeline's step may learn from y. One that cannot say is assumed to."""
    if not hasattr(step, "fit") or isinstance(step, type):
        return False
    if type(step).__module__.startswith(("sklearn.", "steadyforest.")):
        selects = hasattr(step, "get_support") and type(step).__name__ != "VarianceThreshold"
        return selects or bool(step.__sklearn_tags__().target_tags.required)
    return True


def _are_training_rows(model: Any, X: Any, y: Any) -> bool:
    """Tell whether X and y are the rows that the pipeline was fitted on."""
    last, X = last_step(model, X)
    if not isinstance(last, HoldsFit):
        return False
    fitted = fitted_forest(last)
    if (bags := fitted.model.bags) is None:
        return False
    evaluation = evaluation_of(fitted, X, y)
    return evaluation.out_of_bag or bags.fingerprint.same_target(evaluation.dataset.fingerprint())
