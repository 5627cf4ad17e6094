"""scikit-learn's `oob_score_`, and the predictions that go with it."""

from typing import Any

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest.model.fitted import FittedForest, OutOfBag
from steadyforest.model.votes import out_of_bag_outputs
from steadyforest.tasks.metrics import metric_for


def score_out_of_bag(fitted: FittedForest, metric: Any = None) -> OutOfBag:
    if fitted.sample is not None:
        return OutOfBag(score_out_of_bag(fitted.on_sample(), metric).score, None)
    target, dataset = fitted.target, fitted.training_data()
    outputs = out_of_bag_outputs(fitted.model, dataset, fitted.n_threads)
    judged = ~np.isnan(outputs[:, 0])
    if not judged.all():
        notify(
            f"{np.sum(~judged)} of the rows fell in every tree's bag. Such rows have NaN for "
            "out-of-bag predictions and are left out of oob_score_. More trees would cover "
            "them."
        )
    counted = judged if dataset.weights is None else judged & (dataset.weights > 0)
    score = np.nan
    if counted.any():
        truth = target.restore(dataset.y[:, counted])
        weights = None if dataset.weights is None else dataset.weights[counted]
        score = metric_for(target, metric).of(truth, outputs[counted], weights)
    if target.classes is None:
        return OutOfBag(score, target.decide(outputs))
    shares = target.by_output(outputs)
    if target.n_outputs > 1 and len({part.shape for part in shares}) == 1:
        shares = np.dstack(shares)
    return OutOfBag(score, shares)
