"""Summing up the out-of-bag votes of a few trees of several kinds, under several smoothings."""

from typing import NamedTuple

from steadyforest.kernels.arrays import Floats, Ints, at
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.simd import lane, load, spread, store


class BallotSums(NamedTuple):
    """Of votes, as (vote / `scale` − `centre`) / `unit`. Slots are padded to whole quads."""

    scale: float
    centre: Floats
    unit: float
    per_vote: Floats  # by row: the weight of one of its votes
    per_pair: Floats  # and of a pair of them
    totals: Floats  # rows by smoothings by kinds by slots
    within: Floats  # smoothings by kinds by kinds: products of votes from one bag, per pair
    squares: Floats  # smoothings by kinds, per vote
    scratch: Floats  # smoothings by kinds by slots, all 0 at first


@kernel
def add_ballots(places: Ints, votes: Floats, sums: BallotSums) -> None:
    """Add votes, which are kinds by `places` by smoothings by slots. `within` gets one triangle."""
    n_kinds, _, n_smoothings, n_slots = votes.shape
    scratch, width = sums.scratch, sums.scratch.shape[2]
    shrink, stretch = 1 / sums.scale, 1 / sums.unit
    for i in range(len(places)):
        row = at(places[i])
        for smoothing in range(n_smoothings):
            for kind in range(n_kinds):
                given, own = votes[kind, i, smoothing], scratch[smoothing, kind]
                for slot in range(n_slots):
                    own[slot] = (given[slot] * shrink - sums.centre[slot]) * stretch
        totals = sums.totals[row]
        for cell in range(0, scratch.size, 4):
            store(totals, cell, load(totals, cell) + load(scratch, cell))
        for smoothing in range(n_smoothings):
            kinds = scratch[smoothing]
            for a in range(n_kinds):
                product = 0.0
                for b in range(a + 1):
                    parts = spread(0.0)
                    for j in range(0, width, 4):
                        parts = parts + load(kinds, a * width + j) * load(kinds, b * width + j)
                    product = (lane(parts, 0) + lane(parts, 2)) + (lane(parts, 1) + lane(parts, 3))
                    sums.within[smoothing, a, b] += product * sums.per_pair[row]
                sums.squares[smoothing, a] += product * sums.per_vote[row]
