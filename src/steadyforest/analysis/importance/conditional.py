"""Conditional permutation importance: a column is permuted only among rows that are alike.

The column is predicted from those that it goes with, by an additive model, and rows of about the
same prediction lend each other their values (predictive mean matching; Little, 1988).

A column that adds nothing to those that it goes with then costs nothing, however much it is used.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.parallel import in_order, slices
from steadyforest.analysis.importance.permuting import AddLoss, LossIncreases, Permuted, member_loss
from steadyforest.data.matrix import Matrix, dense_floats, some_rows, take_rows, with_columns
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints
from steadyforest.kernels.permuting import Moves
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.forest import Model
from steadyforest.model.traversal import leaves_of, mean_outputs

_LEVELS = 15  # of a category that are told apart
_MOST_RELATED = 12
_FALSE_RELATION = 0.01  # the chance, for a column that is related to none
_FOLDS, _NEIGHBOURS, _DIRECTIONS = 5, 5, 3
_RIDGE = 1e-3
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 500, 1 << 23
_SHUFFLES = 8


@dataclass(frozen=True)
class ConditionalSampler:
    terms: Floats  # rows by terms; those of one part are orthonormal, with mean 0
    owners: Ints  # the part of each term: a column, or a group of them
    units: Ints  # each row's group, or its own number

    @classmethod
    def of(cls, cells: Floats, categories: list[bool], parts: Ints, units: Ints) -> Self:
        """Prepare it. `parts` numbers the group of each column of `cells`, from 0."""
        bases = []
        for part in range(parts.max() + 1):
            columns = np.flatnonzero(parts == part)
            terms = np.hstack([_terms(cells[:, j], categories[j]) for j in columns])
            basis, sizes, _ = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
            bases.append(basis[:, sizes > 1e-6 * max(sizes[0], 1)])
        owners = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
        return cls(np.asfortranarray(np.hstack(bases)), owners, pd.factorize(units)[0])

    def related_to(self, part: int) -> list[int]:
        """Take, one by one, the parts that say more about this one than chance would."""
        from scipy.special import chdtrc

        own, sizes = self.terms[:, self.owners == part], np.bincount(self.owners)
        chosen: list[int] = []
        left, n_units = own, self.units.max() + 1
        while own.size and len(chosen) < min(_MOST_RELATED, n_units // 16 + 1):
            # Each direction of what is left counts alike, however little of it there is.
            basis, spreads, _ = np.linalg.svd(left, full_matrices=False)
            if not (basis := basis[:, spreads > 0.01]).size:
                break
            shared = np.bincount(self.owners, np.square(basis.T @ self.terms).sum(axis=0))
            freedom = np.maximum(sizes, 1) * basis.shape[1]
            chances = chdtrc(freedom, n_units * shared)
            chances[[part, *chosen]] = 1
            best = int(np.lexsort((-shared / freedom, chances))[0])
            if chances[best] * len(sizes) > _FALSE_RELATION:
                break
            chosen.append(best)
            given = self.terms[:, np.isin(self.owners, chosen)]
            left = own - given @ _slopes(given, own)
        return chosen

    def donors(self, part: int, related: list[int], generator: np.random.RandomState) -> Ints:
        """Return (n_rows, n_neighbours): the rows that each may take its value from."""
        from scipy.spatial import KDTree

        own = self.terms[:, self.owners == part]
        given = self.terms[:, np.isin(self.owners, related)]
        folds = generator.permutation(self.units.max() + 1)[self.units] % _FOLDS
        found = np.empty((len(own), _NEIGHBOURS), np.int64)
        for fold in np.unique(folds):
            inside, pool = folds == fold, np.flatnonzero(folds != fold)
            predicted = given @ _slopes(given[pool], own[pool])
            axes = np.linalg.svd(predicted, full_matrices=False)[2][:_DIRECTIONS]
            # The jitter gives rows of one prediction different neighbours.
            points = predicted @ axes.T + 1e-9 * generator.standard_normal((len(own), len(axes)))
            ranks = np.arange(_NEIGHBOURS) % len(pool) + 1
            found[inside] = pool[KDTree(points[pool]).query(points[inside], ranks)[1]]
        return found


def _terms(cells: Floats, category: bool) -> Floats:
    """Return rows by terms: marks of the commonest levels, or a number, its rank and rank²."""
    column, missing = pd.Series(cells), np.isnan(cells)
    if category:
        common = column.value_counts().index[:_LEVELS].to_numpy()
        return np.column_stack([cells[:, None] == common, missing]).astype(np.float64)
    ranks = (2 * column.rank(pct=True) - 1).fillna(0).to_numpy()
    values = column / (column.abs().max() or 1)
    values = values.clip(*values.quantile([0.005, 0.995]))
    values = ((values - values.mean()) / (values.std() or 1)).fillna(0)
    return np.column_stack([values, ranks, ranks**2, missing])


def _slopes(given: Floats, own: Floats) -> np.ndarray:
    return np.linalg.solve(given.T @ given + _RIDGE * np.eye(given.shape[1]), given.T @ own)


def conditioned(
    increases: LossIncreases,
    model: Model,
    evaluation: Evaluation,
    add_loss: AddLoss,
    group_of: Ints,
    in_bag: Bytes | None,
) -> tuple[LossIncreases, dict[int, list[int]]]:
    """Measure again each group of columns that has related ones. Also return those."""
    columns = np.flatnonzero(np.isin(group_of, increases.groups))
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // len(columns)))
    rows = some_rows(evaluation.rows, most)
    matrix = take_rows(evaluation.dataset.matrix, rows)
    cells = dense_floats(matrix[:, columns])
    parts = np.searchsorted(increases.groups, group_of[columns])
    units = rows if evaluation.groups is None else evaluation.groups[rows]
    relations = ConditionalSampler.of(
        cells, np.isin(columns, list(model.schema.flat.unordered)).tolist(), parts, units
    )
    voting = np.ones((model.n_members, len(rows)), bool)
    if in_bag is not None:
        voting = in_bag[:, rows >> 3] >> (rows & 7).astype(np.uint8) & 1 == 0
    scored = voting.sum(axis=1) > 1
    weights = np.ones(len(rows)) if evaluation.weights is None else evaluation.weights[rows]
    totals = (voting @ weights)[scored, None]
    batches = slices(model.n_members, -(-model.n_members // _SHUFFLES))
    kind = _ByMember if model.boosting else _ByTree
    losses = kind(model, evaluation, add_loss, matrix, rows, voting)

    def measure(part: int) -> tuple[list[int], Floats]:
        if not (related := relations.related_to(part)):
            return related, np.empty(0)
        # Donors do not hang on the seed, so members that share them stay independent.
        generator = np.random.RandomState(increases.groups[part])
        donors, found = relations.donors(part, related, generator), []
        for batch in batches:
            drawn = _one_of_each(donors, None if evaluation.weights is None else weights, generator)
            edited = with_columns(matrix, columns[parts == part], cells[:, parts == part][drawn])
            found += losses.increases(batch, edited)
        return related, np.array(found)[scored, None] / totals

    by_tree, given = increases.by_tree[: len(totals)].copy(), {}
    results = in_order(measure, range(len(increases.groups)), evaluation.n_threads)
    for part, (related, found) in enumerate(results):
        if related:
            by_tree[:, part] = found[: len(by_tree), 0]
            given[int(increases.groups[part])] = increases.groups[related].tolist()
    return LossIncreases(increases.groups, by_tree), given


@dataclass
class _ByTree:
    """Measures how much each member's summed loss rises when some rows' cells are edited."""

    model: Model
    evaluation: Evaluation
    add_loss: AddLoss
    matrix: Matrix  # the cells of `rows`, as they are
    rows: Ints
    voting: NDArray[np.bool_]  # (n_members, len(rows))

    def increases(self, members: slice, edited: Matrix) -> list[float]:
        trees, weights = self.model.trees_of(members), self.evaluation.weights
        sums = np.zeros((members.stop - members.start, 1))
        for place, leaves in enumerate(leaves_of(trees, edited, self.model.schema)):
            tree = members.start + place
            listed = self.voting[tree]
            own, before, after = self.rows[listed], self._leaves[tree, listed], leaves[listed]
            if len(moved := np.flatnonzero(after != before).astype(np.uint32)):
                moves = Moves(moved, np.zeros_like(moved), after[moved])
                counts = None if weights is None else weights[own]
                self.add_loss(
                    Permuted(tree, own.astype(np.uint32), before, moves, counts), sums[place]
                )
        return sums[:, 0].tolist()

    @cached_property
    def _leaves(self) -> Indices:
        return leaves_of(self.model.forest, self.matrix, self.model.schema)


class _ByMember(_ByTree):
    def increases(self, members: slice, edited: Matrix) -> list[float]:
        numbers = range(members.start, members.stop)
        return [self._loss(member, edited) - self._losses[member] for member in numbers]

    @cached_property
    def _losses(self) -> list[float]:
        return [self._loss(member, self.matrix) for member in range(self.model.n_members)]

    def _loss(self, member: int, matrix: Matrix) -> float:
        model, weights = self.model, self.evaluation.weights
        if not len(listed := np.flatnonzero(self.voting[member])):
            return 0.0
        trees, rows = model.trees_of(slice(member, member + 1)), self.rows[listed]
        votes = mean_outputs(trees, take_rows(matrix, listed), model.schema, model.target.n_slots)
        losses = member_loss(model, self.evaluation.y[0, rows], votes)
        return float((losses if weights is None else losses * weights[rows]).sum())


def _one_of_each(donors: Ints, weights: Floats | None, generator: np.random.RandomState) -> Ints:
    """Draw one of each row's neighbours, at chances that follow their weights."""
    if weights is None:
        return np.choose(generator.randint(donors.shape[1], size=len(donors)), donors.T)
    ends = weights[donors].cumsum(axis=1)
    places = (ends < generator.random_sample((len(ends), 1)) * ends[:, -1:]).sum(axis=1)
    return np.choose(places, donors.T)
