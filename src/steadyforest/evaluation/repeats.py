"""Noticing rows that belong together, which let a forest score well by knowing them again.

Each test asks whether a row's target is far more like those of its own kind than like those of the
next kind along. A smooth effect of the columns would make the two about equally alike.
"""

import re

import numpy as np
import pandas as pd

from steadyforest._checks import notify
from steadyforest._words import shown
from steadyforest.data.examples import Examples
from steadyforest.data.matrix import dense_floats
from steadyforest.kernels.arrays import Floats, Ints

_FEWEST_ROWS, _FEWEST_KINDS = 40, 20
_MOST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 50_000, 60, 1 << 19
_PROBES, _NEIGHBOURS = 250, 64
_GAP = 1.5  # how much further than a clump's last row the next row must be
_RUN = 30  # the most rows that are taken to be one run in the table's order
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|customer|client|patient|subject|person|user|account)([\W_]?(no|nr))?$)"
    r"|[a-z]I[Dd]$"
)
_FLATTERY = "out-of-bag scores flatter the model on new ones"


def warn_of_repeats(examples: Examples, harm: str = _FLATTERY) -> None:
    """Warn of a repeating ID, or of rows that come in clumps, unless there are groups."""
    if examples.groups is not None or examples.n_rows < _FEWEST_ROWS:
        return
    advice = f"If such rows belong together, as those of one customer do, {harm}."
    schema, generator = examples.schema, np.random.RandomState(0)
    named = [j for j, name in enumerate(schema.names or ()) if _ID_NAME.search(name)]
    others = generator.permutation(schema.n_columns)[:_MOST_COLUMNS].tolist()
    columns = list(dict.fromkeys(named[:_MOST_COLUMNS] + sorted(others)))
    # Rows that belong together tend to be next to each other, and a random sample would part them.
    n_rows = min(_MOST_ROWS, max(_MOST_CELLS // len(columns), 5000))
    cells = dense_floats(examples.matrix[:n_rows][:, columns])
    y, has_classes = examples.y[0, :n_rows], examples.target.classes is not None
    y = y if has_classes else pd.Series(y).rank().to_numpy()
    if (y == y[0]).all():
        return
    is_category = np.isin(columns, list(schema.levels))
    for place in np.argsort(~(np.isin(columns, named) | is_category), kind="stable"):
        column, values = columns[place], cells[:, place]
        if _identifies(values, y, has_classes, column in named, generator):
            name, flag = shown(schema.name(column)), "COLUMN"
            flag = name if column in named or is_category[place] else flag
            notify(
                f"Column {name} repeats as an ID does. {advice} Keep them together with groups "
                f"(--groups {flag})."
            )
            return
    if _come_in_clumps(_placed(cells, is_category), y, has_classes, generator):
        notify(
            f"Many rows repeat others, or nearly so. {advice} Keep them together with groups "
            "(--groups COLUMN), or drop the copies."
        )


def _identifies(
    values: Floats, y: Floats, has_classes: bool, named: bool, generator: np.random.RandomState
) -> bool:
    known = ~np.isnan(values)
    codes, distinct = pd.factorize(values[known], sort=True)
    if not _FEWEST_KINDS <= len(distinct) <= 0.8 * len(codes):
        return False
    if named:
        return True
    if np.bincount(codes).max() > 0.2 * len(codes):  # A usual value is nobody's own.
        return False
    order = np.lexsort((generator.random(len(codes)), codes))
    ordered, tied = y[known][order], np.diff(codes[order]) == 0
    gaps = _unlikeness(ordered[1:], ordered[:-1], has_classes)
    # Each row at either end of a value's run has one neighbour inside it, and one outside.
    ends = np.flatnonzero(tied[1:] != tied[:-1])
    inside, outside = gaps[ends + ~tied[ends]], gaps[ends + tied[ends]]
    any_two = _unlikeness(y, generator.permutation(y), has_classes).mean()
    return _far_more_alike(inside, outside, tied.mean(), any_two)


def _placed(cells: Floats, is_category: np.ndarray) -> Floats:
    """Return points whose distances are in SDs of each column, or in categories that differ."""
    ranks = pd.DataFrame(cells[:, ~is_category]).rank(na_option="bottom").to_numpy()
    numbers = (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-9)
    codes = np.nan_to_num(cells[:, is_category], nan=-1).astype(np.int64) + 1
    corners = np.random.RandomState(0).normal(size=(codes.max(initial=0) + 1, 8)) / np.sqrt(8)
    return np.hstack([numbers, corners[codes].reshape(len(cells), -1)]).astype(np.float32)


def _come_in_clumps(
    points: Floats, y: Floats, has_classes: bool, generator: np.random.RandomState
) -> bool:
    """Take a clump to end at a gap in distance or, failing that, some rows along the table."""
    n_near = min(_NEIGHBOURS, len(y) // 10)
    room = (
        np.bincount(y.astype(np.intp))[y.astype(np.intp)]
        if has_classes
        else np.full(len(y), len(y))
    )
    # A rare class gets as many probes as a common one, since it is what the scores are about.
    probes = np.argsort(generator.exponential(size=len(y)) * room)[:_PROBES]
    near, distances = _nearest(points, probes, n_near)
    gaps, room = _unlikeness(y[probes, None], y[near], has_classes), room[probes]
    any_two = _unlikeness(y[probes, None], generator.choice(y, near.shape), has_classes).mean()
    jumps = (distances[:, 1:] + 0.01) / (distances[:, :-1] + 0.01)
    apart = np.abs(near - probes[:, None]) > np.minimum(_RUN, room // 16)[:, None]
    for beyond, clumped in (
        (jumps.argmax(axis=1) + 1, jumps.max(axis=1) >= _GAP),
        (apart.argmax(axis=1), apart.any(axis=1)),
    ):
        kept = np.flatnonzero(clumped & (4 * (beyond + 1) <= room))  # A small class is a clump too.
        if _far_more_alike(
            gaps[kept, 0], gaps[kept, beyond[kept]], len(kept) / len(probes), any_two
        ):
            return True
    return False


def _nearest(points: Floats, probes: Ints, n_near: int) -> tuple[Ints, Floats]:
    """Return each probe's nearest other rows, and their distances, in ascending order."""
    squares = np.square(points).sum(axis=1) - 2 * points[probes] @ points.T
    squares[np.arange(len(probes)), probes] = np.inf
    near = np.argpartition(squares, n_near, axis=1)[:, :n_near]
    distances = np.linalg.norm(points[near] - points[probes, None], axis=2)
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(near, order, 1), np.take_along_axis(distances, order, 1)


def _unlikeness(a: Floats, b: Floats, has_classes: bool) -> Floats:
    return (a != b).astype(float) if has_classes else np.square(a - b)


def _far_more_alike(inside: Floats, outside: Floats, share: float, any_two: float) -> bool:
    """Tell whether pairs differ beyond chance, and by enough over all rows to move a score."""
    if len(inside) < 10:
        return False
    gap, error = (outside - inside).mean(), (outside - inside).std() / np.sqrt(len(inside))
    return bool(inside.mean() <= gap and gap > 4.5 * error and share * gap > 0.15 * any_two)
