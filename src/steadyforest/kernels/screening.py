"""Screening a node's candidate columns, many at once, and ranking them by their gains.

The ranking is by codes, and in a large node by a sample of the rows. It cannot judge categories,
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
from steadyforest.kernels.leaves import part_rows
from steadyforest.kernels.random_cuts import NOT_DRAWN, between_bins
from steadyforest.kernels.simd import (
    BAND,
    CUTS_IN_SHEET,
    LINE,
    add_where_above,
    band_of_codes,
    count_bits,
    difference,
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
    lowest_bit,
    put,
    put_picked,
    where_above,
)
from steadyforest.kernels.trees import MISSING_RIGHT
from steadyforest.kernels.workspace import UNDECIDED, Screen, SplitTarget, TreeParams, Workspace

_SHEET = BAND * CUTS_IN_SHEET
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
    task: SplitTarget, screen: Screen, bag: Bag, node: ClassSegments, least: float,
    random_cuts: bool, n_lanes: int, stream: Words,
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
    task: SplitTarget, screen: Screen, bag: Bag, node: ClassSegments, least: float, lane: int,
    cut: float, stream: Words,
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
    for first in range(0, n_columns, LINE):
        low = high = load_line(codes, rows[0] * n_columns + first)
        for i in range(1, len(rows)):
            line = load_line(codes, rows[i] * n_columns + first)
            low, high = lesser(low, line), greater(high, line)
        put(screen.lows, first, low)
        put(screen.highs, first, high)
        varied, categories = exceeding(high, low), screen.categories[at(first >> 6)]
        if n_columns - first < LINE:
            varied &= (1 << (n_columns - first)) - 1
        coarse = screen.coarse[at(first >> 6)]
        apart = (varied | coarse) & categories
        apart |= varied & exceeding(high, load_line(screen.last_known, first))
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
def _deal(deck: Indices, n_dealt: int, size: int, stream: Words) -> None:
    word = np.uint64(0)
    for k in range(n_dealt):
        word = word << np.uint64(21) if k % 3 else random_word(stream)
        other = at(k + ((signed(word >> np.uint64(43)) * (size - k)) >> 21))
        deck[k], deck[other] = deck[other], deck[k]


@inlined
def shortlist(
    table: BinnedTable, task: SplitTarget, limits: TreeParams, work: Workspace, bag: Bag,
    node: ClassSegments, n_rows: int, stream: Words,
) -> Shortlist:  # fmt: skip
    """Draw candidates among the columns that vary in the node, and rank those that can be.

    `node` may be a sample of `n_rows` rows.
    """
    screen = work.screen
    n_varied, any_apart = _list_varied(table, screen, node.rows)
    n_ranked, n_apart, ranked = min(limits.n_candidates, n_varied), 0, screen.varied
    if n_ranked < n_varied or n_ranked > BAND or any_apart:  # The order then settles ties.
        _deal(ranked, n_ranked, n_varied, stream)
    if any_apart:
        for k in range(n_ranked):
            column = ranked[k]
            screen.shortlist[at(n_apart)] = ranked[at(k - n_apart)] = column & (_APART - 1)
            n_apart += column >= _APART
        n_ranked -= n_apart
    if n_ranked == 0:
        return Shortlist(n_apart, -1, NOT_DRAWN, 0.0)
    for k in range(BAND):  # Spare lanes are read too.
        ranked[at(n_ranked + k)] = 0

    least = (limits.min_leaf - 0.5) / n_rows if limits.min_leaf > 1 else 0.0
    best, winner, cut, threshold, (codes, step) = -1.0, 0, 0.0, 0.0, codes_by_row(table)
    for first in range(0, n_ranked, BAND):
        n_lanes = min(BAND, n_ranked - first)
        for k in range(n_lanes if limits.random_cuts else 0):
            own = ranked[at(first + k)]
            screen.cuts[k], screen.thresholds[k] = between_bins(
                table.marks[own], table.columns[own].coarse, screen.lows[own], screen.highs[own],
                stream,
            )  # fmt: skip
        fill_block(screen, codes, step, node.rows, ranked[first:])
        gain, lane, found = best_in_block(
            task, screen, bag, node, least, limits.random_cuts, n_lanes, stream
        )
        if gain > best * (1 + 1e-5):
            best, winner, cut, threshold = gain, first + lane, found, screen.thresholds[at(lane)]
    column = screen.shortlist[at(n_apart)] = signed(ranked[at(winner)])
    if best == 0 or (n_apart and not limits.random_cuts):
        return Shortlist(n_apart, column, NOT_DRAWN, 0.0)
    if limits.random_cuts:
        return Shortlist(n_apart, column, int(cut), threshold)
    if winner < (n_ranked - 1) // BAND * BAND:
        fill_block(screen, codes, step, node.rows, ranked[winner // BAND * BAND :])
    cut = refined(task, screen, bag, node, least, winner % BAND, cut, stream)
    return Shortlist(0, column, int(cut), np.nan)


@inlined
def _route_missing(table: BinnedTable, right: Indices, draft: Any) -> None:
    """Missing values that the sample did not show have gone right."""
    missing = table.columns[draft.feature].missing_bin
    if draft.route == UNDECIDED and missing != NO_BIN:
        codes, step = codes_for(table, len(right), draft.feature)
        for i in range(len(right)):
            if codes[at(right[i] * step)] == missing:
                draft.route = MISSING_RIGHT


@inlined
def split_like_sample(table: BinnedTable, work: Workspace, draft: Any, level_sets: Indices) -> None:
    """Make a cut that the full search found in a sample."""
    rows, route = work.rows[draft.start : draft.stop], draft.route
    n_left = part_rows(
        table, rows, work.counts, draft.feature, draft.threshold,
        MISSING_RIGHT if route == UNDECIDED else route, level_sets,
    )  # fmt: skip
    draft.middle = draft.start + n_left
    _route_missing(table, rows[n_left:], draft)


@inlined
def split_by_winner(
    table: BinnedTable, limits: TreeParams, work: Workspace, listed: Shortlist, draft: Any
) -> bool:
    """Make the winner's cut, unless the full search is needed. Each side keeps its order."""
    if listed.n_apart or listed.last_left == NOT_DRAWN:
        return False
    rows, entry = work.rows[draft.start : draft.stop], table.columns[at(listed.winner)]
    codes, step = codes_for(table, len(rows), listed.winner)
    last_left, n_left, n_right = np.uint8(listed.last_left), 0, 0
    if limits.min_leaf > 1:
        for i in range(len(rows)):
            n_left += codes[at(rows[i] * step)] <= last_left
        if min(n_left, len(rows) - n_left) < limits.min_leaf:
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
    draft.feature, draft.route, draft.middle = listed.winner, UNDECIDED, draft.start + n_left
    for i in range(n_right):
        rows[at(n_left + i)] = work.counts[i]
    if len(rows) > limits.screened_rows:
        _route_missing(table, rows[n_left:], draft)
    draft.threshold, marks = listed.threshold, table.marks[listed.winner]
    if not limits.random_cuts:
        below, above = np.uint8(most + first_right), np.uint8(least + first_right)
        draft.threshold = between(marks[below], marks[at(signed(above) - entry.coarse)])
    return True
