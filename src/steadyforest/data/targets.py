"""What a model predicts: classes or numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from steadyforest._checks import number
from steadyforest._limits import MAX_SLOTS
from steadyforest._words import figure, listed, shown
from steadyforest.data.target_input import encode_classes, encode_values, read_outputs
from steadyforest.kernels.arrays import Floats, power_of_two

_PLAINLY_POSITIVE = {"1", "true", "t", "yes", "y", "positive", "pos"}


@dataclass(frozen=True)
class Target(ABC):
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
    def encode(cls, given: Any, n_rows: int) -> tuple["Target", Floats]:
        """Check what was passed as `y`, and return its description and its encoding."""

    @abstractmethod
    def restore(self, y: Floats) -> NDArray[Any]:
        """Undo `encode`."""

    @abstractmethod
    def decide(self, outputs: Floats) -> NDArray[Any]:
        """Return each row's prediction."""

    def deciding(self, threshold: float | None, pos_label: Any) -> "Target":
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

    def yardstick(self, truth: Any, outputs: Floats) -> Floats:
        """Return the values, rows by slots, against whose SD a seed SE is measured."""
        return outputs

    def tamed(self, y: Floats) -> Floats:
        """Return `y` such that no few rows, and no one output, rule the splits."""
        return y

    @abstractmethod
    def output_names(self) -> list[Any]:
        """Name each slot."""

    @abstractmethod
    def summary(self, truth: Any) -> str:
        """Say in a few words what the rows hold."""

    def at(self, threshold: float | None) -> "Target":
        """Return the target with another threshold for its positive class, if one is given."""
        return self if threshold is None else self.deciding(threshold, self.named_label)

    def as_asked(self, threshold: float | None, pos_label: Any) -> "Target":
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


@dataclass(frozen=True)
class Classes(Target):
    """Labels. `y` holds each row's slot."""

    classes: tuple[NDArray[Any], ...] = ()

    task = "classification"
    criteria = ("gini", "entropy", "log_loss", "gain_ratio")
    score_name, error_name = "accuracy", "misclassification"
    baseline_name = "always the commonest class"

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Target, Floats]:
        outputs, name, said = read_outputs(given, n_rows)
        classes, codes = zip(*(encode_classes(output, said) for output in outputs), strict=True)
        target = _within_limit(cls(len(outputs), classes, name), said)
        return target, np.array(codes, np.float64) + np.array(target.slot_bounds[:-1])[:, None]

    def restore(self, y: Floats) -> NDArray[Any]:
        labels = np.concatenate(self.classes)[y.astype(np.intp)]
        return labels[0] if self.n_outputs == 1 else labels.T

    def decide(self, outputs: Floats) -> NDArray[Any]:
        if self.n_outputs == 1:
            return self.classes[0][self.choose(outputs)]
        pairs = zip(self.classes, self.by_output(outputs), strict=True)
        return np.column_stack([classes[shares.argmax(axis=1)] for classes, shares in pairs])

    def choose(self, outputs: Floats) -> NDArray[np.intp]:
        """Of one output: return the slot of each row's prediction."""
        if self.threshold is None:
            return outputs.argmax(axis=1)
        reached = outputs[:, self.positive] >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)

    def deciding(self, threshold: float | None, pos_label: Any) -> Target:
        threshold = None if threshold is None else number("threshold", threshold, 0, 1)
        if self.n_slots == 1:  # A fold may lack the rare class.
            return self
        if not self.is_binary:
            return super().deciding(threshold, pos_label)
        labels, chosen = self.output_names(), None
        if pos_label is not None:
            if np.ndim(pos_label) or pos_label not in labels:
                raise ValueError(
                    f"The positive class must be {shown(labels[0])} or {shown(labels[1])}, not "
                    f"{shown(pos_label)}."
                )
            chosen = labels.index(pos_label)
        same = (threshold, chosen) == (self.threshold, self.chosen)
        return self if same else replace(self, threshold=threshold, chosen=chosen)

    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        right = (truth == self.decide(outputs)).reshape(len(truth), -1).all(axis=1)
        return float(np.average(right, weights=weights))

    def perfect_outputs(self, y: Floats) -> Floats:
        outputs = np.zeros((y.shape[1], self.n_slots))
        outputs[np.arange(y.shape[1]), y.astype(np.intp)] = 1
        return outputs

    def mean_output(self, y: Floats, weights: Floats | None = None) -> Floats:
        totals = np.sum([np.bincount(row, weights, self.n_slots) for row in y.astype(np.intp)], 0)
        return totals / totals.sum() * self.n_outputs

    def output_names(self) -> list[Any]:
        if self.n_outputs == 1:
            return self.classes[0].tolist()
        return [f"y{k} = {label}" for k, labels in enumerate(self.classes) for label in labels]

    def summary(self, truth: Any) -> str:
        return f"{self.n_slots:,} classes, {listed(self.classes[0].tolist(), 4)}"


@dataclass(frozen=True)
class Values(Target):
    """Numbers."""

    task = "regression"
    criteria = ("squared_error", "friedman_mse", "absolute_error", "poisson")
    score_name, error_name = "r2", "root mean square error"
    baseline_name = "always the mean"

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Target, Floats]:
        outputs, name, said = read_outputs(given, n_rows)
        return _within_limit(cls(len(outputs), name=name), said), encode_values(outputs, said)

    def restore(self, y: Floats) -> NDArray[Any]:
        return self.decide(y.T)

    def decide(self, outputs: Floats) -> NDArray[Any]:
        return outputs[:, 0] if self.n_outputs == 1 else outputs

    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        unit = power_of_two(np.abs(truth).max())
        errors = np.average(np.square((truth - self.decide(outputs)) / unit), 0, weights)
        values = (truth - truth[0]) / unit
        spread = np.average(np.square(values - np.average(values, 0, weights)), 0, weights)
        return float(
            np.where(spread > 0, 1 - errors / np.where(spread > 0, spread, 1), errors == 0).mean()
        )

    def error(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        errors = truth - self.decide(outputs)
        unit = power_of_two(np.abs(errors).max())
        return float(np.sqrt(np.average(np.square(errors / unit), 0, weights).mean()) * unit)

    def perfect_outputs(self, y: Floats) -> Floats:
        return y.T

    def yardstick(self, truth: Any, outputs: Floats) -> Floats:
        return outputs if truth is None else truth.reshape(-1, outputs.shape[1])

    def tamed(self, y: Floats) -> Floats:
        low, high = np.quantile(y, [0.25, 0.75], axis=1, keepdims=True)
        reach = np.where(high > low, 3 * (high - low), np.inf)  # Tukey's outer fences
        y = np.clip(y, low - reach, high + reach)
        return y if len(y) == 1 else y / np.where(y.T.std(axis=0) > 0, y.T.std(axis=0), 1)[:, None]

    def output_names(self) -> list[Any]:
        if self.n_outputs == 1:
            return [self.name or "y"]
        return [f"y{output}" for output in range(self.n_outputs)]

    def summary(self, truth: Any) -> str:
        return f"from {figure(truth.min())} to {figure(truth.max())}"


def _within_limit(target: Target, said: str) -> Target:
    if target.n_slots > MAX_SLOTS:
        raise ValueError(
            f"{said} has {target.n_slots:,} classes or outputs, and the limit is {MAX_SLOTS:,}. "
            "Merge rare classes or, if these are amounts, use a regressor."
        )
    return target
