"""The one way to fit: the estimators and the command line both come through here."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest import __version__
from steadyforest._utils.checks import notify
from steadyforest._utils.parallel import on_this_machine
from steadyforest.data.dataset import Dataset
from steadyforest.data.task import Task
from steadyforest.model.fitted import FittedForest, OutOfBag, Provenance
from steadyforest.model.forest import Model
from steadyforest.model.profile import Profile
from steadyforest.model.votes import out_of_bag_outputs
from steadyforest.tasks.metrics import count_resamples, metric_for, without_vote_noise
from steadyforest.tasks.scores import Predicted, cells_in
from steadyforest.training.dask.client import is_partitioned
from steadyforest.training.dask.fitting import (
    PartitionedDataset,
    check_for_partitions,
    fit_partitions,
    read_partitions,
)
from steadyforest.training.method import Method
from steadyforest.training.time_order import notice_interpolation


def read_training(
    method: Method,
    task: type[Task],
    X: Any,
    y: Any,
    weights: Any = None,
    groups: Any = None,
    start: Model | None = None,
    exposure: Any = None,
) -> Dataset | PartitionedDataset:
    """Check and convert what the user gave. A model to `start` from keeps its schema."""
    if is_partitioned(X):
        check_for_partitions(method, groups, start, exposure)
        return read_partitions(method, task, X, y, weights, groups)
    dataset = method.read(X, y, weights, groups, task, start, exposure)
    if start and not start.target.has_slots_of(dataset.target):
        raise ValueError(
            "With warm_start, y must have the same classes and outputs as in the first fit. "
            "Set warm_start=False to start afresh."
        )
    return dataset


def fit(
    data: Dataset | PartitionedDataset,
    method: Method,
    *,
    seed: int,
    n_threads: int = 1,
    start: Model | None = None,
    oob_score: Any = False,
) -> FittedForest:
    """Grow a forest, or add to the trees of `start`, and record what later checks will need.

    `oob_score` is scikit-learn's parameter: False, True or a metric.
    """
    if isinstance(data, PartitionedDataset):
        with on_this_machine():
            fitted = fit_partitions(data, method, seed, n_threads)
    else:
        binned = method.prepare(data, n_threads)
        fitted = method.with_intervals().fit(binned, seed, n_threads, start)
        order = binned.canonical.rows if binned.canonical else None
        fitted = replace(fitted, profile=Profile.of(fitted.model, data, order))
    origin = Provenance(__version__, data.n_rows)
    grown_with = method.grown_with | ({"criterion": "poisson"} if fitted.target.power else {})
    fitted = replace(fitted, grown_with=grown_with, provenance=origin)
    if not oob_score:
        return fitted
    notice_interpolation(fitted.on_sample().training_data())
    metric = oob_score if callable(oob_score) else None
    return replace(fitted, out_of_bag=score_out_of_bag(fitted, metric))


def score_out_of_bag(fitted: FittedForest, metric: Any = None) -> OutOfBag:
    """Return scikit-learn's `oob_score_`, and the predictions that go with it."""
    if fitted.sample is not None:
        return OutOfBag(score_out_of_bag(fitted.on_sample(), metric).score, None)
    target, dataset = fitted.target, fitted.training_data()
    outputs = out_of_bag_outputs(fitted.model, dataset, fitted.n_threads)
    scored = ~np.isnan(outputs[:, 0])
    if not scored.all():
        notify(
            f"{np.sum(~scored)} of the rows fell in every tree's bag. Such rows have NaN for "
            "out-of-bag predictions and are left out of oob_score_. More trees would cover "
            "them."
        )
    counted = scored if dataset.weights is None else scored & (dataset.weights > 0)
    score = np.nan
    if counted.any():
        truth, cells = target.restore(dataset.y), cells_in(dataset.matrix)
        rows = Predicted(target, truth, outputs, dataset.weights, cells=cells).take(counted)
        scorer = metric_for(target, metric or target.plain_score_name)
        score = scorer.on(rows)
        if fitted.model.boosting:
            votes = fitted.model.accumulator(dataset.n_rows).add(fitted.out_of_bag_votes(dataset))
            others = votes.resampled(count_resamples(outputs.size))
            by_seed = np.array([scorer.on(rows.with_outputs(it[counted])) for it in others])
            excess = votes.noise_to_remove(np.flatnonzero(counted))
            score = without_vote_noise(scorer, score, by_seed, excess)
    if not target.has_classes:
        return OutOfBag(score, target.decide(outputs))
    shares = target.by_output(outputs)
    if target.n_outputs > 1 and len({part.shape for part in shares}) == 1:
        shares = np.dstack(shares)
    return OutOfBag(score, shares)
