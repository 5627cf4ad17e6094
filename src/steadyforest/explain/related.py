"""Finding, for each row, others whose value in a column could as well have been its own.

The column is predicted from those that it goes with, by an additive model, and rows of about the
same prediction lend each other their values (predictive mean matching; Little, 1988).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from steadyforest.kernels.arrays import Floats, Ints

_LEVELS = 15  # of a category that are told apart
_MOST_RELATED = 12
_FALSE_RELATION = 0.01  # the chance, for a column that is related to none
_FOLDS, _NEIGHBOURS, _DIRECTIONS = 5, 5, 3
_RIDGE = 1e-3


@dataclass(frozen=True)
class Relations:
    terms: Floats  # rows by terms; those of one part are orthonormal, with mean 0
    owners: Ints  # the part of each term: a column, or a group of them
    units: Ints  # each row's group, or its own number

    @classmethod
    def of(cls, cells: Floats, categories: list[bool], parts: Ints, units: Ints) -> Self:
        """`parts` numbers the group of each column of `cells`, from 0 and with none left out."""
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

    def lenders(self, part: int, related: list[int], generator: np.random.RandomState) -> Ints:
        """Return rows by neighbours. A row's own value, or its group's, has no say in them."""
        from scipy.spatial import KDTree

        own, given = (
            self.terms[:, self.owners == part],
            self.terms[:, np.isin(self.owners, related)],
        )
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
