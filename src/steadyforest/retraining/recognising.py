"""Finding a model's training rows in today's table, and what its trees know of each."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest._parallel import slices
from steadyforest.data.fingerprint import TARGET_BITS, Fingerprint, paired, row_hashes, row_keys
from steadyforest.data.groups import spread_to_groups
from steadyforest.data.matrix import Matrix, take_rows
from steadyforest.forest.bags import Bags, Cohort
from steadyforest.forest.model import Model
from steadyforest.kernels.arrays import Bytes, Floats, Ints

# A row is taken out of a refitted leaf by fitting the leaf to the others. With fewer of them left
# than this, that would be another tree.
_LEAST_INTACT = 0.8
_BITS_AT_ONCE = 1 << 24


class Matches(NamedTuple):
    places: Ints  # each of today's rows among the training rows, or -1
    intact: NDArray[np.bool_]  # whether it is there with the same target


def find_training_rows(bags: Bags | None, matrix: Matrix, y: Floats) -> Matches | None:
    """Take rows as the model encodes them. Return None if it cannot tell which it has seen."""
    if bags is None:
        return None
    keys, known = row_keys(row_hashes(matrix), y), bags.fingerprint.keys
    if known is None:  # A file of format 1 knows its rows only all together, and in their order.
        first = np.arange(min(bags.n_rows, len(keys)))
        if not bags.fingerprint.matches(Fingerprint.of(take_rows(matrix, first), y[:, first])):
            return None
        known = keys[first]
    places = paired(keys, known)
    intact = places >= 0
    spare = np.setdiff1d(np.arange(len(known)), places)
    relabelled = paired(keys[~intact] >> TARGET_BITS, known[spare] >> TARGET_BITS)
    places[~intact] = np.append(spare, -1)[relabelled]
    return Matches(places, intact)


def cohorts_of(model: Model, matches: Matches | None, today: Bags) -> tuple[Cohort, ...]:
    """Describe all of a model's trees by today's rows. `today` has a bag to lend to each."""
    bags, n_rows = model.bags, today.n_rows
    if bags is None or matches is None:
        everything = np.full((model.n_trees, (n_rows + 7) // 8), 255, np.uint8)
        return (Cohort(everything, np.ones(n_rows, bool), np.zeros(n_rows), 1, None, True),)
    latest = Cohort(
        replace(bags, cohorts=()).membership(bags.strata[-1]),
        np.ones(bags.n_rows, bool),
        bags.row_weights,
        int(np.count_nonzero(bags.row_weights)),
        model.smoothing,
        not bags.leave_rows_out,
    )
    return tuple(
        _carried_over(cohort, matches, today.membership(trees), today.units)
        for cohort, trees in zip([*bags.cohorts, latest], bags.strata, strict=True)
        if cohort.n_trees
    )


def _carried_over(cohort: Cohort, matches: Matches, lent: Bytes, groups: Any) -> Cohort:
    places, n_rows = matches.places, len(matches.places)
    known = (places >= 0) & cohort.seen[places]
    seen = spread_to_groups(known[None], groups)[0]
    in_bag = np.empty_like(lent)
    for part in slices(cohort.n_trees, 1 + _BITS_AT_ONCE // max(n_rows, len(cohort.seen))):
        own = spread_to_groups(_bits(cohort.in_bag[part])[:, places] & known, groups)
        bits = np.where(seen, own, _bits(lent[part])[:, :n_rows])
        in_bag[part] = np.packbits(bits, axis=1, bitorder="little")
    weights = cohort.weights[places] * matches.intact
    carried = replace(cohort, in_bag=in_bag, seen=seen, weights=weights)
    if cohort.smoothing and carried.intact < _LEAST_INTACT:
        return replace(carried, smoothing=None, opaque=True)
    return carried


def _bits(packed: Bytes) -> NDArray[np.bool_]:
    return np.unpackbits(packed, axis=1, bitorder="little").view(bool)
