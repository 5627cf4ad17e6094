"""scikit-learn's `oob_score_`, and the predictions that go with it."""

from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest.evaluation.metrics import metric_for
from steadyforest.forest.fitted import FittedForest, OutOfBag
from steadyforest.forest.votes import out_of_bag_outputs


def score_out_of_bag(fitted: FittedForest, metric: Any = None) -> OutOfBag:
    if fitted.sample is not None:
        return OutOfBag(score_out_of_bag(fitted.on_sample(), metric).score, None)
    target, examples = fitted.target, fitted.training_examples()
    outputs = out_of_bag_outputs(fitted.model, examples, fitted.n_threads)
    judged = ~np.isnan(outputs[:, 0])
    if not judged.all():
        notify(
            f"{np.sum(~judged)} of the rows fell in every tree's bag. Such rows have NaN for "
            "out-of-bag predictions and are left out of oob_score_. More trees would cover "
            "them."
        )
    counted = judged if examples.weights is None else judged & (examples.weights > 0)
    score = np.nan
    if counted.any():
        truth = target.restore(examples.y[:, counted])
        weights = None if examples.weights is None else examples.weights[counted]
        score = metric_for(target, metric).of(truth, outputs[counted], weights)
    if target.classes is None:
        return OutOfBag(score, target.decide(outputs))
    shares = target.by_output(outputs)
    if target.n_outputs > 1 and len({part.shape for part in shares}) == 1:
        shares = np.dstack(shares)
    return OutOfBag(score, shares)
