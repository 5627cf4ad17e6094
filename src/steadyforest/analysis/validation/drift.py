"""How each column of a table differs from what it was in training."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import number
from steadyforest.analysis.validation.novelty import novelty_table
from steadyforest.analysis.validation.stability import (
    USUAL_LIMIT,
    prediction_drift,
    shares_by_bin,
    stability_index,
)
from steadyforest.data.dataset import effective_rows, spread_over, typical_rows
from steadyforest.data.fingerprint import row_hashes
from steadyforest.data.matrix import Matrix, take_rows
from steadyforest.kernels.arrays import Floats
from steadyforest.model.drift import count_watched, measure, typical, unknown_share
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.fitted import FittedForest, fitted_forest, last_step

NO_PROFILE = (
    "This model has no profile of its columns, since it is from an older release. Fit it again, "
    "or update it."
)
_CELLS, _ROWS = 1 << 21, (1000, 50_000)


def drift(model: Any, X: Any, limit: float = USUAL_LIMIT) -> pd.DataFrame:
    """Hold each column of a table against the profile that the model kept of it in training.

    Each column is looked at alone, so a change in how columns go together, or in how the target
    depends on them, is not seen. Of a large table, up to 50,000 evenly spread rows are used.

    Parameters
    ----------
    model : fitted tree or forest
        Or a pipeline or a search that ends in one.
    X : table
        New rows. No target is needed.
    limit : float, default=0.25
        The population stability index (PSI) above which a change counts. By custom, under 0.1 is
        stable, and over 0.25 a large change.

    Returns
    -------
    DataFrame
        Indexed by column, the most important first, for up to 1,000 columns. `status` is 'ok',
        'shifted', 'blank' or 'unknown levels', and `drifted` whether it is other than 'ok'. That
        takes a quarter of the rows (fewer, if cells of a leading column are lost), and more than
        chance. `matters` is whether `predict` watches
        the column, by `importance`: its share of what the splits gained, which is cruder than
        `sf.importance`. `distance`, from 0 to 1, is the share of the known values that would have
        to move. `typical` and `typical_then` are the commonest level, or the median of the values
        other than 0, as text. `missing`, `missing_then` and `unknown` are shares of the rows.
        A column's `psi` is `over_limit` if it exceeds the limit, and what chance could give.

        ``attrs["predictions"]`` has the same two for the model's output, against the out-of-bag
        predictions, with its `mean` and `mean_then`. ``attrs["outside"]`` is the share of rows that
        `novelty` calls outside. Each is None if the model cannot tell. ``attrs["over_limit"]`` is
        whether the predictions, or a column that matters, are over the limit.

    Raises
    ------
    ValueError
        If the model has no profile.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> X["petal width (cm)"] *= 10
    >>> sf.drift(model, X).loc["petal width (cm)", ["status", "typical_then", "typical"]].tolist()
    ['shifted', '1.3', '13']
    """
    model, X = last_step(model, X)
    fitted = fitted_forest(model)
    if fitted.profile is None:
        raise ValueError(NO_PROFILE)
    matrix, limit = fitted.validate_input(X), number("limit", limit, 0)
    table = drift_table(fitted, matrix, X, limit=limit)
    assert table is not None
    matrix = take_rows(matrix, spread_over(matrix.shape[0], _ROWS[1]))
    predictions, bags, new = None, fitted.model.bags, np.arange(matrix.shape[0])
    if bags and bags.fingerprint.keys is not None:  # Training rows are predicted too sharply.
        new = np.flatnonzero(~bags.fingerprint.seen_among(row_hashes(matrix), bags.units))
    if len(new):
        outputs = fitted.outputs(take_rows(matrix, new))
        predictions = prediction_drift(fitted, outputs, len(new), limit)
    novel, is_over = novelty_table(fitted, matrix), (table["over_limit"] & table["matters"]).any()
    table.attrs = {
        "limit": limit,
        "over_limit": bool(is_over or (predictions and predictions["over_limit"])),
        "predictions": predictions,
        "outside": None if novel is None else float(novel["outside"].mean()),
    }
    return table


def drift_table(
    fitted: FittedForest,
    matrix: Matrix,
    X: Any,
    weights: Floats | None = None,
    limit: float = USUAL_LIMIT,
) -> pd.DataFrame | None:
    """Return the table that `drift` documents, or None. `matrix` is X as the model takes it."""
    profile, schema = fitted.profile, fitted.schema
    if profile is None:
        return None
    columns = profile.columns.tolist()
    n_rows = int(np.clip(_CELLS // len(columns), *_ROWS))
    found = measure(
        profile, schema, matrix, len(columns), typical_rows(matrix.shape[0], weights, n_rows)
    )
    pairs = list(zip(columns, found.cells, strict=True))
    unknown = np.array([unknown_share(X, schema, j, found.rows, cells) for j, cells in pairs])
    missing = np.maximum(found.shares.missing - unknown, 0).round(12)
    by_levels = found.emptied & (unknown > missing - profile.shares.missing)
    then, now = zip(*(typical(profile, schema, *it) for it in enumerate(found.cells)), strict=True)
    faults = {"unknown levels": by_levels, "blank": found.emptied, "shifted": found.shifted}
    is_category = np.isin(columns, list(schema.levels))
    bins = [shares_by_bin(it, profile.points, is_category) for it in (profile.shares, found.shares)]
    # Levels that were too rare to be met in training are expected to come as gaps.
    bins[0][:, 0] += (novel := np.minimum(profile.novel, bins[0][:, -1]))
    bins[0][:, -1] -= novel
    index, by_chance = stability_index(bins[0], bins[1], profile.n_rows, effective_rows(found.rows))
    table = {
        "status": np.select(list(faults.values()), list(faults), "ok"),
        "drifted": found.emptied | found.shifted,
        "matters": np.arange(len(columns)) < count_watched(profile, schema),
        "importance": profile.importances,
        "distance": found.distances,
        "typical_then": then,
        "typical": now,
        "missing_then": profile.shares.missing,
        "missing": missing,
        "unknown": unknown,
        "psi": index,
        "over_limit": index > np.maximum(by_chance, limit),
    }
    return pd.DataFrame(table, pd.Index(map(schema.name, columns), name="column"))


def drift_in(evaluation: Evaluation, X: Any) -> pd.DataFrame | None:
    """Return the drift of an evaluation's rows, given as X. Training rows have none."""
    if evaluation.out_of_bag or evaluation.later:
        return None
    return drift_table(evaluation.fitted, evaluation.dataset.matrix, X, evaluation.weights)


def drifted_as_text(table: pd.DataFrame | None) -> list[str]:
    """Return the columns that have drifted, if any have, for a result's repr."""
    if table is None or not table["drifted"].any():
        return []
    return ["", "Columns that have drifted", _drifted(table).to_string()]


def drifted_as_html(table: pd.DataFrame | None) -> str:
    return _drifted(table).to_html() if table is not None and table["drifted"].any() else ""


def _drifted(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["drifted"]].drop(columns=["drifted", "over_limit"]).head(10).round(3)
