"""Conditional importance, sampling noise, prediction sets and ranks, against known truth.

python benchmarks/inference.py
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from simulations import SIMULATIONS, Simulated
from sklearn.base import is_classifier

import steadyforest as sf

METHODS = ["RandomForest", "SteadyForest"]


def fitted(method: str, data: Simulated, seed: int, n_trees: int = 100) -> Any:
    if isinstance(data.y, pd.DataFrame):
        kind = sf.SurvivalForest
    else:
        kind = getattr(sf, method + ("Regressor" if data.y.dtype.kind == "f" else "Classifier"))
    return kind(n_trees, random_state=seed, n_jobs=1).fit(data.X, data.y, groups=data.groups)


def drawn(name: str, run: int) -> Simulated:
    rng = np.random.default_rng([run, 2])
    if name != "wide":
        return SIMULATIONS[name](rng, 1)
    # Its classes are of equal size by design, whereas those of a fresh sample vary.
    parts, rows = [SIMULATIONS[name](rng, 1) for _ in range(2)], np.arange(100)
    rows = np.where(rng.random(100) < 0.5, rows, 100 + (rows ^ 1))
    X, y = np.vstack([part.X for part in parts]), np.hstack([part.y for part in parts])
    return parts[0]._replace(X=X[rows], y=y[rows])


def with_proxy(run: int, n_rows: int, n_columns: int) -> Simulated:
    """x0 is a strong cause and x1 a weak one. x2 has no effect, and is correlated 0.9 with x0."""
    rng = np.random.default_rng(run)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 2] = 0.9 * X[:, 0] + 0.19**0.5 * X[:, 2]
    y = 2 * X[:, 0] + (0.5 if n_rows > 100 else 1.5) * X[:, 1] + rng.normal(size=n_rows)
    return Simulated(X, y, np.arange(n_columns) < 2, np.arange(n_columns) < 3)


def conditional(method: str) -> None:
    for shape in (1000, 50), (100, 2000):
        ahead = []
        for run in range(10):
            model = fitted(method, with_proxy(run, *shape), run, 50)
            tables = sf.importance(model), sf.importance(model, conditional=True)
            ahead.append([t["importance"][["x0", "x1"]] > t["importance"]["x2"] for t in tables])
        plain, given = np.sum(ahead, axis=0)
        print(f"{shape}: of 10 runs, x0 and x1 beat the proxy in {given}, plainly in {plain}")


def said_over_seen(
    method: str, name: str, table_of: Callable[[Any, bool], Any], n_said: int
) -> str:
    """`table_of(model, sampling)` gives values, then with `sampling` their SEs."""
    models = (fitted(method, drawn(name, run), run) for run in range(30))
    found = [table_of(model, run < n_said) for run, model in enumerate(models)]
    values, errors = np.array([it[0] for it in found]), np.array([it[1] for it in found[:n_said]])
    ratio = np.sqrt(np.square(errors).mean() / values.var(axis=0, ddof=1).mean())
    held = np.abs(values[:n_said] - values.mean(axis=0)) <= 1.96 * errors
    return f"{name}: SE said/seen {ratio:.2f}, intervals hold the mean {held.mean():.1%}"


def sampling(method: str) -> None:
    for name in ("wide", "tall_correlated", "interaction", "grouped", "survival"):
        if name == "survival" and method != METHODS[0]:
            continue
        new = drawn(name, 99).X[:100]

        def table_of(model: Any, asked: bool, new: Any = new) -> Any:
            if asked:
                return sf.sampling_noise(model, new)[["prediction", "sampling_se"]].to_numpy().T
            return [model.predict_proba(new)[:, 1] if is_classifier(model) else model.predict(new)]

        print(said_over_seen(method, name, table_of, 3), flush=True)


def bands(method: str) -> None:
    grid = drawn("tall_correlated", 99).X[:300]

    def importance(model: Any, asked: bool) -> Any:
        table = sf.importance(model, sampling=asked).sort_index()
        return table["importance"], table.get("sampling_se")

    def dependence(model: Any, asked: bool) -> Any:
        table = sf.partial_dependence(model, 0, grid, sampling=asked)
        return table["dependence"], table.get("sampling_se")

    for table_of in importance, dependence:
        print(table_of.__name__, said_over_seen(method, "tall_correlated", table_of, 4), flush=True)


def sets(method: str) -> None:
    def classes(run: int, n_classes: int, apart: float) -> Simulated:
        rng = np.random.default_rng(run)
        X, y = rng.normal(size=(1000, 50)), rng.integers(n_classes, size=1000)
        X[np.arange(1000), y] += apart
        return Simulated(X, y, np.arange(50) < n_classes, np.arange(50) < n_classes)

    cases: dict[str, Callable[[int], Simulated]] = {
        "wide": lambda run: drawn("wide", run),
        "tall_correlated": lambda run: drawn("tall_correlated", run),
        "five classes": lambda run: classes(run, 5, 1.5),
        "easy classes": lambda run: classes(run, 2, 4),
    }
    for name, draw in cases.items():
        held, sizes = [], []
        for run in range(10):
            model, new = fitted(method, draw(run), run), [draw(100 + 3 * run + k) for k in range(3)]
            found = sf.prediction_sets(model, np.vstack([it.X for it in new])).to_numpy()
            held.append(found[np.arange(len(found)), np.hstack([it.y for it in new])].mean())
            sizes.append(found.sum(axis=1).mean())
        error = np.std(held, ddof=1) / np.sqrt(len(held))
        print(
            f"{name}: 90% sets cover {np.mean(held):.1%} ± {error:.1%}, size {np.mean(sizes):.2f}"
        )


def ranks(method: str) -> None:
    for n_trees in (100, 1000):
        data, others = drawn("wide", 0), ~np.eye(8, dtype=bool)
        models = (fitted(method, data, seed, n_trees) for seed in range(8))
        found = pd.concat([sf.importance(model, top_k=10) for model in models], keys=range(8))
        low, high, rank, chance = (
            found[column].unstack().to_numpy()
            for column in ("rank_low", "rank_high", "rank", "top_k_probability")
        )
        inside = ((low[:, None] <= rank) & (rank <= high[:, None]))[others]
        top = rank <= 10
        again = (top[:, None] & top)[others].sum() / (7 * top.sum())
        print(
            f"{n_trees} trees: ranks covered {inside.mean():.1%}; of the top ten, "
            f"{chance[top].mean():.0%} are said to stay and {again:.0%} do"
        )


def main() -> None:
    sections = {job.__name__: job for job in (conditional, sampling, bands, sets, ranks)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--methods", nargs="+", default=METHODS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.sections:
        for method in options.methods:
            print(f"\n{name}, {method}", flush=True)
            sections[name](method)


if __name__ == "__main__":
    main()
