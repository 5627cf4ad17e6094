"""Growing trees on the columns and on projections of them.

Each tree makes its own projections, from its bag alone. Shared ones would tie the trees together,
and ones fitted on all rows would leak into out-of-bag results.
"""

import threading
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import one_blas_thread
from steadyforest.data.binning import bin_projections, widened
from steadyforest.data.dataset import Dataset
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import dense_floats, is_sparse
from steadyforest.kernels.arrays import Bytes, Floats, Ints, Records, Words, power_of_two
from steadyforest.kernels.layout import BASIS, NO_LEVEL, TERM, Trees
from steadyforest.model.bags import Bags
from steadyforest.model.projections import MOST_TERMS, REACH, WEIGHT_STEP, basis_values
from steadyforest.training.grower import Batch, Grower

_SURVEYED_ROWS = 20_000  # Rows come in a random order, so the first are a sample.
_MOST_PIECES, _MOST_PIECES_IN_ALL = 4, 256
_MOST_LEVELS = 32  # of a column. Trees still split on the rarer ones.
_LEVEL_SCALE = 2.0  # A level that holds half of the rows then has an SD of 1.
_PENALTIES = 10.0 ** np.arange(-9, 1.1, 0.25)  # for each row
_MOST_FITTED_ROWS, _MOST_TARGETS = 4000, 16
_RIDGE_SHARE = 0.1  # of the columns, by repeating: it is the one projection that uses them all
_MOST_TRIPLES, _ROWS_FOR_AXES = 40, 12  # From so few rows, each tree gets other axes.
_LOCAL_COLUMNS, _LOCAL_POOL, _LOCAL_SHARE = 24, 2400, 0.15


@dataclass(frozen=True)
class ProjectionBasis:
    """The basis and its values on the training rows. The other fields are places in it."""

    basis: Records
    values: Floats
    numbers: Ints  # standardised columns
    linear: Ints  # those and the levels of categories
    additive: Ints  # the same, but with numbers in pieces, between quantiles

    @classmethod
    def of(cls, dataset: Dataset, basis: Records | None = None) -> Self | None:
        """Return None if no column varies. Trees that join others must take their `basis`."""
        basis = _chosen_basis(dataset) if basis is None or not len(basis) else basis
        if not len(basis):
            return None
        check_memory(24 * dataset.n_rows * len(basis), "An oblique forest", "Use a steady forest")
        used, places = np.unique(basis["column"], return_inverse=True)
        narrow = basis.copy()
        narrow["column"] = places
        # A column's first entry is the whole of it, and any others are its pieces.
        is_level, is_first = basis["level"] != NO_LEVEL, np.zeros(len(basis), bool)
        is_first[np.unique(places, return_index=True)[1]] = True
        is_alone = np.bincount(places)[places] == 1
        kinds = is_first & ~is_level, is_first | is_level, ~is_first | is_level | is_alone
        values = basis_values(narrow, dense_floats(dataset.matrix[:, used]))
        return cls(basis, np.ascontiguousarray(values), *map(np.flatnonzero, kinds))


def _chosen_basis(dataset: Dataset) -> Records:
    """Of too many columns and levels, keep those in which most rows stand out from the rest."""
    rows = np.arange(dataset.n_rows) if dataset.weights is None else np.flatnonzero(dataset.weights)
    matrix = dataset.take(rows[:_SURVEYED_ROWS]).matrix
    columns = np.arange(matrix.shape[1])
    if is_sparse(matrix):
        columns = np.sort(np.argsort(-np.diff(matrix.indptr), kind="stable")[:MOST_TERMS])
    found: list[tuple[int, tuple, Floats | None]] = []
    for column in columns:
        cells = dense_floats(matrix[:, [column]])[:, 0]
        known = cells[~np.isnan(cells)]
        distinct, counts = np.unique(known, return_counts=True)
        if column in dataset.schema.levels and column not in dataset.schema.ordered:
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            for level, count in zip(distinct[common], counts[common], strict=True):
                entry = (column, int(level), 0.0, 1.0, count / len(cells), _LEVEL_SCALE)
                found += [(min(count, len(cells) - count), entry, None)] * bool(
                    1 < count < len(cells)
                )
        elif len(distinct) > 1 and (whole := _standardised(column, known, -np.inf, np.inf)):
            edges = np.quantile(known, np.linspace(0, 1, _MOST_PIECES + 1), method="inverted_cdf")
            found.append((len(known) - counts.max(), whole, edges))
    kept = sorted(sorted(range(len(found)), key=lambda k: -found[k][0])[:MOST_TERMS])
    entries, spare = [found[k][1] for k in kept], _MOST_PIECES_IN_ALL
    for _, whole, quantiles in (found[k] for k in kept):
        if quantiles is not None and 2 < len(edges := np.unique(quantiles)) <= spare:
            cells = dense_floats(matrix[:, [whole[0]]])[:, 0]
            ranges = pairwise(edges)
            pieces = [_standardised(whole[0], cells[~np.isnan(cells)], *ends) for ends in ranges]
            entries += filter(None, pieces)
            spare -= len(pieces) - 1
    return np.array(entries, BASIS)


def _standardised(column: int, known: Floats, low: float, high: float) -> tuple | None:
    """Describe values clipped to a range, and to `REACH` SDs. None if no float can scale them."""
    unit = power_of_two(np.abs(known).max())
    clipped = np.clip(known, low, high) / unit
    with np.errstate(all="ignore"):
        centre, spread = clipped.mean() * unit, clipped.std() * unit
        ends = max(low, centre - REACH * spread), min(high, centre + REACH * spread)
        entry = (*ends, centre, 1 / spread)
    return (column, NO_LEVEL, *entry) if np.isfinite([*entry, ends[1] - ends[0]]).all() else None


def ridge(values: Floats, targets: Floats, weights: Floats, penalty: float) -> Floats:
    """Return columns by targets. Any axes in front stand for separate fits."""
    scaled, aims = _centred(values, weights), _centred(targets, weights)
    n_rows, n_columns = scaled.shape[-2:]
    across = np.swapaxes(scaled, -1, -2)
    if n_rows < n_columns:
        return across @ _solved(scaled @ across, penalty, aims)
    return _solved(across @ scaled, penalty, across @ aims)


def _solved(products: Floats, penalty: float, sides: Floats) -> Any:
    return np.linalg.solve(products + penalty * np.eye(products.shape[-1]), sides)


def chosen_penalty(values: Floats, targets: Floats, weights: Floats) -> float:
    """Average the penalties by how well each does in generalised cross-validation."""
    scaled, aims, n_rows = _centred(values, weights), _centred(targets, weights), len(values)
    spreads, axes = np.linalg.eigh(scaled.T @ scaled)
    spreads, total = np.maximum(spreads, 1e-9), np.square(aims).sum()
    explained = np.square(axes.T @ (scaled.T @ aims)).sum(axis=1) / spreads
    kept = spreads / (spreads + n_rows * _PENALTIES[:, None])
    left = np.maximum(total - (explained * kept * (2 - kept)).sum(axis=1), total * 1e-9 + 1e-300)
    errors = np.log(left) - 2 * np.log(np.maximum(n_rows - 1 - kept.sum(axis=1), 1e-9))
    candidate_weights = np.exp((errors.min() - errors) * n_rows / 2)
    return float(n_rows * np.exp(np.average(np.log(_PENALTIES), weights=candidate_weights)))


def _centred(values: Floats, weights: Floats) -> Floats:
    shares = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    centred = values - shares[..., None, :] @ values
    if (weights != 1).any():
        centred *= np.sqrt(weights)[..., None]
    return centred


class Projections(NamedTuple):
    """Besides the principal axes of triples of columns, and a ridge fit to the bag."""

    n_local: int  # ridge fits around single rows
    additive: bool  # whether the ridge fit takes numbers in pieces, and so can bend


class _Directions(NamedTuple):
    places: Ints  # projections by terms, in the basis
    weights: Floats


@dataclass(frozen=True)
class ObliqueGrower(Grower):
    space: ProjectionBasis
    projections: Projections

    @property
    def n_columns(self) -> int:
        """The table's columns and a tree's projections."""
        return self._n_others + self._n_targets * self._n_repeats

    def grow_batch(
        self, streams: Words, local: threading.local, halt: Bytes, placing: bool
    ) -> Batch:
        with one_blas_thread():
            parts = [self._grow_tree(stream[None], halt, placing) for stream in streams]
        return Batch.joined(parts)

    @property
    def _n_triples(self) -> int:
        n_numbers = len(self.space.numbers)
        return min(-(-n_numbers // 3), _MOST_TRIPLES) if n_numbers > 1 else 0

    @property
    def _n_others(self) -> int:
        n_axes = self._n_triples * min(len(self.space.numbers), 3)
        return len(self.table.columns) + n_axes + self.projections.n_local

    @property
    def _n_targets(self) -> int:
        two_classes = self.task.classifying and self.task.n_slots == 2
        return 1 if two_classes else min(self.task.n_slots, _MOST_TARGETS)

    @property
    def _n_repeats(self) -> int:
        return max(1, round(self._n_others * _RIDGE_SHARE / self._n_targets))

    @property
    def _fitted_places(self) -> Ints:
        return self.space.additive if self.projections.additive else self.space.linear

    @cached_property
    def _weights(self) -> Floats:
        weights = self.sampling.weights
        return weights / weights[weights > 0].mean()

    @cached_property
    def _penalty(self) -> float:
        rows = np.flatnonzero(self._weights)[:_MOST_FITTED_ROWS]
        targets = self._targets(rows, np.arange(self._n_targets))
        return chosen_penalty(self._values(rows, self._fitted_places), targets, self._weights[rows])

    def _values(self, rows: Ints, places: Ints) -> Floats:
        return self.space.values.take(rows, axis=0).take(places, axis=1)

    def _targets(self, rows: Ints, slots: Ints) -> Floats:
        """Return rows by these slots: values, or 1 for a row of that class."""
        y = self.task.y[:, rows]
        return (y[:, :, None] == slots).sum(axis=0) * 1.0 if self.task.classifying else y[slots].T

    def _grow_tree(self, stream: Words, halt: Bytes, placing: bool) -> Batch:
        random = np.random.RandomState(np.random.PCG64(stream[0].tolist()))
        bag = random.permutation(
            np.flatnonzero(Bags(self.sampling, stream, Fingerprint(())).counts(0))
        )
        found = [self._axes(bag, random), self._local_fits(bag, random), self._fit(bag, random)]
        weights = np.concatenate([self._in_full(*one) for one in found if one is not None])
        used = slice(1 + np.flatnonzero(weights.any(axis=0)).max(initial=0))  # Pieces come last.
        projected = weights[:, used] @ self.space.values[:, used].T
        repeats = np.ones(len(weights), np.int64)
        repeats[-self._n_targets :] = self._n_repeats
        sources = np.repeat(np.arange(len(weights)), repeats)
        coded = bin_projections(projected)
        grower = Grower(widened(self.table, coded, sources), self.task, self.limits, self.sampling)
        batch = grower.grow_batch(stream, threading.local(), halt, placing)
        return batch._replace(trees=self._with_terms(batch.trees, weights, sources))

    def _axes(self, bag: Ints, random: np.random.RandomState) -> _Directions | None:
        """Return the principal axes of random triples of columns (Rodríguez et al., 2006)."""
        if not self._n_triples:
            return None
        size = min(len(self.space.numbers), 3)
        places = np.resize(random.permutation(self.space.numbers), (self._n_triples, size))
        rows = random.choice(bag, (self._n_triples, _ROWS_FOR_AXES))
        values = self.space.values[rows[:, :, None], places[:, None, :]]
        values -= values.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(values.swapaxes(1, 2) @ values)[1]
        return _Directions(places.repeat(size, axis=0), axes.swapaxes(1, 2).reshape(-1, size))

    def _fit(self, bag: Ints, random: np.random.RandomState) -> _Directions:
        rows, places = bag[:_MOST_FITTED_ROWS], self._fitted_places
        targets = self._targets(rows, random.permutation(self.task.n_slots)[: self._n_targets])
        found = ridge(self._values(rows, places), targets, self._weights[rows], self._penalty)
        return _Directions(np.broadcast_to(places, found.T.shape), found.T)

    def _local_fits(self, bag: Ints, random: np.random.RandomState) -> _Directions | None:
        """Fit the neighbours of random rows: their values, or two of their classes."""
        n_fits = self.projections.n_local
        if not n_fits:
            return None
        pool, places = bag[:_LOCAL_POOL], random.permutation(self.space.linear)[:_LOCAL_COLUMNS]
        values = self._values(pool, places)
        anchors = values[random.randint(len(pool), size=n_fits)]
        distances = np.square(values).sum(axis=1) - 2 * anchors @ values.T
        size = min(len(pool), max(int(len(pool) * _LOCAL_SHARE), 2 * len(places)))
        # Ties are broken by position, so that no way of partitioning picks other rows.
        reach = np.partition(distances, size - 1, axis=1)[:, [size - 1]]
        near = np.argsort(np.sign(distances - reach).astype(np.int8), axis=1, kind="stable")[
            :, :size
        ]
        y = self.task.y[random.randint(len(self.task.y))][pool[near]]
        weights = self._weights[pool[near]]
        if self.task.classifying:
            is_first = y == y[:, :1]
            second = np.take_along_axis(y, is_first.argmin(axis=1)[:, None], axis=1)
            y, weights = is_first * 1.0, weights * (is_first | (y == second))
        found = ridge(values[near], y[:, :, None], weights, self._penalty + 1e-3)[:, :, 0]
        return _Directions(np.broadcast_to(places, found.shape), found)

    def _in_full(self, places: Ints, weights: Floats) -> Floats:
        """Return projections by the whole basis, scaled and rounded so that sums are exact."""
        norms = np.hypot.reduce(np.abs(weights), axis=1, keepdims=True)
        steps = np.trunc(weights / np.where(norms > 1e-300, norms, np.inf) / WEIGHT_STEP)
        full = np.zeros((len(weights), len(self.space.basis)))
        np.put_along_axis(full, places, steps * WEIGHT_STEP, axis=1)
        return full

    def _with_terms(self, tree: Trees, weights: Floats, sources: Ints) -> Trees:
        """Keep the projections that the tree splits on."""
        nodes, n_columns = tree.nodes.copy(), len(self.table.columns)
        oblique = np.flatnonzero(nodes["feature"] >= n_columns)
        used, numbers = np.unique(
            sources[nodes["feature"][oblique] - n_columns], return_inverse=True
        )
        nodes["feature"][oblique] = n_columns + numbers
        owners, places = np.nonzero(weights[used])
        terms = np.empty(len(places), TERM)
        terms["place"], terms["weight"] = places, weights[used[owners], places]
        return tree._replace(
            nodes=nodes,
            first_projection=np.array([0, len(used)]),
            first_term=np.searchsorted(owners, np.arange(len(used) + 1)),
            terms=terms,
            basis=self.space.basis,
        )
