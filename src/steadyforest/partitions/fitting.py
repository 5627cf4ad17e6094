"""The steps of a fit to a Dask DataFrame: a survey, a sample, top trees, and their subtrees."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest._parallel import in_order, on_this_machine
from steadyforest.data.examples import Examples
from steadyforest.data.targets import Target
from steadyforest.forest.fitted import FittedForest, Sample
from steadyforest.forest.model import Model
from steadyforest.forest.profile import Profile
from steadyforest.learners.grouping import with_groups
from steadyforest.learners.learner import Learner
from steadyforest.partitions import plan
from steadyforest.partitions.forests import ClusterGrower
from steadyforest.partitions.parts import Job
from steadyforest.partitions.sampling import Reader, key_at, whole_table
from steadyforest.partitions.survey import HEAD_ROWS, Survey, survey_of
from steadyforest.partitions.tops import Top, TopGrower

# Two samples are drawn, which share no row: one is judged, and the other guides the top trees.
_MOST_JUDGED, _JUDGED_PARTS, _JUDGED_SHARE = 100_000, 2, 0.2
_GUIDING_PARTS, _GUIDING_PER_PART, _GUIDING_SHARE = 3, 3000, 0.3


def fit_partitions(
    learner: Learner,
    kind: type[Target],
    X: Any,
    y: Any,
    weights: Any,
    groups: bool | None,
    seed: int,
    n_threads: int,
) -> tuple[FittedForest, Survey]:
    """Fit on all rows. A table that is no larger than one part is fetched, and fitted as usual."""
    keep = learner.settings.keep_features
    survey, pieces = survey_of(X, y, weights, kind, keep, learner.verbose)
    if survey.n_rows <= plan.rows_in_a_part(survey):
        examples = whole_table(survey, pieces, learner.verbose)
        examples = with_groups(examples, None, groups, keep, learner.bags_found_groups)
        return learner.learn(examples, seed, n_threads), survey
    if groups is not False:
        first = whole_table(survey, pieces[:1], False)
        _refuse_groups(first.take(np.arange(min(first.n_rows, HEAD_ROWS))), keep)
    with on_this_machine():
        return _fit_in_parts(learner, survey, pieces, seed, n_threads), survey


def _refuse_groups(examples: Examples, keep: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        found_by = with_groups(examples, None, None, keep).found_by
    if found_by:
        raise ValueError(
            f"The rows come in groups, by {found_by}, which a fit in parts cannot keep together. "
            "Its out-of-bag scores would flatter it. Fit a sample of whole groups in memory; or "
            "use --no-groups (groups=False), and score the model on groups that you hold out."
        )


def _fit_in_parts(
    learner: Learner, survey: Survey, pieces: list[Any], seed: int, n_threads: int
) -> FittedForest:
    n_rows, part = survey.n_rows, plan.rows_in_a_part(survey)
    factors = plan.class_factors(learner.settings, survey)
    settings = plan.for_any_part(learner.settings, n_rows)

    judged_share = min(_MOST_JUDGED / n_rows, _JUDGED_PARTS * part / n_rows, _JUDGED_SHARE)
    share = min(max(_GUIDING_PARTS * part / n_rows, _GUIDING_PER_PART / part), _GUIDING_SHARE)
    reader, sample = Reader.sampling(survey, pieces, judged_share + share, learner.verbose)
    job = Job(survey, replace(learner, settings=settings), factors, key_at(judged_share))
    is_judged = sample.keys <= job.last_judged
    judged, sample = (sample.take(np.flatnonzero(rows)) for rows in (is_judged, ~is_judged))

    guide = replace(sample.examples, weights=job.weights_of(sample.examples))
    pilot = _pilot(job.learner, guide, n_threads)
    survey = replace(survey, target=pilot.target)  # It knows the positive class.
    job = replace(job, survey=survey, mixture=pilot.mixture, smoothing=pilot.smoothing)
    examples = replace(judged.examples, target=pilot.target)

    room = plan.room_for_tops(settings, guide, n_rows, part)
    top_grower = TopGrower(sample._replace(examples=guide), n_rows, settings.criterion, room, seed)

    def tops(first: int, stop: int) -> list[Top]:
        numbers = range(first, first + plan.count_tops(room, learner.size))
        grown = list(in_order(top_grower.grow, numbers, n_threads))
        if not first:
            plan.warn_of_random_parts(grown, settings, room, survey.schema.n_columns)
        return grown

    grower = ClusterGrower(pieces, reader, job, tops, judged._replace(examples=examples), seed)
    model, converged = learner.grown(grower.grow, examples, job.weights_of(examples), n_threads)
    assert model.bags is not None
    kept = Sample(examples, model.bags)
    model = replace(model, bags=None, smoothing=pilot.smoothing, mixture=pilot.mixture)
    profile = Profile.of(model, guide)
    return FittedForest(model, None, converged, profile=profile, sample=kept, n_threads=n_threads)


def _pilot(learner: Learner, guide: Examples, n_threads: int) -> Model:
    """Fit one tree to the sample. That checks the settings, and makes a steady forest's choices."""
    n_draws = max(1, round((learner.settings.max_samples or 1) * guide.n_rows))
    settings = replace(learner.settings, max_samples=n_draws)
    single = replace(learner, settings=settings, size=1, verbose=False)
    return single.learn(guide, 0, n_threads).model
