"""Processor operations that Numba does not offer, for kernels to call. See `intrinsics` for each.

Vectors are named by their element and their number of lanes: `f64x4` is four float64. The float
vectors `f64x4`, `f32x16` and `f32x128` support `+`, `-`, `*` and `/`. `u8x16` and `u8x64` hold bin
codes.
"""

from functools import partial
from typing import Any

from steadyforest.kernels.compiling import Part

F32_LANES, U8_LANES = 16, 64
CUTS_AT_ONCE = 8  # An f32x128 holds so many cuts for each of 16 columns.


def _intrinsics(names: str) -> list[Any]:
    """Refer to these by name, so that importing a kernel does not import Numba."""

    def numba_type(name: str) -> Any:
        from steadyforest.kernels.intrinsics import numba_type

        return numba_type(name)

    return [Part(partial(numba_type, name)) for name in names.split()]


# Scalars
lowest_bit, count_bits, as_bits, from_bits = _intrinsics("lowest_bit count_bits as_bits from_bits")
choose, prefetch = _intrinsics("choose prefetch")
# f64x4
load, store, broadcast, lane = _intrinsics("load store broadcast lane")
# 64 bytes of an array
take_flags, unequal_bytes, count_equal = _intrinsics("take_flags unequal_bytes count_equal")
# The vectors of screening
load_f32x16, load_f32x128, load_like = _intrinsics("load_f32x16 load_f32x128 load_like")
load_u8x16, load_u8x64, codes_as_f32x16 = _intrinsics("load_u8x16 load_u8x64 codes_as_f32x16")
put, put_picked, filled = _intrinsics("put put_picked filled")
lesser, greater, highest, exceeding = _intrinsics("lesser greater highest exceeding")
difference, where_above, add_where_above = _intrinsics("difference where_above add_where_above")
