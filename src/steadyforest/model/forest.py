"""A fitted forest together with its bags. It needs no scikit-learn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadyforest.model.accumulator import MOST_GROUPS, VoteAccumulator
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.leaf_refit import Smoothing
from steadyforest.model.predictor import Predictor
from steadyforest.model.projections import refuse_oblique
from steadyforest.model.storage import join_forests


@dataclass(frozen=True)
class Model(Predictor):
    """A predictor with the record of how it was grown, which out-of-bag results need."""

    bags: Bags | None  # None if the trees were not all drawn from the same rows in the same way
    seed: int
    smoothing: Smoothing | None = None  # of the leaves, if they were refitted on all rows
    mixture: dict[str, float] | None = None  # the chance of each type of tree
    n_tops: int = 0  # On a cluster, tree t shares a top tree with others of the same t % n_tops.

    @property
    def cohorts(self) -> tuple[RetainedTrees, ...]:
        """The members that updates have kept from earlier fits."""
        return self.bags.cohorts if self.bags else ()

    def as_mean_of_leaves(self, what: str) -> "Model":
        """Return the trees without their calibration, for a caller that applies it itself."""
        refuse_oblique(self.forest, what)
        return replace(self, calibration=None)

    def accumulator(self, n_rows: int, most_groups: int = MOST_GROUPS) -> VoteAccumulator:
        """Return an empty accumulator for this model's votes on so many rows."""
        breaks = (
            [trees.start for trees in self.bags.strata[1:]] if self.cohorts and self.bags else []
        )
        return VoteAccumulator(
            self.target,
            n_rows,
            most_groups,
            self.calibration,
            breaks,
            self.n_tops,
            bool(self.boosting),
        )

    def usable_bags(self) -> Bags:
        """Return the bags, or refuse with the reason why there are no out-of-bag results."""
        if self.bags is None:
            raise ValueError(
                "There are no out-of-bag results, since the trees were not all drawn from the same "
                "rows in the same way. Score the model on rows that it has not seen."
            )
        if self.bags.obstacle:
            raise ValueError(self.bags.obstacle)
        return self.bags

    def extended(self, more: "Model") -> "Model":
        """Return this model with the trees of another, which has the same schema and target."""
        forest = join_forests([self.forest, more.forest])
        return replace(self, forest=forest, bags=self.bags_with(more))

    def bags_with(self, more: "Model") -> Bags | None:
        """Return the bags of both models, if they were drawn from the same rows in the same way."""
        bags, new = self.bags, more.bags
        if (
            bags is not None
            and new is not None
            and self.smoothing == more.smoothing
            and bags.fingerprint.matches(new.fingerprint)
            and all(map(np.array_equal, list[Any](bags.sampling), list[Any](new.sampling)))
        ):
            return bags.extended(new)
        return None
