"""Random numbers and bags.

A stream is three words: state, multiplier, increment. Multiplier 0 selects SplitMix64; any other
selects a 48-bit linear congruential generator that draws as java.util.Random does.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Words, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine

STATE, MULTIPLIER, INCREMENT = 0, 1, 2


class Sampling(NamedTuple):
    """How each tree's bag is drawn."""

    n_draws: int
    replace: bool
    weights: Floats  # (n_rows,) of one copy of each row; a row of weight 0 is never drawn
    cumulative: Floats  # (n_rows,) running sum of the rows' chances; empty if they are equal
    # (n_rows,) or empty. If given, the draws are of whole groups, at equal chances. Groups are
    # numbered as they first occur among the rows that can be drawn; the other rows have 0.
    groups: Indices = np.empty(0, np.uint32)


@inlined
def _congruential_bits(stream: Words, n_bits: int) -> int:
    state = (stream[STATE] * stream[MULTIPLIER] + stream[INCREMENT]) & np.uint64((1 << 48) - 1)
    stream[STATE] = state
    return int(signed(state >> np.uint64(48 - n_bits)))


@inlined
def random_word(stream: Words) -> np.uint64:
    """Draw 64 bits from a SplitMix64 stream."""
    word = stream[STATE] + stream[INCREMENT]
    stream[STATE] = word
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint64(word ^ (word >> np.uint64(31)))


@inlined
def uniform(stream: Words) -> float:
    """Draw from [0, 1)."""
    if stream[MULTIPLIER]:
        high = _congruential_bits(stream, 26)
        return ((high << 27) + _congruential_bits(stream, 27)) * 2.0**-53
    return float(signed(random_word(stream) >> np.uint64(11)) * 2.0**-53)


@inlined
def below(stream: Words, bound: int) -> int:
    """Draw from 0, ..., bound - 1, for a bound under 2**31."""
    if not stream[MULTIPLIER]:
        return int(uniform(stream) * bound)
    while True:
        bits = _congruential_bits(stream, 31)
        if bound & (bound - 1) == 0:
            return (bound * bits) >> 31
        value = int(signed(np.uint32(bits) % np.uint32(bound)))
        if bits - value + bound <= 1 << 31:  # Otherwise small values would be favoured.
            return value


@inlined
def shuffle_step(stream: Words, items: Indices | Ints, position: int, size: int) -> None:
    """Take one step of a Fisher-Yates shuffle: swap a random later item into `position`."""
    other = at(position + below(stream, size - position))
    items[at(position)], items[other] = items[other], items[at(position)]


@inlined
def _draw_groups(stream: Words, sampling: Sampling, counts: Indices) -> None:
    n_groups = 0
    for row in range(len(counts)):
        n_groups = max(n_groups, signed(sampling.groups[row]) + 1)
    wanted = sampling.n_draws
    if sampling.replace:
        for _ in range(wanted):
            counts[at(below(stream, n_groups))] += 1
    else:
        for group in range(n_groups):
            taken = below(stream, n_groups - group) < wanted
            counts[group] = taken
            wanted -= taken
    # No row comes before its group's number, so backward no count is overwritten too soon.
    for row in range(len(counts) - 1, -1, -1):
        counts[row] = counts[sampling.groups[row]] * (sampling.weights[row] > 0)


@subroutine
def draw_bag(stream: Words, sampling: Sampling, counts: Indices) -> None:
    """Set `counts` to how often each row is drawn."""
    n_rows = len(counts)
    n_eligible = 0
    for row in range(n_rows):
        counts[row] = 0
        n_eligible += sampling.weights[row] > 0
    if len(sampling.groups):
        _draw_groups(stream, sampling, counts)
    elif not sampling.replace:
        wanted = sampling.n_draws
        for row in range(n_rows):
            if sampling.weights[row] > 0:
                taken = wanted >= n_eligible or below(stream, n_eligible) < wanted
                counts[row] = taken
                wanted -= taken
                n_eligible -= 1
    elif len(sampling.cumulative) == 0:
        for _ in range(sampling.n_draws):
            counts[at(below(stream, n_rows))] += 1
    else:
        for _ in range(sampling.n_draws):
            target = uniform(stream) * sampling.cumulative[n_rows - 1]
            row, span = 0, n_rows
            while span > 1:
                half = span >> 1
                row += half * (sampling.cumulative[at(row + half - 1)] <= target)
                span -= half
            counts[at(row)] += 1


@kernel
def redraw_bags(streams: Words, sampling: Sampling, counts: Indices, in_bag: Bytes) -> None:
    """Set bit `row % 8` of `in_bag[tree, row // 8]`, which starts at 0, for the rows in each bag.

    This advances `streams`, and leaves the last tree's bag in `counts`.
    """
    for tree in range(len(streams)):
        draw_bag(streams[tree], sampling, counts)
        for row in range(len(counts)):
            in_bag[tree, row >> 3] |= (counts[row] > 0) << (row & 7)
