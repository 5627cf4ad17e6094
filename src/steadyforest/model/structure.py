"""What can be read off grown trees: importances, paths, contributions and single nodes."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import in_order, slices
from steadyforest.data.matrix import Matrix, is_sparse, validate_input
from steadyforest.kernels.arrays import Floats, Ints, read_only
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, Trees
from steadyforest.kernels.shapley import ROWS_AT_ONCE, add_shapley_values, empty_path
from steadyforest.model.forest import Model
from steadyforest.model.projections import column_shares, refuse_oblique
from steadyforest.model.storage import count_trees, take_trees
from steadyforest.model.traversal import leaves_of, narrowed

NO_CHILD, NO_FEATURE = -1, -2  # scikit-learn's marks of a leaf
Result = TypeVar("Result")
_VALUES_AT_ONCE = 1 << 18


def tree_of_nodes(forest: Trees) -> Ints:
    return np.repeat(np.arange(count_trees(forest)), np.diff(forest.roots))


def split_nodes(forest: Trees) -> NDArray[np.bool_]:
    """Tell for each node whether it has children."""
    own_number = np.arange(len(forest.nodes)) - forest.roots[tree_of_nodes(forest)]
    return forest.nodes["child"] != own_number


def dense_values(trees: Trees, n_slots: int) -> Floats:
    """Return (n_nodes, n_slots): each leaf's values."""
    values = np.zeros((len(trees.nodes), n_slots))
    values[np.repeat(np.arange(len(values)), np.diff(trees.first_value)), trees.slots] = (
        trees.values
    )
    return values


def impurity_importances(forest: Trees, n_columns: int, pooled: bool = False) -> Floats:
    """Return each column's share of the impurity removed.

    Every tree counts the same, unless the gains are `pooled`, as those of boosted trees must be.
    """
    splits = split_nodes(forest)
    trees, gains = tree_of_nodes(forest)[splits], forest.gains[splits].astype(np.float64)
    by_tree = np.bincount(trees, gains)
    shares = gains if pooled else gains / np.where(by_tree > 0, by_tree, 1)[trees]
    features = forest.nodes["feature"][splits].astype(np.int64)
    features += forest.first_projection[trees] * (features >= n_columns)
    totals = np.bincount(features, shares, minlength=n_columns + len(forest.first_term) - 1)
    owners, columns, parts = column_shares(forest)  # A projection's is shared among its columns.
    totals = totals[:n_columns] + np.bincount(
        columns, parts * totals[n_columns:][owners], n_columns
    )
    return totals / (totals.sum() or 1.0)


def importances_of(model: Model) -> Floats:
    """Return (width,): the share of the impurity that each of the matrix's columns removed."""
    return impurity_importances(model.forest, model.schema.width, pooled=bool(model.boosting))


def paths_to(forest: Trees, leaves: Ints) -> Any:
    """Return a sparse matrix of rows by nodes that marks the ways to `leaves` (rows by trees)."""
    from scipy.sparse import csr_matrix

    splits = np.flatnonzero(split_nodes(forest))
    left = forest.nodes["child"][splits] + forest.roots[tree_of_nodes(forest)[splits]]
    parents = np.full(len(forest.nodes), -1)
    parents[left] = parents[left + 1] = splits
    rows = np.repeat(np.arange(len(leaves)), leaves.shape[1])
    nodes = (leaves + forest.roots[:-1]).ravel()
    steps = []
    while len(nodes):
        steps.append((rows, nodes))
        onward = parents[nodes] >= 0
        rows, nodes = rows[onward], parents[nodes[onward]]
    rows, nodes = map(np.concatenate, zip(*steps, strict=True))
    return csr_matrix((np.ones(len(rows), np.int64), (rows, nodes)), (len(leaves), len(parents)))


class Tree:
    """One tree of a model, under the attribute names of scikit-learn's `tree_`.

    Nodes are numbered level by level. At a split on categories `threshold` is NaN, and
    `right_levels` tells which go right.
    """

    def __init__(
        self, model: Model, index: int = 0, count_rows: Callable[[], Ints] | None = None
    ) -> None:
        """`count_rows` gives, for each node, the distinct training rows that end there."""
        forest, target = take_trees(model.forest, index, index + 1), model.target
        self._forest, self._target, self._count_rows = forest, target, count_rows
        self._schema, self.n_features = model.schema, model.schema.width
        self.n_outputs, self.n_classes = target.n_outputs, np.diff(target.slot_bounds)
        self.max_n_classes = int(self.n_classes.max())
        nodes, self._splits = forest.nodes, split_nodes(forest)
        self.node_count = self.capacity = len(nodes)
        self.n_leaves = (self.node_count + 1) // 2
        self.children_left = np.where(self._splits, nodes["child"].astype(np.intp), NO_CHILD)
        self.children_right = np.where(self._splits, self.children_left + 1, NO_CHILD)
        self.feature = np.where(self._splits, nodes["feature"].astype(np.intp), NO_FEATURE)
        self.threshold = np.where(self._splits, nodes["threshold"], NO_FEATURE)
        self.threshold[forest.split_types == BY_LEVEL] = np.nan
        self.missing_go_to_left = (self._splits & (forest.split_types != MISSING_RIGHT)).astype(
            np.uint8
        )
        self.weighted_n_node_samples = forest.weights.astype(np.float64)

    def apply(self, X: Any) -> Ints:
        """Return the number of each row's leaf. An array's columns go by position, unremarked."""
        schema = self._schema if hasattr(X, "columns") else replace(self._schema, names=None)
        return leaves_of(self._forest, validate_input(X, schema), self._schema)[0].astype(np.intp)

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of rows by nodes that marks the nodes each row passes."""
        return paths_to(self._forest, self.apply(X)[:, None])

    def predict(self, X: Any) -> Floats:
        """Return the `value` of each row's leaf, without the axis of outputs if there is one."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return the impurity that each column removes, or its share of that."""
        shares = impurity_importances(self._forest, self.n_features)
        return shares if normalize else shares * self._gains[self._splits].sum()

    def compute_node_depths(self) -> Ints:
        """Return the number of nodes on the way to each, which is 1 for the root."""
        sizes = [1, *(2 * len(splits) for splits in self._splits_by_depth)]
        return np.repeat(np.arange(1, len(sizes) + 1), sizes)

    def right_levels(self, node: int) -> list[int]:
        """List the levels, as positions in the schema's, that a split on categories sends right."""
        words = self._forest.level_sets[int(self._forest.nodes["threshold"][node]) :]
        masked = [level for level in range(MASKED_LEVELS) if int(words[0]) >> level & 1]
        return masked + words[2 : 2 + words[1]].tolist()

    @property
    def max_depth(self) -> int:
        return len(self._splits_by_depth)

    @cached_property
    def n_node_samples(self) -> Ints:
        if self._count_rows is None:
            raise AttributeError(
                "n_node_samples is counted from the training rows, which a saved model does not "
                "hold. Use weighted_n_node_samples."
            )
        return self._summed_up(self._count_rows())

    @cached_property
    def slot_values(self) -> Floats:
        """Nodes by slots: a leaf's values, and above it their weighted mean."""
        forest, weights = self._forest, self.weighted_n_node_samples
        size = 8 * self.node_count * self._target.n_slots
        check_memory(size, "A value for each node and class", "Use a smaller tree")
        values = dense_values(forest, self._target.n_slots)
        for parents in reversed(self._splits_by_depth):
            left = self.children_left[parents]
            right_share = weights[left + 1] / (weights[left] + weights[left + 1])
            values[parents] = values[left] + right_share[:, None] * (
                values[left + 1] - values[left]
            )
        return values

    @cached_property
    def value(self) -> Floats:
        """Nodes by outputs by classes (1 in regression)."""
        bounds = self._target.slot_bounds
        value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        for output, part in enumerate(np.split(self.slot_values, bounds[1:-1], axis=1)):
            value[:, output, : part.shape[1]] = part
        return value

    @cached_property
    def impurity(self) -> Floats:
        weights = self.weighted_n_node_samples
        return self._summed_up(self._gains) * weights[0] / weights

    def pruning_path(self) -> tuple[Floats, Floats]:
        """Return each `ccp_alpha` at which the tree loses a subtree, and the impurity left."""
        # Bottom up, a split merges with the strongest groups of splits below it for as long as they
        # gain more per split than its own group. What remains falls group by group.
        heaps: dict[int, list[tuple[float, float, int]]] = {}
        for node in np.flatnonzero(self._splits)[::-1]:
            left = self.children_left[node]
            smaller, heap = sorted([heaps.pop(left, []), heaps.pop(left + 1, [])], key=len)
            for group in smaller:
                heapq.heappush(heap, group)
            gain, size = self._gains[node], 1
            while heap and -heap[0][0] >= gain / size:
                _, more_gain, more = heapq.heappop(heap)
                gain, size = gain + more_gain, size + more
            heapq.heappush(heap, (-gain / size, gain, size))
            heaps[node] = heap
        groups = sorted(heaps.get(0, []), reverse=True)
        alphas = np.array([0.0, *(-group[0] for group in groups)])
        return alphas, np.cumsum([self._gains[~self._splits].sum(), *(g[1] for g in groups)])

    @cached_property
    def _gains(self) -> Floats:
        return self._forest.gains.astype(np.float64) * self._forest.impurities[0]

    @cached_property
    def _splits_by_depth(self) -> list[Ints]:
        levels, start, stop = [], 0, 1
        while stop < self.node_count:
            levels.append(start + np.flatnonzero(self._splits[start:stop]))
            start, stop = stop, stop + 2 * len(levels[-1])
        return levels

    def _summed_up(self, own: NDArray[Any]) -> NDArray[Any]:
        totals = own.copy()
        for parents in reversed(self._splits_by_depth):
            left = self.children_left[parents]
            totals[parents] += totals[left] + totals[left + 1]
        return totals


class Contributions:
    """Computes path-dependent TreeSHAP values (Lundberg et al., 2020) for the columns in use."""

    def __init__(self, model: Model) -> None:
        refuse_oblique(model.forest, "Exact Shapley values")
        self._model, self._narrow = model, narrowed(model.forest, model.schema.width)
        self.columns = self._narrow.columns
        self.bases = np.empty((model.n_trees, model.target.n_slots))  # means over training rows
        self._depth = 0
        for index in range(model.n_trees):
            tree = Tree(model, index)
            self.bases[index], self._depth = tree.slot_values[0], max(self._depth, tree.max_depth)

    def by_block(
        self, visit: Callable[[slice, Floats], Result], matrix: Matrix, n_threads: int
    ) -> Iterator[Result]:
        """Yield `visit(rows, cells)` for a few rows at a time, in order, on threads."""
        matrix = matrix.tocsr() if is_sparse(matrix) else matrix
        width = len(self.columns) * self._model.target.n_slots
        step = max(1, min(ROWS_AT_ONCE, _VALUES_AT_ONCE // width))

        def convert_and_visit(rows: slice) -> Result:
            cells = self._narrow.cells(matrix, np.arange(rows.start, rows.stop), self._model.schema)
            return visit(rows, cells)

        return in_order(convert_and_visit, slices(matrix.shape[0], step), n_threads)

    def summed(self, cells: Floats, trees: Iterable[int]) -> Floats:
        """Return rows by columns by slots: the sum of these trees' contributions."""
        n_rows, n_columns = cells.shape
        path = empty_path(self._depth, n_columns, n_rows)
        sums = np.zeros((n_columns, self._model.target.n_slots, n_rows))
        by_column = read_only(cells.T.copy())
        for tree in trees:
            add_shapley_values(self._narrow.forest, tree, by_column, path, sums)
        return sums.transpose(2, 0, 1)
