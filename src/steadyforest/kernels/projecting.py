"""Computing an oblique tree's projections for a block of rows, which then walk as in any tree."""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, at, signed
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.simd import broadcast, lane, load

TILE = 16  # rows, as four f64x4


class Projecting(NamedTuple):
    basis_values: Floats  # tiles by the basis by a tile's rows, flat
    cells: Floats  # whole tiles of rows by the columns and one tree's projections, flat
    n_columns: int


NO_PROJECTIONS = Projecting(np.empty(0), np.empty(0), 0)


@inlined
def _store_down(cells: Floats, first: int, width: int, vector: object) -> None:
    for k in range(4):
        cells[at(first + k * width)] = lane(vector, k)


@subroutine
def project(forest: Trees, tree: int, work: Projecting, width: int) -> None:
    """Write the tree's projections after the columns in each row of `width` cells."""
    first_term = forest.first_term[forest.first_projection[tree] :]
    n_projections = forest.first_projection[tree + 1] - forest.first_projection[tree]
    for tile in range(len(work.cells) // (TILE * width)):
        values = work.basis_values[tile * TILE * len(forest.basis) :]
        for projection in range(n_projections):
            a = b = c = d = broadcast(0.0)
            for k in range(first_term[projection], first_term[projection + 1]):
                term = forest.terms[at(k)]
                weight, place = broadcast(np.float64(term.weight)), TILE * signed(term.place)
                a = a + weight * load(values, place)
                b = b + weight * load(values, place + 4)
                c = c + weight * load(values, place + 8)
                d = d + weight * load(values, place + 12)
            first = tile * TILE * width + work.n_columns + projection
            _store_down(work.cells, first, width, a)
            _store_down(work.cells, first + 4 * width, width, b)
            _store_down(work.cells, first + 8 * width, width, c)
            _store_down(work.cells, first + 12 * width, width, d)
