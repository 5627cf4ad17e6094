"""Accuracy on fourteen tables with dates, text and many levels, as ratios to scikit-learn's forest.

    python benchmarks/real.py --data DATA --out results

Each table's results are a CSV file, and are skipped if that exists. docs/models.md has the figures
and the protocol.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from accuracy import has_classes, kept, read_sets
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import steadyforest as sf
from steadyforest.cli.main import main as command_line

MOST_ROWS, FLOOR = 12_000, 0.01
FIGURES = ["error", "brier", "one_minus_auc", "loss"]
# Takes X, y and the rows to predict. Returns their values, or their probabilities by class.
Method = Callable[[pd.DataFrame, pd.Series, pd.DataFrame], np.ndarray]


def outputs(model: Any, y: pd.Series, X: Any) -> np.ndarray:
    if not has_classes(y):
        return model.predict(X)
    shares = np.zeros((len(X), len(y.cat.categories)))
    shares[:, np.asarray(model.classes_, int)] = model.predict_proba(X)
    return shares


def task_of(y: pd.Series) -> tuple[str, Any]:
    return ("Classifier", y.cat.codes) if has_classes(y) else ("Regressor", y)


def ours(stem: str, X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, **given: Any) -> np.ndarray:
    task, values = task_of(y)
    groups = given.pop("groups", None)
    model = getattr(sf, stem + task)(random_state=0, **given)
    return outputs(model.fit(X, values, groups=groups), y, new)


def from_csv(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, flags: list[str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        X.assign(target=y.cat.codes.map("c{:03}".format) if has_classes(y) else y).to_csv(
            "fit.csv", index=False
        )
        new.to_csv("new.csv", index=False)
        more = ["--probabilities"] * has_classes(y)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            command_line(["fit", "fit.csv", "--target", "target", "--model", "m.sf", *flags])
            command_line(["predict", "m.sf", "new.csv", "--out", "out.csv", *more])
        found = pd.read_csv("out.csv")
    if not has_classes(y):
        return found["prediction"].to_numpy()
    names = [f"probability_c{k:03}" for k in range(len(y.cat.categories))]
    return found.reindex(columns=names, fill_value=0).to_numpy()


def for_peers(X: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return both tables as one, with dates as days and text as categories, and list those."""
    both = pd.concat([X, new]).set_axis([f"x{j}" for j in range(X.shape[1])], axis=1)
    for name in both.select_dtypes("datetime"):
        both[name] = (both[name] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    categories = both.select_dtypes(exclude=["number", "bool"]).columns.tolist()
    codes = {name: pd.factorize(both[name], sort=True)[0] for name in categories}
    return both.assign(**codes), categories


def peer(library: str, X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> np.ndarray:
    (task, values), (both, categories) = task_of(y), for_peers(X, new)
    if library == "scikit-learn":
        model = getattr(ensemble, "RandomForest" + task)(random_state=0)
    elif library == "LightGBM":
        import lightgbm

        both = both.astype(dict.fromkeys(categories, "category"))
        model = getattr(lightgbm, "LGBM" + task)(n_jobs=1, verbose=-1)
    elif library == "ChimeraBoost":
        import chimeraboost

        model = getattr(chimeraboost, "ChimeraBoost" + task)(thread_count=1, random_state=0)
        model.fit(both[: len(X)], values, cat_features=[*both.columns.get_indexer(categories)])
        return outputs(model, y, both[len(X) :])
    else:
        import catboost

        quiet = {"verbose": 0, "allow_writing_files": False}
        model = getattr(catboost, "CatBoost" + task)(
            thread_count=1, cat_features=categories, **quiet
        )
    return outputs(model.fit(both[: len(X)], values), y, both[len(X) :])


METHODS: dict[str, Method] = {
    "scikit-learn": partial(peer, "scikit-learn"),
    "LightGBM": partial(peer, "LightGBM"),
    "CatBoost": partial(peer, "CatBoost"),
    "ChimeraBoost": partial(peer, "ChimeraBoost"),
    "underived": partial(ours, "SteadyForest", n_estimators=100, derived_features=False),
    "steady": partial(ours, "SteadyForest", n_estimators=100),
    "steady, no groups": partial(ours, "SteadyForest", n_estimators=100, groups=False),
    "steady from CSV": partial(from_csv, flags=["--method", "steady", "--trees", "100"]),
    "boosted": partial(ours, "BoostedForest"),
    "boosted, no groups": partial(ours, "BoostedForest", groups=False),
    "boosted from CSV": partial(from_csv, flags=[]),
    "oblique": partial(ours, "ObliqueForest", n_estimators=100),
}


def figures(method: str, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    cut, start = min(2 * len(y) // 3, MOST_ROWS), time.process_time()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        found = METHODS[method](X[:cut], y[:cut], X[cut:])
    spent = {"seconds": time.process_time() - start}
    if not has_classes(y):
        return spent | {"loss": np.square(found - y[cut:]).mean() / y[cut:].var(ddof=0)}
    truth = y.cat.codes.to_numpy()[cut:]
    brier = np.square(found - np.eye(found.shape[1])[truth]).sum(axis=1).mean()
    auc = roc_auc_score(truth, found[:, 1]) if found.shape[1] == 2 else np.nan
    error = (found.argmax(axis=1) != truth).mean()
    return spent | {"error": error, "brier": brier, "one_minus_auc": 1 - auc}


def scores(name: str, methods: list[str], X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Run all methods on one table in turn, so that a slow spell of the machine hits them alike."""
    return pd.DataFrame([{"method": it, "set": name} | figures(it, X, y) for it in methods])


def print_ratios(results: pd.DataFrame) -> None:
    table = results.set_index(["method", "set"])[[*FIGURES, "seconds"]]
    table[FIGURES] += FLOOR
    ratios = table.div(table.loc["scikit-learn"], level="set")
    print(np.exp(np.log(ratios).groupby("method", sort=False).mean()).round(3).to_string())
    by_set = ratios["brier"].fillna(ratios["loss"]).unstack("method")
    print(f"\nBrier score, or 1 − R²\n{by_set.round(3).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    options.out.mkdir(exist_ok=True)
    methods, sets = (
        [*dict.fromkeys(["scikit-learn", *options.methods])],
        read_sets(options.data, "real"),
    )
    for name in ("telco-churn", "diamonds"):  # Imports are not timed.
        scores(name, methods, *(part[:600] for part in sets[name]))
    print_ratios(
        pd.concat(kept(options.out / f"{it}.csv", scores, it, methods, *sets[it]) for it in sets)
    )


if __name__ == "__main__":
    main()
