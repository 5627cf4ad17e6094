"""Rows that are copies: in all columns, in some, or but for a little noise."""

import numpy as np

from steadyforest.data.dataset import sizes_by_row
from steadyforest.data.fingerprint import mixed, row_hashes
from steadyforest.data.linkage.sketch import (
    FEWEST_GROUPS,
    Sketch,
    joined,
    nearest,
    numbered,
    only,
    ranked,
    unevenness,
)
from steadyforest.kernels.arrays import Floats, Ints, Singles

_LEAST_COPIED, _LEAST_KEYED = 0.05, 0.3  # shares of the rows
_BEYOND_CHANCE = 3  # how many times as many rows must have a mate as would by chance
_RARE = 0.3  # the most mates that a row may expect by chance, for a mate to count as evidence
_CONSTANT = 0.85  # the least share of mates that agree in a column of the key
_MOST_MERGED = 1.02
_FEWEST_VALUES = 16  # in some column of a key. Coarse columns often depend on each other.
_MOST_UNEVEN = 3.5
_CAP = 0.5  # SDs
_STEADY = 0.3  # SDs: the most by which near copies typically differ in a column that they share
_GAP, _MOST_GROWTH = 1.55, 1.12  # of the radius, and of the neighbours within it
_LEAST_SHARE = 0.25  # of the rows
_FEWEST_VALUES = 20
_CLUMPS_A_CLASS = 3
_LEAF_ROWS, _N_TREES, _LINKS = 512, 6, 6


def copies(sketch: Sketch) -> Ints | None:
    """Return the groups of rows that are equal in every column, unless chance explains them."""
    groups = numbered(sketch.hashes)
    if sketch.share_of(sizes_by_row(groups) > 1) < _LEAST_COPIED:
        return None
    codes, rarities = sketch.codes, -np.log(sketch.shares)
    found = _beyond_chance(sketch, groups, _expected_copies(groups, codes, rarities), _LEAST_COPIED)
    y_codes, y_shares = ranked(sketch.y[None])
    with_target = numbered(groups * sketch.n_rows + y_codes[0])
    # A target is evidence of its own only where the columns do not fix it.
    if found is None and with_target.max() > 2 * groups.max():
        codes, rarities = np.vstack([codes, y_codes]), np.vstack([rarities, -np.log(y_shares)])
        expected = _expected_copies(with_target, codes, rarities)
        found = _beyond_chance(sketch, with_target, expected, _LEAST_COPIED)
    return _repeated_table(with_target) if found is None else found


def _repeated_table(groups: Ints) -> Ints | None:
    """Chance does not make every count even. Part the equal rows into sets of so many copies."""
    sizes = np.bincount(groups)
    n_copies = int(np.gcd.reduce(sizes))
    # If all counts are equal, it may as well be an experiment with replicates.
    if n_copies == 1 or len(sizes) < FEWEST_GROUPS or sizes.min() == sizes.max() > 2:
        return None
    return numbered(np.argsort(np.argsort(groups, kind="stable")) // n_copies)


def near_copies(sketch: Sketch) -> tuple[Ints, Ints] | None:
    """Return the groups of rows that agree in some columns, and those columns of the sketch."""
    repeats = sketch.shares[:, sketch.probes] * sketch.n_rows > 1.5
    tied = np.flatnonzero(repeats.mean(axis=1) >= _LEAST_KEYED / 2)
    codes = sketch.codes[tied]
    is_fine = codes.max(axis=1, initial=0) >= _FEWEST_VALUES
    if len(tied) < 2 or not is_fine.any():
        return None
    rarities = -np.log(sketch.shares[:, sketch.probes][tied].T)
    if np.mean(rarities.sum(axis=1) > np.log(sketch.n_rows / _RARE)) < _LEAST_KEYED:
        return None
    points = codes.astype(np.float32) * np.float32(rarities.max())
    near, _ = nearest(points, sketch.probes, rarities, sketch.largest_group)
    agree = codes.T[near] == codes.T[sketch.probes, None]  # probes by neighbours by columns
    for key in reversed(_keys(agree, rarities, sketch.n_rows)):
        if not is_fine[key].any():
            continue
        groups = numbered(row_hashes(codes[key].T))
        expected = sketch.n_rows * sketch.shares[tied[key]].prod(axis=0, dtype=np.float64)
        found = _beyond_chance(sketch, groups, expected, _LEAST_KEYED)
        if found is not None:
            return found, tied[key]
    return None


def _keys(agree: np.ndarray, rarities: Floats, n_rows: int) -> list[np.ndarray]:
    """Propose keys, as marks on columns, each of which makes larger groups than the last."""
    enough = np.log(n_rows / _RARE)
    evidence = agree[:, 0] * rarities
    pairs = evidence.sum(axis=1) > enough
    if pairs.mean() < _LEAST_KEYED:
        return []
    pairs &= agree[:, 0, evidence[pairs].sum(axis=0).argmax()]
    key = agree[pairs, 0].mean(axis=0) >= _CONSTANT
    keys = []
    while key.sum() > 1:
        differ, own = ~agree[:, :, key], rarities[:, key]
        n_differing, rarity = differ.sum(axis=2), own.sum(axis=1)
        n_mates = (n_differing == 0).sum(axis=1)
        if np.mean((n_mates > 0) & (rarity > enough)) >= _LEAST_KEYED:
            keys.append(key.copy())
        # A column that varies within subjects parts their rows. Without it, there are more mates.
        without = n_mates[:, None] + (differ & (n_differing == 1)[:, :, None]).sum(axis=1)
        gains = (np.log1p(without) * (rarity[:, None] - own > enough)).sum(axis=0)
        if gains.max() <= _MOST_MERGED * np.log1p(n_mates)[rarity > enough].sum():
            break
        key[np.flatnonzero(key)[gains.argmax()]] = False
    return keys


def _hashes(codes: Ints) -> np.ndarray:
    places = np.arange(1, len(codes) + 1)[:, None] << 32
    return mixed((codes + places).view(np.uint64))


def _beyond_chance(
    sketch: Sketch, groups: Ints, expected: Floats, least_share: float
) -> Ints | None:
    """Return the groups, less those that chance explains, if it is far from explaining all.

    `expected` is the number of mates that chance would give each row.
    """
    sizes = sizes_by_row(groups)
    kept = (sizes - 1 > 2 * expected) & (sizes <= sketch.n_rows // FEWEST_GROUPS)
    least = max(least_share, _BEYOND_CHANCE * sketch.share_of(-np.expm1(-expected)))
    if sketch.share_of(kept) < least or (1 / sizes[kept]).sum() < FEWEST_GROUPS:
        return None
    return only(groups, kept) if unevenness(sizes[kept]) <= _MOST_UNEVEN else None


def _expected_copies(groups: Ints, codes: Ints, rarities: Floats) -> Floats:
    """Columns depend on each other. Rows that differ in just one show how many might not have."""
    n_equal, hashes = sizes_by_row(groups), _hashes(codes)
    whole, expected = hashes.sum(axis=0), len(groups) * np.exp(-rarities.sum(axis=0))
    for own, rarity in zip(hashes, rarities, strict=True):
        n_misses = np.maximum(sizes_by_row(numbered(whole - own)) - n_equal, 0)
        expected = np.maximum(expected, n_misses / np.maximum(np.expm1(rarity), 1))
    return expected


def noisy_copies(sketch: Sketch) -> Ints | None:
    """Return the groups of rows that are far nearer to each other than to any other row."""
    is_fine = sketch.codes.max(axis=1) >= _FEWEST_VALUES
    if is_fine.sum() < 2:
        return None
    points, probes = _standardised(sketch), sketch.probes
    near, distances = nearest(points, probes, np.array(_CAP), 1)
    closer = np.argsort(distances[:, 0], kind="stable")[: len(probes) // 2]
    gaps = np.abs(points[:, probes[closer]] - points[:, near[closer, 0]])
    usual, steady = np.median(gaps, axis=1), np.quantile(gaps, 0.75, axis=1) < 1.7 * _STEADY
    # On a grid, distances have gaps of their own.
    if np.count_nonzero(steady & is_fine & (usual > 0)) < 2:
        return None
    points = points[steady]
    radius = _radius(nearest(points, probes, np.array(np.inf), sketch.largest_group)[1])
    if radius is None:
        return None
    groups = _within(points, radius)
    sizes = sizes_by_row(groups)
    kept = (sizes > 1) & (sizes <= 2 * sketch.largest_group)
    fewest = max(FEWEST_GROUPS, _CLUMPS_A_CLASS * (sketch.strata.max() + 1))
    if sketch.share_of(kept) < _LEAST_SHARE or (1 / sizes[kept]).sum() < fewest:
        return None
    return only(groups, kept)


def _standardised(sketch: Sketch) -> Singles:
    """Return the cells in SDs. A column with gaps or outliers is taken by its ranks."""
    with np.errstate(all="ignore"):
        values = sketch.cells - sketch.cells.mean(axis=1, keepdims=True)
        spreads = values.std(axis=1)
        awkward = ~(np.abs(values).mean(axis=1) > 0.4 * spreads)
    values[awkward] = sketch.codes[awkward]
    spreads[awkward] = np.maximum(values[awkward].std(axis=1), 1e-9)
    return (values / np.maximum(spreads, 1e-300)[:, None]).astype(np.float32)


def _radius(distances: Singles) -> float | None:
    """Return the middle of a gap in the probes' distances, which are probes by neighbours."""
    firsts, radii = np.sort(distances[:, 0]), np.sort(distances[distances > 0])
    inside, further = radii.searchsorted(radii, "right"), radii.searchsorted(radii * _GAP)
    # Beyond a probe's last neighbour, the count would stop growing for no reason.
    listed = radii * _GAP < np.quantile(distances[:, -1], 0.1)
    n_probes = firsts.searchsorted(radii, "right") - firsts.searchsorted(0, "right")
    possible = listed & (n_probes >= max(_LEAST_SHARE * len(firsts), FEWEST_GROUPS))
    growth = np.where(possible, (further + 2) / inside, np.inf)
    if not len(growth) or growth.min() > _MOST_GROWTH:
        return None
    return float(radii[growth.argmin()] * _GAP**0.5)


def _within(points: Singles, radius: float) -> Ints:
    """Link rows within the radius, looking only in the leaves of random projection trees."""
    n_rows, generator = points.shape[1], np.random.RandomState(0)
    ones, others = [], []
    for _ in range(1 if n_rows <= _LEAF_ROWS else _N_TREES):
        for rows in _leaves(points, generator):
            near, distances = nearest(
                points[:, rows], np.arange(len(rows)), np.array(np.inf), _LINKS
            )
            close = distances <= radius
            ones.append(rows[close.nonzero()[0]])
            others.append(rows[near[close]])
    return joined(ones, others, n_rows)


def _leaves(points: Singles, generator: np.random.RandomState) -> list[Ints]:
    parts = [np.arange(points.shape[1])]
    while len(parts[0]) > _LEAF_ROWS:
        along = (points * generator.normal(size=(len(points), 1))).sum(axis=0)
        ordered = (rows[np.argsort(along[rows], kind="stable")] for rows in parts)
        parts = [half for rows in ordered for half in np.array_split(rows, 2)]
    return parts
