"""What a model predicts, as every other part of the library may ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import MAX_SLOTS
from steadyforest._utils.text import listed
from steadyforest.kernels.arrays import Floats, Ints

_PLAINLY_POSITIVE = {"1", "true", "t", "yes", "y", "positive", "pos"}


@dataclass(frozen=True)
class Task(ABC):
    """What a model predicts, and how its predictions are decided and scored.

    A *slot* is one number that a model gives for a row: a class's probability, or a regression
    output. Three arrays are passed around:

    - `y`, (n_outputs, n_rows): the target as `encode` gives it;
    - `truth`: the target as the user gave it;
    - `outputs`, (n_rows, n_slots): a model's answer.

    The methods that are not abstract suit a task whose outputs are numbers.
    """

    n_outputs: int
    classes: tuple[NDArray[Any], ...] | None = None  # of each output, sorted; only for classes
    name: str | None = None
    # The decision between two classes. It follows the estimator's parameters, and is saved as them.
    threshold: float | None = field(default=None, kw_only=True)
    chosen: int | None = field(default=None, kw_only=True)  # the slot that was named as positive

    # What `y` was divided by, if the model predicts for one unit of exposure: its column's name.
    exposure: str | None = field(default=None, kw_only=True)
    # Of the Tweedie deviance that is the loss. It is 0 where the loss is the squared error.
    power: float = field(default=0.0, kw_only=True)

    task: ClassVar[str]  # its name for users
    criteria: ClassVar[Sequence[str]]  # for splits; the first is the default
    score_name: ClassVar[str]  # the metric that `score` computes
    loss_name: ClassVar[str]  # the metric that measures the mean of `losses`
    link: ClassVar[str] = "identity"  # how the mean vote is calibrated; see `tasks/calibration.py`
    output_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    has_classes: ClassVar[bool] = False  # If so, `y` holds slots and the outputs are probabilities.
    scored_in_pairs: ClassVar[bool] = False  # If so, the loss is no sum over rows.

    @classmethod
    @abstractmethod
    def encode(cls, given: Any, n_rows: int) -> tuple["Task", Floats]:
        """Check what was passed as `y`, and return its description and its encoding."""

    @abstractmethod
    def restore(self, y: Floats) -> NDArray[Any]:
        """Undo `encode`."""

    @abstractmethod
    def decide(self, outputs: Floats) -> NDArray[Any]:
        """Return each row's prediction."""

    def choose(self, outputs: Floats) -> Ints:
        """Return the slot of each row's prediction, for a task of one output."""
        return np.zeros(len(outputs), np.int64)

    def predictions_at(self, outputs: Floats, choices: Ints) -> NDArray[Any]:
        """Return, flat, the predictions for the (n_rows, n_outputs) slots in `choices`."""
        return outputs.ravel()

    def flip_probabilities(self, votes: Any) -> tuple[Ints, Floats]:
        """Return each row's predicted slot, and the chance that another seed decides otherwise.

        `votes` is a `VoteAccumulator`. Both results are (n_rows, n_outputs). Numbers are no
        decisions, so their chance is NaN.
        """
        shape = len(votes.counts), self.n_outputs
        return np.broadcast_to(np.arange(self.n_outputs), shape), np.full(shape, np.nan)

    def strata(self, y: Floats) -> Ints:
        """Return each row's class in the first output, or 0 where there are no classes."""
        return np.zeros(y.shape[1], np.int64)

    def information(self, y: Floats) -> float:
        """Return how much one row tells: 1 for numbers or even classes, near 0 for a rare class."""
        return 1.0

    @classmethod
    def check_for_training(cls, y: Floats, given: Any) -> None:
        """Refuse values that can be encoded but should not be learned. `given` is the user's y."""

    def check_values(self, y: Floats, given: Any) -> None:
        """Refuse values for which the loss is not defined. `y` is NaN in rows that do not count."""

    def recode(self, y: Floats, source: "Task") -> Floats:
        """Return `y`, which `source` encoded, in this task's encoding. An unknown class is -1."""
        return y

    def slots_of(self, other: "Task") -> Ints:
        """Return the place of each of the other task's slots among this one's."""
        return np.arange(other.n_slots)

    def including(self, earlier: "Task") -> "Task":
        """Return this task with the classes of an earlier model's added."""
        return self

    def check_labels_of(self, given: "Task") -> None:
        """Refuse a target that is to be scored, if it shares no class with this one."""

    def leaf_in_words(self, values: Floats) -> str:
        """Describe what a node of a tree predicts, from its (n_slots,) values."""
        return ", ".join(f"{v:,.0f}" if 1e4 <= abs(v) < 1e15 else f"{v:.4g}" for v in values)

    def deciding(self, threshold: float | None, pos_label: Any) -> "Task":
        """Return the target that predicts `pos_label` from the probability `threshold` on."""
        if threshold is not None or pos_label is not None:
            raise ValueError(
                "A threshold or a positive class is for a model of one output with two classes."
            )
        return self

    @abstractmethod
    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        """Return the usual score, for which greater is better."""

    def error(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        """Return the plainest measure of error, such as the share of wrong labels."""
        return 1 - self.score(truth, outputs, weights)

    @abstractmethod
    def perfect_outputs(self, y: Floats) -> Floats:
        """Return the outputs of a model that is never wrong."""

    def mean_output(self, y: Floats, weights: Floats | None = None) -> Floats:
        """Return what a model without skill says of every row."""
        perfect = self.perfect_outputs(y)
        return perfect[0] + np.average(perfect - perfect[0], 0, weights)

    def losses(self, y: Floats, outputs: Floats) -> Floats:
        """Return each row's loss: the squared error of its outputs, unless there is a `power`."""
        return np.square(outputs - self.perfect_outputs(y)).sum(axis=1)

    def noise_reference(self, truth: Any, outputs: Floats, weights: Floats | None) -> Floats:
        """Return (n_rows, n_slots) values against whose root mean square a seed SE is measured."""
        return deviations_of(outputs, weights)

    @property
    def plain_score_name(self) -> str:
        """The metric of the estimator's own `score`, which follows scikit-learn."""
        return self.score_name

    def winsorized(self, y: Floats) -> Floats:
        """Return `y` with extreme values clipped, so that a few rows cannot rule the splits."""
        return y

    def for_splits(self, y: Floats, weights: Floats | None) -> Floats:
        """Return the (n, n_rows) values that the splits are to separate."""
        return y

    @abstractmethod
    def output_names(self) -> list[Any]:
        """Name each slot."""

    @abstractmethod
    def summary(self, truth: Any) -> str:
        """Say in a few words what the rows hold."""

    def at(self, threshold: float | None) -> "Task":
        """Return the target with another threshold for its positive class, if one is given."""
        return self if threshold is None else self.deciding(threshold, self.named_label)

    def as_asked(self, threshold: float | None, pos_label: Any) -> "Task":
        """Apply a user's threshold and positive class. Refuse a threshold of no clear class."""
        target = self.deciding(threshold, pos_label)
        if target.threshold is not None:
            target.require_positive("A threshold")
        return target

    @property
    def named_label(self) -> Any:
        """The positive class if the user named it, and else None."""
        return None if self.chosen is None else self.pos_label

    @property
    def lacks_positive(self) -> bool:
        """Whether only the order of the alphabet says which of two classes is the positive one."""
        label = self.pos_label if self.chosen is None else None
        return isinstance(label, str) and label.strip().lower() not in _PLAINLY_POSITIVE

    def require_positive(self, use: str) -> None:
        if self.lacks_positive:
            raise ValueError(
                f"{use} is for the probability of one class. Say which of "
                f"{listed(self.output_names())} that is, with pos_label (--positive)."
            )

    @property
    def is_binary(self) -> bool:
        """Whether there is one yes-or-no decision, to which a threshold can apply."""
        return False

    @property
    def positive(self) -> int:
        """Of two classes, the slot that thresholds, constraints and scores are about."""
        return 1 if self.chosen is None else self.chosen

    @property
    def pos_label(self) -> Any:
        """The label of the positive class, or None unless there are two classes."""
        return self.output_names()[self.positive] if self.is_binary else None

    @property
    def subject(self) -> str:
        """What a title says is predicted."""
        return self.name or "the target"

    @property
    def slot_bounds(self) -> list[int]:
        """Each output's first slot, then the number of slots."""
        return list(range(self.n_outputs + 1))

    @property
    def n_slots(self) -> int:
        return self.n_outputs

    @property
    def reported_slots(self) -> slice:
        """The slots that results list: of two classes only the positive one, and otherwise all."""
        return slice(self.positive, self.positive + 1) if self.is_binary else slice(None)

    def by_output(self, outputs: Floats) -> Any:
        """Split (n_rows, n_slots) into one array for each output, or return it if there is one."""
        return outputs if self.n_outputs == 1 else np.split(outputs, self.slot_bounds[1:-1], axis=1)

    def has_slots_of(self, other: "Task") -> bool:
        """Tell whether both have the same outputs and classes, whatever the target is called."""
        return replace(self, name=None).output_names() == replace(other, name=None).output_names()


def within_limit(target: Task, said: str) -> Task:
    if target.n_slots > MAX_SLOTS:
        raise ValueError(
            f"{said} has {target.n_slots:,} classes or outputs, and the limit is {MAX_SLOTS:,}. "
            "Merge rare classes or, if these are amounts, use a regressor."
        )
    return target


def deviations_of(values: Floats, weights: Floats | None) -> Floats:
    """Return (n_rows, n_slots) values less their means. A constant column gives exactly 0."""
    gaps = values - values[0]
    unit = np.abs(gaps).max() or 1.0
    return (gaps / unit - np.average(gaps / unit, 0, weights)) * unit
