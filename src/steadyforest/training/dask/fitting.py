"""The steps of a fit to a Dask DataFrame: a survey, a sample, top trees, and their subtrees."""

import math
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import LARGEST, notify, number, whole
from steadyforest._utils.parallel import in_order
from steadyforest._utils.text import shown
from steadyforest.data.dataset import Dataset, class_weights
from steadyforest.data.levels import declares_any
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.model.accumulator import MOST_GROUPS
from steadyforest.model.fitted import FittedForest, Sample
from steadyforest.model.forest import Model
from steadyforest.model.profile import Profile
from steadyforest.training.calibrating import with_total
from steadyforest.training.dask.subtrees import ClusterGrower, Job
from steadyforest.training.dask.survey import (
    HEAD_ROWS,
    Reader,
    Survey,
    key_at,
    survey_of,
    whole_table,
)
from steadyforest.training.dask.tops import Room, Top, TopGrower
from steadyforest.training.intervals import fit_intervals
from steadyforest.training.method import Method, with_groups
from steadyforest.training.settings import Settings, directions_of
from steadyforest.training.stopping import FEWEST_TREES, StoppingRule, monitored_rows

_PART_SIZE = "steadyforest.part-size"  # in Dask's configuration
_USUAL_PART, _MOST_USUAL_PARTS = 64e6, 256
_ROW_OVERHEAD = 256  # bytes that growing takes for a row, beside its cells
_SMALLEST_PART = 500  # rows
_TREES_PER_TOP, _FEWEST_TOPS = 16, 3
_DEEPEST_TOP = 64
_ROOM_FOR_LEAVES = 3  # Some rows are out of the bag, and a sample tells sizes only roughly.
_NEARLY_ALL = 0.9
# Two samples are drawn, which share no row: one is scored, and the other guides the top trees.
_MOST_SCORED, _SCORED_PARTS, _SCORED_SHARE = 100_000, 2, 0.2
_GUIDING_PARTS, _GUIDING_PER_PART, _GUIDING_SHARE = 3, 3000, 0.3


def check_for_partitions(method: Method, groups: Any, start: Model | None, exposure: Any) -> None:
    """Refuse what cannot be done whatever the size, so that a trial on few rows tells."""
    if not method.takes_partitions:
        raise ValueError(
            "This estimator cannot be fitted to a Dask DataFrame. Steady forests, random forests, "
            "extra trees and bagging can. Or fit it to a sample of the rows, in memory."
        )
    if not isinstance(groups, bool | None):
        raise ValueError(
            "groups do not apply to a Dask DataFrame, since a group's rows go to different "
            "workers. Fit without them, and score the model on groups that you hold out."
        )
    if declares_any(method.settings.categorical_features):
        raise ValueError(
            "categorical_features does not apply to a Dask DataFrame. Convert those columns with "
            ".astype('category')."
        )
    if exposure is not None:
        raise ValueError(
            "exposure does not apply to a Dask DataFrame. Divide y by it, give it as "
            "sample_weight, and name the criterion: that fits the same model."
        )
    if start is not None:
        raise ValueError("warm_start does not apply to a Dask DataFrame. Fit all trees at once.")


def rows_in_a_part(survey: Survey) -> int:
    """Return the rows for one worker's task. It depends on the table, and not on the cluster."""
    import dask

    row_bytes = 8 * survey.schema.n_columns + _ROW_OVERHEAD
    # A shuffle costs by the pair of parts, so in a huge table they grow as their number does.
    usual = max(_USUAL_PART, math.sqrt(survey.n_rows * row_bytes * _USUAL_PART / _MOST_USUAL_PARTS))
    n_bytes = dask.utils.parse_bytes(dask.config.get(_PART_SIZE, usual))
    return int(max(n_bytes // row_bytes, _SMALLEST_PART))


def count_tops(room: Room, size: int | StoppingRule) -> int:
    """Return the number of top trees. More average out their luck, but each costs a shuffle."""
    n_trees = size if isinstance(size, int) else FEWEST_TREES  # in each round
    wanted = min(max(round(n_trees / _TREES_PER_TOP), _FEWEST_TOPS), n_trees, MOST_GROUPS)
    return wanted if room.max_depth else 1


def class_factors(settings: Settings, survey: Survey) -> Floats:
    """Return each class's weight, balanced over the whole table if that was asked for."""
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
    """Return the settings without class weights, and with `max_samples` as a share."""
    wanted, most = settings.max_samples, LARGEST if settings.bootstrap else 1
    if isinstance(wanted, Integral):
        share = whole("max_samples", wanted, 1, most * n_rows) / n_rows
    else:
        share = 1.0 if wanted is None else number("max_samples", wanted, 1 / n_rows, most)
    return replace(settings, class_weight=None, max_samples=share)


def room_for_tops(settings: Settings, sample: Dataset, n_rows: int, part: int) -> Room:
    """A top tree must break none of the settings, and leave at least half of the depth.

    It never splits a column with a monotone constraint, so subtrees can keep that each alone.
    """
    leaf, split = (k if isinstance(k, Integral) else k * n_rows for k in settings.node_sizes)
    in_bag = max(leaf, split / 2) / min(settings.max_samples or 1, 1)
    min_leaf = _ROOM_FOR_LEAVES * max(in_bag, settings.min_weight_fraction_leaf * n_rows)
    depth = _DEEPEST_TOP if settings.max_depth is None else settings.max_depth // 2
    depth = 0 if _of_whole_trees(settings, sample.schema.width) else depth
    constrained = np.flatnonzero(directions_of(sample, settings.monotonic_cst))
    return Room(part, math.ceil(min_leaf), depth, constrained)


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


class PartitionedDataset(NamedTuple):
    """A table that is too large to fetch: what holds for all of it, and its delayed pieces."""

    survey: Survey
    pieces: list[Any]

    @property
    def n_rows(self) -> int:
        return self.survey.n_rows


def read_partitions(
    method: Method, task: type[Task], X: Any, y: Any, weights: Any, groups: bool | None
) -> Dataset | PartitionedDataset:
    """Survey a Dask DataFrame. One that is no larger than a part is fetched whole."""
    keep = method.settings.keep_features
    survey, pieces = survey_of(X, y, weights, task, method.settings, method.verbose)
    if survey.n_rows <= rows_in_a_part(survey):
        dataset = whole_table(survey, pieces, method.verbose)
        dataset = replace(dataset, target=method.task_for(dataset))
        dataset.check_for(dataset.target, dataset.y[0])
        return method.derive(with_groups(dataset, None, groups, keep, method.bags_found_groups))
    if groups is not False:
        first = whole_table(survey, pieces[:1], False)
        _refuse_groups(first.take(np.arange(min(first.n_rows, HEAD_ROWS))), keep)
    return PartitionedDataset(survey, pieces)


def _refuse_groups(dataset: Dataset, keep: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        found_by = with_groups(dataset, None, None, keep).found_by
    if found_by:
        raise ValueError(
            f"The rows come in groups, by {found_by}, which a fit in parts cannot keep together. "
            "Its out-of-bag scores would flatter it. Fit a sample of whole groups in memory; or "
            "use --no-groups (groups=False), and score the model on groups that you hold out."
        )


def fit_partitions(
    data: PartitionedDataset, method: Method, seed: int, n_threads: int
) -> FittedForest:
    """Grow a forest on a Dask DataFrame: top trees on a sample, then subtrees on the workers."""
    survey, pieces = data
    n_rows, part = survey.n_rows, rows_in_a_part(survey)
    factors = class_factors(method.settings, survey)
    settings = for_any_part(method.settings, n_rows)

    scored_share = min(_MOST_SCORED / n_rows, _SCORED_PARTS * part / n_rows, _SCORED_SHARE)
    share = min(max(_GUIDING_PARTS * part / n_rows, _GUIDING_PER_PART / part), _GUIDING_SHARE)
    reader, sample = Reader.sampling(survey, pieces, scored_share + share, method.verbose)
    is_scored = sample.keys <= key_at(scored_share)
    survey = replace(survey, target=_task_of(method, sample.dataset, survey))
    sample = sample._replace(dataset=replace(sample.dataset, target=survey.target))
    schema = method.derive(sample.dataset.take(np.flatnonzero(~is_scored))).schema
    survey, reader = replace(survey, schema=schema), replace(reader, schema=schema)
    sample = sample._replace(dataset=sample.dataset.under(schema))
    job = Job(survey, replace(method, settings=settings), factors, key_at(scored_share))
    scored, sample = (sample.take(np.flatnonzero(rows)) for rows in (is_scored, ~is_scored))

    guide = replace(sample.dataset, weights=job.weights_of(sample.dataset))
    pilot = _pilot(job.method, guide, n_threads)
    survey = replace(survey, target=pilot.target)  # It knows the positive class.
    job = replace(job, survey=survey, mixture=pilot.mixture, smoothing=pilot.smoothing)
    if pilot.boosting:
        method = method.as_chosen_for(pilot)
        job = replace(job, method=job.method.as_chosen_for(pilot), boosting=pilot.boosting)
    dataset = replace(scored.dataset, target=pilot.target)

    room = room_for_tops(settings, guide, n_rows, part)
    if pilot.boosting:  # A chain cannot be cut into subtrees, so each member takes a random part.
        room = room._replace(max_depth=0)
    top_grower = TopGrower(sample._replace(dataset=guide), n_rows, settings.criterion, room, seed)

    def tops(first: int, stop: int) -> list[Top]:
        numbers = range(first, first + count_tops(room, method.size))
        grown = list(in_order(top_grower.grow, numbers, n_threads))
        if not first and not pilot.boosting:
            warn_of_random_parts(grown, settings, room, survey.schema.width)
        return grown

    grower = ClusterGrower(pieces, reader, job, tops, scored._replace(dataset=dataset), seed)
    model, converged = method.grown(grower.grow, dataset, job.weights_of(dataset), n_threads)
    if model.target.power:  # The total is to be the whole table's, and not the sample's.
        model = with_total(model, guide, n_threads, float(survey.values[1]))
    assert model.bags is not None
    kept, errors = Sample(dataset, model.bags), None
    if method.with_intervals() is not method:
        errors = fit_intervals(
            model, dataset, monitored_rows(model.bags.row_weights, dataset), None, n_threads
        )
    model = replace(model, bags=None, smoothing=pilot.smoothing, mixture=pilot.mixture)
    profile = Profile.of(model, guide)
    return FittedForest(
        model, None, converged, profile=profile, sample=kept, errors=errors, n_threads=n_threads
    )


def _pilot(method: Method, guide: Dataset, n_threads: int) -> Model:
    """Fit one tree to the sample. That checks the settings, and makes a steady forest's choices."""
    n_draws = max(1, round((method.settings.max_samples or 1) * guide.n_rows))
    settings = replace(method.settings, max_samples=n_draws)
    single = replace(method, settings=settings, size=1, verbose=False)
    return single.fit(single.prepare(guide, n_threads), 0, n_threads).model


def _task_of(method: Method, sample: Dataset, survey: Survey) -> Task:
    """Choose the loss by the sample, and check it against the whole table's least value."""
    target = method.task_for(sample)
    if target.power and (survey.values[0] < 0 or (survey.values[0] == 0 and target.power == 2)):
        raise ValueError(
            f"The target {shown(target.subject)} holds {survey.values[0]:g}, for which this "
            "deviance is not defined. Drop those rows, or use the criterion 'squared_error'."
        )
    return target
