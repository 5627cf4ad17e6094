"""Classes as a target, and how a model decides between two of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import number
from steadyforest._utils.text import listed, shown
from steadyforest.data.task import Task, within_limit
from steadyforest.kernels.arrays import Floats
from steadyforest.tasks.targets import encode_classes, read_outputs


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
    score_name, error_name = "accuracy", "misclassification"
    baseline_name = "always the commonest class"

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Task, Floats]:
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

    def choose(self, outputs: Floats) -> NDArray[np.intp]:
        """Of one output: return the slot of each row's prediction."""
        if self.threshold is None:
            return outputs.argmax(axis=1)
        reached = outputs[:, self.positive] >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)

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
