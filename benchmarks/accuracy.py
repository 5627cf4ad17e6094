"""Accuracy and steadiness over 28 public sets, as ratios to scikit-learn's forest.

    python benchmarks/accuracy.py --data DATA --out results

Each method's results are a CSV file, and are skipped if that exists. docs/models.md has the figures
and the protocol.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sets import one_hot
from sklearn import ensemble

import steadyforest as sf

Fold = tuple[Any, np.ndarray, Any, np.ndarray]
Sets = dict[str, tuple[pd.DataFrame, pd.Series]]

METHODS = {
    "RandomForest": (ensemble, "RandomForest"),
    "ExtraTrees": (ensemble, "ExtraTrees"),
    "our classical": (sf, "RandomForest"),
    "our extra trees": (sf, "ExtraTrees"),
    "steady": (sf, "SteadyForest"),
    "oblique": (sf, "ObliqueForest"),
    "boosted": (sf, "BoostedForest"),
}
# Added to both sides of a ratio, so that easy sets do not rule the mean.
FLOORS = pd.Series({"error": 0.01, "brier": 0.01, "loss": 0.01, "churn": 0.002, "spread": 0.0001})
DROPS = 3


def read_sets(data: Path, folder: str = "accuracy") -> Sets:
    frames = {path.stem: pd.read_parquet(path) for path in sorted(data.glob(f"{folder}/*.parquet"))}
    return {name: (frame.drop(columns="target"), frame["target"]) for name, frame in frames.items()}


def has_classes(y: pd.Series) -> bool:
    return isinstance(y.dtype, pd.CategoricalDtype)


def halves(sets: Sets) -> dict[str, str]:
    """Every other set of each task, by name, was used to tune the forests."""
    by_task = ([name for name in sets if has_classes(sets[name][1]) == it] for it in (True, False))
    return {name: ("tuned", "other")[k % 2] for names in by_task for k, name in enumerate(names)}


def folds(X: Any, y: pd.Series) -> Iterator[Fold]:
    rows, values = (
        np.arange(len(y)),
        y.cat.codes.to_numpy() if has_classes(y) else y.to_numpy(float),
    )
    for test in [rows >= len(y) // 2] if len(y) >= 3000 else [rows % 3 == k for k in range(3)]:
        yield X[~test], values[~test], X[test], values[test]


def class_figures(models: list[Any], X: Any, y: np.ndarray) -> dict[str, float]:
    shares = np.zeros((2, len(y), max(y.max(), models[0].classes_.max()) + 1))
    shares[:, :, models[0].classes_] = [model.predict_proba(X) for model in models]
    labels, truth = shares.argmax(axis=2), np.eye(shares.shape[2])[y]
    brier = np.square(shares - truth).sum(axis=2).mean()
    return {"error": (labels != y).mean(), "brier": brier, "churn": (labels[0] != labels[1]).mean()}


def value_figures(models: list[Any], X: Any, y: np.ndarray, variance: float) -> dict[str, float]:
    values = np.array([model.predict(X) for model in models])
    spread = values.var(axis=0, ddof=1).mean()
    return {"loss": np.square(values - y).mean() / variance, "spread": spread / variance}


def scores(method: str, sets: Sets) -> pd.DataFrame:
    (library, stem), rows = METHODS[method], []
    for name, (X, y) in sets.items():
        kind = getattr(library, stem + ("Classifier" if has_classes(y) else "Regressor"))
        scored = np.concatenate([y_test for *_, y_test in folds(X, y)])
        figures = class_figures if has_classes(y) else partial(value_figures, variance=scored.var())
        for X_fit, y_fit, *test in folds(X if library is sf else one_hot(X), y):
            size = "auto" if method == "boosted" else 100
            models = [kind(size, random_state=seed).fit(X_fit, y_fit) for seed in (0, 1)]
            rows.append({"method": method, "set": name} | figures(models, *test))
    return pd.DataFrame(rows).groupby(["method", "set"]).mean().reset_index()


def dropped_rows(method: str, sets: Sets) -> pd.DataFrame:
    """Count the labels that change with another seed, and with another seed and one row less.

    With the same seed, the trees of one row less would share some of their luck, and flatter it.
    """
    kind, rows = getattr(sf, METHODS[method][1] + "Classifier"), []
    for name in (name for name in sets if has_classes(sets[name][1])):
        X, y, X_test, _ = next(folds(*sets[name]))
        whole = np.array(
            [kind(100, random_state=s).fit(X, y).predict(X_test) for s in range(DROPS)]
        )
        kept = [np.arange(len(y)) != row for row in range(DROPS)]
        less = np.array(
            [kind(100, random_state=s).fit(X[k], y[k]).predict(X_test) for s, k in enumerate(kept)]
        )
        other = ~np.eye(DROPS, dtype=bool)
        by_seed, by_row = ((whole[:, None] != it).mean(axis=2) for it in (whole, less))
        changed = {"seed": by_seed[other], "row": by_row[~other], "both": by_row[other]}
        rows.append({"set": name} | {cause: shares.mean() for cause, shares in changed.items()})
    return pd.DataFrame(rows)


def kept(path: Path, measure: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
    if not path.exists():
        measure(*arguments).to_csv(path, index=False)
    return pd.read_csv(path)


def print_ratios(results: pd.DataFrame, sets: Sets) -> None:
    floored = results.set_index(["method", "set"])[FLOORS.index] + FLOORS
    logs = np.log(floored.div(floored.loc["RandomForest"], level="set")).reset_index()
    both = pd.concat([logs.assign(half=logs["set"].map(halves(sets))), logs.assign(half="all")])
    means = both.groupby(["half", "method"], sort=False)[list(FLOORS.index)].mean()
    print(np.exp(means).sort_index(level=0, sort_remaining=False).round(3).to_string(), end="\n\n")
    losses = logs.assign(ratio=np.exp(logs["error"].fillna(logs["loss"])))
    print(losses.pivot(index="set", columns="method", values="ratio").round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--peers", type=Path, help="other methods' results, in the same columns")
    parser.add_argument("--drop", nargs="*", choices=["steady", "oblique"], default=["steady"])
    options = parser.parse_args()
    options.out.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)
    sets, methods = read_sets(options.data), dict.fromkeys(["RandomForest", *options.methods])
    results = [kept(options.out / f"{method}.csv", scores, method, sets) for method in methods]
    if options.peers:
        results.append(pd.read_csv(options.peers).query("method not in @methods"))
    print_ratios(pd.concat(results), sets)
    for method in options.drop:
        changed = kept(options.out / f"{method} dropped.csv", dropped_rows, method, sets).set_index(
            "set"
        )
        changed.loc["pooled"] = changed.mean()
        ratios = changed[["row", "both"]].div(changed["seed"], axis=0).add_suffix(" / seed")
        print(f"\nLabels changed, {method}\n{changed.join(ratios).round(4).to_string()}")


if __name__ == "__main__":
    main()
