"""Classes as a target, and how a model decides between two of them."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import number
from steadyforest._utils.text import listed, shown
from steadyforest.data.task import Task, within_limit
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.tasks.flips import forecast_flips


def decision_in_words(target: Task) -> str:
    label = shown(target.pos_label)
    if target.threshold is None:
        return f"{label} when it is the likelier class"
    return f"{label} when its probability is at least {target.threshold:g}"


@dataclass(frozen=True)
class Classification(Task):
    """Labels. `y` holds each row's slot."""

    classes: tuple[NDArray[Any], ...] = ()

    task = "classification"
    criteria = ("gini", "entropy", "log_loss", "gain_ratio")
    score_name, loss_name = "accuracy", "brier_score"
    link, output_range, has_classes = "softmax", (0, 1), True

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Task, Floats]:
        from steadyforest.tasks.targets import encode_classes, read_outputs

        outputs, name, said = read_outputs(given, n_rows)
        classes, codes = zip(*(encode_classes(output, said) for output in outputs), strict=True)
        target = within_limit(cls(len(outputs), classes, name), said)
        return target, np.array(codes, np.float64) + np.array(target.slot_bounds[:-1])[:, None]

    def restore(self, y: Floats) -> NDArray[Any]:
        labels = np.concatenate(self.classes)[y.astype(np.intp)]
        return labels[0] if self.n_outputs == 1 else labels.T

    def decide(self, outputs: Floats) -> NDArray[Any]:
        if self.n_outputs == 1:
            return self.classes[0][self.choose(outputs)]
        pairs = zip(self.classes, self.by_output(outputs), strict=True)
        return np.column_stack([classes[shares.argmax(axis=1)] for classes, shares in pairs])

    def choose(self, outputs: Floats) -> Ints:
        if self.threshold is None:
            return outputs.argmax(axis=1)
        reached = outputs[:, self.positive] >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)

    def predictions_at(self, outputs: Floats, choices: Ints) -> NDArray[Any]:
        return np.concatenate(self.classes)[choices.ravel()]

    def flip_probabilities(self, votes: Any) -> tuple[Ints, Floats]:
        return forecast_flips(votes)

    def strata(self, y: Floats) -> Ints:
        return y[0].astype(np.int64)

    def information(self, y: Floats) -> float:
        shares = np.bincount(self.strata(y)) / y.shape[1]
        return float(2 * (1 - np.square(shares).sum()))

    def recode(self, y: Floats, source: Task) -> Floats:
        return self.slots_of(source).astype(np.float64)[y.astype(np.intp)]

    def slots_of(self, other: Task) -> Ints:
        slots = []
        for first, own, theirs in zip(
            self.slot_bounds, self.classes, other.classes or (), strict=False
        ):
            slot = {label: first + place for place, label in enumerate(own.tolist())}
            slots += [slot.get(label, -1) for label in theirs.tolist()]
        return np.array(slots, np.int64)

    def including(self, earlier: Task) -> Task:
        """A new class ends any decision between two."""
        assert isinstance(earlier, Classification)
        old, new = earlier.output_names(), self.output_names()
        if not set(old) & set(new):
            raise ValueError(
                f"The old classes are such as {old[0]!r}, and the new ones such as {new[0]!r}. "
                "Both must be of one target, with the same labels."
            )
        if set(old) <= set(new):
            return self
        classes = np.union1d(earlier.classes[0], self.classes[0])
        return replace(self, classes=(classes,), threshold=None, chosen=None)

    def check_labels_of(self, given: Task) -> None:
        assert isinstance(given, Classification)
        is_known = np.split(self.slots_of(given) >= 0, given.slot_bounds[1:-1])
        if not all(part.any() for part in is_known):
            raise ValueError(
                f"y holds labels such as {given.classes[0].tolist()[0]!r}, but the model's classes "
                f"are such as {self.classes[0].tolist()[0]!r}. Give y as in training."
            )

    def leaf_in_words(self, values: Floats) -> str:
        best = [low + values[low:high].argmax() for low, high in pairwise(self.slot_bounds)]
        return ", ".join(f"{self.output_names()[slot]} ({values[slot]:.0%})" for slot in best)

    @property
    def is_binary(self) -> bool:
        return (self.n_outputs, self.n_slots) == (1, 2)

    @property
    def slot_bounds(self) -> list[int]:
        return [*accumulate(map(len, self.classes), initial=0)]

    @property
    def n_slots(self) -> int:
        return sum(map(len, self.classes))

    def deciding(self, threshold: float | None, pos_label: Any) -> Task:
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
