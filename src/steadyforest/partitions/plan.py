"""What a forest's settings mean for a table in parts, and how large those parts are."""

import math
from dataclasses import replace
from numbers import Integral

import numpy as np

from steadyforest._checks import LARGEST, notify, number, whole
from steadyforest.data.declared import declares_any
from steadyforest.data.examples import Examples
from steadyforest.data.weights import class_weights
from steadyforest.forest.tally import MOST_GROUPS
from steadyforest.growing.settings import Settings, directions_of
from steadyforest.growing.stopping import FEWEST_TREES, Goal
from steadyforest.kernels.arrays import Floats
from steadyforest.learners.learner import Learner
from steadyforest.partitions.survey import Survey
from steadyforest.partitions.tops import Room, Top

_PART_SIZE = "steadyforest.part-size"  # in Dask's configuration
_USUAL_PART, _MOST_USUAL_PARTS = 64e6, 256
_ROW_OVERHEAD = 256  # bytes that growing takes for a row, beside its cells
_SMALLEST_PART = 500  # rows
_TREES_PER_TOP, _FEWEST_TOPS = 16, 3
_DEEPEST_TOP = 64
_ROOM_FOR_LEAVES = 3  # Some rows are out of the bag, and a sample tells sizes only roughly.
_NEARLY_ALL = 0.9


def check_for_partitions(learner: Learner, name: str, groups: bool, warm_start: bool) -> None:
    """Refuse what cannot be done whatever the size, so that a trial on few rows tells."""
    if not learner.takes_partitions:
        raise ValueError(
            f"{name} cannot be fitted to a Dask DataFrame. Steady forests, random forests, extra "
            "trees and bagging can. Or fit it to a sample of the rows, in memory."
        )
    if groups:
        raise ValueError(
            "groups do not apply to a Dask DataFrame, since a group's rows go to different "
            "workers. Fit without them, and score the model on groups that you hold out."
        )
    if declares_any(learner.settings.categorical_features):
        raise ValueError(
            "categorical_features does not apply to a Dask DataFrame. Convert those columns with "
            ".astype('category')."
        )
    if warm_start:
        raise ValueError("warm_start does not apply to a Dask DataFrame. Fit all trees at once.")


def rows_in_a_part(survey: Survey) -> int:
    """This depends on the table alone, or the forest would depend on the cluster."""
    import dask

    row_bytes = 8 * survey.schema.n_columns + _ROW_OVERHEAD
    # A shuffle costs by the pair of parts, so in a huge table they grow as their number does.
    usual = max(_USUAL_PART, math.sqrt(survey.n_rows * row_bytes * _USUAL_PART / _MOST_USUAL_PARTS))
    n_bytes = dask.utils.parse_bytes(dask.config.get(_PART_SIZE, usual))
    return int(max(n_bytes // row_bytes, _SMALLEST_PART))


def count_tops(room: Room, size: int | Goal) -> int:
    """More top trees average out their own luck, but each costs a shuffle."""
    n_trees = size if isinstance(size, int) else FEWEST_TREES  # in each round
    wanted = min(max(round(n_trees / _TREES_PER_TOP), _FEWEST_TOPS), n_trees, MOST_GROUPS)
    return wanted if room.max_depth else 1


def class_factors(settings: Settings, survey: Survey) -> Floats:
    """Classes are balanced over the whole table. In bags so large, that balances each bag too."""
    wanted = settings.class_weight
    if wanted is None:
        return np.ones(len(survey.totals))
    wanted = "balanced" if wanted == "balanced_subsample" else wanted
    slots = np.arange(len(survey.totals), dtype=np.float64)[None]
    factors = class_weights(wanted, survey.target, slots, survey.totals)
    if not factors.all():
        raise ValueError(
            "With a Dask DataFrame, each class_weight must be above 0. Drop that class's rows."
        )
    return factors


def for_any_part(settings: Settings, n_rows: int) -> Settings:
    """Return them without class weights, and with `max_samples` as a share of the rows."""
    wanted, most = settings.max_samples, LARGEST if settings.bootstrap else 1
    if isinstance(wanted, Integral):
        share = whole("max_samples", wanted, 1, most * n_rows) / n_rows
    else:
        share = 1.0 if wanted is None else number("max_samples", wanted, 1 / n_rows, most)
    return replace(settings, class_weight=None, max_samples=share)


def room_for_tops(settings: Settings, sample: Examples, n_rows: int, part: int) -> Room:
    """A top tree must break none of the settings, and leave at least half of the depth.

    It never splits a column with a monotone constraint, so subtrees can keep that each alone.
    """
    leaf, split = (k if isinstance(k, Integral) else k * n_rows for k in settings.node_sizes)
    in_bag = max(leaf, split / 2) / min(settings.max_samples or 1, 1)
    min_leaf = _ROOM_FOR_LEAVES * max(in_bag, settings.min_weight_fraction_leaf * n_rows)
    depth = _DEEPEST_TOP if settings.max_depth is None else settings.max_depth // 2
    depth = 0 if _of_whole_trees(settings, sample.schema.n_columns) else depth
    barred = np.flatnonzero(directions_of(sample, settings.monotonic_cst))
    return Room(part, math.ceil(min_leaf), depth, barred)


def warn_of_random_parts(tops: list[Top], settings: Settings, room: Room, n_columns: int) -> None:
    seen = np.mean([(top.shares / top.n_parts).sum() for top in tops])
    if seen >= _NEARLY_ALL:
        return
    cause = "many rows are alike in all columns that may be split"
    if name := _of_whole_trees(settings, n_columns):
        cause = f"{name} is a limit on a whole tree"
    elif any(top.depths[top.n_parts.argmax()] == room.max_depth for top in tops):
        cause = f"max_depth={settings.max_depth} leaves too few splits"
    elif 4 * room.min_leaf > room.part:
        cause = "the leaves must be so large"
    notify(
        f"Each tree learns from a random {100 * seen:.2g}% of the rows, not from all. They cannot "
        f"be split into parts of {room.part:,} rows, since {cause}. Change that, or raise "
        f"{_PART_SIZE!r} in Dask's configuration."
    )


def _of_whole_trees(settings: Settings, n_columns: int) -> str | None:
    """Name a setting that cannot be kept by subtrees that know nothing of each other."""
    if settings.max_leaf_nodes is not None:
        return "max_leaf_nodes"
    wanted = settings.max_tree_features
    every = n_columns if isinstance(wanted, Integral) else 1.0
    return None if wanted in (None, every) else "bagging's max_features"
