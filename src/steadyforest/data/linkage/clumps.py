"""Rows that are copies but for a little noise, which a gap in distance sets apart from the rest.

Where rows are spread by chance, in however few dimensions, the neighbours within a radius grow at
least in step with it. Among clumps there is a range of radii over which they hardly grow at all.
"""

import numpy as np

from steadyforest.data.dataset import sizes_by_row
from steadyforest.data.linkage.sketch import (
    FEWEST_GROUPS,
    Sketch,
    joined,
    nearest,
    only,
)
from steadyforest.kernels.arrays import Ints, Singles

_CAP = 0.5  # SDs
_STEADY = 0.3  # SDs: the most by which near copies typically differ in a column that they share
_GAP, _MOST_GROWTH = 1.55, 1.12  # of the radius, and of the neighbours within it
_LEAST_SHARE = 0.25  # of the rows
_FEWEST_VALUES = 20
_CLUMPS_A_CLASS = 3
_LEAF_ROWS, _N_TREES, _LINKS = 512, 6, 6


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
