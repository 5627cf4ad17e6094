"""The top of one tree, in the words of the user's data."""

from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import limit, whole
from steadyforest.data.schema import Schema, values_as_given
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.layout import Trees
from steadyforest.model.fitted import fitted_forest
from steadyforest.model.forest import Model
from steadyforest.model.projections import column_shares
from steadyforest.model.storage import take_trees
from steadyforest.model.structure import NO_CHILD, Tree

_LEVELS_NAMED, _COLUMNS_NAMED = 6, 3


class Branch(NamedTuple):
    """A node, and the way to it from its parent."""

    depth: int
    column: str  # that the parent splits on; empty at the root
    condition: str
    outcome: str
    share: float  # of the tree's bag
    cut_off: bool  # It has children that are not listed.


def tree_text(model: Any, tree: int = 0, *, max_depth: int | None = 3) -> str:
    """Write out one tree, with the names of columns, categories and classes.

    Parameters
    ----------
    model : fitted forest or tree
        The model that holds the tree.
    tree : int, default=0
        Which of a forest's trees. Those of a boosted forest show what they add to a member's
        vote, which for classes is in log odds.
    max_depth : int or None, default=3
        The most splits to follow; None for all. A line ends in "…" where more follow.

    Returns
    -------
    str
        A line for each node: the way to it, what it predicts, and its share of the tree's rows.

    Examples
    --------
    >>> import pandas as pd
    >>> import steadyforest as sf
    >>> X, y = pd.DataFrame({"debt": [1, 2, 3, 9]}), ["good", "good", "good", "bad"]
    >>> print(sf.tree_text(sf.DecisionTreeClassifier().fit(X, y)))
    all: good (75%), 100.0% of rows
    |  debt ≤ 6: good (100%), 75.0% of rows
    |  debt > 6: bad (100%), 25.0% of rows
    """
    branches, lines = outline(fitted_forest(model).model, tree, max_depth), []
    for depth, column, condition, outcome, share, cut_off in branches:
        way = f"{column} {condition}".strip()
        lines.append(f"{'|  ' * depth}{way}: {outcome}, {share:.1%} of rows{' …' * cut_off}")
    return "\n".join(lines)


def outline(model: Model, index: int, max_depth: int | None) -> list[Branch]:
    """List the nodes, each followed by its left and then its right subtree."""
    skipped = bool(model.boosting)  # A member's first tree only holds the baseline.
    index = whole("tree", index, 0, model.n_trees - 1 - skipped) + skipped
    deepest = np.inf if max_depth is None else limit("max_depth", max_depth, 0)
    forest = take_trees(model.forest, index, index + 1)
    tree = Tree(model, index)
    weights = tree.weighted_n_node_samples
    branches, waiting = [], [(0, 0, "", "all")]
    while waiting:
        node, depth, column, condition = waiting.pop()
        left = tree.children_left[node]
        outcome = _outcome(model, tree.slot_values[node])
        cut_off = bool(left != NO_CHILD and depth == deepest)
        branches.append(
            Branch(depth, column, condition, outcome, weights[node] / weights[0], cut_off)
        )
        if left != NO_CHILD and not cut_off:
            name = _name(forest, tree.feature[node], model.schema.flat)
            to_left, to_right = _conditions(tree, node, model.schema.flat)
            waiting += [(left + 1, depth + 1, name, to_right), (left, depth + 1, name, to_left)]
    return branches


def _outcome(model: Model, values: Floats) -> str:
    if not model.boosting:
        return model.target.leaf_in_words(values)
    slot = 1 if model.target.is_binary else int(values.argmax())
    return f"{values[slot] / model.member_size:+.3g} to {model.target.output_names()[slot]}"


def _name(tree: Trees, feature: int, schema: Schema) -> str:
    """Name a column, or a projection by the columns that weigh most in it."""
    if feature < schema.n_columns:
        return schema.name(feature)
    owners, columns, shares = column_shares(tree)
    own = owners == feature - schema.n_columns
    totals = np.bincount(columns[own], shares[own])
    leading = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    names, more = map(schema.name, leading[:_COLUMNS_NAMED]), len(leading) - _COLUMNS_NAMED
    return f"mix of {', '.join(names)}" + (f" and {more} more" if more > 0 else "")


def _conditions(tree: Tree, node: int, schema: Schema) -> tuple[str, str]:
    """Say which rows go left and which right. Missing values are named where they are unusual."""
    column, threshold = int(tree.feature[node]), tree.threshold[node]
    if np.isnan(threshold):
        levels = [str(schema.levels[column][level]) for level in tree.right_levels(node)]
        more = len(levels) - _LEVELS_NAMED
        listed = ", ".join(levels[:_LEVELS_NAMED]) + (f" and {more} more" if more > 0 else "")
        return f"not in {{{listed}}}", f"in {{{listed}}}"
    missing_left = bool(tree.missing_go_to_left[node])
    if abs(threshold) >= np.finfo(np.float64).max:
        return ("is missing", "is known") if missing_left else ("is known", "is missing")
    if column in schema.ordered:
        cut = str(schema.levels[column][int(threshold)])
    elif column in schema.dates:
        cut = str(values_as_given(schema, column, np.array([threshold]))[0])
        cut = cut.removesuffix(" 00:00:00")
    else:
        cut = f"{threshold:.{12 if column < schema.n_columns else 4}g}"
    left = tree.children_left[node]
    sizes = tree.weighted_n_node_samples[[left, left + 1]]
    # Unless the tree learned otherwise, missing values follow most rows.
    learned = sizes[0] != sizes[1] and missing_left != (sizes[0] > sizes[1])
    notes = [" or missing" * bool(learned and missing_left == side) for side in (True, False)]
    if column in schema.ordered and len(pair := schema.levels[column]) == 2:
        return f"is {pair[0]}{notes[0]}", f"is {pair[1]}{notes[1]}"
    return f"≤ {cut}{notes[0]}", f"> {cut}{notes[1]}"
