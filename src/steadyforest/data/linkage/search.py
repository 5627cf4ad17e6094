"""Searching a table for rows that belong together."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from steadyforest._utils.text import listed, shown
from steadyforest.data.dataset import Dataset
from steadyforest.data.linkage.copies import copies, near_copies, noisy_copies
from steadyforest.data.linkage.ids import ids_of, possible_ids
from steadyforest.data.linkage.sketch import Sketch, joined, numbered
from steadyforest.kernels.arrays import Ints

_FEWEST_ROWS = 40
_LARGEST_SHARE = 0.5  # of the rows, in a group that two ways of linking make together

# Whether the rows of each group share the errors of a forest that saw none of them. With the last
# argument set, they must share more than they do with the group of the next number.
Check = Callable[[Dataset, Ints, bool], bool]


class Found(NamedTuple):
    groups: Ints
    by: str  # what showed them, in words that follow "by"
    ids: Sequence[int] = ()  # columns that do nothing but name the groups


def find_groups(
    dataset: Dataset,
    ids: Mapping[int, Ints],
    kept: Collection[int] = (),
    check: Check = lambda *_: True,
) -> Found | None:
    """Look for an ID that repeats, for copies, and for near copies. `ids` are known ones.

    The result depends neither on the order of the rows nor on the places of the columns.
    """
    dataset, kept = dataset.for_linkage(), {*kept, *dataset.schema.text}
    schema = dataset.schema
    if dataset.n_rows < _FEWEST_ROWS:
        return None
    sketch = Sketch.of(dataset.matrix, dataset.y[0], dataset.target.has_classes)
    found = [Found(groups, shown(schema.name(j))) for j, groups in ids.items()]
    has_id = bool(found)
    if (equal := copies(sketch)) is not None:
        found.append(Found(_as_given(equal, sketch), "copies of rows"))
    if not has_id and (near := _near_copies(dataset, sketch, kept, check)):
        found.append(near)
    return _together(found, sketch) if found else None


def _near_copies(
    dataset: Dataset, sketch: Sketch, kept: Collection[int], check: Check
) -> Found | None:
    schema = dataset.schema
    columns = [j for j in sketch.columns.tolist() if j not in kept and j not in schema.empty]
    is_alone = schema.n_columns - len(schema.empty) < 2  # Without it, nothing could be learned.
    for column, groups in () if is_alone else possible_ids(dataset, columns):
        if check(dataset.leaving_out([column]), groups, column not in schema.levels):
            return Found(groups, shown(schema.name(column)), [column])
    if keyed := near_copies(sketch):
        groups, key = _as_given(keyed[0], sketch), sorted(sketch.columns[keyed[1]].tolist())
        ids = ids_of(groups, dataset, set(key) & set(columns))
        if check(dataset.leaving_out(ids), groups, False):
            names = listed(map(schema.name, ids or key), 3)
            return Found(groups, names if ids else f"equal values of {names}", ids)
    if (clumps := noisy_copies(sketch)) is not None:
        groups = _as_given(clumps, sketch)
        if check(dataset, groups, False):
            return Found(groups, "near copies of rows")
    return None


def _together(found: list[Found], sketch: Sketch) -> Found:
    """Join the groups that any of these connect, and number them in the sketch's order."""
    heads = [np.unique(it.groups, return_index=True)[1][it.groups] for it in found]
    groups = joined([np.arange(sketch.n_rows)] * len(found), heads, sketch.n_rows)
    main = min(found, key=lambda it: it.groups.max())
    if np.bincount(groups).max() > _LARGEST_SHARE * sketch.n_rows:
        groups = main.groups
    ids = [column for it in found for column in it.ids]
    return Found(_as_given(numbered(groups[sketch.rows]), sketch), main.by, ids)


def _as_given(by_row: Ints, sketch: Sketch) -> Ints:
    restored = np.empty_like(by_row)
    restored[sketch.rows] = by_row
    return restored
