"""Searching a forest's main settings out of bag."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify, whole
from steadyforest._utils.parallel import progress_bar
from steadyforest.analysis.tuning.curves import growing_accumulator
from steadyforest.analysis.tuning.refits import Refits, values_to_try
from steadyforest.model.evaluation import Evaluation
from steadyforest.tasks.intervals import sd
from steadyforest.tasks.metrics import metric_for, no_skill
from steadyforest.tasks.scores import Predicted

_SETTINGS = ["max_features", "min_samples_leaf", "n_estimators"]
_RESAMPLES, _GROUPS = 60, 64


def tune(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    max_features: Iterable[Any] | None = None,
    min_samples_leaf: Iterable[int] = (1, 3, 5, 10, 25),
    n_estimators: Iterable[int] = (50, 100, 300),
    metric: Any = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Score each combination of settings out of bag, and tell which differences are seed noise.

    Parameters
    ----------
    model : random or steady forest
        Its other settings, seed and threads are used. It need not be fitted, and is not changed.
    X, y : table and target
        The training rows.
    sample_weight : array_like, optional
        For fitting and for the score.
    groups : array_like, optional
        Rows of one group go into a bag together, so that settings are chosen for new groups.
        By default they are found as in `fit`.
    max_features : list, optional
        The numbers m of candidate columns. By default several, up to all, which is bagging.
        Steady and oblique forests also try their default, 'auto', which wins a tie.
    min_samples_leaf : list of int
        The least sizes of a leaf to try.
    n_estimators : list of int
        The smaller forests are the first trees of the largest, and cost nothing.
    metric : str, scorer or function, optional
        A name from `evaluate`, a scikit-learn scorer or its name, or ``metric(y_true, y_pred)``.
        Greater is better, so a loss from `evaluate` is negated.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    DataFrame
        The best first: the three settings; `score`, its `seed_sd` and `sampling_se`; `behind`,
        the gap to the best; and `within_seed_noise`, whether that gap is under two SDs of the
        difference. `attrs["best"]` holds the first row's settings. Having been chosen for it, the
        best score is a little too high.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = sf.RandomForestRegressor(random_state=0)
    >>> grid = {"max_features": [3], "min_samples_leaf": [5, 100], "n_estimators": [50]}
    >>> table = sf.tune(forest, X, y, **grid)
    >>> table.attrs["best"]
    {'max_features': 3, 'min_samples_leaf': 5, 'n_estimators': 50}
    >>> model = forest.set_params(**table.attrs["best"]).fit(X, y)
    """
    refits = Refits.of(model, X, y, sample_weight, groups)
    dataset = refits.dataset
    sizes = sorted(
        {whole("n_estimators", n, 10) for n in values_to_try("n_estimators", n_estimators)}
    )
    leaves = {
        whole("min_samples_leaf", n, 1) for n in values_to_try("min_samples_leaf", min_samples_leaf)
    }
    grid = list(product(refits.candidates_to_tune(max_features), sorted(leaves)))
    scorer, found = metric_for(dataset.target, metric), []
    scorer = scorer.negated() if scorer.is_loss else scorer
    perfect = Predicted.perfectly(dataset.target, dataset.y, dataset.weights)
    if no_skill(perfect, scorer) > scorer.on(perfect):
        raise ValueError(
            f"tune takes a metric for which greater is better, and {scorer.name} is a loss. Negate "
            "it, or name a scorer such as 'neg_mean_squared_error'."
        )
    if metric is None and perfect.is_lopsided:
        notify(
            "One class is so common that accuracy hardly tells settings apart. Choose another "
            "metric (--metric), such as 'roc_auc' or 'brier_score'."
        )
    with progress_bar("Tuning", len(grid), verbose) as advance:
        for m, leaf in grid:
            fitted = refits.fit(refits.seed, sizes[-1], max_features=m, min_samples_leaf=leaf)
            evaluation = Evaluation(fitted, dataset, True)
            for accumulator in growing_accumulator(evaluation, sizes, _GROUPS):
                rows, seen = evaluation.scored(accumulator)
                others = (other[rows] for other in accumulator.resampled(_RESAMPLES))
                by_seed = [scorer.on(seen.with_outputs(other)) for other in others]
                sds = sd(by_seed), scorer.sampling_se(seen, _RESAMPLES)
                found.append((m, leaf, accumulator.n_members, scorer.on(seen), *sds))
            advance(1)
    table = pd.DataFrame(found, columns=[*_SETTINGS, "score", "seed_sd", "sampling_se"])
    table = table.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    table["behind"] = table["score"].iloc[0] - table["score"]
    noise = np.hypot(table["seed_sd"], table["seed_sd"].iloc[0])
    table["within_seed_noise"] = table["behind"] <= 2 * noise
    table.attrs = {"metric": scorer.name, "best": table[_SETTINGS].iloc[0].to_dict()}
    table.attrs["pos_label"] = scorer.target.pos_label
    return table
