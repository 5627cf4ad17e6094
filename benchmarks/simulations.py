"""Tables whose truth is known. The causes are the first columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

N_CAUSES = 10
Generator = np.random.Generator


class Simulated(NamedTuple):
    X: Any
    y: Any
    causes: np.ndarray  # by column
    related: np.ndarray  # the causes, and the columns that are correlated with one
    groups: np.ndarray | None = None


def _first(n_columns: int, count: int) -> np.ndarray:
    return np.arange(n_columns) < count


def _blocks(rng: Generator, n_rows: int, n_columns: int, size: int) -> tuple[np.ndarray, ...]:
    """Columns in blocks correlated 0.6. Each of the first ten is in a block of its own."""
    n_blocks = n_columns // size
    block = np.arange(n_columns) % n_blocks
    shared = rng.normal(size=(n_rows, n_blocks))[:, block]
    return 0.6**0.5 * shared + 0.4**0.5 * rng.normal(size=shared.shape), block


def wide(rng: Generator, effect: float = 1) -> Simulated:
    """100 × 2,000. Two classes differ by 0.6 to 1.4 SDs in ten columns."""
    X, y, causes = rng.normal(size=(100, 2000)), np.arange(100) % 2, _first(2000, N_CAUSES)
    X[:, causes] += effect * np.outer(y, np.linspace(1.4, 0.6, N_CAUSES))
    return Simulated(X, y, causes, causes)


def wide_correlated(rng: Generator, effect: float = 1) -> Simulated:
    """The same, with all columns in blocks of 20. Only the ten differ between the classes."""
    X, y, causes = _blocks(rng, 100, 2000, 20)[0], np.arange(100) % 2, _first(2000, N_CAUSES)
    X[:, causes] += effect * np.outer(y, np.linspace(1.4, 0.6, N_CAUSES))
    return Simulated(X, y, causes, causes)


def tall(rng: Generator, effect: float = 1) -> Simulated:
    """1,000 × 50. A sum of ten columns, with slopes from 1 down to 0.1, and noise of SD 1."""
    X, causes = rng.normal(size=(1000, 50)), _first(50, N_CAUSES)
    y = effect * X[:, causes] @ np.geomspace(1, 0.1, N_CAUSES) + rng.normal(size=1000)
    return Simulated(X, y, causes, causes)


def tall_correlated(rng: Generator, effect: float = 1) -> Simulated:
    """1,000 × 50 in blocks of five. Two classes, with log odds that are a sum of five columns."""
    (X, block), causes = _blocks(rng, 1000, 50, 5), _first(50, 5)
    y = effect * X[:, causes] @ np.geomspace(1.2, 0.3, 5) + rng.logistic(size=1000) > 0
    return Simulated(X, y.astype(int), causes, block < 5)


def interaction(rng: Generator, effect: float = 1) -> Simulated:
    """1,000 × 50. Two columns act only as a product, one as a square, and three add up."""
    X, causes = rng.normal(size=(1000, 50)), _first(50, 6)
    signal = X[:, 0] * X[:, 1] + 0.3 * X[:, 2] ** 2 + X[:, 3:6] @ [0.6, 0.3, 0.15]
    return Simulated(X, effect * signal + rng.normal(size=1000), causes, causes)


def mixed(rng: Generator, effect: float = 1) -> Simulated:
    """300 × 120: numbers, gaps, counts, flags, rare flags and categories, one cause of each."""
    n = 300
    kinds: list[Callable[[], Any]] = [
        lambda: rng.normal(size=n),
        lambda: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
        lambda: rng.poisson(1, n),
        lambda: rng.random(n) < 0.5,
        lambda: rng.random(n) < 0.05,
        lambda: pd.Categorical(rng.integers(5, size=n)),
    ]
    columns = [kinds[k % 6]() for k in range(117)]
    columns += [pd.Categorical(rng.integers(levels, size=n)) for levels in (20, 50, 150)]
    X = pd.DataFrame({f"x{k}": column for k, column in enumerate(columns)})
    signal = 0.4 * X.x0 + 0.5 * X.x1.fillna(0) + 0.4 * X.x2 + 0.7 * X.x3 + 1.6 * X.x4
    y = effect * (signal + 0.9 * (X.x5 == 0)) + rng.normal(size=n)
    return Simulated(X, y, _first(120, 6), _first(120, 6))


def grouped(rng: Generator, effect: float = 1) -> Simulated:
    """60 subjects of 2 to 14 rows. Of 60 columns, a third are fixed by subject, a third partly."""
    groups = np.repeat(np.arange(60), rng.integers(2, 15, 60))
    share = np.tile([1, 0.6, 0], 20)
    X = share**0.5 * rng.normal(size=(60, 60))[groups]
    X += (1 - share) ** 0.5 * rng.normal(size=X.shape)
    y = effect * X[:, :6] @ [1, 0.8, 0.6, 0.7, 0.5, 0.3] + rng.normal(size=60)[groups]
    return Simulated(X, y + 0.7 * rng.normal(size=len(y)), _first(60, 6), _first(60, 6), groups)


def survival(rng: Generator, effect: float = 1) -> Simulated:
    """300 × 100. Five columns multiply the hazard, and about 40% of the times are censored."""
    X, causes = rng.normal(size=(300, 100)), _first(100, 5)
    times = rng.exponential(np.exp(-effect * X[:, causes] @ np.linspace(0.8, 0.3, 5)))
    ends = rng.exponential(1.6, 300)
    y = pd.DataFrame({"event": times <= ends, "time": np.minimum(times, ends)})
    return Simulated(X, y, causes, causes)


SIMULATIONS = {
    simulate.__name__: simulate
    for simulate in (
        *(wide, wide_correlated, tall, tall_correlated, interaction),
        *(mixed, grouped, survival),
    )
}
