"""Random survival forests (Ishwaran et al., 2008): log-rank splits, and a curve in each leaf."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import Matrix
from steadyforest.data.survival import SurvivalTarget
from steadyforest.forest.members import for_kernels, list_members, summarise
from steadyforest.forest.model import Model, grow_model
from steadyforest.forest.settings import Settings, make_grower
from steadyforest.forest.streams import tree_streams
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.kernels.members import Members, add_steps

_MAX_CELLS = 1 << 29


def grow_survival(
    examples: Examples,
    settings: Settings,
    n_trees: int,
    seed: int,
    n_threads: int = 1,
    verbose: bool = False,
) -> tuple[Model, Members]:
    """Return a model whose leaf values are risks, and the rows in its leaves."""
    events = examples.y[0] % 2 == 1
    if examples.weights is not None:
        events &= examples.weights > 0
    if not events.any():
        raise ValueError(
            "Every row is censored, so there is nothing to learn. The event must be True or 1 "
            "where it was seen."
        )
    order = np.argsort(examples.y[0], kind="stable")
    by_time = examples.take(order)
    grower = make_grower(by_time, settings, n_threads)
    model = grow_model(by_time, grower, tree_streams(seed, 0, n_trees), seed, n_threads, verbose)
    assert model.bags is not None
    bags = replace(model.bags, fingerprint=examples.fingerprint(), order=order)
    model = replace(model, bags=bags)
    members = list_members(model, examples, n_threads)
    risks = _leaf_risks(model, members, examples.y[0, events].astype(np.int64) >> 1)
    return replace(model, forest=model.forest._replace(values=risks)), members


def _leaf_risks(model: Model, members: Members, event_ranks: Ints) -> Floats:
    """Return each leaf's cumulative hazard, summed over the distinct times of events."""
    has_event = np.bincount(event_ranks, minlength=len(times_of(model))) > 0
    times_left = np.cumsum(has_event[::-1], dtype=np.float64)[::-1].copy()
    leaves = np.flatnonzero(np.diff(model.forest.first_value)).reshape(-1, 1)
    risks, one_column = np.zeros(leaves.shape), np.zeros(len(times_left), np.int64)
    add_steps(for_kernels(members), leaves, True, one_column, times_left, risks)
    return risks.ravel()


def times_of(model: Model) -> Floats:
    assert isinstance(model.target, SurvivalTarget)
    return model.target.times


def read_times(times: Any) -> Floats:
    given = np.atleast_1d(times)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ValueError(f"times must be a number or a list of numbers, not {times!r}.")
    return given.astype(np.float64)


def curves_of(
    model: Model,
    members: Members,
    matrix: Matrix,
    times: Floats,
    hazard: bool,
    n_threads: int = 1,
    in_bag: Bytes | None = None,
    with_seed_se: bool = False,
) -> Any:
    """Return rows by times: the mean of the leaves' Kaplan-Meier or Nelson-Aalen curves."""
    if matrix.shape[0] * len(times) > _MAX_CELLS:
        raise ValueError(
            f"Curves for {matrix.shape[0]:,} rows at {len(times):,} times would take more than "
            f"{_MAX_CELLS * 8 >> 30} GB. Pass fewer `times`, or fewer rows at once."
        )
    members, (distinct, asked) = for_kernels(members), np.unique(times, return_inverse=True)
    # A step shows from the first time that is no earlier. The last column takes those left over.
    columns = np.searchsorted(distinct, times_of(model))

    def average(leaves: Ints) -> Floats:
        steps = np.zeros((len(leaves), len(distinct) + 1))
        add_steps(members, leaves, hazard, columns, np.ones(len(columns)), steps)
        n_trees = (leaves >= 0).sum(axis=1, keepdims=True)
        risen = steps.cumsum(axis=1, out=steps)[:, asked] / np.where(n_trees, n_trees, np.nan)
        return risen if hazard else np.maximum(1 - risen, 0)

    return summarise(average, len(times), model, matrix, n_threads, in_bag, with_seed_se)
