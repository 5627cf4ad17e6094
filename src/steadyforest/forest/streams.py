"""Each tree's source of randomness."""

from numbers import Integral
from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Words
from steadyforest.kernels.draws import INCREMENT, STATE

_MARK, _STREAM_BYTES = b"tree", 24


def resolve_seed(random_state: Any) -> int:
    """Return the seed that `random_state` stands for. None draws one from numpy's global state."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**32, dtype=np.int64))
    raise ValueError(
        "random_state must be None, a whole number from 0 up, or a numpy generator, not "
        f"{random_state!r}."
    )


def tree_streams(seed: int, start: int, stop: int) -> Words:
    """Return the streams of the trees numbered from `start` up to `stop`.

    Each depends on the seed and the tree's number alone, so threads and warm starts change
    nothing. Both are hashed: with arithmetic on seeds, nearby seeds would share trees.
    """
    keys = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    words = keys + np.arange(start, stop, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    streams = np.zeros((stop - start, 3), np.uint64)
    streams[:, STATE] = words[:, 0]
    streams[:, INCREMENT] = words[:, 1] | np.uint64(1)
    return streams


def seed_for(stream: Words) -> int:
    """Return the seed that gives a single tree this very stream: its words, under a mark."""
    return int.from_bytes(_MARK + stream.astype(">u8").tobytes())


def lone_stream(seed: int) -> Words:
    """Return the stream of a single tree, which is that of a forest's first or from `seed_for`."""
    spelled = seed.to_bytes((seed.bit_length() + 7) // 8)
    if spelled[:-_STREAM_BYTES] != _MARK:
        return tree_streams(seed, 0, 1)
    return np.frombuffer(spelled[-_STREAM_BYTES:], ">u8").astype(np.uint64)[None]
