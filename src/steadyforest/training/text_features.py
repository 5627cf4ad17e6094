"""Learning the columns of `data/features/text.py` from the training rows."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.data.dataset import Dataset
from steadyforest.data.features.text import (
    FEWEST_ROWS,
    N_FOLDS,
    TextFeatures,
    fold_of,
    terms_of,
    tf_idf,
    words_of,
)
from steadyforest.kernels.arrays import Floats, Ints, Singles
from steadyforest.model.rounding import STEP_BITS, rounded

_SHORT_TEXT = 8  # words, on average
_MOST_TERMS, _MOST_SCORES, _MOST_WORDS = 30_000, 6, 8
_MOST_COMMON_WORDS = 24
_MOST_STRINGS = 50_000
_PENALTY, _ROUNDS = 0.5, 15
_ROWS_AS_ONE = 3.0  # However many rows share a string, they count as at most this many.
_LEAST_Z = 3.0
_FALSE_WORDS = 0.001  # the chance that a word gets a column, if no word matters


@dataclass(frozen=True)
class _Strings:
    """A column's distinct strings, in an order that their content decides, and their rows."""

    documents: list[list[str]]
    of_row: Ints  # each row's string
    weights: Floats  # by row
    residuals: Floats  # (n_rows, n_targets) the targets, less their means, in SDs
    units: Ints  # each row's group, or else its string

    def sums(self, by_row: Floats) -> Floats:
        return np.bincount(self.of_row, by_row, len(self.documents)).astype(np.float64)


def learn_text(dataset: Dataset, column: int) -> TextFeatures | None:
    """Return a text column's features, or None if its words tell nothing of the target."""
    targets, labels = standardised_targets(dataset, _MOST_SCORES)
    strings = _strings_of(dataset, column, targets)
    if len(strings.documents) < 2 or not targets.any():
        return None
    is_short = bool(np.mean(list(map(len, strings.documents))) <= _SHORT_TEXT)
    terms, rarities, design = _design(strings, is_short)
    weights, scores = _cross_fitted(design, strings)
    useful = [
        slot
        for slot, score in enumerate(scores[strings.of_row].T)
        if _z(strings, strings.weights * score * strings.residuals[:, slot]) > _LEAST_Z
    ]
    words = _predictive_words(strings, terms, design)
    if not useful and not words:
        return None
    if useful and is_short:  # Trees generalise to unseen strings better by words than by a score.
        commonest = [term for term in terms if _is_word(term)][:_MOST_COMMON_WORDS]
        words = tuple(dict.fromkeys([*words, *commonest]))
    kept = slice(None if useful else 0)
    own = rounded(weights[:, kept][:, :, useful].astype(np.float32), STEP_BITS)
    named = tuple(labels[slot] for slot in useful)
    return TextFeatures((column,), is_short, terms[kept], rarities[kept], own, named, words)


def refit_text(feature: TextFeatures, dataset: Dataset) -> TextFeatures:
    """Return the same columns, with scores that are learned from these rows alone."""
    targets, labels = standardised_targets(dataset, dataset.target.n_slots)
    slots = [labels.index(label) for label in feature.labels]
    strings = _strings_of(dataset, feature.columns[0], targets[:, slots])
    if not slots or not strings.documents:
        return replace(feature, weights=np.zeros_like(feature.weights))
    terms, rarities, design = _design(strings, feature.is_short)
    weights = _cross_fitted(design, strings)[0].astype(np.float32)
    return replace(feature, terms=terms, rarities=rarities, weights=weights)


def standardised_targets(dataset: Dataset, most: int) -> tuple[Floats, list[str]]:
    """Return (n_rows, n_targets) of mean 0 and SD 1, for the slots that vary most, and labels."""
    target = dataset.target
    outputs = target.perfect_outputs(target.winsorized(dataset.y))
    outputs = outputs / (np.abs(outputs).max() or 1.0)
    # Sorted first, so that the order of the rows changes no bit.
    centred = outputs - np.sort(outputs, axis=0).mean(axis=0)
    spreads = np.sqrt(np.sort(np.square(centred), axis=0).mean(axis=0))
    slots = np.sort(np.argsort(-spreads, kind="stable")[:most])
    slots = np.array([1]) if target.is_binary else slots
    labels = [repr(target.output_names()[slot]) * (len(slots) > 1) for slot in slots]
    return centred[:, slots] / np.where(spreads > 0, spreads, 1)[slots], labels


def _strings_of(dataset: Dataset, column: int, targets: Floats) -> _Strings:
    codes, distinct = pd.factorize(dataset.texts[column])
    order = np.argsort(pd.util.hash_array(distinct, categorize=False), kind="stable")
    order = order[distinct[order] != ""][:_MOST_STRINGS]
    numbers = np.full(len(distinct), -1)
    numbers[order] = np.arange(len(order))
    weights = np.ones(len(codes)) if dataset.weights is None else dataset.weights
    rows = np.lexsort((*targets.T, weights, numbers[codes]))
    rows = rows[numbers[codes[rows]] >= 0]
    of_row, weights, targets = numbers[codes[rows]], weights[rows], targets[rows]
    units = of_row if dataset.units is None else pd.factorize(dataset.units[rows])[0]
    if len(rows):
        sizes = np.bincount(of_row)[of_row]
        weights = weights / weights.mean() * _ROWS_AS_ONE / (_ROWS_AS_ONE + sizes - 1)
        targets = targets - np.average(targets, 0, weights)
    documents = list(map(words_of, distinct[order]))
    return _Strings(documents, of_row, weights, targets, units)


def _design(strings: _Strings, is_short: bool) -> tuple[tuple[str, ...], Singles, Any]:
    """Return the terms, their rarities, and a sparse (n_strings, n_terms) matrix of tf-idf."""
    from scipy.sparse import csr_array

    lists = [terms_of(words, is_short) for words in strings.documents]
    codes, found = pd.factorize(np.fromiter(chain.from_iterable(lists), object))
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    n_strings = np.bincount(codes, minlength=len(found))
    n_rows = np.bincount(codes, np.bincount(strings.of_row)[owners], len(found))
    # A term of one string alone can score no other.
    common = np.flatnonzero((n_rows >= FEWEST_ROWS) & (n_strings > 1))
    common = common[np.argsort(-n_strings[common], kind="stable")[:_MOST_TERMS]]
    numbers = np.full(len(found), -1)
    numbers[common] = np.arange(len(common))
    owners, terms = owners[numbers[codes] >= 0], numbers[codes][numbers[codes] >= 0]
    rarities = (1 + np.log(len(lists) / n_strings[common])).astype(np.float32)
    entries = tf_idf(owners, terms, rarities), (owners, terms)
    return tuple(found[common]), rarities, csr_array(entries, (len(lists), len(common)))


def _cross_fitted(design: Any, strings: _Strings) -> tuple[Floats, Floats]:
    """Return the (N_FOLDS, n_terms, n_targets) weights, and each string's score by its fold's."""
    folds = np.array(list(map(fold_of, strings.documents)))
    n_terms, n_targets = design.shape[1], strings.residuals.shape[1]
    weights, scores = np.zeros((N_FOLDS, n_terms, n_targets)), np.zeros((len(folds), n_targets))
    for fold in range(N_FOLDS):
        # A group that has a row in the fold is left out whole.
        is_held = np.isin(strings.units, strings.units[folds[strings.of_row] == fold])
        by_row = strings.weights * ~is_held
        sums = np.column_stack([strings.sums(by_row * it) for it in strings.residuals.T])
        counts = strings.sums(by_row)
        used = np.flatnonzero(counts)
        weights[fold] = _ridge(design[used], counts[used, None], sums[used])
        scores[folds == fold] = design[folds == fold] @ weights[fold]
    return weights, scores


def _ridge(design: Any, counts: Floats, sums: Floats) -> Floats:
    """Solve (XᵀWX + penalty) β = XᵀWy for each target, by conjugate gradients."""
    residual = design.T @ sums
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.square(residual).sum(axis=0)
    for _ in range(_ROUNDS):
        image = design.T @ (counts * (design @ direction)) + _PENALTY * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-300)
        solution += step * direction
        residual -= step * image
        size, earlier = np.square(residual).sum(axis=0), size
        direction = residual + size / np.maximum(earlier, 1e-300) * direction
    return solution


def _z(strings: _Strings, by_row: Floats) -> float:
    """Return a sum over its cluster-robust SE, by strings or by groups, whichever is less."""
    sums = [np.bincount(units, by_row) for units in (strings.of_row, strings.units)]
    return min(float(it.sum() / (np.sqrt(np.square(it).sum()) or 1)) for it in sums)


def _predictive_words(strings: _Strings, terms: tuple[str, ...], design: Any) -> tuple[str, ...]:
    """Return the words that go with the target most, if that is far beyond chance."""
    from scipy.sparse import csr_array

    places = [k for k, term in enumerate(terms) if _is_word(term)]
    if not places:
        return ()
    present, best = (design[:, places] > 0).astype(np.float64), np.zeros(len(places))
    for residuals in strings.residuals.T:
        by_unit = (
            csr_array((strings.weights * residuals, (strings.units, strings.of_row))) @ present
        )
        errors = np.sqrt(by_unit.power(2).sum(axis=0))
        best = np.maximum(best, np.abs(by_unit.sum(axis=0)) / np.maximum(errors, 1e-300))
    least = np.sqrt(2 * np.log(best.size * strings.residuals.shape[1] / _FALSE_WORDS))
    leading = np.argsort(-best, kind="stable")[:_MOST_WORDS]
    return tuple(terms[places[k]] for k in leading if best[k] > least)


def _is_word(term: str) -> bool:
    return term[0] != "#" and " " not in term
