"""Seed noise and accuracy beside scikit-learn, from real refits.

    python benchmarks/steadiness.py --data DATA --out results

Each section writes a CSV file, and is skipped if that exists. docs/seed-noise.md has the figures.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sets import Data, mnist, one_hot, regression_sets, standard_sets, table
from sklearn import ensemble
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, train_test_split
from workloads import load

import steadyforest as sf

Rows = Iterator[dict[str, Any]]
FOLDS = KFold(5, shuffle=True, random_state=0)


def churn_of(labels: list[np.ndarray]) -> float:
    return float(np.mean([(a != b).mean() for a, b in combinations(labels, 2)]))


def refits(make: Callable[[int], Any], X: Any, y: Any, n_seeds: int) -> dict[str, float]:
    """Cross-validate on fixed folds with each seed."""
    classes, seconds, trees = np.unique(y), [], []
    shares = np.zeros((n_seeds, len(y), len(classes)))
    for seed in range(n_seeds):
        for train, test in FOLDS.split(X):
            began = time.process_time()
            model = make(seed).fit(X.take(train, axis=0), y[train])
            seconds.append(time.process_time() - began)
            trees.append(len(model))
            columns = np.searchsorted(classes, model.classes_)
            shares[seed][np.ix_(test, columns)] = model.predict_proba(X.take(test, axis=0))
    labels = list(classes[shares.argmax(axis=2)])
    return {
        "churn": churn_of(labels),
        "accuracy": np.mean([one == y for one in labels]),
        "balanced": np.mean([balanced_accuracy_score(y, one) for one in labels]),
        "brier": np.square(shares - (y[:, None] == classes)).sum(axis=2).mean(),
        "seconds": np.mean(seconds),
        "trees": np.mean(trees),
    }


def trees_in(seconds: float, kind: Any, X: Any, y: Any) -> int:
    """Return the trees that a forest grows in this time, on one fold, and at least one.

    A fit has a fixed cost, such as the pilot's, so the time is taken as a line through two sizes.
    """
    train = next(FOLDS.split(X))[0]

    def time_of(n_trees: int) -> float:
        began = time.process_time()
        kind(n_trees, random_state=0).fit(X.iloc[train], y[train])
        return time.process_time() - began

    few, many = 100, 1000
    for _ in range(2):  # The second line ends near the answer.
        quick, slow = (min(time_of(size) for _ in range(3)) for size in (few, many))
        n_trees = max(1, round(few + (seconds - quick) * (many - few) / (slow - quick)))
        many = max(n_trees, 1000)
    return n_trees


def compare(X: pd.DataFrame, y: Any) -> Rows:
    def sized(kind: Any, size: Any) -> Callable[[int], Any]:
        return lambda seed: kind(size, random_state=seed)

    classical, steady = sf.RandomForestClassifier, sf.SteadyForestClassifier
    peer = refits(lambda seed: ensemble.RandomForestClassifier(random_state=seed), one_hot(X), y, 4)
    yield {"method": "scikit-learn"} | peer
    yield {"method": "classical"} | refits(sized(classical, 100), X, y, 4)
    scores = [
        sf.SteadyForestClassifier(100, oob_score=True, random_state=0).fit(X, labels).oob_score_
        for labels in (y, np.random.default_rng(0).permutation(y))
    ]
    commonest = pd.Series(y).value_counts(normalize=True).iloc[0]
    honesty = {"oob": scores[0], "shuffled_skill": scores[1] - commonest}
    yield {"method": "steady"} | refits(sized(steady, 100), X, y, 6) | honesty
    # The classical forest is the control: it shows how much of the gain is speed alone.
    for name, kind in {"classical": classical, "steady": steady}.items():
        size = trees_in(peer["seconds"], kind, X, y)
        yield {"method": f"{name}, same time"} | refits(sized(kind, size), X, y, 3)
    yield {"method": "steady, auto"} | refits(sized(steady, "auto"), X, y, 2)


def classification(data: Path) -> Rows:
    for name, (X, y) in standard_sets(data).items():
        yield from ({"data": name} | row for row in compare(X, y))


def large(data: Path) -> Rows:
    letters, letter = table(data / "classification/letter.csv")
    cover = load("covertype", data)
    for name, (X, y, n_train) in {
        "letter": (letters.to_numpy(), letter, 16_000),
        "mnist": (*mnist(data), 60_000),
        "covertype": (np.vstack(cover[::2]), np.hstack(cover[1::2]), len(cover.y)),
    }.items():
        for method, kind in {
            "scikit-learn": ensemble.RandomForestClassifier,
            "classical": sf.RandomForestClassifier,
            "steady": sf.SteadyForestClassifier,
        }.items():
            models = (kind(100, random_state=seed).fit(X[:n_train], y[:n_train]) for seed in (0, 1))
            labels = [model.predict(X[n_train:]) for model in models]
            accuracy = np.mean([one == y[n_train:] for one in labels])
            yield {"data": name, "method": method, "accuracy": accuracy, "churn": churn_of(labels)}


def regression(data: Path) -> Rows:
    for name, (X, y) in regression_sets(data).items():
        for method, (kind, rows) in {
            "scikit-learn": (ensemble.RandomForestRegressor, one_hot(X)),
            "classical": (sf.RandomForestRegressor, X),
            "steady": (sf.SteadyForestRegressor, X),
        }.items():
            values = np.empty((2, len(y)))
            for seed, out in enumerate(values):
                for train, test in FOLDS.split(X):
                    model = kind(100, random_state=seed).fit(rows.take(train, axis=0), y[train])
                    out[test] = model.predict(rows.take(test, axis=0))
            rmse, variance = np.sqrt(np.square(values - y).mean()), values.var(0, ddof=1).mean()
            yield {"data": name, "method": method, "rmse": rmse, "variance": variance}


def forecast(kind: Any, data: Data) -> dict[str, Any]:
    X, X_test, y, y_test = train_test_split(*data, test_size=0.3, random_state=0)
    models = [kind(100, random_state=seed).fit(X, y) for seed in range(30)]
    labels = np.array([model.predict(X_test) for model in models])
    noises = [sf.seed_noise(model, X_test, y_test) for model in models[:3]]
    flips = noises[0].rows["flip_probability"].to_numpy()
    bins = np.digitize(flips, [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5])
    by_bin = {"n": None, "said": flips, "seen": (labels[1:] != labels[0]).mean(axis=0)}
    return {
        "churn": churn_of(list(labels)),
        "churn_said": np.mean([noise.churn for noise in noises]),
        "churn_oob": sf.seed_noise(models[0]).churn,
        "sd": (labels == y_test).mean(axis=1).std(ddof=1),
        "sd_said": np.mean([noise.score_sd for noise in noises]),
    } | {
        f"{key}{k}": total
        for key, values in by_bin.items()
        for k, total in enumerate(np.bincount(bins, values, 8))
    }


def forecasts(data: Path) -> Rows:
    kinds = {"classical": sf.RandomForestClassifier, "steady": sf.SteadyForestClassifier}
    for name, pair in standard_sets(data).items():
        for method, kind in kinds.items():
            yield {"data": name, "method": method} | forecast(kind, pair)


def protocol(data: Path) -> Rows:
    methods = {"classical": sf.RandomForestClassifier(30), "steady": sf.SteadyForestClassifier(30)}
    result = sf.audit(methods, standard_sets(data), n_seeds=40)
    pooled = result.compare("classical").pooled.loc["steady"].to_dict()
    yield from result.table("classical").to_dict("records")
    yield {"data": "pooled"} | pooled


def calibration_plot(results: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(4.8, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 0.65], [0, 0.65], color="0.7", linewidth=1)
    for method, sums in results.groupby("method").sum(numeric_only=True).iterrows():
        n, said, seen = (
            sums[[f"{k}{i}" for i in range(8)]].to_numpy() for k in ("n", "said", "seen")
        )
        axes.plot(said / n, seen / n, "o-", label=method)
    axes.set(xlabel="Flip probability from one fit", ylabel="Share of 29 other seeds that differ")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def main() -> None:
    sections = {f.__name__: f for f in (classification, forecasts, regression, large, protocol)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    options.out.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)
    for name in options.sections:
        path = options.out / f"{name}.csv"
        if not path.exists():
            pd.DataFrame(sections[name](options.data)).to_csv(path, index=False)
        results = pd.read_csv(path)
        if name == "forecasts":
            calibration_plot(results).savefig(options.out / "flips.png", dpi=110)
            results = results.iloc[:, :7]
        if name in ("classification", "forecasts"):
            # The odd-numbered sets were used to develop the method, and the others to confirm it.
            half = results["data"].str[1:3].astype(int).mod(2).map({1: "develop", 0: "confirm"})
            both = pd.concat([results.assign(half=half), results.assign(half="all")])
            results = both.groupby(["half", "method"]).mean(numeric_only=True)
        print(f"{name}\n{results.to_string(float_format='{:.4g}'.format)}\n", flush=True)


if __name__ == "__main__":
    main()
