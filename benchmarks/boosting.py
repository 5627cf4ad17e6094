"""The boosted forest at its defaults: large tables, seed noise, honest scores and growth.

    python benchmarks/boosting.py large churn --data DATA
    python benchmarks/boosting.py honesty growth

The first two need CatBoost and LightGBM. docs/boosted-forest.md has the figures.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import has_classes, read_sets
from real import for_peers
from sklearn.datasets import make_friedman1
from workloads import load

import steadyforest as sf

Lines = Iterator[dict[str, Any]]
CHURN_SETS = ["credit-default", "hpc-jobs", "online-shoppers", "telco-churn"]
SEEDS, TABLES = 4, 24


def model_of(library: str, task: str, seed: int, categories: list[str], **more: Any) -> Any:
    if library == "LightGBM":
        import lightgbm

        sampling = {"subsample": 0.8, "subsample_freq": 1}
        return getattr(lightgbm, "LGBM" + task)(n_jobs=1, verbose=-1, random_state=seed, **sampling)
    import catboost

    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    kind = getattr(catboost, "CatBoost" + task)
    return kind(random_state=seed, cat_features=categories, **quiet, **more)


def large(data: Path) -> Lines:
    """The share of wrong labels, or 1 − R², beside default CatBoost's."""
    for name in ("adult", "California", "covertype"):
        split = load(name, data)
        task, size = "Regressor" if split.regression else "Classifier", len(split.y)
        both, categories = for_peers(split.X, split.X_test)
        for library, model, X, new in (
            ("ours", getattr(sf, "BoostedForest" + task)(random_state=0), split.X, split.X_test),
            ("CatBoost", model_of("CatBoost", task, 0, categories), both[:size], both[size:]),
        ):
            start = time.process_time()
            model.fit(X, split.y)
            spent = {"set": name, "by": library, "cpu": time.process_time() - start}
            yield spent | {"error": 1 - model.score(new, split.y_test)}


def share_changed(labels: list[np.ndarray]) -> float:
    return float(np.mean([(one != other).mean() for one, other in combinations(labels, 2)]))


def churn(data: Path) -> Lines:
    """The share of new rows on which two seeds differ, and our forecast of it, out of bag."""
    sets = read_sets(data, "real")
    for name in CHURN_SETS:
        X, y = sets[name]
        assert has_classes(y)
        cut, y = min(2 * len(y) // 3, 5000), y.cat.codes
        ours = [sf.BoostedForestClassifier(random_state=s) for s in range(SEEDS)]
        labels = [model.fit(X[:cut], y[:cut]).predict(X[cut:]) for model in ours]
        line = {"set": name, "ours": share_changed(labels)}
        line["forecast"] = np.mean([sf.seed_noise(model).churn for model in ours])
        line["given the rows"] = np.mean([sf.seed_noise(model, X[cut:]).churn for model in ours])
        both, categories = for_peers(X[:cut], X[cut:])
        for library in ("CatBoost", "LightGBM"):
            rows = both.astype(dict.fromkeys(categories * (library == "LightGBM"), "category"))
            sampled = {"bootstrap_type": "Bernoulli", "subsample": 0.8}
            models = [model_of(library, "Classifier", s, categories, **sampled) for s in range(2)]
            labels = [model.fit(rows[:cut], y[:cut]).predict(rows[cut:]) for model in models]
            line[library] = share_changed(labels)
        yield line


def simulated(n_rows: int, seed: int, signal: bool) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_friedman1(n_rows, noise=2, random_state=seed)
    return X, y if signal else np.random.default_rng(seed).permutation(y)


def honesty(_: Path) -> Lines:
    """The out-of-bag score less that on new rows, with and without the correction, in points."""
    for n_rows, signal in ((200, True), (1000, True), (200, False)):
        for task, metric in (("Classifier", "accuracy"), ("Regressor", "r2")):
            gaps = []
            for seed in range(TABLES):
                X, y = simulated(n_rows + 5000, seed, signal)
                y = y > 14.4 if task == "Classifier" else y
                model = getattr(sf, "BoostedForest" + task)(20, random_state=seed)
                noise = sf.seed_noise(model.fit(X[:n_rows], y[:n_rows]), metric=metric)
                judged = noise.rows["prediction"].dropna()
                truth = y[judged.index]
                raw = 1 - np.square(judged.astype(float) - truth).mean() / truth.var()
                raw = (judged == truth).mean() if task == "Classifier" else raw
                new = model.score(X[n_rows:], y[n_rows:])
                gaps.append((noise.score - new, raw - new, noise.sampling_se))
            gap, raw, error = 100 * np.array(gaps).T
            case = {"rows": n_rows, "signal": signal, "metric": metric}
            means = {"gap": gap.mean(), "its SE": gap.std() / TABLES**0.5, "raw": raw.mean()}
            yield case | means | {"SE": error.mean(), "within 2 SE": (abs(gap) < 2 * error).mean()}


def cost_of(n_rows: int) -> dict[str, Any]:
    sf.BoostedForestRegressor(2).fit(*simulated(2000, 0, True))
    X, y = simulated(n_rows, 0, True)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    model = sf.BoostedForestRegressor(random_state=0).fit(X, y)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    spent = {"rows": n_rows, "cpu": time.process_time() - start, "MB": grown}
    return spent | {"members": model.n_members_, "r2": model.score(*simulated(20_000, 1, True))}


def growth(_: Path) -> Lines:
    for n_rows in (100_000, 1_000_000):
        with ProcessPoolExecutor(1) as pool:  # so that each peak of memory is its own
            yield pool.submit(cost_of, n_rows).result()


def main() -> None:
    parts = {it.__name__: it for it in (large, churn, honesty, growth)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in options.parts:
        for line in parts[name](options.data):
            print(
                *(
                    f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
                    for key, value in line.items()
                ),
                sep="; ",
                flush=True,
            )


if __name__ == "__main__":
    main()
