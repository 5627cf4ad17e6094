"""A fitted forest and the rows that it is to be judged on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.groups import encode_groups
from steadyforest.data.weights import encode_weights
from steadyforest.evaluation.access import fitted_forest
from steadyforest.evaluation.predicted import Predicted
from steadyforest.evaluation.repeats import warn_of_repeats
from steadyforest.forest.bags import Bags
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.tally import MOST_GROUPS, Tally
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.voting import Votes

_FEWEST_TO_RECOGNISE = 20


@dataclass(frozen=True)
class Evaluation:
    """`examples` follow the model's schema, but their classes are their own."""

    fitted: FittedForest
    examples: Examples
    out_of_bag: bool  # They are the training rows, so only trees that left a row out may judge it.

    @property
    def model(self) -> Model:
        return self.fitted.model

    @property
    def n_threads(self) -> int:
        return self.fitted.n_threads

    @property
    def rows(self) -> Ints:
        """The rows that count: all but those of weight 0."""
        counted = np.ones(self.examples.n_rows, bool) if self.weights is None else self.weights > 0
        if self.out_of_bag:
            counted &= self.model.usable_bags().row_weights > 0
        return np.flatnonzero(counted)

    @property
    def weights(self) -> Floats | None:
        """Those that were given, or else those that the training rows were fitted with."""
        if self.examples.weights is None and self.out_of_bag:
            return self.model.usable_bags().sample_weight
        return self.examples.weights

    @property
    def groups(self) -> Ints | None:
        """Likewise."""
        if self.examples.groups is None and self.out_of_bag:
            groups = self.model.usable_bags().groups
            return None if groups is None else groups.astype(np.int64)
        return self.examples.groups

    def warn_of_repeats(self) -> None:
        """Say if rows that belong together were not kept together in the bags."""
        if not self.out_of_bag or self.model.usable_bags().groups is not None:
            return
        if self.examples.groups is None:
            warn_of_repeats(self.examples)
        else:
            notify(
                "The model was fitted without these groups, so out of bag a row is judged by trees "
                "that saw others of its group. Fit it with groups (--groups)."
            )

    def tally(self, most_groups: int = MOST_GROUPS) -> Tally:
        return self.model.tally(self.examples.n_rows, most_groups).add(self.votes())

    def judged(self, tally: Tally) -> tuple[Ints, Predicted]:
        """Return the rows that count and that some tree has judged, and how they were."""
        rows = self.rows[tally.counts[self.rows] > 0]
        return rows, self.beside(tally).take(rows)

    def beside(self, tally: Tally) -> Predicted:
        """Return the tally's outputs for all rows, with what was true of them."""
        return Predicted(tally.target, self.truth, tally.means, self.weights, self.groups)

    @property
    def truth(self) -> Any:
        """The labels, values or outcomes, as a metric takes them."""
        return self.examples.target.restore(self.examples.y)

    def votes(self) -> Iterator[Votes]:
        if self.out_of_bag:
            return self.fitted.out_of_bag_votes(self.examples)
        return self.fitted.votes(self.examples.matrix)

    @property
    def y(self) -> Floats:
        """Outputs by rows, of values or of the model's slots. A class new to the model is -1."""
        known, given = self.model.target, self.examples.target
        if known.classes is None or given.classes is None:
            return self.examples.y
        slots = []
        for first, old, new in zip(known.slot_bounds, known.classes, given.classes, strict=False):
            slot = {label: first + place for place, label in enumerate(old.tolist())}
            slots += [slot.get(label, -1) for label in new.tolist()]
        return np.array(slots, np.float64)[self.examples.y.astype(np.intp)]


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
        if groups is not None:
            examples = replace(examples, groups=encode_groups(groups, examples.n_rows))
        return Evaluation(fitted, examples, True)
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither to use the training rows out of bag.")
    examples = read_examples(
        X, y, sample_weight, groups, kind=type(fitted.target), schema=fitted.schema
    )
    return _evaluation_on(fitted, examples)


def _evaluation_on(fitted: FittedForest, examples: Examples) -> Evaluation:
    """Judge out of bag if these are the training rows in their order, and else as new rows."""
    model = fitted.model
    if examples.target.n_outputs != model.target.n_outputs:
        raise ValueError(
            f"y has {examples.target.n_outputs} output(s), but the model has "
            f"{model.target.n_outputs}."
        )
    bags = model.bags
    same_size = bags is not None and bags.n_rows == examples.n_rows
    if bags is not None and same_size and bags.fingerprint.matches(examples.fingerprint()):
        return Evaluation(fitted, examples, True)
    evaluation = Evaluation(fitted, examples, False)
    if model.target.classes and examples.target.classes and (evaluation.y < 0).all(axis=1).any():
        raise ValueError(
            f"y holds labels such as {examples.target.classes[0].tolist()[0]!r}, but the model's "
            f"classes are such as {model.target.classes[0].tolist()[0]!r}. Give y as in training."
        )
    if bags is not None and (said := _likeness_to_training(examples, bags)):
        notify(
            f"{said} They are judged as new ones, which flatters the model. Leave training rows "
            "out or, for out-of-bag results, give them exactly as they were fitted."
        )
    return evaluation


def _likeness_to_training(examples: Examples, bags: Bags) -> str:
    """Say how these rows, which are not quite the training rows, show that they hold some."""
    known, n_rows = bags.fingerprint, examples.n_rows
    if share := known.share_in(examples.matrix, bags.n_rows):
        if share < 0.995:
            return f"About {share:.0%} of these rows are training rows."
        return "These are training rows that were reordered, picked or edited."
    if n_rows == bags.n_rows >= _FEWEST_TO_RECOGNISE and known.same_target(examples.fingerprint()):
        return (
            "These rows have the very targets of the training rows, so they may be those, edited."
        )
    return ""
