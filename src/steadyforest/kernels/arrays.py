"""Names for the array types that kernels take, and ways to bring arrays into those types."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Records = NDArray[Any]

Array = TypeVar("Array", bound=np.ndarray)

# Index with `array[at(i)]` in hot loops: a signed index costs a test for being negative.
at: Any = np.uint64
# Widen with `signed(i)`: mixed with a signed integer, an unsigned one would become a float.
signed: Any = np.int64


def read_only(array: Array) -> Array:
    """Return a read-only view. Numba would compile again for each mix of writable inputs."""
    view = array.view() if array.flags.aligned else array.copy()
    view.flags.writeable = False
    return view


def power_of_two(largest: float) -> float:
    """Return a divisor that brings extreme magnitudes near 1 without rounding anything."""
    exponent = math.frexp(largest)[1]
    return math.ldexp(1.0, exponent - 1) if abs(exponent) > 40 else 1.0


def aligned(size: int, *, zeroed: bool = False) -> Floats:
    """Return floats that start on a cache line, so that no vector straddles two."""
    padded = np.zeros(size + 8) if zeroed else np.empty(size + 8)
    skip = -padded.__array_interface__["data"][0] % 64 // 8
    return padded[skip : skip + size]
