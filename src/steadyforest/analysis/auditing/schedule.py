"""Run an audit's fits in parallel, skipping those that are already on disk."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.typing import NDArray
from rich import progress
from rich.console import Console
from sklearn.utils.parallel import Parallel, delayed

from steadyforest._utils.parallel import Shared, dask_client, slices
from steadyforest._utils.text import visible
from steadyforest.analysis.auditing.fits import (
    AuditData,
    AuditedMethod,
    fit_batch,
    prediction_type,
    prepare,
)
from steadyforest.analysis.auditing.store import RunStore, fingerprint

Fit = tuple[int, int]  # fold, seed
_TASKS_PER_THREAD = 4


class Runs(NamedTuple):
    """Everything that one method gave on one data set."""

    data: AuditData
    method: str
    seeds: list[int]
    scores: NDArray[np.float64]  # (seeds, folds)
    predictions: NDArray[Any]  # (seeds, test rows of each fold in turn, outputs)


class _Job(NamedTuple):
    method: AuditedMethod
    seeds: list[int]
    key: bytes
    to_do: list[list[int]]  # the seeds that each fold lacks


class _FoldTasks(NamedTuple):
    forms: dict[str, Any]  # the fold as each method takes it
    classes: Any
    where: str
    batches: list[tuple[list[AuditedMethod], int]]  # each with its seed


def run_all(
    data_sets: list[AuditData],
    methods: list[AuditedMethod],
    n_seeds: int,
    n_jobs: int | None,
    cache: str | os.PathLike[str] | None,
    verbose: bool,
) -> Iterator[Runs]:
    """Yield the runs data set by data set, so that only one set's predictions are in memory."""
    store = None if cache is None else RunStore(cache)
    plan = [(data, _jobs(data, methods, n_seeds, store)) for data in data_sets]
    n_fits = sum(len(data.splits) for data in data_sets) * len(methods) * n_seeds
    with ExitStack() as stack:
        bar = stack.enter_context(_progress_bar(verbose))
        n_kept = n_fits - sum(len(seeds) for _, jobs in plan for job in jobs for seeds in job.to_do)
        if verbose and n_kept:
            bar.console.print(f"Reusing {n_kept:,} of {n_fits:,} fits from {visible(cache)}")
        work = sum(_cost(data) * sum(map(len, job.to_do)) for data, jobs in plan for job in jobs)
        task = bar.add_task("", total=work)
        if store is not None:
            stack.callback(store.flush)
        folds = (fold for data, jobs in plan for fold in _fold_tasks(data, jobs))
        results = stack.enter_context(closing(_results(folds, n_jobs)))
        for place, (data, jobs) in enumerate(plan, 1):
            bar.update(task, description=f"{visible(data.name)} ({place}/{len(plan)})")
            fits = {job.method.name: store.read(job.key) if store else {} for job in jobs}
            for fold in range(len(data.splits)):
                for seed, batch in _batches(jobs, fold):
                    for job, fit in zip(batch, next(results), strict=True):
                        fits[job.method.name][fold, seed] = fit
                        if store is not None:
                            store.add(job.key, fold, seed, *fit)
                    bar.advance(task, _cost(data) * len(batch))
            yield from (_gather(data, job, fits.pop(job.method.name)) for job in jobs)
            if verbose and not bar.console.is_terminal:
                bar.console.print(bar.make_tasks_table(bar.tasks))
        next(results, None)  # joblib warns of a generator that is closed before its end.


def _jobs(
    data: AuditData, methods: list[AuditedMethod], n_seeds: int, store: RunStore | None
) -> list[_Job]:
    digest = joblib.hash((data.X, data.y, data.splits), hash_name="sha1") if store else None
    jobs = []
    for method in methods:
        seeds = method.seeds(n_seeds)
        key = fingerprint(digest, method.estimator, method.scoring) if store else b""
        kept = store.finished(key) if store else set()
        folds = range(len(data.splits))
        to_do = [[seed for seed in seeds if (fold, seed) not in kept] for fold in folds]
        jobs.append(_Job(method, seeds, key, to_do))
    return jobs


def _batches(jobs: list[_Job], fold: int) -> list[tuple[int, list[_Job]]]:
    """List what a fold lacks: each seed with the jobs that one task fits."""
    batches: dict[tuple[Any, int], list[_Job]] = {}
    for job in jobs:
        batch = job.method.batch
        for seed in job.to_do[fold]:
            batches.setdefault((batch, seed), []).append(job)
    return [(seed, own) for (_, seed), own in batches.items()]


def _fold_tasks(data: AuditData, jobs: list[_Job]) -> Iterator[_FoldTasks]:
    for index in range(len(data.splits)):
        waiting = [job.method for job in jobs if job.to_do[index]]
        if waiting:
            where = f"fold {index + 1} of {data.name}"
            batches = [
                ([job.method for job in batch], seed) for seed, batch in _batches(jobs, index)
            ]
            yield _FoldTasks(
                prepare(waiting, data.fold(index), where), data.classes, where, batches
            )


def _results(folds: Iterator[_FoldTasks], n_jobs: int | None) -> Generator[Any, None, None]:
    """Yield each batch's fits in order."""
    if (client := dask_client()) is None:
        calls = (
            delayed(fit_batch)(batch, seed, fold.forms[batch[0].name], fold.classes, fold.where)
            for fold in folds
            for batch, seed in fold.batches
        )
        # Without memory maps: they are read-only, which not every estimator accepts.
        yield from Parallel(n_jobs, return_as="generator", max_nbytes=None)(calls)
        return
    for fold in folds:  # joblib would send a fold again with each batch of its fits.
        shared = Shared(client, fold)
        step = -(-len(fold.batches) // (_TASKS_PER_THREAD * shared.n_threads))
        for fits in shared.map(_fit_some, slices(len(fold.batches), step)):
            yield from fits


def _fit_some(fold: _FoldTasks, some: slice) -> list[Any]:
    return [
        fit_batch(batch, seed, fold.forms[batch[0].name], fold.classes, fold.where)
        for batch, seed in fold.batches[some]
    ]


def _gather(data: AuditData, job: _Job, fits: dict[Fit, tuple[float, bytes]]) -> Runs:
    runs = [[fits[fold, seed] for fold in range(len(data.splits))] for seed in job.seeds]
    scores = np.array([[score for score, _ in run] for run in runs])
    packed = b"".join(predictions for run in runs for _, predictions in run)
    shape = (len(runs), sum(len(test) for _, test in data.splits), -1)
    predictions = np.frombuffer(packed, prediction_type(data.classes)).reshape(shape)
    return Runs(data, job.method.name, job.seeds, scores, predictions)


def _cost(data: AuditData) -> int:
    """Guess a fit's relative cost, for the time left: its rows and a fixed part."""
    return len(data.splits[0][0]) + 100


def _progress_bar(verbose: bool) -> progress.Progress:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        _TimeLeft(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (verbose and (console.is_terminal or console.is_jupyter)),
    )


class _TimeLeft(progress.ProgressColumn):
    """From the pace so far. rich's own column looks only at the last fits, of a single method."""

    def render(self, task: progress.Task) -> str:
        if not task.completed:
            return ""
        left = round((task.elapsed or 0) * (task.remaining or 0) / task.completed)
        return f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02} left"
