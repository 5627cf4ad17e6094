"""Scoring cuts of sixteen columns at once, in single precision."""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Bytes, Indices, Words, at, signed
from steadyforest.kernels.bands import (
    BAND,
    CUTS_IN_SHEET,
    LINE,
    add_where_above,
    band_of_codes,
    exceeding,
    filled,
    greater,
    highest,
    lesser,
    load_band,
    load_like,
    load_line,
    load_quarter,
    load_sheet,
    put,
    put_picked,
    where_above,
)
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.draws import uniform
from steadyforest.kernels.runs import Bag, Runs
from steadyforest.kernels.simd import count_bits, lowest_bit
from steadyforest.kernels.workspace import Screen, Task

_SHEET = BAND * CUTS_IN_SHEET
_TRACE = 1e-5  # A side with less than this share of the weight may be rounding error.
_FEW_ROWS = 6
_TIED = 1 - 1e-5


@inlined
def _gains(
    task: Task, screen: Screen, bag: Bag, node: Runs, least: float, cuts: Any, lane: int
) -> Any:
    """Score a band or a sheet of cuts: of each column in the block, or of the one in `lane`.

    A cut that leaves under the share `least` of the weight on a side scores 0.
    """
    zero = weight = squares = filled(cuts, 0)
    per_weight, whole = len(node.rows) / node.weight, 0.0
    band = load_band(screen.gains, 0)
    if task.classifying:
        start = 0
        for run in range(node.n_runs):
            stop, part, total = screen.run_ends[run], zero, 0.0
            for i in range(start, stop):
                codes = _codes(screen, i, lane, band)
                own = 1.0 if bag.even_weight else bag.weights[node.rows[at(i)]] * per_weight
                part = add_where_above(part, codes, cuts, filled(cuts, own))
                total += own
            scale = screen.run_scales[run]
            part, total = part * filled(cuts, scale), total * scale
            put(screen.sums, run * _SHEET, part)
            screen.totals[run], weight, whole, start = total, weight + part, whole + total, stop
        for run in range(node.n_runs):
            share = filled(cuts, screen.totals[run] / whole)
            excess = load_like(screen.sums, run * _SHEET, cuts) - weight * share
            squares = squares + excess * excess
    else:
        part, total, y, per_value = zero, 0.0, task.y[0], 1 / node.spread
        for i in range(len(node.rows)):
            codes = _codes(screen, i, lane, band)
            own = 1.0 if bag.even_weight else bag.weights[node.rows[i]] * per_weight
            residual = (y[node.rows[i]] - node.mean) * per_value * own
            weight = add_where_above(weight, codes, cuts, filled(cuts, own))
            part = add_where_above(part, codes, cuts, filled(cuts, residual))
            whole, total = whole + own, total + residual
        excess = part - weight * filled(cuts, total / whole)
        squares = excess * excess
    rest, bound = filled(cuts, whole) - weight, filled(cuts, max(least, _TRACE) * whole)
    return add_where_above(zero, lesser(weight, rest), bound, squares / (weight * rest))


@inlined
def _codes(screen: Screen, i: int, lane: int, band: Any) -> Any:
    if lane < 0:
        return band_of_codes(screen.block, BAND * i)
    return filled(band, screen.block[at(BAND * i + lane)])


@inlined
def fill_block(screen: Screen, codes: Bytes, step: int, rows: Indices, columns: Indices) -> None:
    """Copy 16 columns' codes into `screen.block`: for each row, and then their lows and highs."""
    block, end = screen.block, BAND * len(rows)
    if step <= LINE:
        for k in range(BAND):
            screen.places[k] = columns[k]
        places = load_quarter(screen.places, 0)
        for i in range(len(rows)):
            if step <= BAND:
                put_picked(block, BAND * i, load_quarter(codes, rows[i] * step), places)
            else:
                put_picked(block, BAND * i, load_line(codes, rows[i] * step), places)
        put_picked(block, end, load_line(screen.lows, 0), places)
        put_picked(block, end + BAND, load_line(screen.highs, 0), places)
        return
    for i in range(len(rows)):
        row = codes[rows[i] * step :]
        for k in range(BAND):
            block[at(BAND * i + k)] = row[columns[k]]
    for k in range(BAND):
        block[at(end + k)], block[at(end + BAND + k)] = (
            screen.lows[columns[k]],
            screen.highs[columns[k]],
        )


@inlined
def _best_lane(gains: Any, n_lanes: int, stream: Words) -> int:
    """Return one of the best lanes, at random."""
    tied = ~exceeding(highest(gains) * filled(gains, _TIED), gains) & ((1 << n_lanes) - 1)
    for _ in range(int(uniform(stream) * count_bits(tied))):
        tied &= tied - 1
    return int(lowest_bit(tied))


@inlined
def best_in_block(
    task: Task, screen: Screen, bag: Bag, node: Runs, least: float, random_cuts: bool,
    n_lanes: int, stream: Words,
) -> tuple[float, int, float]:  # fmt: skip
    """Return the best gain, its lane and its cut. Codes above a cut go right.

    A column gets its random cut from `screen.cuts`, or else one at each of a few rows, or eight
    that are evenly spaced.
    """
    size, counting = len(node.rows), load_band(screen.counting, 0)
    low, zero = band_of_codes(screen.block, BAND * size), filled(counting, 0)
    span = band_of_codes(screen.block, BAND * size + BAND) - low
    span = add_where_above(zero, filled(low, n_lanes), counting, span)
    low = add_where_above(low, filled(low, 0.5), span, filled(low, 256))  # Spare lanes cut nothing.
    gains, cuts = zero, low
    if random_cuts or size <= _FEW_ROWS:
        if random_cuts:  # The spare lanes of `screen.cuts` may hold anything.
            cuts = where_above(span, zero, load_band(screen.cuts, 0), low)
        for i in range(1 if random_cuts or size == 2 else size):
            tried = cuts if random_cuts or size == 2 else greater(_codes(screen, i, -1, low), low)
            other = _gains(task, screen, bag, node, least, tried, -1)
            cuts, gains = where_above(other, gains, tried, cuts), greater(other, gains)
    else:
        phase = 0.99 * uniform(stream)
        for k in range(CUTS_IN_SHEET):
            put(screen.cuts, k * BAND, low + span * filled(low, (k + phase) / CUTS_IN_SHEET))
        put(screen.gains, 0, _gains(task, screen, bag, node, least, load_sheet(screen.cuts, 0), -1))
        for k in range(CUTS_IN_SHEET):
            other, tried = load_band(screen.gains, k * BAND), load_band(screen.cuts, k * BAND)
            cuts, gains = where_above(other, gains, tried, cuts), greater(other, gains)
    lane = _best_lane(gains, n_lanes, stream)
    put(screen.gains, 0, gains)
    put(screen.cuts, 0, cuts)
    return float(screen.gains[at(lane)]), lane, float(screen.cuts[at(lane)])


@inlined
def refined(
    task: Task, screen: Screen, bag: Bag, node: Runs, least: float, lane: int, cut: float,
    stream: Words,
) -> float:  # fmt: skip
    """Close in on the best cut of a lane, while there are codes and rows between those tried."""
    end = BAND * len(node.rows) + lane
    span = signed(screen.block[at(end + BAND)]) - signed(screen.block[at(end)])
    counting, gap = load_band(screen.counting, 0), span / CUTS_IN_SHEET
    while gap > 1 and gap * len(node.rows) > span and len(node.rows) > _FEW_ROWS:
        gap /= BAND // 2
        steps = counting - filled(counting, BAND // 2)
        cuts = filled(counting, cut) + steps * filled(counting, gap)
        gains = _gains(task, screen, bag, node, least, cuts, lane)
        put(screen.cuts, 0, cuts)
        cut = np.float64(screen.cuts[at(_best_lane(gains, BAND, stream))])
    return cut
