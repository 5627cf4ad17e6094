"""Warning of columns that give the target away."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from steadyforest._utils.checks import notify
from steadyforest._utils.table_format import TableWarning
from steadyforest._utils.text import shown
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import dense_floats, is_sparse, some_rows

_FEWEST_ROWS = 20
_SAMPLE_ROWS = 3000
_BLOCK_COLUMNS = 500

# The most that rows next to each other by a column may differ in their target, as a share of
# how much any two rows do, for the column to count as giving it away.
_CLASS_RESIDUE = 0.03
_RANK_RESIDUE = 0.005
_FEWEST_MARKED, _MARKED, _MOST_STRAYS = 10, 0.6, 0.005
_MOST_CELLS, _LEAST_FILLED = 1 << 22, 0.005


def warn_about_traps(frame: pd.DataFrame, target: Hashable) -> None:
    """Warn of each column that gives the target away."""
    frame = frame[frame[target].notna()]
    if len(frame) < _FEWEST_ROWS:
        return
    # Shuffled, so that the order of the file says nothing where a column has ties.
    rows = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS]
    sample = frame.take(rows)
    y = sample.pop(target)
    marking = _marks_of_a_class(frame, target)
    has_classes = not _is_ordered(y.dtype) or y.nunique() <= 20
    outcome = pd.factorize(y)[0] if has_classes else y.rank().to_numpy(float)
    for start in range(0, sample.shape[1], _BLOCK_COLUMNS):
        block = sample.iloc[:, start : start + _BLOCK_COLUMNS]
        values = _as_floats(block)
        order = np.argsort(values, axis=1, kind="stable")
        values = np.take_along_axis(values, order, axis=1)
        ties = values[:, 1:] == values[:, :-1]
        ordered = np.array([_is_ordered(dtype) for dtype in block.dtypes])
        leaks = _gives_away(outcome[order], ties, ordered, has_classes)
        marks = block.columns.isin(list(marking))
        leaks &= has_classes | np.array([it.kind != "M" for it in block.dtypes])  # That is a trend.
        for j in np.flatnonzero(leaks | marks):
            name = block.columns[j]
            if leaks[j]:
                fault = f"gives the target {shown(target)} away almost by itself"
            else:
                fault = f"nearly gives the target {shown(target)} away: {marking[name]}"
            notify(
                f"Column {shown(name)} {fault}. Unless it will mean the same for new rows, "
                f"leave it out with --drop {shown(name)}.",
                TableWarning,
            )


def _marks_of_a_class(frame: pd.DataFrame, target: Hashable) -> dict[Hashable, str]:
    """Find columns that stay at one value in one of two classes, and leave it in most of the other.

    Such is an amount that is written off, or a date that is filled in, once the outcome is known.
    """
    codes, labels = pd.factorize(frame[target])
    if len(labels) != 2 or np.bincount(codes).min() < _FEWEST_MARKED:
        return {}
    # As many of the rare class as there are: a sample of all rows would hold few.
    shuffled = np.random.default_rng(0).permutation(len(frame))
    classes = [shuffled[codes[shuffled] == code][:_SAMPLE_ROWS] for code in (0, 1)]
    sample, found = frame.take(np.concatenate(classes)).drop(columns=target), {}
    for start in range(0, sample.shape[1], _BLOCK_COLUMNS):
        block = sample.iloc[:, start : start + _BLOCK_COLUMNS]
        sides = np.split(_as_floats(block), [len(classes[0])], axis=1)
        for label, marked, plain in zip(labels.tolist(), sides, sides[::-1], strict=True):
            usual = np.sort(plain, axis=1)[:, [plain.shape[1] // 2]]
            hits, strays = (marked != usual).mean(axis=1), (plain != usual).mean(axis=1)
            odds = np.mean(frame[target] == label) / np.mean(frame[target] != label)
            sure = (strays <= _MOST_STRAYS) & (strays <= 0.1 * hits * odds)
            for j in np.flatnonzero(
                sure & (hits >= _MARKED) & (plain.shape[1] >= 2 * _FEWEST_ROWS)
            ):
                found[block.columns[j]] = (
                    f"it is set in {hits[j]:.0%} of the rows of class {shown(label)}, and in "
                    f"{strays[j]:.1%} of the others"
                )
    return found


def _is_ordered(dtype: object) -> bool:
    return is_numeric_dtype(dtype) or getattr(dtype, "kind", None) in ("M", "m")


def _as_floats(block: pd.DataFrame) -> np.ndarray:
    """Return a row of numbers for each column, with missing values as one lowest value."""
    numeric = np.array([is_numeric_dtype(dtype) for dtype in block.dtypes])
    values = np.empty(block.shape[::-1])
    values[numeric] = block.loc[:, numeric].to_numpy(float, na_value=np.nan).T
    for j in np.flatnonzero(~numeric):
        column = block.iloc[:, j]
        values[j] = pd.factorize(column, sort=_is_ordered(column.dtype))[0]
    return np.where(np.isnan(values), -np.inf, values)


def _gives_away(
    outcomes: np.ndarray, ties: np.ndarray, ordered: np.ndarray, has_classes: bool
) -> np.ndarray:
    """Score each column by the targets of neighbouring rows, once sorted by that column."""
    steps = np.diff(outcomes, axis=1)
    if has_classes:
        shares = np.bincount(outcomes[0]) / outcomes.shape[1]
        gaps, chance, residue = steps != 0, 1 - (shares**2).sum(), _CLASS_RESIDUE
        unavoidable = len(shares) - 1
    else:
        gaps, chance, residue = steps**2, 2 * outcomes[0].var(), _RANK_RESIDUE
        unavoidable = 0
    n_pairs, n_ties = ties.shape[1], ties.sum(axis=1)
    if chance * n_pairs < 8 + 2 * unavoidable:  # Too few rows outside the commonest class.
        return np.zeros(len(ties), bool)
    by_order = ordered & (gaps.sum(axis=1) - unavoidable <= residue * chance * n_pairs)
    by_value = (n_ties >= 0.8 * n_pairs) & ((gaps * ties).sum(axis=1) <= residue * chance * n_ties)
    return by_order | by_value


def warn_of_leaks(dataset: Dataset) -> None:
    schema, target = dataset.schema, dataset.target
    columns = np.arange(schema.n_columns)
    if is_sparse(dataset.matrix):  # A column that is nearly always 0 gives little away.
        n_filled = np.diff(dataset.matrix.tocsc().indptr)
        columns = np.flatnonzero(n_filled >= max(_LEAST_FILLED * dataset.n_rows, 8))
    if target.n_outputs > 1 or target.scored_in_pairs or not 0 < len(columns) <= _MOST_CELLS:
        return
    rows = some_rows(dataset.n_rows, _MOST_CELLS // len(columns))
    cells = dense_floats(dataset.take(rows).matrix[:, columns])
    frame = pd.DataFrame(cells, None, [schema.name(int(j)) for j in columns])
    frame = frame.astype({schema.name(column): "category" for column in schema.unordered})
    dates = [schema.name(int(j)) for j in columns if j in schema.dates]
    frame[dates] = frame[dates].round().astype("datetime64[s]")
    name = target.name or "y"
    while name in frame.columns:
        name += "_"
    truth = pd.Series(target.restore(dataset.y[:, rows]), name=name)
    truth = truth.astype("category") if target.has_classes else truth
    warn_about_traps(pd.concat([frame, truth], axis=1), name)
