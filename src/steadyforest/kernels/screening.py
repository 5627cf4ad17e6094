"""Screening: ranking a node's candidate columns by approximate gain, 16 columns at a time.

The ranking uses bin codes, and in a large node a sample of the rows. It cannot score categories,
missing values or the values within a bin. If a candidate has those, the full search compares it
with the winner, on the same sample.
"""

from typing import Any, NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Indices, Words, at, signed
from steadyforest.kernels.binning import NO_BIN, BinnedTable, between
from steadyforest.kernels.class_segments import Bag, ClassSegments
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.cuts import FEW_BINS
from steadyforest.kernels.draws import random_word, uniform
from steadyforest.kernels.histograms import codes_by_row, codes_for
from steadyforest.kernels.layout import MISSING_RIGHT
from steadyforest.kernels.placing import part_rows
from steadyforest.kernels.random_cuts import NOT_DRAWN, between_bins
from steadyforest.kernels.simd import (
    CUTS_AT_ONCE,
    F32_LANES,
    U8_LANES,
    add_where_above,
    codes_as_f32x16,
    count_bits,
    difference,
    exceeding,
    filled,
    greater,
    highest,
    lesser,
    load_f32x16,
    load_f32x128,
    load_like,
    load_u8x16,
    load_u8x64,
    lowest_bit,
    put,
    put_picked,
    where_above,
)
from steadyforest.kernels.workspace import UNDECIDED, Screen, SplitTarget, TreeParams, Workspace

_ALL_CUTS = F32_LANES * CUTS_AT_ONCE
_TRACE = 1e-5  # A side with less than this share of the weight may be rounding error.
_FEW_ROWS = 6
_TIED = 1 - 1e-5
_CROWDED = 16  # rows within a few bins, from which on their exact values may matter
_APART = 1 << 31  # marks a listed column that needs the full search


@inlined
def _gains(
    task: SplitTarget,
    screen: Screen,
    bag: Bag,
    node: ClassSegments,
    least: float,
    cuts: Any,
    lane: int,
) -> Any:
    """Score an f32x16 or f32x128 of cuts: of each column in the block, or of the one in `lane`.

    A cut that leaves under the share `least` of the weight on a side scores 0.
    """
    zero = weight = squares = filled(cuts, 0)
    per_weight, whole = len(node.rows) / node.weight, 0.0
    model = load_f32x16(screen.gains, 0)
    if task.classifying:
        start = 0
        for segment in range(node.n_segments):
            stop, part, total = screen.segment_ends[segment], zero, 0.0
            for i in range(start, stop):
                codes = _codes(screen, i, lane, model)
                own = 1.0 if bag.even_weight else bag.weights[node.rows[at(i)]] * per_weight
                part = add_where_above(part, codes, cuts, filled(cuts, own))
                total += own
            scale = screen.segment_scales[segment]
            part, total = part * filled(cuts, scale), total * scale
            put(screen.sums, segment * _ALL_CUTS, part)
            screen.totals[segment], weight, whole, start = total, weight + part, whole + total, stop
        for segment in range(node.n_segments):
            share = filled(cuts, screen.totals[segment] / whole)
            excess = load_like(screen.sums, segment * _ALL_CUTS, cuts) - weight * share
            squares = squares + excess * excess
    else:
        part, total, y, per_value = zero, 0.0, task.y[0], 1 / node.spread
        for i in range(len(node.rows)):
            codes = _codes(screen, i, lane, model)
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
def _codes(screen: Screen, i: int, lane: int, model: Any) -> Any:
    if lane < 0:
        return codes_as_f32x16(screen.block, F32_LANES * i)
    return filled(model, screen.block[at(F32_LANES * i + lane)])


@inlined
def fill_block(screen: Screen, codes: Bytes, step: int, rows: Indices, columns: Indices) -> None:
    """Copy 16 columns' codes into `screen.block`: for each row, and then their lows and highs."""
    block, end = screen.block, F32_LANES * len(rows)
    if step <= U8_LANES:
        for k in range(F32_LANES):
            screen.places[k] = columns[k]
        places = load_u8x16(screen.places, 0)
        for i in range(len(rows)):
            if step <= F32_LANES:
                put_picked(block, F32_LANES * i, load_u8x16(codes, rows[i] * step), places)
            else:
                put_picked(block, F32_LANES * i, load_u8x64(codes, rows[i] * step), places)
        put_picked(block, end, load_u8x64(screen.lows, 0), places)
        put_picked(block, end + F32_LANES, load_u8x64(screen.highs, 0), places)
        return
    for i in range(len(rows)):
        row = codes[rows[i] * step :]
        for k in range(F32_LANES):
            block[at(F32_LANES * i + k)] = row[columns[k]]
    for k in range(F32_LANES):
        block[at(end + k)] = screen.lows[columns[k]]
        block[at(end + F32_LANES + k)] = screen.highs[columns[k]]


@inlined
def _best_lane(gains: Any, n_lanes: int, stream: Words) -> int:
    """Return one of the best lanes, at random."""
    tied = ~exceeding(highest(gains) * filled(gains, _TIED), gains) & ((1 << n_lanes) - 1)
    for _ in range(int(uniform(stream) * count_bits(tied))):
        tied &= tied - 1
    return int(lowest_bit(tied))


@inlined
def best_in_block(
    task: SplitTarget, screen: Screen, bag: Bag, node: ClassSegments, least: float,
    random_cuts: bool, n_lanes: int, stream: Words,
) -> tuple[float, int, float]:  # fmt: skip
    """Return the best gain, its lane and its cut. Codes above a cut go right.

    A column gets its random cut from `screen.cuts`, or else one at each of a few rows, or eight
    that are evenly spaced.
    """
    size, counting = len(node.rows), load_f32x16(screen.counting, 0)
    low, zero = codes_as_f32x16(screen.block, F32_LANES * size), filled(counting, 0)
    span = codes_as_f32x16(screen.block, F32_LANES * size + F32_LANES) - low
    span = add_where_above(zero, filled(low, n_lanes), counting, span)
    low = add_where_above(low, filled(low, 0.5), span, filled(low, 256))  # Spare lanes cut nothing.
    gains, cuts = zero, low
    if random_cuts or size <= _FEW_ROWS:
        if random_cuts:  # The spare lanes of `screen.cuts` may hold anything.
            cuts = where_above(span, zero, load_f32x16(screen.cuts, 0), low)
        for i in range(1 if random_cuts or size == 2 else size):
            tried = cuts if random_cuts or size == 2 else greater(_codes(screen, i, -1, low), low)
            other = _gains(task, screen, bag, node, least, tried, -1)
            cuts, gains = where_above(other, gains, tried, cuts), greater(other, gains)
    else:
        phase = 0.99 * uniform(stream)
        for k in range(CUTS_AT_ONCE):
            put(screen.cuts, k * F32_LANES, low + span * filled(low, (k + phase) / CUTS_AT_ONCE))
        put(
            screen.gains,
            0,
            _gains(task, screen, bag, node, least, load_f32x128(screen.cuts, 0), -1),
        )
        for k in range(CUTS_AT_ONCE):
            other = load_f32x16(screen.gains, k * F32_LANES)
            tried = load_f32x16(screen.cuts, k * F32_LANES)
            cuts, gains = where_above(other, gains, tried, cuts), greater(other, gains)
    lane = _best_lane(gains, n_lanes, stream)
    put(screen.gains, 0, gains)
    put(screen.cuts, 0, cuts)
    return float(screen.gains[at(lane)]), lane, float(screen.cuts[at(lane)])


@inlined
def refined(
    task: SplitTarget, screen: Screen, bag: Bag, node: ClassSegments, least: float, lane: int,
    cut: float, stream: Words,
) -> float:  # fmt: skip
    """Close in on the best cut of a lane, while there are codes and rows between those tried."""
    end = F32_LANES * len(node.rows) + lane
    span = signed(screen.block[at(end + F32_LANES)]) - signed(screen.block[at(end)])
    counting, gap = load_f32x16(screen.counting, 0), span / CUTS_AT_ONCE
    while gap > 1 and gap * len(node.rows) > span and len(node.rows) > _FEW_ROWS:
        gap /= F32_LANES // 2
        steps = counting - filled(counting, F32_LANES // 2)
        cuts = filled(counting, cut) + steps * filled(counting, gap)
        gains = _gains(task, screen, bag, node, least, cuts, lane)
        put(screen.cuts, 0, cuts)
        cut = np.float64(screen.cuts[at(_best_lane(gains, F32_LANES, stream))])
    return cut


class Shortlist(NamedTuple):
    """`Screen.shortlist` holds the candidates that could not be ranked, and then the winner."""

    n_apart: int
    winner: int  # a column, or -1
    last_left: int  # of its cut, or NOT_DRAWN if the full search is to find its best
    threshold: float  # of a random cut


@inlined
def nothing_listed() -> Shortlist:
    return Shortlist(0, -1, NOT_DRAWN, 0.0)


@inlined
def _list_varied(table: BinnedTable, screen: Screen, rows: Indices) -> tuple[int, bool]:
    """Find each column's range of codes, and list those that vary. Tell if any is `_APART`."""
    (codes, n_columns), n_varied, any_apart = codes_by_row(table), 0, False
    for first in range(0, n_columns, U8_LANES):
        low = high = load_u8x64(codes, rows[0] * n_columns + first)
        for i in range(1, len(rows)):
            row = load_u8x64(codes, rows[i] * n_columns + first)
            low, high = lesser(low, row), greater(high, row)
        put(screen.lows, first, low)
        put(screen.highs, first, high)
        varied, categories = exceeding(high, low), screen.categories[at(first >> 6)]
        if n_columns - first < U8_LANES:
            varied &= (1 << (n_columns - first)) - 1
        coarse = screen.coarse[at(first >> 6)]
        apart = (varied | coarse) & categories
        apart |= varied & exceeding(high, load_u8x64(screen.last_known, first))
        if len(rows) >= _CROWDED:
            narrow = coarse & ~categories & exceeding(filled(low, FEW_BINS), difference(high, low))
            while narrow:
                column = at(first + lowest_bit(narrow))
                mixed = table.mixed[column]
                if mixed[screen.lows[column]] or mixed[screen.highs[column]]:
                    apart |= narrow & -narrow
                narrow &= narrow - 1
        varied, any_apart = varied | apart, any_apart or apart != 0
        while varied:
            place = lowest_bit(varied)
            screen.varied[at(n_varied)] = first + place + _APART * ((apart >> place) & 1)
            n_varied, varied = n_varied + 1, varied & (varied - 1)
    return n_varied, any_apart


@inlined
def _shuffle_front(items: Indices, n_steps: int, size: int, stream: Words) -> None:
    """Take the first steps of a Fisher-Yates shuffle, three from each random word."""
    word = np.uint64(0)
    for k in range(n_steps):
        word = word << np.uint64(21) if k % 3 else random_word(stream)
        other = at(k + ((signed(word >> np.uint64(43)) * (size - k)) >> 21))
        items[k], items[other] = items[other], items[k]


@inlined
def shortlist(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, bag: Bag,
    node: ClassSegments, n_rows: int, stream: Words,
) -> Shortlist:  # fmt: skip
    """Draw candidates among the columns that vary in the node, and rank those that can be.

    `node` may be a sample of `n_rows` rows.
    """
    screen = work.screen
    n_varied, any_apart = _list_varied(table, screen, node.rows)
    n_ranked, n_apart, ranked = min(params.n_candidates, n_varied), 0, screen.varied
    if n_ranked < n_varied or n_ranked > F32_LANES or any_apart:  # The order then settles ties.
        _shuffle_front(ranked, n_ranked, n_varied, stream)
    if any_apart:
        for k in range(n_ranked):
            column = ranked[k]
            screen.shortlist[at(n_apart)] = ranked[at(k - n_apart)] = column & (_APART - 1)
            n_apart += column >= _APART
        n_ranked -= n_apart
    if n_ranked == 0:
        return Shortlist(n_apart, -1, NOT_DRAWN, 0.0)
    for k in range(F32_LANES):  # Spare lanes are read too.
        ranked[at(n_ranked + k)] = 0

    least = (params.min_leaf - 0.5) / n_rows if params.min_leaf > 1 else 0.0
    best, winner, cut, threshold, (codes, step) = -1.0, 0, 0.0, 0.0, codes_by_row(table)
    for first in range(0, n_ranked, F32_LANES):
        n_lanes = min(F32_LANES, n_ranked - first)
        for k in range(n_lanes if params.random_cuts else 0):
            own = ranked[at(first + k)]
            screen.cuts[k], screen.thresholds[k] = between_bins(
                table.marks[own], table.columns[own].coarse, screen.lows[own], screen.highs[own],
                stream,
            )  # fmt: skip
        fill_block(screen, codes, step, node.rows, ranked[first:])
        gain, lane, found = best_in_block(
            task, screen, bag, node, least, params.random_cuts, n_lanes, stream
        )
        if gain > best * (1 + 1e-5):
            best, winner, cut, threshold = gain, first + lane, found, screen.thresholds[at(lane)]
    column = screen.shortlist[at(n_apart)] = signed(ranked[at(winner)])
    if best == 0 or (n_apart and not params.random_cuts):
        return Shortlist(n_apart, column, NOT_DRAWN, 0.0)
    if params.random_cuts:
        return Shortlist(n_apart, column, int(cut), threshold)
    if winner < (n_ranked - 1) // F32_LANES * F32_LANES:
        fill_block(screen, codes, step, node.rows, ranked[winner // F32_LANES * F32_LANES :])
    cut = refined(task, screen, bag, node, least, winner % F32_LANES, cut, stream)
    return Shortlist(0, column, int(cut), np.nan)


@inlined
def _settle_missing(table: BinnedTable, right: Indices, growing: Any) -> None:
    """Missing values that the sample did not show have gone right."""
    missing = table.columns[growing.feature].missing_bin
    if growing.split_type == UNDECIDED and missing != NO_BIN:
        codes, step = codes_for(table, len(right), growing.feature)
        for i in range(len(right)):
            if codes[at(right[i] * step)] == missing:
                growing.split_type = MISSING_RIGHT


@inlined
def split_like_sample(
    table: BinnedTable, work: Workspace, growing: Any, level_sets: Indices
) -> None:
    """Make a cut that the full search found in a sample."""
    rows, split_type = work.rows[growing.start : growing.stop], growing.split_type
    n_left = part_rows(
        table, work, rows, growing.feature, growing.threshold,
        MISSING_RIGHT if split_type == UNDECIDED else split_type, level_sets,
    )  # fmt: skip
    growing.middle = growing.start + n_left
    _settle_missing(table, rows[n_left:], growing)


@inlined
def split_by_winner(
    table: BinnedTable, params: TreeParams, work: Workspace, listed: Shortlist, growing: Any
) -> bool:
    """Make the winner's cut, unless the full search is needed. Each side keeps its order."""
    if listed.n_apart or listed.last_left == NOT_DRAWN:
        return False
    rows, entry = work.rows[growing.start : growing.stop], table.columns[at(listed.winner)]
    codes, step = codes_for(table, len(rows), listed.winner)
    last_left, n_left, n_right = np.uint8(listed.last_left), 0, 0
    if params.min_leaf > 1:
        for i in range(len(rows)):
            n_left += codes[at(rows[i] * step)] <= last_left
        if min(n_left, len(rows) - n_left) < params.min_leaf:
            return False
    # Counted from the cut and around, the right side's codes are the least and the left's follow.
    first_right, n_left, least, most = np.uint8(last_left + 1), 0, np.uint8(255), np.uint8(0)
    for i in range(len(rows)):
        row = rows[i]
        code = codes[at(row * step)]
        rows[at(n_left)] = work.counts[at(n_right)] = row
        n_right += code > last_left
        n_left = i + 1 - n_right
        around = np.uint8(code - first_right)
        least, most = min(least, around), max(most, around)
    growing.feature = listed.winner
    growing.split_type = UNDECIDED
    growing.middle = growing.start + n_left
    for i in range(n_right):
        rows[at(n_left + i)] = work.counts[i]
    if len(rows) > params.screened_rows:
        _settle_missing(table, rows[n_left:], growing)
    growing.threshold, marks = listed.threshold, table.marks[listed.winner]
    if not params.random_cuts:
        below, above = np.uint8(most + first_right), np.uint8(least + first_right)
        growing.threshold = between(marks[below], marks[at(signed(above) - entry.coarse)])
    return True
