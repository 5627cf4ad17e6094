"""A forest's error as its trees are added one by one."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._checks import whole
from steadyforest.evaluation.metrics import metric_for
from steadyforest.evaluation.rows import Evaluation
from steadyforest.evaluation.training import evaluation_of
from steadyforest.forest.tally import Tally


def oob_curve(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    metric: Any = None,
    n_points: int = 200,
) -> pd.DataFrame:
    """Score the first tree, the first two and so on, in one pass over the forest.

    Parameters
    ----------
    model : fitted forest
        The forest whose trees are asked.
    X, y : table and target, optional
        The training rows, which are the default, are judged out of bag. Other rows are judged by
        all the trees so far, which gives a test curve.
    sample_weight : array_like, optional
        How much each row counts. Training rows count as they did in `fit`.
    metric : str, scorer or function, optional
        A scikit-learn scorer or its name, or ``metric(y_true, y_pred)``.
    n_points : int, default=200
        A forest of more trees is scored at this many sizes, closer together at the start.

    Returns
    -------
    DataFrame
        Indexed by `n_trees`. `error` is the share of wrong labels, the root mean square error, or
        1 less the concordance. `score` is the metric. `rows_judged` counts the rows that some tree
        had left out by then.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> error = sf.oob_curve(model)["error"]
    >>> print(error[100] < error[5])
    True
    """
    evaluation = evaluation_of(model, X, y, sample_weight)
    return curve_in(evaluation, metric, whole("n_points", n_points, 2))


def curve_in(evaluation: Evaluation, metric: Any = None, n_points: int = 200) -> pd.DataFrame:
    target, n_trees, rows = evaluation.model.target, evaluation.model.n_trees, evaluation.rows
    n_points = min(n_points, n_trees)
    # Even steps of one tree, plus a part that grows as a cube.
    sizes = np.arange(1, n_points + 1) + np.linspace(0, 1, n_points) ** 3 * (n_trees - n_points)
    scorer, points = metric_for(target, metric), {}
    truth, weights = evaluation.truth, evaluation.weights
    for tally in growing_tally(evaluation, np.rint(sizes).astype(int), most_groups=1):
        judged = rows[tally.counts[rows] > 0]
        seen = truth[judged], tally.means[judged], None if weights is None else weights[judged]
        scores = [score(*seen) if len(judged) else np.nan for score in (target.error, scorer.of)]
        points[tally.n_trees] = (*scores, len(judged))
    table = pd.DataFrame.from_dict(points, "index", columns=["error", "score", "rows_judged"])
    table.attrs = {"error": target.error_name, "score": scorer.name}
    table.attrs["out_of_bag"] = evaluation.out_of_bag
    return table.rename_axis("n_trees")


def growing_tally(
    evaluation: Evaluation, sizes: Iterable[int], most_groups: int
) -> Iterator[Tally]:
    """Yield one and the same tally each time that it reaches one of the ascending sizes."""
    tally, waiting = (
        evaluation.model.tally(evaluation.examples.n_rows, most_groups),
        [*sizes][::-1],
    )
    for votes in evaluation.votes():
        while waiting and len(votes.picks):
            n_taken = min(waiting[-1] - tally.n_trees, len(votes.picks))
            tally.add([votes._replace(picks=votes.picks[:n_taken])])
            votes = votes._replace(starts=votes.starts[n_taken:], picks=votes.picks[n_taken:])
            if tally.n_trees == waiting[-1]:
                waiting.pop()
                yield tally
