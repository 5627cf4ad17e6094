"""How far new rows' columns are from a profile, and telling the user when that is far."""

from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest._utils.text import figure, shown
from steadyforest.data.dataset import effective_rows, spread_over
from steadyforest.data.markers import markers_in
from steadyforest.data.matrix import Matrix, in_model_order
from steadyforest.data.schema import Schema, values_as_given
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.profile import (
    QUANTILES,
    Profile,
    Shares,
    cells_of,
    commonest,
    without_zeros,
)

BAD = 0.25  # a distance, in shares of the rows
_MANYFOLD, _BAD_IF_RESCALED = 4, 0.1
_LOST_INPUT, _FEW_LOST = 0.02, 0.08  # of all the importance, and of the rows
_STEPS = 10.0 ** np.arange(3, -4, -1)
_FALSE_ALARMS = 0.01  # at most, over all columns that matter
_WAYS_OF_POINTS = 4  # Tests at nearby quantiles are much alike, and count as so many.
_IMPORTANT, _MOST_WATCHED = 0.02, 100
_FEWEST_ROWS, _WATCHED_ROWS, _MOST_NAMED = 20, 1000, 3


class DriftWarning(UserWarning):
    """The notice that a column that matters is far from what it was in training.

    Examples
    --------
    >>> import warnings
    >>> import steadyforest as sf
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", sf.DriftWarning)  # Stop, rather than predict.
    """


class Drift(NamedTuple):
    """How far some rows are from the profile, in its leading columns."""

    rows: Ints  # those that were looked at
    cells: Floats  # columns by those rows
    shares: Shares
    distances: Floats
    shifted: np.ndarray  # by more than `BAD`, and than chance
    emptied: np.ndarray  # has that many more missing cells and unknown levels


def count_watched(profile: Profile, schema: Schema) -> int:
    """Count the columns that matter: those with 2% of the importance, or half an even share."""
    least = min(_IMPORTANT, 0.5 / schema.n_columns)
    return min(int(np.count_nonzero(profile.importances >= least)), _MOST_WATCHED)


def measure(profile: Profile, schema: Schema, matrix: Matrix, n_columns: int, rows: Ints) -> Drift:
    """Compare these rows with the profile, in its first `n_columns`."""
    columns = profile.columns[:n_columns]
    cells, is_category = cells_of(matrix, rows, columns), np.isin(columns, list(schema.levels))
    then, points = Shares(*(it[:n_columns] for it in profile.shares)), profile.points[:n_columns]
    adjusted = _without_rounding(cells, points, is_category, then.zero > 0)
    now = Shares.of(cells, points, is_category)
    if not np.array_equal(adjusted, cells, equal_nan=True):
        now = _nearer(then, now, Shares.of(adjusted, points, is_category))
    n_tests = 3 * max(count_watched(profile, schema), 1)

    sizes = [profile.n_rows, effective_rows(rows)]
    known = [size * (1 - it.missing) for size, it in zip(sizes, (then, now), strict=True)]
    others = [size * (1 - it.zero) for size, it in zip(known, (then, now), strict=True)]
    # The share of the rows on one side of each point or, of levels, among those that have shrunk.
    shrunk, by_level = now.at < then.at, is_category[:, None]
    rest_shrunk = now.at.sum(axis=1, keepdims=True) > then.at.sum(axis=1, keepdims=True)
    sides = [
        np.where(
            by_level,
            (it.at * shrunk).sum(axis=1, keepdims=True)
            + (1 - it.at.sum(axis=1, keepdims=True)) * rest_shrunk,
            np.hstack([it.below, it.below + it.at]),
        ).T
        for it in (then, now)
    ]
    of_rest = np.abs(sides[0] - sides[1]).max(axis=0) * (others[0] * others[1] > 0)
    of_zeros = np.abs(now.zero - then.zero) * (known[0] * known[1] > 0)
    n_ways = np.where(is_category, 2.0 ** (~np.isnan(points)).sum(axis=1), _WAYS_OF_POINTS)
    shifted = _far_apart(sides, others, n_ways * n_tests).any(axis=0)
    rescaled = _rescaled(cells, points, others[1]) & ~is_category
    shifted |= rescaled & _far_apart(sides, others, n_ways * n_tests, _BAD_IF_RESCALED).any(axis=0)
    shifted |= _far_apart([then.zero, now.zero], known, n_tests)
    # Levels that were too rare to be met are expected, as in a column of names.
    gaps = [then.missing + profile.novel[:n_columns], now.missing]
    # A column that was mostly empty can still be lost.
    lost = (known[1] == 0) & (then.missing ** len(rows) < _FALSE_ALARMS / n_tests)
    # Each lost cell is a wrong input, so few of them matter in a column that the model leans on.
    least = np.clip(_LOST_INPUT / np.maximum(profile.importances[:n_columns], 1e-9), _FEW_LOST, BAD)
    emptied = _far_apart(gaps, sizes, n_tests, least) & (gaps[1] > gaps[0])
    shifted |= _far_apart([then.missing, now.missing], sizes, n_tests) & (
        now.missing < then.missing
    )
    emptied |= lost & (profile.novel[:n_columns] == 0)
    return Drift(rows, cells, now, np.maximum(of_rest, of_zeros), shifted, emptied)


def _nearer(then: Shares, one: Shares, other: Shares) -> Shares:
    """Take, by column, the shares that are more like `then`. A precision can only be guessed."""
    gaps = [
        np.abs(it.zero - then.zero)
        + (np.abs(it.below - then.below) + np.abs(it.at - then.at)).mean(axis=1)
        for it in (one, other)
    ]
    pairs = zip(one, other, strict=True)
    return Shares._make(np.where(gaps[0] <= gaps[1], a.T, b.T).T for a, b in pairs)


def _without_rounding(
    cells: Floats, points: Floats, is_category: np.ndarray, had_zeros: np.ndarray
) -> Floats:
    """Give each column the precision that it had in training, if the step is small beside it."""
    known = (
        (np.fmax.reduce(cells, 1) > np.fmin.reduce(cells, 1))
        & ~np.isnan(points[:, 0])
        & ~is_category
    )
    now, then = _steps(cells), _steps(points)
    reach = points[:, -1] - points[:, 0]
    result, offsets = cells.copy(), np.arange(cells.shape[1]) * 0.6180339887498949 % 1 - 0.5
    for place in np.flatnonzero(known & (now != then) & (3 * np.maximum(now, then) <= reach)):
        if now[place] > then[place]:
            is_true_zero = (cells[place] == 0) & had_zeros[place]
            result[place] += offsets * now[place] * ~is_true_zero
        if step := then[place]:
            result[place] = np.round(result[place], -round(np.log10(step)))
    return result


def _steps(values: Floats) -> Floats:
    """Return each line's coarsest power of ten of which all its values are multiples, or else 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = values[:, None, :] / _STEPS[:, None]
        fits = np.count_nonzero(np.abs(steps - np.round(steps)) > 1e-6, axis=2) == 0
    return np.where(fits.any(axis=1), _STEPS[fits.argmax(axis=1)], 0)


def _rescaled(cells: Floats, points: Floats, counts: Floats) -> np.ndarray:
    """Tell where a median has changed manyfold. If values span decades, few need pass others."""
    median = points[:, [len(QUANTILES) // 2]]
    ups = (cells / _MANYFOLD > median).sum(axis=1)
    downs = ((cells > 0) & (cells < median / _MANYFOLD)).sum(axis=1)
    return (points[:, 0] > 0) & (np.maximum(ups, downs) > counts / 2)


def _far_apart(
    shares: list[Floats], counts: list[Any], n_tests: Any, least: Any = BAD
) -> np.ndarray:
    """Tell where two shares differ by over `least`, and beyond chance by their likelihood ratio."""
    a, b = (np.clip(share, 1e-12, 1 - 1e-12) for share in shares)
    both = a + (b - a) * counts[1] / np.maximum(counts[0] + counts[1], 1)
    evidence = sum(
        count * (own * np.log(own / both) + (1 - own) * np.log((1 - own) / (1 - both)))
        for own, count in zip((a, b), counts, strict=True)
    )
    return (np.abs(a - b) > least) & (evidence > np.log(n_tests / _FALSE_ALARMS))


def unknown_share(X: Any, schema: Schema, column: int, rows: Ints, cells: Floats) -> float:
    """Return the share of these rows that have a level which the model lacks."""
    if column not in schema.closed:
        return 0.0
    given = in_model_order(X, schema).iloc[rows, column]
    return float((given.notna().to_numpy() & np.isnan(cells)).mean())


def typical(profile: Profile, schema: Schema, place: int, cells: Floats) -> tuple[str, str]:
    """Write a column's commonest level, or the median of its values other than 0, then and now."""
    column, points = int(profile.columns[place]), profile.points[place]
    is_category = column in schema.levels
    values = without_zeros(cells[None], np.array([is_category]))
    values, now = values[~np.isnan(values)], np.nan
    if len(values):
        now = float(commonest(values)[0] if is_category else np.median(values))

    def written(cell: float) -> str:
        if np.isnan(cell) or schema.kind(column) == "number":
            return figure(cell)
        return str(values_as_given(schema, column, np.array([cell]))[0]).removesuffix(" 00:00:00")

    if not is_category and points[0] == points[-1] and profile.shares.zero[place] and len(cells):
        known = cells[~np.isnan(cells)]  # A flag is told by how often it is set.
        shares = 1 - profile.shares.zero[place], np.mean(known == points[0]) if len(known) else 0
        then, is_now = (f"{written(points[0])} in {share:.0%}" for share in shares)
        return then, is_now if now == points[0] or np.isnan(now) else written(now)
    return written(points[0 if is_category else len(points) // 2]), written(now)


def warn_of_drift(
    profile: Profile | None, schema: Schema, matrix: Matrix, X: Any, added: Ints | None = None
) -> None:
    """`matrix` is X as the model takes it. If it is to be learned, only `added` rows count."""
    n_rows = matrix.shape[0] if added is None else len(added)
    if profile is None or n_rows < _FEWEST_ROWS:  # So few prove nothing, and must stay quick.
        return
    rows = spread_over(n_rows, _WATCHED_ROWS)
    rows = rows if added is None else added[rows]
    found = measure(profile, schema, matrix, count_watched(profile, schema), rows)
    _warn_of_markers(profile, schema, found.cells)
    places = np.flatnonzero(found.shifted | found.emptied)
    if len(places):
        said = [_described(profile, schema, found, place, X) for place in places[:_MOST_NAMED]]
        more = len(places) - len(said)
        said += [f"{more} more that matter have drifted too."] * bool(more)
        if added is None:
            said.append("The predictions may be wrong.")
        else:
            said.insert(0, "The added rows differ from those that the model was fitted on.")
        said.append("Check the table's units and codes, and see sf.drift (steadyforest drift).")
        notify(" ".join(said), DriftWarning)


def _warn_of_markers(profile: Profile, schema: Schema, cells: Floats) -> None:
    """Tell of a value that looks like a code for a missing one, and was not usual in training."""
    low, high = profile.points[: len(cells), [0, -1]].T
    least, most = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = (least < 2 * low - high) | (most > 2 * high - low) | ((least < 0) & (low > 0))
    for place in np.flatnonzero(is_far):
        column = int(profile.columns[place])
        for text in markers_in(cells[place]) if column not in schema.converted else ():
            if float(text) not in profile.points[place]:
                notify(
                    f"The number {text} recurs far from the other values of "
                    f"{shown(schema.name(column))}. If it stands for a missing value, make it NaN "
                    f"(--missing={text})."
                )


def _described(profile: Profile, schema: Schema, found: Drift, place: int, X: Any) -> str:
    column, cells = int(profile.columns[place]), found.cells[place]
    name, then, now = f"Column {shown(schema.name(column))}", profile.shares, found.shares
    if found.emptied[place] or then.missing[place] - now.missing[place] > BAD:
        unknown = unknown_share(X, schema, column, found.rows, cells)
        if found.emptied[place] and unknown > now.missing[place] - unknown - then.missing[place]:
            return f"{name} has unknown levels in {unknown:.0%} of these rows."
        blank = now.missing[place] - unknown
        return (
            f"{name} is blank in {blank:.0%} of these rows, and was in {then.missing[place]:.0%}."
        )
    if abs(now.zero[place] - then.zero[place]) == found.distances[place]:
        zeros = f"0 in {now.zero[place]:.0%} of these rows, and was in {then.zero[place]:.0%}"
        return f"{name} has shifted: it is {zeros}."
    was, is_now = typical(profile, schema, place, cells)
    moved = f"{name} has shifted for {found.distances[place]:.0%} of the rows"
    return f"{moved}." if was == is_now else f"{moved}: it is typically {is_now}, and was {was}."
