"""Growing trees that tell real rows from a copy with each column shuffled (Breiman, 2003)."""

import numpy as np

from steadyforest.data.examples import Examples, sampled_checksums
from steadyforest.data.matrix import Matrix
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.forest.bags import Bags
from steadyforest.forest.model import Model
from steadyforest.forest.pool import in_order, progress_bar
from steadyforest.forest.settings import Settings, make_grower
from steadyforest.forest.storage import join_forests
from steadyforest.forest.streams import tree_streams
from steadyforest.forest.votes import out_of_bag_outputs
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.trees import Forest

_TARGET = Target(1, (np.array(["real", "shuffled"]),))


def contrasted(schema: Schema, matrix: Matrix, seed: int, number: int) -> Examples:
    """Return the rows of a dense matrix, then their shuffled copy of this number."""
    n_rows = len(matrix)
    # numpy promises the streams of RandomState for ever, and not those of Generator.
    bits = np.random.MT19937(np.random.SeedSequence(seed, spawn_key=(number,)))
    shuffle = np.random.RandomState(bits).shuffle
    both = np.empty((2 * n_rows, schema.n_columns), order="F")
    both[:n_rows] = both[n_rows:] = matrix
    for column in both[n_rows:].T:
        shuffle(column)
    return Examples(schema, both, _TARGET, np.repeat([[0.0, 1.0]], n_rows, axis=1))


def grow_contrast(
    schema: Schema,
    matrix: Matrix,
    settings: Settings,
    n_trees: int,
    seed: int,
    n_threads: int = 1,
    verbose: bool = False,
) -> Model:
    """Grow each tree against a copy of its own: one copy's luck would never average away."""

    def grow(tree: int) -> Forest:
        grower = make_grower(contrasted(schema, matrix, seed, tree), settings)
        trees = grower.grow(tree_streams(seed, tree, tree + 1))
        advance(1)
        return trees

    with progress_bar("Growing trees", n_trees, verbose) as advance:
        forest = join_forests(in_order(grow, range(n_trees), n_threads), n_trees)
    sampling = Sampling(2 * len(matrix), True, np.ones(2 * len(matrix)), np.empty(0))
    bags = Bags(sampling, tree_streams(seed, 0, n_trees), (0, *sampled_checksums(matrix)))
    return Model(schema, _TARGET, forest, bags, seed)


def contrast_score(model: Model, matrix: Matrix, n_threads: int = 1) -> float:
    """Return the out-of-bag accuracy on the real rows and on a copy that no tree has seen."""
    examples = contrasted(model.schema, matrix, model.seed, model.n_trees)
    shuffled = out_of_bag_outputs(model, examples, n_threads)[:, 1]
    judged = ~np.isnan(shuffled)
    return float(((shuffled > 0.5) == examples.y[0])[judged].mean()) if judged.any() else np.nan
