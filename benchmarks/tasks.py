"""Importance, survival, quantiles, imputation, clusters and exports, each beside its peer.

    pip install -e ".[bench,onnx,shap]"
    python benchmarks/tasks.py --data DATA

Times are processor seconds on one thread.
"""

import argparse
import pickle
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sets import one_hot, regression_sets, table
from sklearn import datasets, ensemble, metrics
from sklearn.model_selection import KFold, train_test_split
from threadpoolctl import threadpool_limits

import steadyforest as sf

FOLDS = KFold(5, shuffle=True, random_state=0)


def timed(job: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    began = time.process_time()
    return job(*arguments, **keywords), time.process_time() - began


def importance(data: Path) -> None:
    X, y = table(data / "spam/spam.csv")
    for kind in (sf.RandomForestClassifier, sf.SteadyForestClassifier):
        fits = [timed(kind(100, random_state=seed).fit, X, y) for seed in range(30)]
        runs = [timed(sf.importance, model) for model, _ in fits]
        found = pd.concat([run for run, _ in runs], keys=range(30))
        seen = found["importance"].unstack().var().sum() ** 0.5
        said = found["seed_se"].unstack().pow(2).mean().sum() ** 0.5
        low, high, rank = (found[c].unstack().to_numpy() for c in ("rank_low", "rank_high", "rank"))
        inside = ((low[:, None] <= rank) & (rank <= high[:, None]))[~np.eye(30, dtype=bool)]
        seconds, fit = (np.median([s for _, s in pairs]) for pairs in (runs, fits))
        print(
            f"{kind.__name__}: SE said/seen {said / seen:.2f}, ranks covered {inside.mean():.1%},"
        )
        print(f"  importance takes {seconds / fit:.2f} of the time of the fit")
    rng = np.random.default_rng(0)
    X = X.assign(
        noise=rng.normal(size=len(X)), codes=pd.Categorical(rng.integers(200, size=len(X)))
    )
    found = sf.importance(sf.RandomForestClassifier(300, random_state=0).fit(X, y))
    print(found.loc[[found.index[0], "noise", "codes"], ["importance", "seed_se", "rank"]])


def survival(data: Path) -> None:
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    for name, event in {"veteran": 1, "gbsg2": 1, "pbc": 2}.items():
        X, status = table(data / f"survival/{name}.csv", "status")
        y, scores = Surv.from_arrays(status == event, X.pop("time")), []
        for seed in range(3):
            for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
                pairs = (sf.SurvivalForest, X), (RandomSurvivalForest, pd.DataFrame(one_hot(X)))
                scores.append(
                    [
                        kind(random_state=seed)
                        .fit(rows.iloc[train], y[train])
                        .score(rows.iloc[test], y[test])
                        for kind, rows in pairs
                    ]
                )
        print(name, "concordance, ours and scikit-survival's:", np.mean(scores, axis=0).round(4))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 10))
    times, ends = (
        rng.exponential(365 * np.exp(-X[:, 0] - X[:, 1] / 2)),
        rng.exponential(900, 10_000),
    )
    y = Surv.from_arrays(times <= ends, np.ceil(np.minimum(times, ends)))
    ours, peer = (
        len(pickle.dumps(kind(10, random_state=0).fit(X, y)))
        for kind in (sf.SurvivalForest, RandomSurvivalForest)
    )
    print(f"10,000 rows, pickles: ours {ours / 1e6:.1f} MB, theirs {peer / 1e6:.0f} MB")


def quantiles(data: Path) -> None:
    from quantile_forest import RandomForestQuantileRegressor

    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    sf.QuantileForestRegressor(5).fit(np.eye(9), range(9)).predict(np.eye(9), levels)

    def run(model: Any, X: Any, X_test: Any, y: Any) -> Any:
        return model.fit(X, y).predict(X_test, quantiles=levels)

    for name, (X, y) in regression_sets(data).items():
        found = []
        for train, test in FOLDS.split(X):
            ours = sf.QuantileForestRegressor(random_state=0)
            same = {"max_features": 1 / 3, "min_samples_leaf": 5, "max_samples_leaf": None}
            peer = RandomForestQuantileRegressor(random_state=0, **same)
            line = {}
            for who, model, rows in (
                ("ours", ours, X),
                ("peer", peer, np.nan_to_num(one_hot(X), nan=-1)),
            ):
                parts = rows.take(train, axis=0), rows.take(test, axis=0), y[train]
                values, line[f"{who} seconds"] = timed(run, model, *parts)
                misses = y[test, None] - values
                line[f"{who} pinball"] = np.maximum(
                    misses * levels, misses * np.subtract(levels, 1)
                ).mean()
            low, high = ours.predict_interval(X.iloc[test], 0.9).T
            found.append(line | {"90% covers": ((low <= y[test]) & (y[test] <= high)).mean()})
        print(name, pd.DataFrame(found).mean().round(3).to_dict())


def imputation(data: Path) -> None:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    adult = table(data / "classification/adult.csv.gz")[0].dropna()[:10_000]
    for name, X in {"adult": adult, "wdbc": table(data / "sarf32/B28-wdbc.arff")[0]}.items():
        gaps = pd.DataFrame(np.random.default_rng(0).random(X.shape) < 0.2, X.index, X.columns)
        holed, numbers = X.mask(gaps), X.select_dtypes("number").columns
        plain = holed.fillna(holed[numbers].median()).fillna(holed.mode().iloc[0])
        filled = {
            "ours": sf.ForestImputer(random_state=0).fit_transform(holed),
            "median, mode": plain,
        }
        if name == "wdbc":
            forest = ensemble.RandomForestRegressor(50, max_features=1 / 3, random_state=0)
            peer = IterativeImputer(forest, max_iter=4, random_state=0).set_output(
                transform="pandas"
            )
            filled["IterativeImputer"] = peer.fit_transform(holed)
        for who, guess in filled.items():
            errors = ((guess[numbers] - X[numbers]) / X[numbers].std()).to_numpy()[gaps[numbers]]
            wrong = (
                (guess != X)
                .drop(columns=numbers)
                .to_numpy()[gaps.drop(columns=numbers).to_numpy(bool)]
            )
            print(f"{name}, {who}: {np.sqrt(np.mean(errors**2)):.3f} SD, {wrong.mean():.1%} wrong")


def proximities(_: Path) -> None:
    X, y = datasets.load_wine(return_X_y=True)
    labels = (sf.UnsupervisedForest(3, random_state=seed).fit_predict(X) for seed in range(5))
    print("wine, adjusted Rand:", [round(metrics.adjusted_rand_score(y, one), 2) for one in labels])
    X, y = datasets.make_classification(100_000, 20, random_state=0)
    model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    tracemalloc.start()
    seconds = timed(sf.proximity, model, n_neighbors=10)[1]
    print(
        f"10 nearest of 100,000: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB, {seconds:.0f} s"
    )
    tracemalloc.stop()


def exports(data: Path) -> None:
    from onnxruntime import InferenceSession
    from shap import TreeExplainer

    files = ("classification/adult.csv.gz", "regression/ames_housing.csv", "spam/spam.csv")
    for file in files:
        X, X_test, y, _ = train_test_split(*table(data / file), test_size=500, random_state=0)
        for family in ("RandomForest", "SteadyForest"):
            kind = getattr(sf, family + ("Regressor" if "ames" in file else "Classifier"))
            model = kind(30, random_state=0).fit(X, y)
            session = InferenceSession(sf.to_onnx(model).SerializeToString())
            found = session.run(None, onnx_inputs(session, X_test))[-1]
            expected = getattr(model, "predict_proba", model.predict)(X_test)
            scale = np.maximum(np.abs(expected), 1)
            gap = np.abs((found.reshape(scale.shape) - expected) / scale).max()
            shares = sf.shap_values(model, X_test[:5])
            total = shares.values.sum(axis=1) + shares.base_values
            print(
                f"{file} {family}: ONNX off by {gap:.0e},"
                f" SHAP by {np.abs((total - expected[:5]) / scale[:5]).max():.0e}"
            )
            if model.is_categorical_ is None:
                theirs, ours = TreeExplainer(model)(X_test), sf.shap_values(model, X_test)
                gap = np.abs(theirs.values - ours.values).max()
                print(f"{file} {family}: shap's TreeExplainer off by {gap:.0e}")


def onnx_inputs(session: Any, X: pd.DataFrame) -> dict[str, np.ndarray]:
    if len(session.get_inputs()) == 1:
        return {"X": X.to_numpy(np.float64)}
    return {
        name: column.astype(object).fillna("").to_numpy()
        if column.dtype == "category"
        else column.to_numpy(np.float64)
        for name, column in X.items()
    }


def main() -> None:
    jobs = (importance, survival, quantiles, imputation, proximities, exports)
    sections = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.sections:
        print(f"\n{name}", flush=True)
        with threadpool_limits(1):  # Idle BLAS threads spin, which would count as processor time.
            sections[name](options.data)


if __name__ == "__main__":
    main()
