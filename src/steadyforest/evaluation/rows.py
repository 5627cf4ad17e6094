"""A fitted forest and the rows that it is to be judged on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest.data.examples import Examples, read_examples, row_checksums
from steadyforest.data.matrix import Matrix
from steadyforest.evaluation.access import fitted_forest
from steadyforest.forest.bags import Bags
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.voting import Votes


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
        """The rows that count: as in `oob_score_`, all but training rows of weight 0."""
        if self.out_of_bag:
            return np.flatnonzero(self.model.usable_bags().row_weights > 0)
        return np.arange(self.examples.n_rows)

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


def evaluation_of(estimator: Any, X: Any = None, y: Any = None) -> Evaluation:
    """Judge on the given rows, or else on the training rows."""
    fitted = fitted_forest(estimator)
    if X is None and y is None:
        return Evaluation(fitted, fitted.training_examples(), True)
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither to use the training rows out of bag.")
    examples = read_examples(X, y, kind=type(fitted.target), schema=fitted.schema)
    return evaluation_on(fitted, examples)


def evaluation_on(fitted: FittedForest, examples: Examples) -> Evaluation:
    """Judge out of bag if these are the training rows in their order, and else as new rows."""
    model = fitted.model
    if examples.target.n_outputs != model.target.n_outputs:
        raise ValueError(
            f"y has {examples.target.n_outputs} output(s), but the model has "
            f"{model.target.n_outputs}."
        )
    bags = model.bags
    same_size = bags is not None and bags.n_rows == examples.n_rows
    if bags is not None and same_size and bags.fingerprint == examples.fingerprint():
        return Evaluation(fitted, examples, True)
    evaluation = Evaluation(fitted, examples, False)
    if model.target.classes and examples.target.classes and (evaluation.y < 0).all(axis=1).any():
        raise ValueError(
            f"y holds labels such as {examples.target.classes[0].tolist()[0]!r}, but the model's "
            f"classes are such as {model.target.classes[0].tolist()[0]!r}. Give y as in training."
        )
    if bags is not None and _hold_training_rows(examples.matrix, bags):
        notify(
            "These rows are judged as new ones, but they may be training rows that were "
            "reordered, picked or edited, which would flatter the model. For out-of-bag results, "
            "give the training rows exactly as they were fitted."
        )
    return evaluation


def _hold_training_rows(matrix: Matrix, bags: Bags) -> bool:
    """Tell whether many of the sampled training rows are here, unless rows recur anyway."""
    sampled = set(bags.fingerprint[1:])
    if len(sampled) < 0.95 * (len(bags.fingerprint) - 1):
        return False
    if_all_were = len(sampled) * min(1, matrix.shape[0] / bags.n_rows)
    return len(sampled.intersection(row_checksums(matrix))) >= max(2, if_all_were / 2)
