"""A fitted forest and the rows that it is to be judged on."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest.data.examples import Examples, read_examples, row_checksums
from steadyforest.data.matrix import Matrix
from steadyforest.data.schema import Schema
from steadyforest.data.survival import SurvivalTarget, read_survival_examples
from steadyforest.forest.bags import Bags
from steadyforest.forest.model import Model
from steadyforest.forest.votes import out_of_bag_votes, votes_on
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.voting import Votes

_CLOSE_NAMES = 3


@dataclass(frozen=True)
class Trial:
    """`examples` follow the model's schema, but their classes are their own."""

    model: Model
    examples: Examples
    out_of_bag: bool  # They are the training rows, so only trees that left a row out may judge it.
    n_threads: int = 1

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
            return out_of_bag_votes(self.model, self.examples, self.n_threads)
        return votes_on(self.model, self.examples.matrix, self.n_threads)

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


def fitted_model(estimator: Any) -> Model:
    if not hasattr(type(estimator), "_fitted") or hasattr(estimator, "transform"):
        raise ValueError(
            f"This takes a fitted steadyforest tree or forest, not a {type(estimator).__name__}. "
            "For a pipeline, give its last step, and the rows as that step gets them."
        )
    model: Model = estimator._fitted
    return model


def training_examples(estimator: Any, remedy: str = "Give the rows.") -> Examples:
    bags = fitted_model(estimator).bags
    examples: Examples | None = vars(estimator).get("_examples")
    if examples is None:
        raise ValueError(
            f"This model does not hold its training rows (a saved one never does). {remedy}"
        )
    if bags is not None and bags.fingerprint != examples.fingerprint():
        raise ValueError(f"The training rows were changed in place after fitting. {remedy}")
    return examples


def training_matrix(estimator: Any) -> Matrix:
    matrix = vars(estimator).get("_matrix")  # An unsupervised forest has no examples.
    return training_examples(estimator).matrix if matrix is None else matrix


def trial_of(estimator: Any, X: Any = None, y: Any = None) -> Trial:
    """Judge on the given rows, or else on the training rows."""
    model = fitted_model(estimator)
    if X is None and y is None:
        return Trial(model, training_examples(estimator), True, estimator._n_threads)
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither to use the training rows out of bag.")
    examples = examples_for(model, X, y)
    return trial_on(model, examples, estimator._n_threads)


def examples_for(model: Model, X: Any, y: Any) -> Examples:
    if isinstance(model.target, SurvivalTarget):
        return read_survival_examples(X, y, schema=model.schema)
    return read_examples(X, y, classifying=model.target.classes is not None, schema=model.schema)


def trial_on(model: Model, examples: Examples, n_threads: int = 1) -> Trial:
    """Judge out of bag if these are the training rows in their order, and else as new rows."""
    if examples.target.n_outputs != model.target.n_outputs:
        raise ValueError(
            f"y has {examples.target.n_outputs} output(s), but the model has "
            f"{model.target.n_outputs}."
        )
    bags = model.bags
    same_size = bags is not None and bags.n_rows == examples.n_rows
    if bags is not None and same_size and bags.fingerprint == examples.fingerprint():
        return Trial(model, examples, True, n_threads)
    trial = Trial(model, examples, False, n_threads)
    if model.target.classes and examples.target.classes and (trial.y < 0).all(axis=1).any():
        raise ValueError(
            f"y holds labels such as {examples.target.classes[0].tolist()[0]!r}, but the model's "
            f"classes are such as {model.target.classes[0].tolist()[0]!r}. Give y as in training."
        )
    if bags is not None and _hold_training_rows(examples.matrix, bags):
        warnings.warn(
            "These rows are judged as new ones, but they may be training rows that were "
            "reordered, picked or edited, which would flatter the model. For out-of-bag results, "
            "give the training rows exactly as they were fitted.",
            stacklevel=4,
        )
    return trial


def _hold_training_rows(matrix: Matrix, bags: Bags) -> bool:
    """Tell whether many of the sampled training rows are here, unless rows recur anyway."""
    sampled = set(bags.fingerprint[1:])
    if len(sampled) < 0.95 * (len(bags.fingerprint) - 1):
        return False
    if_all_were = len(sampled) * min(1, matrix.shape[0] / bags.n_rows)
    return len(sampled.intersection(row_checksums(matrix))) >= max(2, if_all_were / 2)


def column_names(schema: Schema) -> list[str]:
    return [schema.name(column) for column in range(schema.n_columns)]


def find_columns(schema: Schema, wanted: list[Any]) -> list[int]:
    """Return the positions of columns that are given by name or by position."""
    names = column_names(schema)
    position = {name: place for place, name in enumerate(names)}
    found = []
    for column in wanted:
        if str(column) in position:
            found.append(position[str(column)])
        elif isinstance(column, int | np.integer) and 0 <= column < len(names):
            found.append(int(column))
        else:
            from difflib import get_close_matches

            close = get_close_matches(str(column), names, _CLOSE_NAMES, cutoff=0)
            raise ValueError(
                f"The model has no column {column!r}. The nearest names are "
                f"{', '.join(map(repr, close))}."
            )
    return found
