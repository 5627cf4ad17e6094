"""Curves that are an array of rows by times, and whose rows are also functions of time."""

from typing import Any, Self

import numpy as np

from steadyforest.kernels.arrays import Floats


class Curves(np.ndarray):
    """scikit-survival calls each row, as `curve(times)`. What is computed from it is plain."""

    x: Floats | None = None  # the times, under scikit-survival's name
    start = 1.0  # the value before the first of them

    @classmethod
    def of(cls, values: Floats, times: Floats, start: float) -> Self:
        curves = values.view(cls)
        curves.x, curves.start = times, start
        return curves

    @property
    def y(self) -> Floats:
        return self.view(np.ndarray)

    def __call__(self, times: Any) -> Any:
        if self.x is None:
            raise TypeError("These values are no longer whole curves. Predict them with `times`.")
        passed = np.searchsorted(self.x, times, side="right")
        return np.where(passed > 0, self.y[..., passed - 1], self.start)[()]

    def __getitem__(self, index: Any) -> Any:
        part = self.y[index]
        rows = self.ndim == 2 and not isinstance(index, tuple) and np.ndim(index) < 2
        return self.of(part, self.x, self.start) if rows and self.x is not None else part

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.of, (self.y, self.x, self.start)

    def __repr__(self) -> str:
        return repr(self.y)
