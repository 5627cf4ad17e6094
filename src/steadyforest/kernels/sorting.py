"""Sorting without allocating."""

from steadyforest.kernels.arrays import Floats, Indices, at
from steadyforest.kernels.compiling import subroutine
from steadyforest.kernels.simd import choose

_RUN = 8


@subroutine
def sort_pairs(keys: Floats, items: Indices, size: int) -> None:
    """Sort the first `size` keys, and their items with them. Ties keep their order.

    No key is NaN. Both arrays are at least twice that size: the rest is scratch.
    """
    for i in range(1, size):
        key, item, j = keys[at(i)], items[at(i)], i
        while j % _RUN and keys[at(j - 1)] > key:
            keys[at(j)], items[at(j)] = keys[at(j - 1)], items[at(j - 1)]
            j -= 1
        keys[at(j)], items[at(j)] = key, item
    source, target, run = 0, size, _RUN
    while run < size:
        for start in range(0, size, 2 * run):
            left = source + start
            right = middle = source + min(start + run, size)
            stop = source + min(start + 2 * run, size)
            for i in range(target + start, target + stop - source):
                smaller = keys[at(min(right, stop - 1))] < keys[at(min(left, stop - 1))]
                from_right = (left == middle) | ((right < stop) & smaller)
                taken = choose(from_right, right, left)
                keys[at(i)], items[at(i)] = keys[at(taken)], items[at(taken)]
                right += from_right
                left += 1 - from_right
        source, target, run = target, source, 2 * run
    for i in range(source):
        keys[i], items[i] = keys[at(source + i)], items[at(source + i)]
