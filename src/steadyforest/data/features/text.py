"""Text as columns: its length, a linear score of its terms, and whether it has certain words.

A *term* is a word or a pair of adjacent words, and in short text also a part of a word.
 Where a script has no spaces, and for emoji, each character is a word.
"""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest.data.features.base import DerivedColumn, Feature, Texts
from steadyforest.kernels.arrays import Floats, Ints, Singles

OTHER_TEXT = "(other text)"  # the level of all strings that are too rare to be stored
FEWEST_ROWS = 5  # that use a string or a term, for it to be stored
MOST_CHARACTERS = 10_000  # The rest of a longer cell is not read.
N_FOLDS = 8

_UNSPACED = (  # Thai, Lao, Burmese, Khmer; symbols; Japanese and Chinese; emoji
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff"
    r"\U0001f000-\U0001faff\U00020000-\U0003ffff"
)
# `\w` would cut words at their combining marks, so this lists what parts words.
_SEPARATORS = r"\s\x00-/:-@\[-`{-\xbf\u060c\u061f\u0964\u2000-\u206f\u3000-\u303f\ufe0f"
_WORD = re.compile(rf"[{_UNSPACED}]|[^{_SEPARATORS}{_UNSPACED}]{{1,40}}")
_DIGIT = re.compile(r"\d")
_FEWEST_STRINGS, _SAMPLED_STRINGS, _SAMPLED_CHARACTERS = 20, 500, 200
_SHARED_BY, _NEARLY_ALL, _LEAST_SHARED = 3, 0.8, 0.35


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold())


@lru_cache(1 << 14)
def _pieces_of(word: str) -> tuple[str, ...]:
    """Return the runs of three and four characters, with marks for the word's ends.

    A word with a digit has none: the leading digits of a serial number would give away its age.
    """
    marked = "" if _DIGIT.search(word) else f"<{word}>"
    return tuple(f"#{marked[k : k + n]}" for n in (3, 4) for k in range(len(marked) - n + 1))


def terms_of(words: list[str], is_short: bool) -> list[str]:
    """Return the distinct terms, in order of appearance."""
    pairs = map(" ".join, pairwise(words))
    pieces = chain.from_iterable(map(_pieces_of, words)) if is_short else ()
    return list(dict.fromkeys(chain(words, pairs, pieces)))


def fold_of(words: list[str]) -> int:
    return zlib.crc32(" ".join(words).encode(errors="replace")) % N_FOLDS


def is_text(strings: Sequence[str]) -> bool:
    """Tell whether distinct strings are made of words that recur, unlike codes and plain labels."""
    if len(strings) < _FEWEST_STRINGS:
        return False
    hashes = [zlib.crc32(it[:_SAMPLED_CHARACTERS].encode(errors="replace")) for it in strings]
    sample = [strings[k][:_SAMPLED_CHARACTERS] for k in np.argsort(hashes)[:_SAMPLED_STRINGS]]
    joined = "".join(sample)
    if len(_DIGIT.findall(joined)) > len(joined) / 3 or joined.count("@") > len(sample) / 2:
        return False
    # Each word's longest pieces: three characters recur by chance too often.
    pieces = [
        {
            it
            for word in words_of(text)
            for it in _pieces_of(word)
            if len(it) > min(len(word) + 2, 4)
        }
        for text in sample
    ]
    counts = Counter(chain.from_iterable(pieces))
    shared = {it for it, n in counts.items() if _SHARED_BY <= n <= _NEARLY_ALL * len(sample)}
    constant = {it for it, n in counts.items() if n > _NEARLY_ALL * len(sample)}
    shares = [len(own & shared) / max(len(own - constant), 1) for own in pieces]
    return bool(np.mean(shares) > _LEAST_SHARED)


@dataclass(frozen=True, eq=False)
class TextFeatures(Feature):
    """The score is a ridge regression on tf-idf weights, cross-fitted by the string itself.

    Each string belongs to a fold, and is scored by the regression that saw no row of that fold.
    So no row's score knows its target, whether the row is new or was in training.
    """

    is_short: bool
    terms: tuple[str, ...]
    rarities: Singles  # (n_terms,) inverse document frequencies
    weights: Singles  # (N_FOLDS, n_terms, n_scores)
    labels: tuple[str, ...]  # of the scores: the class or the output that each is for, or ""
    words: tuple[str, ...]  # that get a column of their own

    def parts(self, names: Sequence[str], levels: Sequence[Sequence[Any]]) -> list[DerivedColumn]:
        scores = [f"its wording, for {it}" if it else "its wording" for it in self.labels]
        flags = [
            DerivedColumn(f"the word {word!r}", ("absent", "present"), True) for word in self.words
        ]
        return [*map(DerivedColumn, scores), *flags, DerivedColumn("its length")]

    def values(self, matrix: Floats, texts: Texts) -> Floats:
        places: dict[str, int] = {}
        rows = [places.setdefault(text, len(places)) for text in texts[self.columns[0]]]
        return self.values_of(list(map(words_of, places)))[rows]

    def values_of(self, documents: list[list[str]]) -> Floats:
        """Return (n_documents, n_parts). A document is a list of words; an empty one gets NaN."""
        owners, _, parts = self._weighted_terms(documents)
        scores = [np.bincount(owners, part, len(documents)) for part in parts.T]
        present = list(map(set, documents)) if self.words else []
        flags = [[word in own for own in present] for word in self.words]
        values = np.array([*scores, *flags, list(map(len, documents))], np.float64).T
        values[values[:, -1] == 0] = np.nan
        return values

    def in_words(self, text: str, part: int) -> str | None:
        """Say what one of the derived columns finds in a text, if that is a word."""
        words = words_of(text)
        if part >= len(self.labels):
            word = (*self.words, None)[part - len(self.labels)]
            return word and f"{'' if word in words else 'the lack of '}the word {word!r}"
        _, terms, scores = self._weighted_terms([words])
        pushes = scores[:, part] * np.sign(scores[:, part].sum())
        by_term = dict(zip((self.terms[k] for k in terms), pushes, strict=True))
        by_word = {
            it: sum(by_term.get(t, 0) for t in terms_of([it], self.is_short)) for it in words
        }
        best = max(by_word, key=by_word.__getitem__, default=None)
        return f"the word {best!r}" if best and by_word[best] > 0 else None

    def _weighted_terms(self, documents: list[list[str]]) -> tuple[Ints, Ints, Floats]:
        """Return each known term's document, its number, and its part of each score."""
        lists = [terms_of(words, self.is_short) for words in documents] if self.terms else []
        owners, terms = numbered_terms(lists, self._numbers)
        folds = np.array(list(map(fold_of, documents)), np.intp)
        sizes = tf_idf(owners, terms, self.rarities)
        return owners, terms, self.weights[folds[owners], terms] * sizes[:, None]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.terms)}


def numbered_terms(lists: Sequence[Iterable[str]], numbers: dict[str, int]) -> tuple[Ints, Ints]:
    """Return, for each term of each list that is known, the list's number and the term's."""
    known = [[numbers[term] for term in own if term in numbers] for own in lists]
    owners = np.repeat(np.arange(len(known)), np.fromiter(map(len, known), np.intp))
    return owners, np.fromiter(chain.from_iterable(known), np.int64)


def tf_idf(owners: Ints, terms: Ints, rarities: Singles) -> Floats:
    """Return each term's rarity, scaled so that each document is a vector of length 1."""
    sizes = rarities[terms].astype(np.float64)
    return sizes / np.sqrt(np.bincount(owners, np.square(sizes)))[owners]


def text_levels(texts: NDArray[np.object_], levels: Sequence[Any]) -> Floats:
    """Return each string's place in `levels`, or else that of OTHER_TEXT if it is there, or NaN."""
    numbers: dict[Any, float] = {level: place for place, level in enumerate(levels)}
    other, numbers[""] = numbers.get(OTHER_TEXT, np.nan), np.nan
    return np.array([numbers.get(text, other) for text in texts], np.float64)
