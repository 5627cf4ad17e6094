"""How the time grows with ten times the rows or columns, on tables that invite its square."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from measure import Figures, median_seconds

import steadyforest as sf

Action = Callable[[], object]


def normal(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(rows, columns))


def intervals(zeros: float, depth: int | None, rows: int, threads: int) -> Action:
    X, noise = np.hsplit(normal(rows, 6), [5])
    y = np.exp(X[:, 1] + noise[:, 0]) * (X[:, 0] >= np.quantile(X[:, 0], zeros))
    model = sf.QuantileForestRegressor(max_depth=depth, n_jobs=threads, random_state=0)
    return lambda: model.fit(X, y).predict_interval(X)


def curves(rows: int, threads: int) -> Action:
    X, noise = np.hsplit(normal(rows, 7), [5])
    y = pd.DataFrame({"event": noise[:, 0] < 0.5, "time": np.exp(X[:, 0] + noise[:, 1])})
    model = sf.SurvivalForest(max_depth=3, n_jobs=threads, random_state=0).fit(X, y)
    return partial(model.predict_survival_function, X, [0.5, 1, 2])


def on_easy_classes(ask: Callable[..., object], columns: int, rows: int, threads: int) -> Action:
    X = normal(rows, columns)
    model = sf.RandomForestClassifier(n_jobs=threads, random_state=0).fit(X, X[:, 0] > 0)
    return partial(ask, model)


def imputation(columns: int, threads: int) -> Action:
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 5)) @ rng.normal(size=(5, columns)) + normal(300, columns)
    X[rng.random(X.shape) < 0.1] = np.nan
    return partial(sf.ForestImputer(50, n_jobs=threads, random_state=0).fit_transform, X)


nearest = partial(on_easy_classes, partial(sf.proximity, n_neighbors=10))
# Name: what makes the action, the smaller size, and what that counts.
CASES = {
    "Fit and intervals, 90% zeros": (partial(intervals, 0.9, None), 2_000, "rows"),
    "Fit and intervals, depth 3": (partial(intervals, 0, 3), 2_000, "rows"),
    "Survival curves, depth 3": (curves, 2_000, "rows"),
    "Ten nearest, easy classes, 5 columns": (partial(nearest, 5), 2_000, "rows"),
    "Ten nearest, easy classes, 20 columns": (partial(nearest, 20), 2_000, "rows"),
    "Outlier scores, easy classes": (partial(on_easy_classes, sf.outlier_scores, 5), 2_000, "rows"),
    "Imputation, 300 rows, 50 trees": (imputation, 20, "columns"),
}


def measure_growth(threads: int) -> list[Figures]:
    entries = []
    for name, (prepare, size, unit) in CASES.items():
        small, large = prepare(size, threads), prepare(10 * size, threads)
        small()  # Loads the kernels.
        times = [median_seconds(action, 0.5, least=1) for action in (small, large)]
        entries.append({"name": name, "size": size, "unit": unit, "seconds": times})
    return entries
