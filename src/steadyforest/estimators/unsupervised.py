"""Forests without a target."""

from typing import Any, Self

from sklearn.base import ClusterMixin

from steadyforest._parallel import count_threads
from steadyforest.data.matrix import dense_floats, describe
from steadyforest.estimators.base import Estimator
from steadyforest.estimators.parameters import documented
from steadyforest.evaluation.access import fit_of, fitted_forest, hold
from steadyforest.forest.streams import resolve_seed
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.learners.contrast import learn_clusters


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
        return hold(self, learn_clusters(schema, dense_floats(matrix), vars(self), seed, n_threads))

    def apply(self, X: Any) -> Ints:
        """Return rows by trees: the number of each row's leaf in each tree."""
        fitted = fitted_forest(self)
        return fitted.leaves(fitted.conform(X))

    @property
    def labels_(self) -> Ints:
        return fit_of(self).labels

    @property
    def embedding_(self) -> Floats:
        return fit_of(self).embedding

    @property
    def oob_score_(self) -> float:
        return fit_of(self).contrast_score
