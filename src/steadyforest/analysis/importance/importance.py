"""Permutation importance, and how much of its ranking is the seed's luck."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.checks import limit
from steadyforest.analysis.importance.conditional import conditioned
from steadyforest.analysis.importance.permuting import (
    AddLoss,
    LossIncreases,
    any_loss,
    deviance,
    loss_increases,
    member_loss_increases,
    squared_error,
)
from steadyforest.analysis.importance.ranking import ranked
from steadyforest.analysis.noise.sampling import HalfSampling, interval
from steadyforest.data.schema import Schema, column_names, find_columns, one_or_several
from steadyforest.kernels.arrays import Floats, Indices, Ints
from steadyforest.model.evaluation import Evaluation, evaluation_of
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.structure import importances_of
from steadyforest.model.votes import with_in_bag_leaves


def importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    groups: Mapping[str, Any] | None = None,
    top_k: int = 5,
    sample_weight: Any = None,
    exposure: Any = None,
    conditional: bool = False,
    parts: bool = False,
    sampling: bool = False,
) -> pd.DataFrame:
    """Measure how much a tree's error rises, on average, when a column's values are permuted.

    The error is squared error for regression. For classes it is half the Brier score, which in a
    fully grown tree is the share of wrong labels. For survival it is 1 less the concordance.
    In a boosted forest it is the error of a whole member.
    Everything comes from the one fitted forest.

    Parameters
    ----------
    model : fitted forest
        The forest whose trees are asked.
    X, y : table and target, optional
        The training rows, which are the default, are scored out of bag. They are recognised only
        in their original order. Any other rows are taken to be new, and all trees score them.
    groups : dict of str to list, optional
        Columns to permute together, by name or position, under a name for each group. A column
        can be in one group; those in none stand alone.
    top_k : int, default=5
        The number of leading places that `top_k_probability` and `trees_needed` are about.
    sample_weight : array_like, optional
        How much each row counts, in the error and as a source of permuted values. Training rows
        count as they did in `fit`.
    exposure : array_like, optional
        That of each row of X, if the model was fitted with exposure.
    conditional : bool, default=False
        Permute a column only among rows that are alike in the columns that it goes with. This
        measures what it adds to those: nothing for a mere proxy, and little for either of two
        near copies, even of a cause.
    parts : bool, default=False
        List the derived columns apart, such as "opened: its weekday" and "remarks: the word
        'engine'". By default they are permuted with the column that they come from.
    sampling : bool, default=False
        Also estimate the sampling noise, by refitting as `sampling_noise` does. It takes the
        training rows.

    Returns
    -------
    DataFrame
        Indexed by column or group, the most important first. `importance` and its `seed_se`;
        `rank`, from 1, where ties share the worst; `rank_low` to `rank_high`, which holds another
        seed's rank at least 95 times in 100; `top_k_probability`, the chance that another seed
        ranks it in the top k; and `impurity`, its share of the impurity removed in training, which
        favours columns of many values even if they are noise.

        `attrs` holds `out_of_bag`, `n_trees`, `top_k` and `trees_needed`: the trees with which 95
        seeds in 100 would find this top k, if these importances were exact. With `conditional`,
        `attrs["given"]` lists the columns that each was held to.

        All of that is seed noise. With `sampling`, `sampling_se` is the importance's SD between
        training samples, and `low` to `high` a 95% interval. For a test, use `select`.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> table = sf.importance(model, top_k=2)
    >>> sorted(table.index[table["top_k_probability"] > 0.9])
    ['bmi', 's5']
    """
    evaluation = evaluation_of(model, X, y, sample_weight, exposure=exposure)
    halves = HalfSampling.of(model, X, y, "X and y") if sampling else None
    return importance_in(evaluation, groups, top_k, conditional, halves, parts)


def importance_in(
    evaluation: Evaluation,
    groups: Mapping[str, Any] | None = None,
    top_k: int = 5,
    conditional: bool = False,
    halves: HalfSampling | None = None,
    parts: bool = False,
) -> pd.DataFrame:
    model, top_k = evaluation.model, limit("top_k", top_k, 1)
    schema = model.schema.flat if parts else model.schema
    names, by_column = _grouped(schema, {} if groups is None else groups)
    group_of = by_column[schema.sources]
    increases, given = _loss_increases(evaluation, group_of, conditional)
    table = ranked(increases, names, min(top_k, len(names)))
    table["impurity"] = np.bincount(by_column, schema.by_input(importances_of(model)))
    if halves:

        def figure(part: FittedForest) -> tuple[Floats, Floats]:
            scored = Evaluation(part, part.training_data(), True)
            used, by_tree = _loss_increases(scored, group_of, conditional)[0]
            figures = np.zeros((2, len(names)))
            if len(by_tree) > 1:
                errors = by_tree.std(axis=0, ddof=1) / np.sqrt(len(by_tree))
                figures[:, used] = by_tree.mean(axis=0), errors
            return figures[0], figures[1]

        errors = halves.sampling_se(figure, table["seed_se"].to_numpy())
        table = table.assign(**interval(table["importance"].to_numpy(), errors))
    table = table.sort_values("rank", kind="stable")
    table.attrs["out_of_bag"] = evaluation.out_of_bag
    if conditional:
        table.attrs["given"] = {names[k]: [names[j] for j in held] for k, held in given.items()}
    return table


def _loss_increases(
    evaluation: Evaluation, group_of: Ints, conditional: bool
) -> tuple[LossIncreases, dict[int, list[int]]]:
    """Return each member's increase in loss, and the groups that each was conditioned on.

    `group_of` is (2, width): the groups of the two input columns that each column comes from.
    """
    model, matrix, n_threads = evaluation.model, evaluation.dataset.matrix, evaluation.n_threads
    in_bag = None
    if evaluation.out_of_bag:
        in_bag = model.usable_bags().membership(n_threads=n_threads)
        # A leaf that was refitted on a row would make any column on the way there look important.
        model = with_in_bag_leaves(model, evaluation.dataset, n_threads)
    add_loss, given, found = _loss_of(model, evaluation), dict[int, list[int]](), []
    for turn in _turns(*group_of):
        owners = np.where(turn[group_of[1]], group_of[1], group_of[0])
        how = evaluation.rows, in_bag, n_threads, evaluation.weights
        if model.boosting:
            increases = member_loss_increases(model, evaluation, owners, in_bag)
        else:
            increases = loss_increases(model, matrix, add_loss, owners, *how)
        if conditional:
            increases, held = conditioned(increases, model, evaluation, add_loss, owners, in_bag)
            given |= {group: own for group, own in held.items() if turn[group]}
        kept = turn[increases.groups]
        found.append((increases.groups[kept], increases.by_tree.compress(kept, axis=1)))
    groups, by_tree = map(np.hstack, zip(*found, strict=True))
    return LossIncreases(np.sort(groups), by_tree.take(np.argsort(groups), axis=1)), given


def _turns(first: Ints, second: Ints) -> Iterator[NDArray[np.bool_]]:
    """Mark, for each turn, groups that share no derived column, which can follow only one."""
    waiting = np.ones(first.max() + 1, bool)
    shared = [(a, b) for a, b in zip(first[first != second], second[first != second], strict=True)]
    while waiting.any():
        turn = waiting.copy()
        for a, b in shared:
            turn[b] &= not turn[a]
        yield turn
        waiting &= ~turn


def _loss_of(model: Model, evaluation: Evaluation) -> AddLoss:
    forest, target = model.forest, model.target
    if target.power:
        return deviance(model, evaluation.y[0])
    if not target.scored_in_pairs:
        return squared_error(forest, evaluation.y, target.has_classes)
    truth = evaluation.truth

    def error(tree: int, rows: Indices, leaves: Indices, weights: Floats | None) -> float:
        values = forest.values[forest.first_value[forest.roots[tree] + leaves]]
        return target.error(truth[rows], values[:, None], weights)

    return any_loss(error)


def _grouped(schema: Schema, groups: Mapping[str, Any]) -> tuple[list[str], Ints]:
    """Return the names of the groups, then of the columns in none; and each column's place."""
    if not isinstance(groups, Mapping):
        raise ValueError(
            "Here groups are columns to shuffle together, and not groups of rows. Give them by "
            'name, as in {"size": ["height", "width"]}.'
        )
    columns, names = column_names(schema), list(map(str, groups))
    group_of = np.full(len(columns), -1)
    for place, (name, members) in enumerate(groups.items()):
        found = find_columns(schema, one_or_several(schema, members))
        if not found:
            raise ValueError(f"The group {name!r} has no column.")
        for column in found:
            if group_of[column] not in (-1, place):
                raise ValueError(
                    f"Column {columns[column]!r} is in both {names[group_of[column]]!r} and "
                    f"{name!r}. Ask for groups that overlap in separate calls."
                )
            group_of[column] = place
    alone = np.flatnonzero(group_of < 0)
    group_of[alone] = len(names) + np.arange(len(alone))
    clashes = set(names) & {columns[column] for column in alone}
    if clashes:
        raise ValueError(f"The group {clashes.pop()!r} is named as a column outside it. Rename it.")
    return names + [columns[column] for column in alone], group_of
