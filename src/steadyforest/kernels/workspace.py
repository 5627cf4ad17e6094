"""The grower's parameters, and the memory that it works in.

Each in-bag row has a record of four lanes: COUNT (1), WEIGHT, SUM and TARGET. Adding records gives
the statistics of a bin or of one side of a cut. A *narrow* node needs no more. A *wide* one, with
several classes or outputs, appends one lane for each, padded to a multiple of four.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, Singles, aligned
from steadyforest.kernels.binning import N_BINS, BinnedTable
from steadyforest.kernels.occupancy import room_for_notes
from steadyforest.kernels.simd import CUTS_AT_ONCE, F32_LANES, U8_LANES

COUNT, WEIGHT, SUM, TARGET = 0, 1, 2, 3
NARROW = 4

GINI, ENTROPY, GAIN_RATIO, SQUARED_ERROR, DEVIANCE, ABSOLUTE_ERROR = range(6)
UNSQUARED = (DEVIANCE, ABSOLUTE_ERROR)  # Their impurity is in the target's own unit.


class SplitTarget(NamedTuple):
    """The target and the criterion, as the split search reads them."""

    criterion: int
    y: Floats  # (n_outputs, n_rows) each row's slot if classifying, else its target / unit
    unit: float  # a power of two that keeps squares of targets in range
    n_slots: int
    classifying: bool
    majority_leaves: bool  # whether a leaf keeps only its heaviest class
    balance_bags: bool  # whether the classes of each bag are given equal weight
    directions: Ints  # (n_columns,) 1 rising, -1 falling, 0 free; empty if all are free
    x_log_x: Floats  # of 0, 1, 2, ...
    power: float  # of the deviance: 1 for Poisson's, 2 for the Gamma's, and Tweedie's between


class TreeParams(NamedTuple):
    """When to stop splitting, and what to prune. Shares are of the bag's weight."""

    n_columns: int  # drawn once, for the whole tree
    n_candidates: int  # drawn from those at each node
    most_draws: int  # Up to so many, a column that is constant in the node is replaced by another.
    random_cuts: bool  # whether a candidate gets one cut at random, and not its best
    screened_rows: int  # enough to rank candidates by, in `screening`; 0 to search each in full
    max_depth: int
    max_leaves: int  # 0 for no limit
    min_split: int
    min_leaf: int
    min_leaf_share: float
    min_gain_share: float
    exact: bool  # whether to sort coarse columns at every node
    split_cost_share: float
    confidence: float  # of error-based pruning; 0 for none
    confidence_z: float  # the normal deviate that is exceeded with that probability
    level_prior: float = 0.0  # the rows by which a level's mean is smoothed, to sort the levels


# A node while its tree grows. Its rows are those from `start` to `stop`.
GROWING_NODE = np.dtype(
    [
        *[(name, "f8") for name in ("threshold", "weight", "gain", "errors", "lower", "upper")],
        *[(name, "i4") for name in ("start", "middle", "stop", "depth", "feature", "child")],
        ("split_type", "i4"),
        ("score", "f8"),  # in a screened tree, from which the gains are worked out at the end
    ],
    align=True,
)
UNDECIDED = 3  # The split type if the node had no missing value: those follow the heavier child.


class Node(NamedTuple):
    """The node being split, as the search sees it."""

    start: int
    stop: int
    width: int  # lanes in its statistics
    n_sums: int  # lanes in use beyond the first four
    weight: float
    min_weight: float  # of a side
    offset: float  # subtracted from the raw score of a cut
    lower: float  # bounds on its values, from monotonic constraints
    upper: float


class Histogram(NamedTuple):
    """Memory for scoring cuts."""

    records: Floats  # four for each of `Workspace.rows`
    lanes: Indices  # (n_outputs * n_bag,) the lane to which a row of a wide node adds
    amounts: Floats  # (n_outputs * n_bag,) and how much
    bins: Floats  # (N_BINS * width,) all zero between searches
    order: Ints  # the bins to scan, in order
    left: Floats  # (width,)
    total: Floats  # (width,)
    means: Floats  # (width,) total / weight


class Screen(NamedTuple):
    """Memory for ranking candidates. Most of it is by column, with room to spare at the end."""

    coarse: Ints  # a bit for each column
    categories: Ints  # a bit for each column
    last_known: Bytes  # the code before that of missing values
    lows: Bytes
    highs: Bytes
    varied: Indices
    shortlist: Indices
    segment_ends: Ints  # (n_slots,)
    segment_scales: Floats  # (n_slots,) the rows that each one in the sample stands for
    places: Bytes  # a u8x64
    block: Bytes  # (F32_LANES * (n_bag + 2),)
    counting: Singles  # an f32x16: 0, 1, 2, ...
    cuts: Singles  # an f32x128
    thresholds: Floats  # of 16 random cuts
    gains: Singles  # an f32x128
    sums: Singles  # an f32x128 for each class
    totals: Floats  # (n_slots,)


class Workspace(NamedTuple):
    """One thread's memory, reused for every tree."""

    sums: Histogram
    screen: Screen
    rows: Indices  # those of each node, together; from n_rows on, a sample of one node
    counts: Indices  # (n_rows,) first the bag, then scratch for partitioning
    positions: Indices  # (n_rows,) if wide sparse, where each row is in `rows`
    notes: Ints  # if wide sparse, of the columns that nodes occupy
    scattered: Bytes  # (n_rows,) scratch: by row, the codes of a column that is not held
    spare_records: Floats
    picked: Ints  # (n_bag + 1,) scratch: rows outside the common bin, or the sides of a split
    gathered: Bytes  # (n_bag + 64,) scratch: the codes of a node's rows in one column
    used: Bytes  # (N_BINS,) all zero between searches
    sides: Bytes  # (N_BINS,)
    slot_weights: Floats  # (n_slots,) all zero between nodes
    slot_lanes: Ints  # (n_slots,)
    present: Ints  # (n_slots,)
    keys: Floats  # for sorting rows or levels
    items: Indices
    level_sums: Floats  # (2 * (n_levels + 1),) all zero between searches
    level_order: Indices  # (n_levels + 2,)
    chosen: Indices  # how many levels go right in the best split so far, then which
    candidates: Indices  # (n_columns,) a permutation
    constant_in: Indices  # (2 * n_columns,) a range of rows in which the column cannot split
    gain_ratios: Floats  # (2 * n_columns,) of each candidate, for the gain ratio
    growing_nodes: Records
    frontier: Indices


def _screen(screened: Records, n_slots: int, n_bag: int) -> Screen:
    columns = np.zeros(
        (len(screened) + F32_LANES + U8_LANES) // U8_LANES * U8_LANES, screened.dtype
    )
    columns[: len(screened)] = screened
    missing, n_columns = columns["missing_bin"], len(columns)

    def vectors(count: int) -> Singles:
        return aligned(count * F32_LANES * CUTS_AT_ONCE // 2).view(np.float32)

    return Screen(
        coarse=np.packbits(columns["coarse"], bitorder="little").view(np.int64),
        categories=np.packbits(columns["n_levels"] > 0, bitorder="little").view(np.int64),
        last_known=np.where(missing > 0, missing - 1, N_BINS - 1).astype(np.uint8),
        lows=np.zeros(n_columns, np.uint8),
        highs=np.zeros(n_columns, np.uint8),
        varied=np.zeros(n_columns, np.uint32),
        shortlist=np.empty(n_columns, np.uint32),
        segment_ends=np.empty(n_slots, np.int64),
        segment_scales=np.empty(n_slots),
        places=np.zeros(U8_LANES, np.uint8),
        block=np.empty(F32_LANES * (n_bag + 2), np.uint8),
        counting=np.arange(F32_LANES, dtype=np.float32),
        cuts=vectors(1),
        thresholds=np.empty(F32_LANES),
        gains=vectors(1),
        sums=vectors(n_slots),
        totals=np.empty(n_slots),
    )


def workspace(table: BinnedTable, task: SplitTarget, n_bag: int) -> Workspace:
    """Allocate for bags of up to `n_bag` distinct rows. Pages that stay unused cost nothing."""
    n_columns, n_outputs = len(table.columns), len(task.y)
    n_levels = max(int(table.columns["n_levels"].max()), N_BINS) + 1
    n_sampled = 0 if table.wide_sparse else n_bag
    width = NARROW + (task.n_slots + 3) // 4 * 4
    return Workspace(
        Histogram(
            records=aligned(4 * (table.n_rows + n_sampled + 1)),
            lanes=np.empty(n_outputs * n_bag, np.uint32),
            amounts=np.empty(n_outputs * n_bag),
            bins=aligned(N_BINS * width, zeroed=True),
            order=np.empty(N_BINS + 16, np.int64),
            left=aligned(width),
            total=aligned(width),
            means=aligned(width),
        ),
        _screen(table.columns[: 0 if table.wide_sparse else None], task.n_slots, n_sampled),
        rows=np.empty(table.n_rows + n_sampled + 1, np.uint32),
        counts=np.empty(table.n_rows, np.uint32),
        positions=np.empty(table.n_rows, np.uint32),
        notes=room_for_notes(table, n_bag),
        scattered=np.empty(table.n_rows, np.uint8),
        spare_records=aligned(4 * n_bag),
        picked=np.empty(n_bag + 1, np.int64),
        gathered=np.empty(n_bag + 64, np.uint8),
        used=aligned(N_BINS // 8, zeroed=True).view(np.uint8),
        sides=np.empty(N_BINS, np.uint8),
        slot_weights=np.zeros(task.n_slots),
        slot_lanes=np.empty(task.n_slots, np.int64),
        present=np.empty(task.n_slots + 1, np.int64),
        keys=np.empty(2 * max(n_bag, n_levels)),
        items=np.empty(2 * max(n_bag, n_levels), np.uint32),
        level_sums=np.zeros(2 * n_levels),
        level_order=np.empty(n_levels + 1, np.uint32),
        chosen=np.empty(n_levels + 1, np.uint32),
        candidates=np.empty(n_columns, np.uint32),
        constant_in=np.empty(2 * n_columns, np.uint32),
        gain_ratios=np.empty(2 * n_columns),
        growing_nodes=np.empty(2 * n_bag, GROWING_NODE),
        frontier=np.empty(2 * n_bag, np.uint32),
    )
