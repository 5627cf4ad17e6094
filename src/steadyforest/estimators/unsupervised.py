"""The estimators that need no target: clusters and imputation."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin, OneToOneFeatureMixin, TransformerMixin

from steadyforest._utils.checks import check_memory, whole
from steadyforest._utils.parallel import count_threads, in_order
from steadyforest.data.filling import fill_frame
from steadyforest.data.frames import in_schema_order
from steadyforest.data.matrix import as_array, dense_floats, describe, refuse_infinity
from steadyforest.data.schema import Schema, column_names
from steadyforest.estimators.base import Estimator
from steadyforest.estimators.parameters import documented
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.bags import resolve_seed
from steadyforest.model.fitted import fitted_forest, get_fitted, set_fitted
from steadyforest.training.clustering import learn_clusters
from steadyforest.training.imputation import learn_imputation
from steadyforest.training.multiple_imputation import draw_table


@documented
class UnsupervisedForest(ClusterMixin, Estimator):
    """Clusters and an embedding, from trees that tell real rows from shuffled ones (Breiman, 2003).

    Shuffling each column keeps its values and destroys its ties to the others, so those ties are
    all that the trees can learn. Rows that often share a leaf are then taken to be close.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Spectral clusters of the proximities, numbered from the largest.
    embedding_ : ndarray of shape (n_rows, n_components)
        Classical scaling of the proximities.
    oob_score_ : float
        The out-of-bag accuracy of real against shuffled. At 0.5 or less, the columns are unrelated
        and the clusters mean nothing.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters.
    n_estimators : int, default=500
        The number of trees.
    n_components : int, default=2
        The dimensions of the embedding.
    min_samples_leaf : int or float, default=0.02
        The fewest distinct rows in a leaf, or their share of all rows, real and shuffled. Large
        leaves let rows meet beyond their nearest neighbours.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.UnsupervisedForest(3, n_estimators=100, random_state=0).fit(X)
    >>> model.labels_.shape, model.embedding_.shape
    ((150,), (150, 2))
    >>> model.oob_score_ > 0.5  # The columns are related, so the clusters mean something.
    True
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_estimators: int = 500,
        n_components: int = 2,
        max_depth: int | None = None,
        min_samples_leaf: int | float = 0.02,
        max_features: int | float | str | None = "sqrt",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())

    n_jobs: int | None
    random_state: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the trees, and cluster the rows of X. `y` is ignored."""
        schema, matrix = describe(X, keep=self.keep_features)
        seed, n_threads = resolve_seed(self.random_state), count_threads(self.n_jobs)
        return set_fitted(
            self, learn_clusters(schema, dense_floats(matrix), vars(self), seed, n_threads)
        )

    def apply(self, X: Any) -> Ints:
        """Return (n_rows, n_trees): the number of each row's leaf in each tree."""
        fitted = fitted_forest(self)
        return fitted.leaves(fitted.validate_input(X))

    @property
    def labels_(self) -> Ints:
        return get_fitted(self).labels

    @property
    def embedding_(self) -> Floats:
        return get_fitted(self).embedding

    @property
    def oob_score_(self) -> float:
        return get_fitted(self).contrast_score


@documented
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills missing numbers, dates and categories from a row's other cells, as missForest does.

    Each column gets a forest, so a gap in new rows can be filled in any column. A column stays as
    it is if it had no value in training, or has over 1,000 categories.

    Attributes
    ----------
    oob_errors_ : DataFrame
        By column: the out-of-bag `error` of its forest, and as `baseline` that of its median or
        commonest category. For numbers that is the root mean square; else the share of wrong ones.
    n_iter_ : int
        The rounds that were run.

    Parameters
    ----------
    n_estimators : int, default=100
        The trees for each column.
    max_iter : int, default=4
        The rounds over the columns with gaps. Each learns from what the one before filled in.
    max_predictors : int or None, default=32
        The most columns that one is filled from. In a wider table, each takes those most closely
        tied to it. With None it takes all, and the time grows as the square of the columns.

    Examples
    --------
    >>> import pandas as pd
    >>> import steadyforest as sf
    >>> X = pd.DataFrame({"wheels": [2, 4] * 20, "kind": ["bike", "car"] * 20})
    >>> imputer = sf.ForestImputer(20, random_state=0).fit(X)
    >>> imputer.transform(pd.DataFrame({"wheels": [4, None], "kind": [None, "bike"]}))
       wheels  kind
    0     4.0   car
    1     2.0  bike
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 4,
        max_depth: int | None = None,
        min_samples_leaf: int | float = 3,
        max_features: int | float | str | None = 0.5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        max_predictors: int | None = 32,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())

    n_jobs: int | None
    random_state: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column from the others. `y` is ignored."""
        schema, matrix = describe(X, keep=self.keep_features)
        matrix = refuse_infinity(dense_floats(matrix), schema)
        seed, n_threads = resolve_seed(self.random_state), count_threads(self.n_jobs)
        return set_fitted(self, learn_imputation(schema, matrix, vars(self), seed, n_threads))

    def transform(self, X: Any) -> Any:
        """Return a copy with its gaps filled: a pandas frame for any frame, and else an array."""
        fitted = get_fitted(self)
        matrix = refuse_infinity(dense_floats(fitted.validate_input(X)), fitted.schema)
        return _in_form_of(X, fitted.imputation.fill(matrix, fitted.n_threads), fitted.schema)

    def draw(self, X: Any, n_draws: int = 20) -> list[Any]:
        """Return completed copies that differ by as much as the gaps are in doubt.

        This is multiple imputation. Analyse each copy, and combine the results with `sf.pool`.
        `transform` gives best guesses, which make relations look stronger and surer than they are.
        The values are drawn from X itself, which must hold the outcome of the analysis too.
        """
        fitted, seed = get_fitted(self), resolve_seed(self.random_state)
        matrix = refuse_infinity(dense_floats(fitted.validate_input(X)), fitted.schema)
        n_draws, cells = whole("n_draws", n_draws, 1, 10_000), np.asarray(matrix, np.float64)
        check_memory(cells.nbytes * n_draws, "So many copies of the table", "Use fewer draws")
        draw = partial(draw_table, fitted.imputation, cells, fitted.n_rounds + 1)
        tables = in_order(draw, [[seed, k] for k in range(n_draws)], fitted.n_threads)
        return [_in_form_of(X, table, fitted.schema) for table in tables]

    @property
    def oob_errors_(self) -> pd.DataFrame:
        fitted = get_fitted(self)
        names = pd.Index(column_names(fitted.schema), name="column")
        return pd.DataFrame(fitted.errors, names, ["error", "baseline"])

    @property
    def n_iter_(self) -> int:
        return get_fitted(self).n_rounds


def _in_form_of(X: Any, filled: Floats, schema: Schema) -> Any:
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if isinstance(X, pd.DataFrame):
        return fill_frame(in_schema_order(X, schema), filled, schema)
    if schema.levels or schema.dates:
        return fill_frame(pd.DataFrame(as_array(X)), filled, schema).to_numpy()
    return filled
