"""Converting a few rows of a frame cell by cell: pandas takes long to hand over each column."""

import numpy as np
import pandas as pd

from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats

_MOST_ROWS, _MOST_CELLS = 32, 2048


def few_rows_to_floats(frame: pd.DataFrame, schema: Schema) -> Floats | None:
    """Do as `frame_to_floats` does, if each cell is missing, a plain number or a known level.

    Return None for any other frame, and so leave all notices and errors to that function.
    """
    if not schema.levels or len(frame) > _MOST_ROWS or frame.size > _MOST_CELLS:
        return None
    not_numbers = schema.dates | schema.durations | schema.empty
    columns = frame.to_numpy(object).T.tolist()
    for position, cells in enumerate(columns):
        levels = schema.levels.get(position)
        for row, cell in enumerate(cells):
            if (
                position in schema.left_out
                or cell is None
                or cell is pd.NA
                or (type(cell) is float and cell != cell)
            ):
                cells[row] = np.nan
            elif position in not_numbers:
                return None
            elif levels is None:
                if type(cell) not in (float, int, bool):
                    return None
            # No float: pandas may have rounded a whole number to it.
            elif type(cell) in (str, int, bool) and cell in levels:
                cells[row] = levels.index(cell)
            else:
                return None
    return np.array(columns, np.float64).T
