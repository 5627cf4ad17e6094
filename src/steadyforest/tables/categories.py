"""Text to categories, and to the levels that a model knows."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest._words import normal_spelling, shown
from steadyforest.tables.grid import Text

_SPELLINGS = (
    "na n/a n.a. n.a n\\a #n/a #na <na> nan -nan nat null (null) none nil missing \\n "
    "? . .. - -- --- \u2013 \u2014 #div/0! #value! #ref! #num! #name? #null!"
)
# What stands for a missing value among numbers or dates, in lower case. In text these are values.
MISSING = frozenset(_SPELLINGS.split())

_UNPADDED_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_ANY_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


def as_category(text: Text, levels: Sequence[str] | None = None) -> pd.Categorical:
    """Return cells as categories: `levels` if given, or else those that occur, sorted."""
    if levels is None:
        found = pc.unique(text).drop_null()
        known = found.take(pc.sort_indices(found))
    else:
        known = pa.array(levels, pa.string())
    codes = np.asarray(pc.index_in(text, known).fill_null(-1))
    return pd.Categorical.from_codes(codes, pd.Index(known.to_pylist()), validate=False)


def without_lookalikes(
    name: str, column: pd.Categorical, tell: Callable[[str], None]
) -> pd.Categorical:
    """Join the levels that look the same, under their normal spelling if that occurs."""
    levels = column.categories.tolist()
    if "".join(levels).isascii():
        return column
    normal, kept = [*map(normal_spelling, levels)], dict[str, str]()
    for level, spelling in zip(levels, normal, strict=True):
        if kept.setdefault(spelling, level) != spelling == level:
            kept[spelling] = level
    if len(kept) == len(levels):
        return column
    left = pd.Index([x for x, spelling in zip(levels, normal, strict=True) if kept[spelling] == x])
    tell(
        f"Column {shown(name)} spells some categories in two ways that look the same, as in "
        f"{min(set(levels) - set(left))!a}. They were taken as one."
    )
    codes = np.append(left.get_indexer([kept[spelling] for spelling in normal]), -1)
    return pd.Categorical.from_codes(codes[column.codes], left, ordered=column.ordered)


def as_levels(column: pd.Categorical, levels: Sequence[object]) -> pd.Categorical:
    """Replace each text by the one of `levels` that it spells; any other stays as it is."""
    exact = {str(level): level for level in levels}
    has_text = any(isinstance(level, str) for level in levels)
    alike = defaultdict(list)
    for level in levels:
        alike[_meaning(str(level), has_text)].append(level)

    def level_of(cell: str) -> object:
        if cell in exact:
            return exact[cell]
        if len(same := alike.get(_meaning(cell, has_text), [])) == 1:
            return same[0]
        return None if not has_text and cell.lower() in MISSING else cell

    codes, found = pd.factorize(np.array([*map(level_of, column.categories), None], object))
    return pd.Categorical.from_codes(codes[column.codes], pd.Index(list(found)), validate=False)


def _meaning(cell: str, is_text: bool) -> object:
    """Return what stays the same when a value is saved in another format: 7.0 is 7, TRUE true."""
    cell = normal_spelling(cell.strip())
    if cell.lower() in ("true", "false"):
        return cell.lower() if is_text else Decimal(cell.lower() == "true")
    if (_UNPADDED_NUMBER if is_text else _ANY_NUMBER).fullmatch(cell):
        return Decimal(cell.replace(",", "."))
    return cell
