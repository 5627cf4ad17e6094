"""SARF's randomness: consecutive packs of trees, each driven by one freshly seeded sequence."""

from collections.abc import Callable, Sequence

import numpy as np

from steadyforest.forest.streams import tree_streams
from steadyforest.kernels.arrays import Words

SEED_STEP = 100
_PERIOD = 1 << 48
_JAVA_MULTIPLIER, _JAVA_INCREMENT = 0x5DEECE66D, 0xB


def pack_streams(generator: str, seeds: Sequence[int], n_trees: int, draws_per_tree: int) -> Words:
    """Return each tree's stream. Where the trees do not divide evenly, the first packs have more.

    How many numbers a tree draws is known only once it is grown. So that trees need not wait for
    each other, each takes the next block of its pack's sequence, long enough for any tree.
    """
    size, n_larger = divmod(n_trees, len(seeds))
    # Odd, because positions a power of two apart share the low bits of their states.
    block = draws_per_tree | 1
    packs = [
        GENERATORS[generator](seed % 2**64, size + (j < n_larger), block)
        for j, seed in enumerate(seeds)
    ]
    return np.concatenate(packs)


def _java(seed: int, n_trees: int, block: int) -> Words:
    return _congruential(seed, _JAVA_MULTIPLIER, _JAVA_INCREMENT, n_trees, block)


def _varied(seed: int, n_trees: int, block: int) -> Words:
    """An odd increment and a multiplier of 5 modulo 8 give the full period (Hull and Dobell)."""
    multiplier, increment = np.random.SeedSequence(seed).generate_state(2, np.uint64).tolist()
    return _congruential(
        seed, multiplier % _PERIOD & ~7 | 5, increment % _PERIOD | 1, n_trees, block
    )


def _modern(seed: int, n_trees: int, block: int) -> Words:
    """SplitMix64 is made to be split: the pack's sequence deals each tree a branch in turn."""
    return tree_streams(seed, 0, n_trees)


def _congruential(seed: int, multiplier: int, increment: int, n_trees: int, block: int) -> Words:
    if n_trees * block > _PERIOD:
        raise ValueError(
            f"A 48-bit generator would repeat itself within {n_trees:,} trees on data this large. "
            "Use more streams, or generator='modern'."
        )
    states = [(seed ^ multiplier) % _PERIOD]
    if n_trees > 1:
        # k steps of x -> a x + c make x -> a^k x + c (a^k - 1) / (a - 1).
        power = pow(multiplier, block, (multiplier - 1) * _PERIOD)
        shift = increment * (power - 1) // (multiplier - 1)
        for _ in range(n_trees - 1):
            states.append((power * states[-1] + shift) % _PERIOD)
    return np.array([(state, multiplier, increment) for state in states], np.uint64)


GENERATORS: dict[str, Callable[[int, int, int], Words]] = {
    "java": _java,
    "varied-lcg": _varied,
    "modern": _modern,
}
