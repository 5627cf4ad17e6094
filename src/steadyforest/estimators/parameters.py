"""The description of each parameter that estimators share, written once."""

import inspect
import textwrap
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_DESCRIPTIONS = {
    "n_estimators": "The number of trees. Random forests and bagging also take 'settled', which "
    "grows until more trees could lower the out-of-bag loss by no more than 0.5%.",
    "criterion": "The impurity that splits reduce. For classes 'gini', 'entropy' (or 'log_loss') "
    "or C4.5's 'gain_ratio'; for regression 'squared_error' or 'poisson'.",
    "splitter": "Only 'best'.",
    "max_depth": "The most splits from the root to a leaf.",
    "min_samples_split": "The fewest distinct rows that a node needs to be split, or their share "
    "of all rows.",
    "min_samples_leaf": "The fewest distinct rows in a leaf, or their share of all rows.",
    "min_weight_fraction_leaf": "The least share of the total weight in a leaf.",
    "max_features": "The columns tried at each node: a number, a share, 'sqrt', 'log2', 'log2+1' "
    "or None for all. More are drawn if none of them can split.",
    "max_leaf_nodes": "Grow the best splits first, up to this many leaves.",
    "min_impurity_decrease": "The least fall in impurity, times the node's share of the weight, "
    "that a split must bring.",
    "ccp_alpha": "The cost of a leaf in cost-complexity pruning.",
    "confidence_factor": "Prune by C4.5's estimate of errors, at this confidence (C4.5 uses 0.25; "
    "less prunes more). Needs criterion 'gain_ratio' or 'entropy'.",
    "bootstrap": "Whether each tree's rows are drawn with replacement.",
    "max_samples": "The rows drawn for each tree, as a number or a share (with a bootstrap, of "
    "the total weight). None is as many as there are rows.",
    "class_weight": "Weights by class, one such dict for each output, 'balanced', or "
    "'balanced_subsample' to balance each tree's bag. They multiply sample_weight.",
    "monotonic_cst": "For each column, or by column name: 1 if the prediction may only rise with "
    "it, -1 if only fall, 0 if free. For two classes this is the probability of the second.",
    "voting": "'soft' averages the trees' probabilities; 'hard' gives each tree one vote.",
    "max_bins": "The bins, 4 to 256, that a column's values are coded into. Nodes that span few "
    "bins use the exact values. None tries every cut at every node.",
    "oob_score": "Whether to score each row by the trees that did not see it. A function "
    "metric(y_true, y_pred) replaces accuracy or R².",
    "warm_start": "Whether `fit` keeps the trees that it has, and grows only the rest.",
    "n_jobs": "The number of threads; -1 is one for each core. It never changes a result.",
    "random_state": "The seed.",
    "verbose": "Whether to show a progress bar.",
}


def documented(estimator: Class) -> Class:
    """Complete the docstring with the shared parameters that it does not describe itself."""
    text = inspect.cleandoc(estimator.__doc__ or "")
    if "Parameters\n" not in text:
        text += "\n\nParameters\n----------"
    for name, parameter in inspect.signature(estimator).parameters.items():
        if f"\n{name} :" not in text:
            kind = inspect.formatannotation(parameter.annotation).replace("Any", "object")
            description = textwrap.indent(textwrap.fill(_DESCRIPTIONS[name], 84), "    ")
            text += f"\n{name} : {kind}, default={parameter.default!r}\n{description}"
    estimator.__doc__ = text
    return estimator
