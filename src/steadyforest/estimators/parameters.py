"""The parameters, attributes and examples that estimators' docstrings share, written once."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

from sklearn.base import ClassifierMixin, RegressorMixin

Class = TypeVar("Class", bound=type)

_DESCRIPTIONS = {
    "n_estimators": "The number of trees. Random forests and bagging also take 'settled', which "
    "grows until more trees could lower the out-of-bag loss by no more than 0.5%.",
    "criterion": "The impurity that splits reduce. For classes 'gini', 'entropy' (or 'log_loss') "
    "or C4.5's 'gain_ratio'; for regression 'squared_error', 'poisson' or 'absolute_error', "
    "whose leaves hold medians and which tries every cut, whatever max_bins is. Steady, oblique "
    "and boosted regressors take 'squared_error', or a deviance: 'poisson' for counts, 'gamma' for "
    "amounts above 0, or 'tweedie' for amounts with zeros. Their 'auto' takes a deviance if there "
    "is an exposure, or if the target is mostly chance, with many zeros and a long tail.",
    "tweedie_power": "For the criterion 'tweedie': the power of the mean that the variance "
    "follows, from 1.01 (near Poisson) to 1.99 (near Gamma).",
    "splitter": "'best' gives each candidate column its best cut, and 'random' one at random.",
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
    "it, -1 if only fall, 0 if free. For two classes this is the probability of pos_label.",
    "categorical_features": "Further columns to take as categories, such as whole-number codes: "
    "their names, their positions, or a boolean for each column. Text and categorical columns "
    "always are, so 'from_dtype' is the same as None.",
    "keep_features": "Columns to learn from even if they look like identifiers: their names or "
    "positions, or True for all. Otherwise a row number, a value that is unique to each row, and "
    "an ID that repeats are left out. No value of theirs is stored, and new frames may lack them.",
    "derived_features": "Whether to learn also from columns that are derived from the user's: a "
    "date's calendar parts, the days between two dates, the words of text, how common a level is, "
    "and pairs of categories. They count as columns in max_features.",
    "threshold": "For two classes: predict pos_label from this probability on, and not the "
    "likelier class. Labels, churn, scores and exports all follow it. Setting it on a fitted "
    "model takes effect at once, though the trees and oob_score_ stay as they were fitted.",
    "pos_label": "For two classes: the one that threshold, monotonic_cst, recall and precision are "
    "about. By default the second of classes_.",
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

# An attribute that is not here is described by the docstring of its property.
_ATTRIBUTES = {
    "classes_": ("ndarray", "The classes, sorted. With several outputs, a list of those."),
    "n_classes_": ("int", "The number of classes. With several outputs, a list of those."),
    "n_outputs_": ("int", "The number of targets."),
    "n_features_in_": ("int", "The number of columns."),
    "feature_names_in_": ("ndarray of str", "The names of the columns, if they had names."),
    "estimators_": ("tuple", "The trees, as fitted decision trees. They are views, not copies."),
    "estimators_samples_": ("list of ndarray", "The rows in each tree's bag, with repeats."),
    "oob_score_": (
        "float",
        "With `oob_score`: the score of each row's prediction by the trees that did not see it.",
    ),
    "oob_decision_function_": (
        "ndarray of shape (n_rows, n_classes)",
        "With `oob_score`: each training row's probabilities by the trees that did not see it.",
    ),
    "oob_prediction_": (
        "ndarray of shape (n_rows,) or (n_rows, n_outputs)",
        "With `oob_score`: each training row's value by the trees that did not see it.",
    ),
}

_EXAMPLE = """\
>>> import steadyforest as sf
>>> from sklearn.datasets import load_{data}
>>> X, y = load_{data}(return_X_y=True, as_frame=True)
>>> model = sf.{name}(random_state=0).fit(X[::2], y[::2])
>>> model.predict(X[1::2]).shape
({n_rows},)
"""
_OF_CLASSES = """\
>>> model.predict_proba(X[1::2]).shape
(75, 3)
>>> model.score(X[1::2], y[1::2]) > 0.85
True"""
_OF_NUMBERS = """\
>>> model.feature_names_in_[model.feature_importances_.argmax()] in ("bmi", "s5")
True"""

_ORDER = ["Parameters", "Attributes", "See Also", "Notes", "References", "Examples"]
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def documented(estimator: Class) -> Class:
    """Complete the docstring with what it does not describe itself, in numpydoc's order."""
    summary, *parts = _HEADING.split(inspect.cleandoc(estimator.__doc__ or ""))
    sections = dict.fromkeys(_ORDER, "")
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        sections[heading] += text.strip() + "\n"
    sections["Parameters"] = _parameters(estimator, sections["Parameters"])
    sections["Attributes"] = _attributes(estimator, sections["Attributes"])
    sections["Examples"] = sections["Examples"] or _example(estimator)
    written = [f"{it}\n{'-' * len(it)}\n{text.strip()}" for it, text in sections.items() if text]
    estimator.__doc__ = "\n\n".join([summary.strip(), *written])
    return estimator


def documented_with(shared: str) -> Callable[[Class], Class]:
    """Complete a docstring with this shared text, and then as `documented` does."""

    def complete(estimator: Class) -> Class:
        estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "") + shared
        return documented(estimator)

    return complete


def _entry(name: str, kind: str, description: str) -> str:
    return f"{name} : {kind}\n{textwrap.indent(textwrap.fill(description, 84), '    ')}\n"


def _parameters(estimator: type, text: str) -> str:
    for name, parameter in inspect.signature(estimator).parameters.items():
        if f"\n{name} :" not in f"\n{text}":
            kind = inspect.formatannotation(parameter.annotation).replace("Any", "object")
            text += _entry(name, f"{kind}, default={parameter.default!r}", _DESCRIPTIONS[name])
    return text


def _attributes(estimator: type, text: str) -> str:
    absent = {
        "oob_prediction_" if issubclass(estimator, ClassifierMixin) else "oob_decision_function_",
        "update_",  # No fit has it, so `update` describes it.
    }
    size = inspect.signature(estimator).parameters.get("n_estimators")
    if "n_members" in inspect.signature(estimator).parameters:
        absent.add("estimators_")
    if size and size.annotation is int:
        absent.add("converged_")
    for name, member in inspect.getmembers(estimator, lambda it: isinstance(it, property)):
        fitted = name.endswith("_") and not name.startswith("_")
        if fitted and name not in absent and f"\n{name} :" not in f"\n{text}":
            kind = getattr(inspect.signature(member.fget).return_annotation, "__name__", "object")
            own = kind.replace("NDArray", "ndarray"), inspect.getdoc(member) or ""
            text += _entry(name, *_ATTRIBUTES.get(name, own))
    return text


def _example(estimator: type) -> str:
    name = estimator.__name__
    if issubclass(estimator, ClassifierMixin):
        return _EXAMPLE.format(name=name, data="iris", n_rows=75) + _OF_CLASSES
    if issubclass(estimator, RegressorMixin):
        return _EXAMPLE.format(name=name, data="diabetes", n_rows=221) + _OF_NUMBERS
    return ""
