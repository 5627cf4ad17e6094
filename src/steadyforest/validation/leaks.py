"""Looking for columns that give the target away, in rows that came from no file."""

import pandas as pd

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import is_sparse, some_rows
from steadyforest.data.schema import column_names
from steadyforest.tables.traps import warn_about_traps

_MOST_CELLS = 1 << 22


def warn_of_leaks(examples: Examples) -> None:
    schema, target = examples.schema, examples.target
    n_rows = _MOST_CELLS // schema.n_columns
    if target.n_outputs > 1 or target.scored_in_pairs or not n_rows:
        return
    rows = some_rows(examples.n_rows, n_rows)
    cells = examples.take(rows).matrix
    frame = pd.DataFrame(cells.toarray() if is_sparse(cells) else cells, None, column_names(schema))
    frame = frame.astype({schema.name(column): "category" for column in schema.unordered})
    name = target.name or "y"
    while name in frame.columns:
        name += "_"
    truth = pd.Series(target.restore(examples.y[:, rows]), name=name)
    truth = truth.astype("category") if target.classes else truth
    warn_about_traps(pd.concat([frame, truth], axis=1), name)
