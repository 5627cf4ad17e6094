"""A model's outputs for some rows, beside what was true of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steadyforest.data.targets import Classes, Target
from steadyforest.kernels.arrays import Floats, Ints

_DOMINANT = 0.8
_OF_THE_ROWS = ("counts", "shares", "slots", "class_shares")  # whatever the outputs


@dataclass(frozen=True, eq=False)
class Predicted:
    """All that a score is made from."""

    target: Target  # the model's, with its decision
    truth: Any  # labels, values or outcomes, as the user gave them
    outputs: Floats  # rows by slots
    weights: Floats | None = None
    groups: Ints | None = None  # Rows of one group are not independent.

    @classmethod
    def perfectly(cls, target: Target, y: Floats, weights: Floats | None = None) -> Self:
        """Return rows, from their encoded targets, as a model without error predicts them."""
        return cls(target, target.restore(y), target.perfect_outputs(y), weights)

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: Any) -> Self:
        weights, groups = (None if a is None else a[rows] for a in (self.weights, self.groups))
        return type(self)(self.target, self.truth[rows], self.outputs[rows], weights, groups)

    def with_outputs(self, outputs: Floats) -> Self:
        """Return the same rows as another model predicts them."""
        other = replace(self, outputs=outputs)
        vars(other).update({k: v for k, v in vars(self).items() if k in _OF_THE_ROWS})
        return other

    @cached_property
    def counts(self) -> Floats:
        """How much each row counts, up to 1."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.max()

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the weight."""
        return self.counts / self.counts.sum()

    @cached_property
    def slots(self) -> Ints:
        """Of one output with classes: each row's true slot, or -1 if the model lacks its class."""
        codes, labels = pd.factorize(self.truth)
        slot = {label: place for place, label in enumerate(self.target.output_names())}
        return np.array([slot.get(label, -1) for label in labels.tolist()], np.int64)[codes]

    @cached_property
    def choices(self) -> Ints:
        """Likewise, each row's predicted slot."""
        assert isinstance(self.target, Classes)
        return self.target.choose(self.outputs)

    @cached_property
    def class_shares(self) -> Floats:
        """Likewise, each class's share of the weight."""
        return np.bincount(self.slots + 1, self.shares, self.target.n_slots + 1)[1:].astype(float)

    @property
    def is_lopsided(self) -> bool:
        """Whether one of several classes is so common that accuracy says little."""
        if not self.target.classes or self.target.n_outputs > 1 or not len(self):
            return False
        return bool(self.class_shares.max() > _DOMINANT and np.count_nonzero(self.class_shares) > 1)

    def by_unit(self, values: Floats) -> Floats:
        """Sum values over each independent unit: a group, or else a row."""
        if self.groups is None:
            return values
        return np.bincount(pd.factorize(self.groups)[0], values).astype(float)

    def count_units(self, among: Any = True) -> float:
        """Return how many units of equal weight these rows, or some of them, are worth (Kish)."""
        shares = self.by_unit(self.shares * among)
        return float(shares.sum() ** 2 / np.square(shares).sum()) if shares.any() else 0.0
