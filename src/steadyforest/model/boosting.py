"""A boosted forest's members: how they were grown, and their votes.

A member is a tree of one leaf that holds the baseline, a chain of small trees, and some plain
trees, all from one bag. Leaf values are scaled so that the mean of a member's trees is its vote: a
value, or the logits of the classes. The whole forest is thus still a mean of leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from steadyforest._utils.parallel import in_order
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Ints
from steadyforest.kernels.layout import ABSENT, Trees, Votes
from steadyforest.model.traversal import mean_outputs

_MEMBERS_IN_A_WAVE = 8


@dataclass(frozen=True)
class Boosting:
    """What the pilot chose for each member."""

    rate: float
    n_rounds: int  # the trees of the chain
    n_leaves: int  # in each of those
    n_plain: int  # the plain trees
    plain_share: float  # their share of the vote
    scale: float  # of the whole vote's distance from the baseline
    strength: float  # of the plain trees' shrinkage

    @property
    def member_size(self) -> int:
        return 1 + self.n_rounds + self.n_plain


def member_votes(
    members: Iterator[tuple[Trees, Ints | None]],
    matrix: Matrix,
    schema: Schema,
    n_slots: int,
    n_threads: int,
) -> Iterator[Votes]:
    """Yield each member's votes. A member comes with the rows that it votes on, or None for all."""
    matrix, n_rows = matrix.tocsr() if is_sparse(matrix) else matrix, matrix.shape[0]

    def vote(member: tuple[Trees, Ints | None]) -> Votes:
        trees, rows = member
        cells, picks = matrix if rows is None else matrix[rows], np.full(n_rows, ABSENT, np.uint32)
        size = cells.shape[0]
        picks[slice(None) if rows is None else rows] = np.arange(size)
        values = mean_outputs(trees, cells, schema, n_slots).ravel() if size else np.empty(0)
        first_value = np.arange(size + 1, dtype=np.uint32) * np.uint32(n_slots)
        slots = np.tile(np.arange(n_slots, dtype=np.uint16), size)
        return Votes(np.array([0, size]), picks[None], first_value, slots, values)

    while wave := list(islice(members, _MEMBERS_IN_A_WAVE * n_threads)):
        yield from in_order(vote, wave, n_threads)
