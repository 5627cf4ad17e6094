"""Reading the arrays that `layout` describes: which way a value goes at a node, and outcomes."""

from steadyforest.kernels.arrays import Floats, Indices, at, signed
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, Trees


@inlined
def projected(forest: Trees, projection: int, basis_values: Floats) -> float:
    """Return a projection of one row. It is exact, so the order of adding changes no bit."""
    total = 0.0
    for k in range(forest.first_term[at(projection)], forest.first_term[at(projection + 1)]):
        term = forest.terms[at(k)]
        total += term.weight * basis_values[term.place]
    return total


@inlined
def in_level_set(level_sets: Indices, position: int, level: int) -> bool:
    if level < MASKED_LEVELS:
        return bool((signed(level_sets[at(position)]) >> level) & 1)
    low = position + 2
    stop = high = low + signed(level_sets[at(position + 1)])
    while low < high:
        middle = (low + high) >> 1
        if level_sets[at(middle)] < level:
            low = middle + 1
        else:
            high = middle
    return low < stop and level_sets[at(low)] == level


@inlined
def goes_right(value: float, threshold: float, split_type: int, level_sets: Indices) -> bool:
    if split_type == BY_LEVEL:
        return value >= 0 and in_level_set(level_sets, int(threshold), int(value))
    return bool((value > threshold) | ((value != value) & (split_type == MISSING_RIGHT)))


@inlined
def time_rank_of(outcome: float) -> int:
    """Unpack a survival target, as `Survival.unpack` does."""
    return int(outcome) >> 1


@inlined
def event_of(outcome: float) -> int:
    return int(outcome) & 1
