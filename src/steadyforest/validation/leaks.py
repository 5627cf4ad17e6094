"""Looking for columns that give the target away, in rows that came from no file."""

import numpy as np
import pandas as pd

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import dense_floats, is_sparse, some_rows
from steadyforest.tables.traps import warn_about_traps

_MOST_CELLS, _LEAST_FILLED = 1 << 22, 0.005


def warn_of_leaks(examples: Examples) -> None:
    schema, target = examples.schema, examples.target
    columns = np.arange(schema.n_columns)
    if is_sparse(examples.matrix):  # A column that is nearly always 0 gives little away.
        n_filled = np.diff(examples.matrix.tocsc().indptr)
        columns = np.flatnonzero(n_filled >= max(_LEAST_FILLED * examples.n_rows, 8))
    if target.n_outputs > 1 or target.scored_in_pairs or not 0 < len(columns) <= _MOST_CELLS:
        return
    rows = some_rows(examples.n_rows, _MOST_CELLS // len(columns))
    cells = dense_floats(examples.take(rows).matrix[:, columns])
    frame = pd.DataFrame(cells, None, [schema.name(int(j)) for j in columns])
    frame = frame.astype({schema.name(column): "category" for column in schema.unordered})
    name = target.name or "y"
    while name in frame.columns:
        name += "_"
    truth = pd.Series(target.restore(examples.y[:, rows]), name=name)
    truth = truth.astype("category") if target.classes else truth
    warn_about_traps(pd.concat([frame, truth], axis=1), name)
