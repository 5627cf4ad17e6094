"""Writing a table whose gaps were filled, with its known cells as the file had them."""

import pandas as pd

from steadyforest._habits import habits_of
from steadyforest.tables.numerals import number_text

_PLAIN_NUMBER = r"[-+]?\d*\.?\d*(?:[eE][-+]?\d+)?%?"


def as_written(cells: pd.DataFrame, read: pd.DataFrame, filled: pd.DataFrame) -> pd.DataFrame:
    """Take a table as text, as it was `read`, and `filled`.

    The result is a plain CSV table. So dates, and numbers with a currency or a decimal comma, are
    written in the plain way throughout their column.
    """
    habits, columns = habits_of(read), {}
    has_points = habits is None or habits.decimal != ","
    for name, column in filled.items():
        known, texts = read[name].notna(), cells[name].str.strip()
        is_number = column.dtype.kind in "iuf"
        if is_number and _are_plain(texts[known], has_points):
            is_percent = known.any() and texts[known].str.endswith("%").all()
            fills = _texts(column * 100) + "%" if is_percent else _texts(column)
            columns[name] = texts.where(known, fills)
        elif name in read.attrs.get("utc", ()):
            columns[name] = column.dt.tz_localize("UTC")
        else:
            columns[name] = _texts(column) if is_number else column
    return pd.DataFrame(columns)


def _are_plain(texts: pd.Series, has_points: bool) -> bool:
    """Beside decimal commas, a point marks thousands."""
    is_misleading = not has_points and texts.str.contains(".", regex=False).any()
    return bool(texts.str.fullmatch(_PLAIN_NUMBER).all() and not is_misleading)


def _texts(numbers: pd.Series) -> pd.Series:
    return numbers.map(lambda it: number_text(float(f"{it:.15g}")), na_action="ignore").astype(
        "string"
    )
