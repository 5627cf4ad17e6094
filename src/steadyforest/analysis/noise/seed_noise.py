"""How much a fitted forest's results would change with another seed."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import number
from steadyforest.analysis.noise import foreign
from steadyforest.data.dataset import encode_weights
from steadyforest.data.matrix import dense_floats
from steadyforest.data.schema import values_as_given
from steadyforest.kernels.arrays import Floats
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import check_out_of_bag, evaluation_of
from steadyforest.model.fitted import Fit, HoldsFit, get_fitted, last_step
from steadyforest.model.noise import mean_flips, relative_se, row_noise, trees_needed
from steadyforest.model.proximities import Proximities
from steadyforest.model.storage import pick_trees
from steadyforest.tasks.intervals import sd
from steadyforest.tasks.metrics import count_resamples, metric_for, without_vote_noise
from steadyforest.tasks.scores import Predicted
from steadyforest.training.clustering import Clustering, matched, spectral_clusters
from steadyforest.training.imputation import FittedImputer
from steadyforest.training.time_order import notice_interpolation

_HALVES = 8


def cluster_rows(fitted: Clustering, X: Any) -> pd.DataFrame:
    """Return each row's cluster and flip probability, by clustering with halves of the trees.

    A half differs from the whole forest as that does from an infinite one. Two seeds are √2 times
    as far apart.
    """
    model, labels = fitted.model, fitted.labels
    matrix = fitted.rows(X)
    if matrix.shape[0] != len(labels) or model.n_trees < 2:
        raise ValueError("The seed noise of clusters takes the training rows, and 2 trees or more.")
    generator, strays = np.random.RandomState(0), np.zeros(len(labels))
    for _ in range(_HALVES // 2):
        for half in np.array_split(generator.permutation(model.n_trees), 2):
            part = replace(model, forest=pick_trees(model.forest, half), bags=None)
            by_leaf = Proximities(part, matrix, fitted.n_threads).by_leaf()
            strays += matched(spectral_clusters(by_leaf, labels.max() + 1), labels) != labels
    flips = np.minimum(math.sqrt(2) * strays / _HALVES, 1)
    return pd.DataFrame({"prediction": labels, "seed_se": np.nan, "flip_probability": flips})


def filled_cells(imputer: FittedImputer, X: Any) -> pd.DataFrame:
    """Return a line for each gap that is filled. Its row's other gaps are taken as filled."""
    if X is None:
        raise ValueError("An imputer does not hold its training rows. Give the rows as X.")
    matrix, imputation = dense_floats(imputer.validate_input(X)), imputer.imputation
    filled, schema = imputation.fill(matrix, imputer.n_threads), imputation.schema
    parts = []
    for column, model in imputation.models.items():
        rows = np.flatnonzero(np.isnan(matrix[:, column]))
        if len(rows):
            votes = model.votes(
                filled[np.ix_(rows, imputation.predictors(column))], imputer.n_threads
            )
            noise = row_noise(VoteAccumulator(model.target, len(rows)).add(votes))
            values = np.asarray(values_as_given(schema, column, filled[rows, column]), object)
            figures = {"seed_se": noise.seed_se[:, 0], "flip_probability": noise.flips[:, 0]}
            cells = {"column": schema.name(column), "prediction": values} | figures
            parts.append(pd.DataFrame(cells, rows))
    if not parts:
        raise ValueError("These rows have no gap to fill, and so no seed noise.")
    return pd.concat(parts).sort_index(kind="stable")


@dataclass(frozen=True, repr=False, eq=False)
class SeedNoise:
    """The seed noise of one forest. What does not apply, or lacks `y`, is NaN.

    Attributes
    ----------
    rows : DataFrame
        `prediction`; `seed_se`, the SD between seeds of the predicted value, or of the predicted
        class's probability; and `flip_probability`, the chance that another seed gives another
        label. With several outputs each row is listed once for each, with `output`. For an
        imputer it is listed once for each cell that is filled, with `column`.
    churn : float
        The expected share of these rows on which two seeds give different labels.
    relative_se : float
        In regression, the root mean square `seed_se` over the SD of `y`, or without `y` of the
        predictions. For counts and amounts it is over the size of the predictions.
    metric : str
    score, score_sd : float
        The metric on these rows, and its SD between seeds.
    sampling_se : float
        Its standard error from having only these rows or groups. More trees do not lower it.
    n_trees : int
        Of a boosted forest, the members. `trees_needed` counts those too.
    out_of_bag : bool
        If so, `score` and `score_sd` are those of the out-of-bag score, and the other figures are
        forecasts for all trees on new rows like these.
    """

    rows: pd.DataFrame
    churn: float
    relative_se: float
    metric: str
    score: float
    score_sd: float
    sampling_se: float
    n_trees: int
    out_of_bag: bool
    _n_rows: int
    _units: str = "trees"

    def trees_needed(self, tolerance: float = 0.01) -> int:
        """Return the trees at which `churn`, or in regression `relative_se`, is this small."""
        level = self.relative_se if np.isnan(self.churn) else self.churn
        return trees_needed(self.n_trees, level, number("tolerance", tolerance, 1e-9, 1))

    def __repr__(self) -> str:
        figures = self._figures.to_string(float_format="{:.4g}".format)
        return f"{self._title}\n{figures if len(self._figures) else 'See `rows`.'}"

    def _repr_html_(self) -> str:
        return self._figures.to_frame(self._title).to_html(float_format="{:.4g}".format)

    @property
    def _title(self) -> str:
        where = "out of bag" if self.out_of_bag else f"on {self._n_rows:,} rows"
        return f"Seed noise of {self.n_trees:,} {self._units}, {where}"

    @property
    def _figures(self) -> pd.Series:
        figures = {
            "churn (labels that a seed changes)": self.churn,
            "relative_se": self.relative_se,
            f"score ({self.metric})": self.score,
            "score_sd (seed)": self.score_sd,
            "sampling_se (rows)": self.sampling_se,
        }
        return pd.Series(figures).dropna()


def seed_noise(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    metric: Any = None,
    threshold: float | None = None,
    out_of_bag: bool = False,
) -> SeedNoise:
    """Forecast, from one fitted forest, how much its results would change with another seed.

    Parameters
    ----------
    model : fitted forest
        One of ours, or scikit-learn's forests and bagging; or a pipeline or a search
        that ends in one. Only the forest's own seed is covered.
    X : table, optional
        The rows to predict. By default the training rows, out of bag.
    y : array_like, optional
        Their targets, for the score.
    sample_weight : array_like, optional
        How much each row counts in the figures over all rows. Out of bag, the training rows of
        our forests count as they did in `fit`.
    exposure : array_like, optional
        That of each row of X, if the model was fitted with exposure.
    metric : str, scorer or function, optional
        A scikit-learn scorer or its name, or ``metric(y_true, y_pred)``. By default accuracy, R²
        or concordance.
    threshold : float, optional
        For two classes: a row is of the positive one from this probability on. By default the
        model's own decision holds.
    out_of_bag : bool, default=False
        `X` and `y` are the training rows, in their order, to be scored out of bag. This is for
        scikit-learn's forests. Ours recognise their training rows when `y` is given.

    Returns
    -------
    SeedNoise
        With `churn`, `score` and `score_sd`; each row's figures in `rows`; and `trees_needed()`.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> noise = sf.seed_noise(model)
    >>> noise.churn < 0.02
    True
    >>> noise.rows.head(1)
       prediction  seed_se  flip_probability
    0           0      0.0               0.0
    """
    index = X.index if isinstance(X, pd.DataFrame) else None
    check_out_of_bag(model, None if out_of_bag else X, y)
    model, X = last_step(model, X)
    if not isinstance(model, HoldsFit | Fit):
        return _of_scikit_learn(model, X, y, sample_weight, metric, threshold, out_of_bag, index)
    fitted: Any = get_fitted(model) if isinstance(model, HoldsFit) else model
    if isinstance(fitted, Clustering | FittedImputer):
        return _without_target(fitted, X, sample_weight, index)
    if X is not None and y is None and not out_of_bag:
        matrix = fitted.validate_input(X)
        accumulator = fitted.model.accumulator(matrix.shape[0]).add(fitted.votes(matrix))
        weights = encode_weights(sample_weight, matrix.shape[0])
        return summarised(accumulator, None, metric, threshold, False, index, weights=weights)
    if X is None and y is None:
        remedy = "Give new rows as X, or the training X and y with out_of_bag=True."
        index, out_of_bag = fitted.on_sample().training_data(remedy).index, True
    evaluation = evaluation_of(fitted, X, y, sample_weight, exposure=exposure)
    if out_of_bag and not evaluation.out_of_bag:
        raise ValueError("out_of_bag=True needs the training rows, as they were fitted.")
    if evaluation.out_of_bag:
        notice_interpolation(evaluation.dataset)
    accumulator = evaluation.accumulator()
    known = evaluation.beside(accumulator)
    out_of_bag, places = evaluation.out_of_bag, evaluation.places
    if places is None:
        return summarised(accumulator, known, metric, threshold, out_of_bag, index, evaluation.rows)
    found = summarised(accumulator, known, metric, threshold, out_of_bag, None, evaluation.rows)
    rows = found.rows.loc[places]
    labels = pd.RangeIndex(len(places)) if index is None else index
    return replace(found, rows=rows.set_axis(labels.repeat(accumulator.target.n_outputs)))


def summarised(
    accumulator: VoteAccumulator,
    known: Predicted | None,
    metric: Any,
    threshold: float | None,
    out_of_bag: bool,
    index: Any,
    counted: Any = slice(None),
    with_score: bool = True,
    weights: Floats | None = None,
) -> SeedNoise:
    """Compute seed noise from the votes. Only the `counted` rows enter the overall figures.

    `weights` are for rows whose targets are not `known`.
    """
    if threshold is not None:
        accumulator = accumulator.with_target(
            accumulator.target.as_asked(threshold, accumulator.target.named_label)
        )
    target = accumulator.target
    outputs = accumulator.means
    everyone = np.arange(len(accumulator.counts))
    weights, counted = weights if known is None else known.weights, everyone[counted]
    counted = counted if weights is None else counted[weights[counted] > 0]
    measured, scored = (counted[accumulator.counts[counted] > least] for least in (1, 0))
    if not len(measured):
        raise ValueError("Seed noise is measured from two trees or more for a row. Grow more.")
    noise, scorer = row_noise(accumulator), metric_for(target, metric)
    weights = None if weights is None else weights[measured]
    relative, scores = np.nan, (np.nan, np.nan, np.nan)
    if not target.has_classes:
        truth = None if known is None else known.truth[measured]
        reference = target.noise_reference(truth, outputs[measured], weights)
        relative = relative_se(noise.seed_se[measured], reference, weights)
    if known is not None and with_score:
        rows = slice(None) if len(scored) == len(everyone) else scored
        others = (other[rows] for other in accumulator.resampled(count_resamples(outputs.size)))
        seen = replace(known, target=target).take(rows)
        by_seed = np.array([scorer.on(seen.with_outputs(other)) for other in others])
        excess = accumulator.noise_to_remove(scored)
        value = without_vote_noise(scorer, scorer.on(seen), by_seed, excess)
        scores = (value, sd(by_seed), scorer.sampling_se(seen))
    table = pd.DataFrame(
        {
            "prediction": target.predictions_at(outputs, noise.choices),
            "seed_se": noise.seed_se.ravel(),
            "flip_probability": noise.flips.ravel(),
        }
    )
    if not accumulator.counts.all():
        table["prediction"] = table["prediction"].where(
            accumulator.counts.repeat(target.n_outputs) > 0
        )
    table.index = (table.index[: len(outputs)] if index is None else index).repeat(target.n_outputs)
    if target.n_outputs > 1:
        table.insert(0, "output", np.tile(np.arange(target.n_outputs), len(outputs)))
    churn = mean_flips(noise.flips[measured], weights)
    return SeedNoise(
        table,
        churn,
        relative,
        scorer.name,
        *scores,
        accumulator.n_members,
        out_of_bag,
        len(outputs),
        accumulator.units_in_words,
    )


def _without_target(
    fitted: Clustering | FittedImputer, X: Any, weights: Any, index: Any
) -> SeedNoise:
    if weights is not None:
        raise ValueError("Clusters and imputation count each row once. Leave out sample_weight.")
    if isinstance(fitted, Clustering):
        rows, n_trees = cluster_rows(fitted, X), fitted.model.n_trees
    else:
        rows = filled_cells(fitted, X)
        n_trees = max(model.n_trees for model in fitted.imputation.models.values())
    n_rows = rows.index.nunique()
    rows.index = rows.index if index is None else index[rows.index]
    churn, nothing = rows["flip_probability"].mean(), (np.nan, np.nan, np.nan)
    return SeedNoise(rows, churn, np.nan, "", *nothing, n_trees, False, n_rows)


def _of_scikit_learn(
    forest: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    metric: Any,
    threshold: float | None,
    out_of_bag: bool,
    index: Any,
) -> SeedNoise:
    foreign.check_readable(forest, "seed_noise")
    if X is None:
        raise ValueError(
            "A scikit-learn forest does not hold its training rows. Give new rows as X, or the "
            "training rows with out_of_bag=True."
        )
    accumulator, known = foreign.accumulator_of(forest, X, out_of_bag), None
    weights = encode_weights(sample_weight, len(accumulator.counts))
    if y is not None:
        given, encoded = accumulator.target.encode(y, len(accumulator.counts))
        known = Predicted(accumulator.target, given.restore(encoded), accumulator.means, weights)
    return summarised(accumulator, known, metric, threshold, out_of_bag, index, weights=weights)
