"""Oracles that are too simple to be wrong. They see a tree only through `tree_`."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

MOST_LEVELS_TO_ENUMERATE = 9


class Rows(NamedTuple):
    """Training rows of positive weight."""

    X: np.ndarray  # with categories as level numbers
    Y: np.ndarray  # rows by slots: class indicators, or targets
    w: np.ndarray

    def where(self, mask):
        return Rows(self.X[mask], self.Y[mask], self.w[mask])

    @property
    def mean(self):
        return np.average(self.Y, axis=0, weights=self.w)


def as_matrix(X):
    """Number each category's levels in sorted order."""
    if isinstance(X, np.ndarray):
        return X.astype(float)
    columns = []
    for _, column in X.items():
        if column.dtype == "category":
            codes = column.cat.remove_unused_categories().cat.codes.to_numpy()
            columns.append(np.where(codes < 0, np.nan, codes))
        else:
            columns.append(column.to_numpy(float))
    return np.column_stack(columns)


def as_slots(y, classifying):
    outputs = y.reshape(len(y), -1)
    if not classifying:
        return outputs.astype(float)
    return np.hstack([output[:, None] == np.unique(output) for output in outputs.T]).astype(float)


def goes_left(tree, node, X):
    values = X[:, tree.feature[node]]
    if np.isnan(tree.threshold[node]):
        return ~np.isin(values, tree.right_levels(node))
    missing_left = bool(tree.missing_go_to_left[node])
    return np.where(np.isnan(values), missing_left, values <= tree.threshold[node])


def nodes_of(tree, X):
    """Yield each node, its depth and the numbers of the rows that reach it."""
    stack = [(0, 0, np.arange(len(X)))]
    while stack:
        node, depth, rows = stack.pop()
        yield node, depth, rows
        if tree.children_left[node] >= 0:
            left = goes_left(tree, node, X[rows])
            stack.append((tree.children_left[node], depth + 1, rows[left]))
            stack.append((tree.children_right[node], depth + 1, rows[~left]))


def leaves(tree, X):
    found = np.empty(len(X), int)
    for node, _, rows in nodes_of(tree, X):
        if tree.children_left[node] < 0:
            found[rows] = node
    return found


def loss(criterion, rows):
    """Return weight times impurity, summed over outputs, straight from the definition."""
    mean = rows.mean
    if criterion in ("gini", "squared_error"):
        return rows.w @ ((rows.Y - mean) ** 2).sum(axis=1)
    deviance = rows.w @ (xlogy(rows.Y, rows.Y) - xlogy(rows.Y, mean)).sum(axis=1)
    return deviance if criterion == "poisson" else deviance / np.log(2)


def gain(criterion, rows, left):
    sides = loss(criterion, rows.where(left)) + loss(criterion, rows.where(~left))
    return loss(criterion, rows) - sides


class Cuts(NamedTuple):
    """All the allowed cuts of a column."""

    gains: np.ndarray
    left_weights: np.ndarray
    n_groups: int  # distinct values, with missing as one

    @property
    def best(self):
        return self.gains.max(initial=-np.inf)


def cuts(criterion, rows, column, categorical, min_leaf=1, min_weight=0.0):
    """Score every threshold, with the missing on either side, or every subset of levels."""
    values, group = np.unique(rows.X[:, column], return_inverse=True)
    squares = criterion in ("gini", "squared_error")
    Y = rows.Y - rows.mean if squares else rows.Y
    sums = np.zeros((len(values), 2 + Y.shape[1]))
    np.add.at(sums, group, np.column_stack([np.ones(len(Y)), rows.w, rows.w[:, None] * Y]))
    if categorical:
        subsets = np.array(list(itertools.product((0, 1), repeat=len(values))))
        left, right = subsets @ sums, (1 - subsets) @ sums
    else:
        orders = [sums, np.roll(sums, 1, axis=0)] if np.isnan(values[-1]) else [sums]
        left = np.vstack([order.cumsum(axis=0)[:-1] for order in orders])
        right = np.vstack(
            [order[::-1].cumsum(axis=0)[-2::-1][: len(order) - 1] for order in orders]
        )
    total, lesser = sums.sum(axis=0, keepdims=True), np.minimum(left, right)
    allowed = (lesser[:, 0] >= min_leaf) & (lesser[:, 1] >= min_weight)
    if criterion == "poisson":
        allowed &= ((lesser[:, 2:] > 0) | (total[:, 2:] == 0)).all(axis=1)

    def score(side):
        weight, S = side[:, 1:2], side[:, 2:]
        return (S * S / weight if squares else xlogy(S, S / weight)).sum(axis=1)

    gains = score(left[allowed]) + score(right[allowed]) - score(total)
    in_bits = criterion in ("entropy", "gain_ratio")
    return Cuts(gains / np.log(2) if in_bits else gains, left[allowed, 1], len(values))


def gain_ratios(all_cuts, categorical, weight):
    """Return C4.5's ratio for each column's best cut; 0 if it gains less than the average."""
    gains, ratios = np.zeros((2, len(all_cuts)))
    for column, found in enumerate(all_cuts):
        if len(found.gains):
            cost = found.n_groups - 2 if column in categorical else np.log2(found.n_groups - 1)
            share = found.left_weights[found.gains.argmax()] / weight
            information = -weight * (share * np.log2(share) + (1 - share) * np.log2(1 - share))
            gains[column] = found.best - cost
            ratios[column] = gains[column] / information
    useful = gains > 1e-9
    return np.where(useful & (gains * useful.sum() >= gains[useful].sum() - 1e-9), ratios, 0)
