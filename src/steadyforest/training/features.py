"""Choosing the columns to derive from a training table's dates, categories and text."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest.data.dataset import Dataset, counted_rows
from steadyforest.data.features.categories import LevelCount, LevelPair, pair_keys
from steadyforest.data.features.dates import (
    DAY,
    DAY_OF_MONTH,
    DAY_OF_YEAR,
    HOUR,
    MONTH,
    PARTS,
    WEEKDAY,
    DateGap,
    DateParts,
    zone_table,
)
from steadyforest.data.features.text import FEWEST_ROWS, OTHER_TEXT, TextFeatures
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.training.settings import directions_of
from steadyforest.training.shared_errors import content_order
from steadyforest.training.text_features import learn_text, refit_text, standardised_targets

# A calendar part is derived if the middle 98% of the dates span this many days. Over fewer, it
# only repeats the date itself.
_LEAST_SPANS = {HOUR: 2, WEEKDAY: 14, DAY_OF_MONTH: 90, MONTH: 500, DAY_OF_YEAR: 500}
_MOST_PAIRED_DATES = 5
_MANY_LEVELS, _COMMON_LEVEL, _MOST_TARGETS = 12, 20, 3
_LONGEST_LEVEL = 200  # characters
_MOST_PAIRED_CATEGORIES, _MOST_PAIRS, _FEWEST_CELLS = 10, 3, 50
# A count or a pair must be this far beyond chance, and explain this share of the target's variance.
# A pair has to explain more, since its many levels also invite overfitting.
_LEAST_Z, _LEAST_SHARE, _LEAST_PAIR_SHARE = 5.0, 0.02, 0.05
_PRIOR_ROWS = 3  # of a level's smoothed mean
_MOST_ROWS = 50_000  # on which pairs are tested


def with_features(dataset: Dataset, constraints: Any = None, pairs: bool = True) -> Dataset:
    """Return the rows with derived columns after their own.

    A column with a monotone constraint gets none, since they could break the constraint.
    """
    schema = dataset.schema
    if not (schema.dates or schema.unordered):
        return dataset
    rows = counted_rows(dataset.weights, dataset.n_rows)
    counted = dataset if len(rows) == dataset.n_rows else dataset.take(rows)
    constrained = np.flatnonzero(directions_of(dataset, constraints)).tolist()
    dates = sorted(schema.dates - set(constrained))
    categories = sorted(schema.unordered.keys() - schema.text)
    texts = {column: learn_text(counted, column) for column in sorted(schema.text)}
    features = [
        *(_date_parts(counted, column) for column in dates),
        *(_level_count(counted, column) for column in categories),
        *texts.values(),
        *(_date_gaps(counted, dates) if pairs else ()),
        *(_level_pairs(counted, categories) if pairs else ()),
    ]
    levels = {j: _common_strings(counted.texts[j], own is not None) for j, own in texts.items()}
    derived = tuple(filter(None, features))
    return dataset.under(replace(schema, levels=schema.levels | levels, derived=derived))


def relearned(dataset: Dataset, rows: Ints) -> Dataset:
    """Return all rows, with text scores that owe nothing to the targets outside `rows`."""
    if not dataset.schema.text:
        return dataset
    known = dataset.take(rows if dataset.weights is None else rows[dataset.weights[rows] > 0])
    derived = tuple(
        refit_text(it, known) if isinstance(it, TextFeatures) else it
        for it in dataset.schema.derived
    )
    return dataset.under(replace(dataset.schema, derived=derived))


def _date_parts(dataset: Dataset, column: int) -> DateParts | None:
    seconds = dataset.matrix[:, column]
    if not np.isfinite(seconds).any():
        return None
    span = np.ptp(np.nanquantile(seconds, [0.01, 0.99])) / DAY
    every = DateParts((column,), PARTS, *zone_table(dataset.schema.zones.get(column)))
    values = dict(zip(PARTS, every.values(dataset.matrix, {})[~np.isnan(seconds)].T, strict=True))
    names = [it for it in PARTS if span >= _LEAST_SPANS[it] and np.ptp(values[it])]
    if len(np.unique(values[DAY_OF_MONTH])) <= 4:  # Each date stands for a whole month.
        names = [it for it in names if it in (HOUR, MONTH)]
    return replace(every, names=tuple(names)) if names else None


def _date_gaps(dataset: Dataset, dates: list[int]) -> Iterator[DateGap]:
    """Pair the dates with the fewest missing cells, the later of each two first."""
    cells = {j: dataset.matrix[:, j] for j in dates if np.isfinite(dataset.matrix[:, j]).any()}
    medians = {j: np.nanmedian(own) for j, own in cells.items()}
    fullest = sorted(cells, key=lambda j: (np.isnan(cells[j]).sum(), -medians[j]))
    latest = sorted(fullest[:_MOST_PAIRED_DATES], key=lambda j: -medians[j])
    for later, earlier in combinations(latest, 2):
        gaps = cells[later] - cells[earlier]
        if np.fmax.reduce(gaps) > np.fmin.reduce(gaps):
            yield DateGap((later, earlier))


def _level_count(dataset: Dataset, column: int) -> LevelCount | None:
    """Count the levels if many are rare, and the target goes with how rare they are.

    The trees can learn a common level's effect from its own rows.
    """
    n_levels = len(dataset.schema.levels[column])
    codes = np.nan_to_num(dataset.matrix[:, column], nan=n_levels).astype(np.intp)
    counts = np.bincount(codes, minlength=n_levels + 1)
    used = np.flatnonzero(counts[:-1])
    if np.count_nonzero(counts[used] < _COMMON_LEVEL) < _MANY_LEVELS:
        return None
    logs = np.log(counts[used]) - np.log(counts[used]).mean()
    for own in standardised_targets(dataset, _MOST_TARGETS)[0].T:
        means = np.bincount(codes, own)[used] / counts[used]
        products = logs * (means - means.mean())
        is_sure = abs(products.sum()) > _LEAST_Z * np.sqrt(np.square(products).sum())
        if is_sure and products.mean() ** 2 > _LEAST_SHARE * logs.var():
            return LevelCount((column,), np.maximum(counts, 1).astype(np.float64))
    return None


def _common_strings(texts: NDArray[np.object_], is_scored: bool) -> tuple[str, ...]:
    """Return a text column's levels. Without OTHER_TEXT, it behaves as any category does."""
    counts = pd.Series(texts[texts != ""], dtype=object).value_counts()
    common = {it for it in counts.index[counts >= FEWEST_ROWS] if len(it) <= _LONGEST_LEVEL}
    has_other = is_scored or len(common) < len(counts) or not common
    return tuple(sorted(common | {OTHER_TEXT} if has_other else common))


def _level_pairs(dataset: Dataset, categories: list[int]) -> list[LevelPair]:
    """Return the pairs of categories whose combinations say most beyond their two main effects."""
    levels = dataset.schema.levels
    columns = sorted(categories, key=lambda j: (-len(levels[j]), repr(levels[j][:9])))
    candidates = [
        (a, b)
        for a, b in combinations(columns[:_MOST_PAIRED_CATEGORIES], 2)
        if len(levels[a]) * len(levels[b]) >= _FEWEST_CELLS and len(levels[b]) > 2
    ]
    if not candidates:
        return []
    sample = dataset.take(np.argsort(content_order(dataset), kind="stable")[:_MOST_ROWS])
    codes = {j: np.nan_to_num(sample.matrix[:, j] + 1).astype(np.int64) for j in columns}
    residuals = _without_main_effects(
        standardised_targets(sample, _MOST_TARGETS)[0], codes.values()
    )
    shares = {
        pair: _shared_in_cells(residuals, pair_keys(sample.matrix, pair), sample.units)
        for pair in candidates
    }
    found = []
    for pair in sorted(shares, key=lambda pair: -shares[pair])[:_MOST_PAIRS]:
        keys, counts = np.unique(pair_keys(dataset.matrix, pair), return_counts=True)
        if shares[pair] > _LEAST_PAIR_SHARE:
            found.append(LevelPair(pair, keys[(keys >= 0) & (counts > 1)]))
    return found


def _without_main_effects(targets: Floats, columns: Collection[Ints]) -> Floats:
    """Take each level's smoothed mean off the (n_rows, n_targets) targets, column by column."""
    residuals = targets.copy()
    for codes in columns:
        sizes = np.bincount(codes) + _PRIOR_ROWS
        for own in residuals.T:
            own -= (np.bincount(codes, own) / sizes)[codes]
    return residuals


def _shared_in_cells(residuals: Floats, keys: Ints, groups: Ints | None) -> float:
    """Return the variance that rows of one cell share, or 0 if chance explains it.

    The rows of one group share more than their cell, so their products do not count.
    """
    rows = np.flatnonzero(keys >= 0)
    cells = pd.factorize(keys[rows])[0]
    units = rows if groups is None else groups[rows]
    parts, owners = pd.factorize(cells * (units.max(initial=0) + 1) + units)
    owners, best = owners // (units.max(initial=0) + 1), 0.0
    n_others = np.bincount(cells)[owners] - np.bincount(parts)
    for own in residuals[rows].T:
        sums = np.bincount(parts, own)
        others = (np.bincount(cells, own)[owners] - sums) / np.maximum(n_others, 1)
        by_cell = np.bincount(owners, sums * others)
        if by_cell.sum() > _LEAST_Z * np.sqrt(np.square(by_cell).sum()):
            best = max(best, by_cell.sum() / len(keys))
    return best
