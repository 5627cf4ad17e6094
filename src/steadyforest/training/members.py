"""Growing a boosted forest's members. `model/boosting.py` says what one is made of."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadyforest.data.dataset import Dataset
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.kernels.arrays import Bytes, Floats, Ints, Words
from steadyforest.kernels.chains import LOGISTIC, SQUARED, TWEEDIE
from steadyforest.kernels.draws import STATE, Sampling
from steadyforest.kernels.layout import MISSING_LEFT, Trees
from steadyforest.model.bags import Bags, tree_streams
from steadyforest.model.boosting import Boosting
from steadyforest.model.leaf_refit import LeafRefitter, Smoothing
from steadyforest.model.rounding import STEP_BITS, rounded, with_rounded_gains
from steadyforest.model.storage import copied, empty_forest, join_forests
from steadyforest.model.structure import split_nodes
from steadyforest.training.chains import Chain, ChainData
from steadyforest.training.grower import Batch, Grower
from steadyforest.training.mixture import MixedGrower
from steadyforest.training.settings import Settings

_PLAIN_BAG_SHARE = 0.85  # of the member's bag. The leaves are then refitted on all of that.
# A plain tree's class share p counts as the logit log(p + this × the class's prior).
_PRIOR_IN_LOGIT = 0.25
_FLOOR_IN_LOG = 0.001  # of the mean, so that a leaf of zeros has a logarithm


@dataclass(frozen=True, eq=False)
class MemberParts:
    """Grows the two parts of a member, on any bag. Their values are scores, as a chain's are."""

    dataset: Dataset
    settings: Settings
    data: ChainData
    plain: MixedGrower
    smoothing: Smoothing

    def chain(self, rate: float, n_leaves: int, stream: Words, bag: Ints, others: Ints) -> Chain:
        return Chain(
            self.data, self.data.params(self.settings, rate, n_leaves), stream, bag, others
        )

    def plain_trees(self, n_trees: int, stream: Words, bag: Ints) -> Batch:
        """Return steady trees that know only the bag, and each training row's leaves in them."""
        weights = np.zeros(self.dataset.n_rows)
        weights[bag] = self.plain.sampling.weights[bag]
        sampling = Sampling(math.ceil(_PLAIN_BAG_SHARE * len(bag)), False, weights, np.empty(0))
        growers = tuple(replace(it, sampling=sampling) for it in self.plain.growers)
        streams = tree_streams(int(stream[STATE]), 0, n_trees)
        grown = replace(self.plain, growers=growers).grow_batch(
            streams, threading.local(), np.zeros(1, np.uint8), True
        )
        in_bag = np.tile(np.packbits(weights > 0, bitorder="little"), (n_trees, 1))
        trees = join_forests(self._refitter.refitted(grown.trees, grown.leaves, in_bag))
        return grown._replace(trees=self._as_scores(trees, bag))

    @cached_property
    def _refitter(self) -> LeafRefitter:
        return LeafRefitter.of(self.dataset, self.plain.sampling.weights, self.smoothing, 1)

    def _as_scores(self, trees: Trees, bag: Ints) -> Trees:
        """Turn leaf values into their distance from the baseline, on the chain's scale."""
        data = self.data
        if data.loss == SQUARED:
            return trees._replace(values=trees.values / data.unit - data.base / data.unit)
        if data.loss == TWEEDIE:
            ratios = trees.values / np.exp(data.base + data.level_of(bag))
            return trees._replace(values=np.log(ratios + _FLOOR_IN_LOG * (1 - ratios)))
        odds = np.exp(data.base - data.base.max())
        floors = _PRIOR_IN_LOGIT * odds / odds.sum()
        logits = np.log1p(trees.values / floors[trees.slots])  # An absent class stays at 0.
        if data.loss != LOGISTIC:
            return trees._replace(values=logits)
        is_leaf = np.diff(trees.first_value) > 0
        signed = np.where(trees.slots, logits, -logits)
        values = np.add.reduceat(signed, trees.first_value[:-1][is_leaf])
        first_value = np.append(0, is_leaf.cumsum()).astype(np.uint32)
        slots = np.ones(len(values), np.uint16)
        return trees._replace(first_value=first_value, slots=slots, values=values)


@dataclass(frozen=True)
class MemberGrower(Grower):
    """Grows one member from each stream."""

    parts: MemberParts
    plan: Boosting

    @classmethod
    def of(cls, parts: MemberParts, plan: Boosting) -> "MemberGrower":
        plain = parts.plain
        return cls(
            plain.table, plain.task._replace(unit=1.0), plain.limits, plain.sampling, parts, plan
        )

    @property
    def boosting(self) -> Boosting:
        return self.plan

    @property
    def work_per_tree(self) -> int:
        return self.table.n_rows * len(self.table.columns) * self.plan.member_size * 8

    def grow_batch(
        self, streams: Words, local: threading.local, halt: Bytes, placing: bool
    ) -> Batch:
        trees = join_forests(it for stream in streams for it in self._member(stream, halt))
        return Batch(trees, np.empty((0, 0), np.uint32), np.empty((0, 0), np.uint8))

    def _member(self, stream: Words, halt: Bytes) -> Iterator[Trees]:
        plan, bags = self.plan, Bags(self.sampling, stream[None], Fingerprint(()))
        bag, stream = np.flatnonzero(bags.counts(0)), bags.stream_after(0)
        yield _one_leaf(self.parts.data.base * plan.member_size)
        if plan.n_rounds:
            chain, batches = self.parts.chain(plan.rate, plan.n_leaves, stream, bag, bag[:0]), []
            for trees in chain.extend(plan.n_rounds):
                if halt[0]:
                    raise InterruptedError
                batches.append(copied(trees))
            yield self._weighted(join_forests(batches), 1 - plan.plain_share, 1)
        if plan.n_plain:
            trees = self.parts.plain_trees(plan.n_plain, stream, bag).trees
            yield self._weighted(trees, plan.plain_share, plan.n_plain)

    def _weighted(self, trees: Trees, share: float, n_averaged: int) -> Trees:
        """Give these trees their share of the member's vote, and of its gain."""
        factor = share * self.plan.scale * self.plan.member_size / n_averaged
        values = rounded(trees.values, STEP_BITS) * factor
        gains = trees.gains * split_nodes(trees)
        gains *= np.float32(share / (gains.sum() or 1))
        return with_rounded_gains(trees._replace(values=values * self.parts.data.unit, gains=gains))


def _one_leaf(values: Floats) -> Trees:
    tree = empty_forest(1, 1, len(values), 0)
    tree.roots[:], tree.first_value[:], tree.first_level_set[:] = (0, 1), (0, len(values)), 0
    tree.nodes[0], tree.split_types[0] = (np.inf, 0, 0), MISSING_LEFT
    tree.weights[0], tree.gains[0], tree.impurities[0] = 1, 0, 1
    tree.slots[:], tree.values[:] = np.arange(len(values)), values
    return tree
