"""What all derived columns have in common.

A derived column is a function of one row's cells and nothing else. So a training row has the same
value in it when it is fitted, scored out of bag, updated and predicted.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Floats

# By input column, its cells as strings, with "" for a gap.
Texts = Mapping[int, NDArray[np.object_]]


class DerivedColumn(NamedTuple):
    """One derived column."""

    name: str  # follows the input column's name, as in "opened: its weekday"
    levels: tuple[Any, ...] = ()  # if it is a category
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class Feature(ABC):
    """The columns that are derived from one input column, or from two."""

    columns: tuple[int, ...]

    @abstractmethod
    def parts(self, names: Sequence[str], levels: Sequence[Sequence[Any]]) -> list[DerivedColumn]:
        """Describe the derived columns. `names` and `levels` are those of `columns`."""

    @abstractmethod
    def values(self, matrix: Floats, texts: Texts) -> Floats:
        """Return (n_rows, n_parts), from the matrix of input columns."""
