"""The tables that the speed benchmark fits, each with rows held out for prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isqrt
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

Table: TypeAlias = np.ndarray | pd.DataFrame


class Split(NamedTuple):
    X: Table
    y: np.ndarray
    X_test: Table
    y_test: np.ndarray


@dataclass(frozen=True)
class Workload:
    """A source of rows, of which the first `rows` are fitted and the rest held out."""

    source: Callable[..., tuple[Table, np.ndarray]]
    rows: int
    file: str | None = None  # Within the data folder; passed to `source`.
    regression: bool = False
    bagging: bool = False

    def is_present(self, data: Path | None) -> bool:
        return self.file is None or (data is not None and (data / self.file).is_file())

    def load(self, data: Path | None) -> Split:
        X, y = self.source(data / self.file) if data and self.file else self.source()
        return Split(X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :])

    @property
    def leaf_size(self) -> int:
        return 5 if self.regression else 1

    def candidates(self, n_columns: int) -> int:
        """Return how many columns a node tries, which every library is given as a number."""
        if self.bagging:
            return n_columns
        return n_columns // 3 if self.regression else isqrt(n_columns)


def read_mnist(path: Path) -> tuple[Table, np.ndarray]:
    with np.load(path) as arrays:
        return arrays["X"], arrays["y"].astype(np.int64)


def read_classes(path: Path, shuffle: bool) -> tuple[Table, np.ndarray]:
    """Return a float array, or a frame if some columns are categories, and class numbers."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if shuffle:
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    X, y = frame.iloc[:, :-1], pd.factorize(frame.iloc[:, -1], sort=True)[0]
    text = X.select_dtypes(exclude="number").columns
    if text.empty:
        return np.ascontiguousarray(X, dtype=np.float64), y
    return X.astype(dict.fromkeys(text, "category")), y


def two_classes(rows: int, columns: int, held_out: int, bagging: bool = False) -> Workload:
    source = partial(make_classification, rows + held_out, columns, random_state=0)
    return Workload(source, rows, bagging=bagging)


def class_file(file: str, rows: int, shuffle: bool) -> Workload:
    return Workload(partial(read_classes, shuffle=shuffle), rows, f"classification/{file}")


# The geometric means are over these.
CORE = {
    "small": two_classes(600, 20, held_out=10_000),
    "wide": two_classes(1_000, 20_000, held_out=1_000),
    "mnist": Workload(read_mnist, 60_000, "mnist/mnist.npz"),
    "tall": two_classes(200_000, 28, held_out=50_000),
    "friedman": Workload(
        partial(make_friedman1, 150_000, 20, noise=1.0, random_state=0), 100_000, regression=True
    ),
}
ADDED = {
    "adult": class_file("adult.csv.gz", 32_561, shuffle=False),
    "letter": class_file("letter.csv", 10_000, shuffle=True),
    "covertype": class_file("covertype_subset.csv.gz", 72_962, shuffle=True),
    "bagging": two_classes(10_000, 20, held_out=10_000, bagging=True),
}
# Fitted whole and on its first tenth: two draws of the generator would differ in difficulty.
TALLER = "taller"
WORKLOADS = CORE | ADDED | {TALLER: two_classes(2_000_000, 28, held_out=10_000)}
