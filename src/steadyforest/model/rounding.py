"""Rounding the numbers in steady and boosted trees as they grow, so that model files are small.

A file then holds each distinct number once. The errors are far below the seed noise, and a saved
model answers exactly as it did before it was saved.
"""

from typing import Any

import numpy as np

from steadyforest.kernels.layout import Trees

# Binary digits after the leading one: of a whole prediction, of one step in a chain, and of a gain.
VALUE_BITS, STEP_BITS, _GAIN_BITS = 9, 6, 3


def rounded(values: Any, n_bits: int) -> Any:
    """Round to so many binary digits, in a way that keeps the values' order and type."""
    dropped = np.finfo(values.dtype).nmant - n_bits
    words = np.ascontiguousarray(values).view(f"u{values.itemsize}")
    return ((words + (1 << (dropped - 1))) >> dropped << dropped).view(values.dtype)


def with_rounded_gains(trees: Trees) -> Trees:
    return trees._replace(gains=rounded(trees.gains, _GAIN_BITS))
