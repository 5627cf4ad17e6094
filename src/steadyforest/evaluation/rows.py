"""A fitted forest and the rows that it is to be judged on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest.data.examples import Examples
from steadyforest.evaluation.predicted import Predicted
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.tally import MOST_GROUPS, Tally
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.voting import Votes


@dataclass(frozen=True)
class Evaluation:
    """`examples` follow the model's schema, but their classes are their own."""

    fitted: FittedForest
    examples: Examples
    out_of_bag: bool  # They are the training rows, so only trees that left a row out may judge it.
    skipped: NDArray[np.bool_] | None = None  # rows that do not count, such as training rows
    places: Ints | None = None  # of the user's rows among `examples`, if those are other rows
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
        counted = np.ones(self.examples.n_rows, bool) if self.weights is None else self.weights > 0
        if self.skipped is not None:
            counted &= ~self.skipped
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
            groups = self.model.usable_bags().units
            return None if groups is None else groups.astype(np.int64)
        return self.examples.groups

    def aligned(self, labels: pd.Series) -> pd.Series:
        """Return a label for each of the user's rows as one for each of `examples`."""
        if self.places is None:
            return labels
        return labels.set_axis(self.places).reindex(range(self.examples.n_rows))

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
