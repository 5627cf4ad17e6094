"""What a model predicts, as every other part of the library may ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import MAX_SLOTS
from steadyforest._utils.text import listed
from steadyforest.kernels.arrays import Floats

_PLAINLY_POSITIVE = {"1", "true", "t", "yes", "y", "positive", "pos"}


@dataclass(frozen=True)
class Task(ABC):
    """What a model predicts. Its *slots* are the classes of all outputs, or the outputs.

    `y` is always the encoded target, outputs by rows. `truth` is what the user gave, and `outputs`
    is a forest's answer, rows by slots.
    """

    n_outputs: int
    classes: tuple[NDArray[Any], ...] | None = None  # of each output, sorted; only for Classes
    name: str | None = None
    # The decision between two classes. It follows the estimator's parameters, and is saved as them.
    threshold: float | None = field(default=None, kw_only=True)
    chosen: int | None = field(default=None, kw_only=True)  # the slot that was named as positive

    task: ClassVar[str]
    criteria: ClassVar[Sequence[str]]
    score_name: ClassVar[str]
    error_name: ClassVar[str]
    baseline_name: ClassVar[str]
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
        """Return the plainest measure of how wrong the outputs are."""
        return 1 - self.score(truth, outputs, weights)

    @abstractmethod
    def perfect_outputs(self, y: Floats) -> Floats:
        """Return the outputs of a model that is never wrong."""

    def mean_output(self, y: Floats, weights: Floats | None = None) -> Floats:
        """Return what a model without skill says of every row."""
        perfect = self.perfect_outputs(y)
        return perfect[0] + np.average(perfect - perfect[0], 0, weights)

    def noise_reference(self, truth: Any, outputs: Floats) -> Floats:
        """Return the values, rows by slots, against whose SD a seed SE is measured."""
        return outputs

    def winsorized(self, y: Floats) -> Floats:
        """Return `y` such that no few rows, and no one output, rule the splits."""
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
        """Do as `deciding` does, for a threshold of the user's, whose class must be plain."""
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
        return self.classes is not None and (self.n_outputs, self.n_slots) == (1, 2)

    @property
    def positive(self) -> int:
        """Of two classes, the slot that thresholds, constraints and scores are about."""
        return 1 if self.chosen is None else self.chosen

    @property
    def pos_label(self) -> Any:
        """Its label, or None unless there are two classes."""
        return self.output_names()[self.positive] if self.is_binary else None

    @property
    def subject(self) -> str:
        """What a title says is predicted."""
        return self.name or "the target"

    @property
    def slot_bounds(self) -> list[int]:
        """Each output's first slot, then the number of slots."""
        sizes = [len(c) for c in self.classes] if self.classes else [1] * self.n_outputs
        return [0, *np.cumsum(sizes).tolist()]

    @property
    def n_slots(self) -> int:
        return sum(map(len, self.classes)) if self.classes else self.n_outputs

    def by_output(self, outputs: Floats) -> Any:
        """Split rows by slots into one array for each output, or return it if there is one."""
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
