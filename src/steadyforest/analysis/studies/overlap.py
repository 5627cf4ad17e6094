"""Whether treated and untreated rows are alike enough to be compared."""

import numpy as np
import pandas as pd

from steadyforest._utils.text import FEWEST_TO_NAME, shown
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import dense_floats
from steadyforest.kernels.arrays import Floats

FEWEST_IN_AN_ARM = 10
_LEAST_CHANCE, _OF_THE_SHARE = 0.05, 0.2
_TOLERATED, _LEAST_KEPT = 0.05, 0.25  # shares of the rows
_MOST_LEVELS, _MOST_COLUMNS = 12, 1000


def chance_limits(treated_share: float) -> tuple[float, float]:
    """Return the chances of treatment between which rows are comparable (after Crump, 2009)."""
    low, high = (
        min(_LEAST_CHANCE, _OF_THE_SHARE * it) for it in (treated_share, 1 - treated_share)
    )
    return low, 1 - high


def comparable_rows(
    dataset: Dataset, treated: Floats, chances: Floats, weights: Floats
) -> tuple[np.ndarray, str | None]:
    """Return the rows to estimate on and, unless they are all, a sentence on who they are."""
    low, high = chance_limits(np.average(treated, weights=weights))
    inside = (low <= chances) & (chances <= high) & (weights > 0)
    share = np.average(inside, weights=weights)
    if share >= 1 - _TOLERATED:
        return weights > 0, None
    # A forest blurs the edge of the overlap, so the limits are then drawn further in.
    low, high = 2 * low, 2 * high - 1
    inside &= (low <= chances) & (chances <= high)
    share = np.average(inside, weights=weights)
    columns = numeric_columns(dataset)
    n_fewer = min(np.sum(inside & (treated == arm)) for arm in (0, 1))
    if share < _LEAST_KEPT or n_fewer < FEWEST_IN_AN_ARM:
        leading = differences(columns, treated, weights).abs().idxmax()
        raise ValueError(
            f"The columns all but decide who is treated, most of all {shown(leading)}: only "
            f"{share:.0%} of the rows could have gone either way, so there is nothing to compare. "
            "If a column was recorded after the treatment, or only restates it, leave it out."
        )
    gaps = [
        (abs(gap), name, "higher" if gap > 0 else "lower")
        for side in (chances < low, chances > high)
        if np.average(side, weights=weights) > _TOLERATED / 2
        for name, gap in differences(columns, side.astype(float), weights).items()
    ]
    _, name, way = max(gaps)
    return inside, (
        f"the {inside.sum():,} of {np.count_nonzero(weights):,} rows whose chance of treatment is "
        f"between {low:.1%} and {high:.1%}. The others have nobody to be compared with; they stand "
        f"out most by a {way} {shown(name)}"
    )


def numeric_columns(dataset: Dataset) -> pd.DataFrame:
    """Return the input columns as numbers, with a flag for each common level and for gaps."""
    schema, found = dataset.schema, {}
    for column in sorted(set(range(schema.n_columns)) - schema.empty)[:_MOST_COLUMNS]:
        cells, name = dense_floats(dataset.matrix[:, [column]]).ravel(), schema.name(column)
        if column in schema.unordered:
            counts = pd.Series(cells).value_counts()
            common = counts.index[counts >= FEWEST_TO_NAME][:_MOST_LEVELS]
            for level in common[:1] if len(counts) == 2 else common:
                found[f"{name} = {schema.levels[column][int(level)]}"] = (cells == level) * 1.0
        else:
            found[name] = cells
        if np.isnan(cells).sum() >= FEWEST_TO_NAME:
            found[f"{name} is missing"] = np.isnan(cells) * 1.0
    return pd.DataFrame(found or {"the table": np.zeros(dataset.n_rows)})


def differences(columns: pd.DataFrame, side: Floats, weights: Floats) -> pd.Series:
    """Return each column's mean where `side` is 1, less that where it is 0, in the column's SDs."""
    one, other = (
        columns.mul(own, axis=0).sum() / columns.notna().mul(own, axis=0).sum()
        for own in (weights * side, weights * (1 - side))
    )
    return ((one - other) / columns.std().replace(0, np.nan)).fillna(0)


def balance_table(
    dataset: Dataset, treated: Floats, chances: Floats, weights: Floats
) -> pd.DataFrame:
    """Return how far the arms differ in each column, before and after weighting by the chances."""
    columns, inverse = numeric_columns(dataset), treated / chances + (1 - treated) / (1 - chances)
    table = pd.DataFrame(
        {
            "before": differences(columns, treated, weights),
            "after": differences(columns, treated, weights * inverse),
        }
    )
    return table.sort_values("before", key=abs, ascending=False, kind="stable").rename_axis(
        "column"
    )
