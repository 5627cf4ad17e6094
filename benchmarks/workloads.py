"""The tables that the speed benchmark fits, each with rows held out for prediction."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.datasets import make_classification

# Name: the file within the data folder, and the rows that are fitted. The rest are held out.
FILES = {
    "adult": ("classification/adult.csv.gz", 32_561),
    "letter": ("classification/letter.csv", 16_000),
    "California": ("regression/california_housing.csv", 16_512),
    "covertype": ("classification/covertype_subset.csv.gz", 72_962),
    "MNIST": ("mnist/mnist.npz", 60_000),
}
TABLES = [name for name in FILES if name != "MNIST"]
REGRESSION = {"California"}
_ALREADY_SPLIT = {"adult", "MNIST"}


class Split(NamedTuple):
    X: Any
    y: np.ndarray  # class numbers, or floats for regression
    X_test: Any
    y_test: np.ndarray

    @property
    def regression(self) -> bool:
        return self.y.dtype.kind == "f"

    def first(self, rows: int | None) -> "Split":
        return Split(*(part[:rows] for part in self))


def load(name: str, data: Path | None = None) -> Split:
    if name in FILES:
        assert data is not None
        (X, y), rows = read(name, data), FILES[name][1]
    elif name == "text":
        (X, y), rows = text(7_000, 100_000), 6_000
    else:
        (X, y), rows = make_classification(2_001_000, 28, random_state=0), 2_000_000
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def read(name: str, data: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a frame whose text columns are categories, and the target."""
    path = data / FILES[name][0]
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return pd.DataFrame(arrays["X"]).add_prefix("x"), arrays["y"].astype(np.int64)
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if name not in _ALREADY_SPLIT:
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, y.to_numpy(float) if name in REGRESSION else pd.factorize(y, sort=True)[0]


def text(n_rows: int, n_words: int, length: int = 100) -> tuple[csr_array, np.ndarray]:
    """Return counts of words that follow Zipf's law, and two classes that favour some of them."""
    rng = np.random.default_rng(0)
    y, chances = rng.integers(2, size=n_rows), 1 / np.arange(1, n_words + 1)
    words = rng.choice(n_words, (n_rows, length), p=chances / chances.sum())
    # Past the commonest, one word in five gives way to the neighbour that its class favours.
    telling = (words >= 50) & (rng.random(words.shape) < 0.2)
    words = np.where(telling, words // 2 * 2 + y[:, None], words)
    places = np.repeat(np.arange(n_rows, dtype=np.int32), length), words.ravel().astype(np.int32)
    return csr_array((np.ones(words.size), places), shape=(n_rows, n_words)), y
