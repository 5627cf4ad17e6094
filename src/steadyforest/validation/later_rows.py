"""Scoring on later rows, where out-of-bag results would be interpolation."""

from dataclasses import replace

import numpy as np

from steadyforest._words import shown
from steadyforest.data.schema import values_as_given
from steadyforest.evaluation.rows import Evaluation
from steadyforest.learners.learner import Learner
from steadyforest.learners.time_order import later_than, periods_of, time_column, times_in


def on_later_rows(evaluation: Evaluation, learner: Learner) -> Evaluation | None:
    """Fit to the earlier training rows, and judge the rest. None if time does not matter."""
    model = evaluation.model
    if not evaluation.out_of_bag or evaluation.skipped is not None:
        return None
    examples = replace(
        evaluation.examples,
        target=model.target,
        y=evaluation.y,
        weights=evaluation.weights,
        groups=evaluation.groups,
        linked=None,
    )
    if (column := time_column(examples)) is None:
        return None
    times = times_in(examples, column)
    last = later_than(times)
    is_later = times > last
    past = examples.take(np.flatnonzero(~is_later))
    if past.groups is not None and model.usable_bags().groups is None:
        past = replace(past, groups=None)
    refit = replace(learner, size=model.n_trees, verbose=False)
    fitted = refit.fit(refit.prepare(past, evaluation.n_threads), model.seed, evaluation.n_threads)
    later = examples.take(np.flatnonzero(is_later))
    errors = model.target.perfect_outputs(later.y) - fitted.outputs(later.matrix)
    periods = np.zeros(examples.n_rows, np.int64)
    periods[is_later] = periods_of(times[is_later], errors)
    cut = str(values_as_given(model.schema, column, np.array([last]))[0])
    cut = cut.removesuffix(" 00:00:00").removesuffix(".0")
    return Evaluation(
        replace(fitted, name=evaluation.fitted.name, provenance=evaluation.fitted.provenance),
        replace(examples, groups=periods),
        False,
        ~is_later,
        evaluation.places,
        f"{shown(model.schema.name(column))} after {cut}",
    )
