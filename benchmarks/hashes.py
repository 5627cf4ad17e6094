"""Hash the results of many seeded fits, to show that a change of the code changed no bit.

python benchmarks/hashes.py record FILE     # before the change
python benchmarks/hashes.py check FILE      # after it, on the same machine
python benchmarks/hashes.py check FILE --only steady --threads 4
"""

import argparse
import contextlib
import hashlib
import io
import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import steadyforest as sf
from steadyforest.cli.main import main as command_line

N_ROWS = 700  # The top nodes then have over 320 rows, from which candidates are screened.
Results = Iterator[tuple[str, Any]]

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(_rng.random(N_ROWS) < 0.1, np.nan, _rng.normal(size=N_ROWS)),
        "code": [f"c{level}" for level in _rng.integers(12, size=N_ROWS)],
        "age": _rng.integers(90, size=N_ROWS),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(400, size=N_ROWS), "D"),
        "noise": _rng.normal(size=N_ROWS),
    }
)
AMOUNT = X["size"].fillna(2) + X["age"] / 40 + (X["code"] < "c3") + _rng.normal(size=N_ROWS) / 2
TWO = pd.Series(np.where(AMOUNT > 2, "yes", "no"), name="label")
THREE = np.digitize(AMOUNT, [1, 2.5])
TIMES = pd.DataFrame({"event": _rng.random(N_ROWS) < 0.7, "time": np.exp(AMOUNT).round(1)})
WALK = pd.Series(_rng.normal(size=400).cumsum()[(X["day"] - X["day"].min()).dt.days])
WEIGHTS, GROUPS = _rng.integers(4, size=N_ROWS) / 2, _rng.integers(200, size=N_ROWS)
WORDS = sparse.random_array((N_ROWS, 300), density=0.02, format="csr", rng=_rng)
TOPIC = WORDS[:, :40].sum(axis=1) > 0.3
TWICE = np.arange(N_ROWS) // 2
RISING = {"monotonic_cst": {"age": 1}}
AUTO = {"n_estimators": "auto", "tolerance": 0.03}

# Name: estimator, its parameters, and the arguments of `fit`.
FITS: dict[str, tuple[str, dict[str, Any], tuple[Any, ...]]] = {
    "tree": ("DecisionTreeClassifier", {"criterion": "entropy"}, (X, THREE)),
    "tree-pruned": ("DecisionTreeRegressor", {"ccp_alpha": 0.01}, (X, AMOUNT, WEIGHTS)),
    "bagging": ("BaggingRegressor", {"max_features": 0.6}, (X, AMOUNT)),
    "forest": ("RandomForestClassifier", {"threshold": 0.3} | RISING, (X, TWO, WEIGHTS)),
    "forest-settled": ("RandomForestClassifier", {"n_estimators": "settled"}, (X, THREE)),
    "forest-outputs": ("RandomForestClassifier", {}, (X, np.column_stack([THREE, TOPIC]))),
    "forest-groups": ("RandomForestRegressor", {}, (X, AMOUNT, None, GROUPS)),
    "forest-copies": (
        "RandomForestClassifier",
        {"n_estimators": 40},
        (X.iloc[TWICE], THREE[TWICE]),
    ),
    "forest-sparse": ("RandomForestClassifier", {}, (WORDS, TOPIC)),
    "forest-medians": ("RandomForestRegressor", {"criterion": "absolute_error"}, (X, AMOUNT)),
    "extra": ("ExtraTreesRegressor", {"criterion": "poisson", "bootstrap": True}, (X, AMOUNT**2)),
    "sarf": ("SARFClassifier", {"n_streams": 4}, (X, THREE)),
    "steady-two": ("SteadyForestClassifier", AUTO, (X, TWO)),
    "steady-three": ("SteadyForestClassifier", {}, (X, THREE, WEIGHTS, GROUPS)),
    "steady-balanced": ("SteadyForestClassifier", {"class_weight": "balanced"} | RISING, (X, TWO)),
    "steady-numbers": ("SteadyForestRegressor", AUTO, (X, AMOUNT)),
    "steady-calibrated": ("SteadyForestRegressor", {"calibrate": True}, (X, AMOUNT, WEIGHTS)),
    "steady-copies": ("SteadyForestClassifier", {}, (X.iloc[TWICE], THREE[TWICE])),
    "steady-time": ("SteadyForestRegressor", {}, (X, WALK)),
    "steady-sparse": ("SteadyForestClassifier", {}, (WORDS, TOPIC)),
    "oblique-three": ("ObliqueForestClassifier", {}, (X, THREE)),
    "oblique-numbers": ("ObliqueForestRegressor", {}, (X, AMOUNT)),
    "boosted-three": ("BoostedForestClassifier", {}, (X, THREE)),
    "boosted-numbers": ("BoostedForestRegressor", {}, (X, AMOUNT, WEIGHTS)),
    "quantile": ("QuantileForestRegressor", {}, (X, AMOUNT, WEIGHTS)),
    "survival": ("SurvivalForest", {}, (X, TIMES, WEIGHTS)),
}


def estimator(name: str, threads: int, **parameters: Any) -> Any:
    forest = {} if name.startswith("DecisionTree") else {"n_estimators": 24, "n_jobs": threads}
    return getattr(sf, name)(random_state=3, **forest | parameters)


def saved(model: Any) -> bytes:
    """The file holds the trees, the bags and the out-of-bag predictions."""
    sf.save(model.set_params(n_jobs=1) if hasattr(model, "n_jobs") else model, "model.sf")
    return Path("model.sf").read_bytes()


def fit(case: str, threads: int) -> Results:
    name, parameters, arguments = FITS[case]
    model = estimator(name, threads, **parameters)
    is_forest, rows = "oob_score" in model.get_params(), arguments[0][:200]
    model.set_params(**{"oob_score": True} if is_forest else {}).fit(*arguments)
    yield "predictions", getattr(model, "predict_proba", model.predict)(rows)
    if is_forest:
        noise = sf.seed_noise(model)
        yield "seed noise", [noise.rows, noise.churn, noise.score, noise.score_sd]
    if case == "quantile":
        yield "intervals", [model.predict(rows, [0.1, 0.9]), model.predict_interval(rows, 0.8)]
    if case == "survival":
        yield "curves", [np.asarray(model.predict_survival_function(rows, [2, 9]))]
        yield "importance", sf.importance(model)
    if case == "steady-time":
        yield "scores", sf.evaluate(model).metrics
    yield "file", saved(model)


def analyses(name: str, y: Any, threads: int) -> Results:
    old = estimator(name, threads).fit(X[:500], y[:500])
    yield "scores", sf.evaluate(old, X[500:], y[500:], by=X["age"][500:] > 40).metrics
    yield "importance", sf.importance(old)
    yield "dependence", sf.partial_dependence(old, "age")
    yield "reasons", sf.reasons(old, X[:20])
    yield "shap", sf.shap_values(old, X[:20]).values
    yield "drift", sf.drift(old, X.assign(age=X["age"] + 30))
    new = sf.update(old, X, y, max_churn=0.05)
    yield "update", [new.predict(X), sf.seed_noise(new).rows, saved(new)]
    yield "compare", sf.compare(old, new, X).rows
    yield (
        "warm start",
        saved(old.set_params(warm_start=True, n_estimators=30).fit(X[:500], y[:500])),
    )


def without_target(threads: int) -> Results:
    yield "imputer", saved(estimator("ForestImputer", threads, max_iter=2).fit(X))
    yield "proximity", sf.proximity(estimator("UnsupervisedForest", threads).fit(X[:150]))


def on_dask(threads: int) -> Results:
    import dask
    import dask.dataframe as dd

    table = dd.from_pandas(X.drop(columns="day").assign(y=TWO), 2)
    settings = {"scheduler": "sync", "dataframe.shuffle.method": "tasks"}
    with dask.config.set(settings | {"steadyforest.part-size": 80_000}):
        for name in ("RandomForestClassifier", "SteadyForestClassifier"):
            model = estimator(name, threads, n_estimators=6)
            yield name, saved(model.fit(table.drop(columns="y"), table["y"]))


def commands(threads: int) -> Results:
    X.assign(label=TWO).to_csv("rows.csv", index=False)
    for command in (
        "fit rows.csv --trees 30 --model rows.sf --json",
        "predict rows.sf rows.csv --probabilities --seed-noise",
        "evaluate rows.sf rows.csv --json",
    ):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert command_line([*command.split(), "--jobs", str(threads)]) == 0
        yield command.split()[0], printed.getvalue().encode()
    yield "file", Path("rows.sf").read_bytes()


CASES: dict[str, Callable[[int], Results]] = {case: partial(fit, case) for case in FITS} | {
    "steady-analyses": partial(analyses, "SteadyForestClassifier", TWO),
    "forest-analyses": partial(analyses, "RandomForestRegressor", AMOUNT),
    "without-target": without_target,
    "dask": on_dask,
    "commands": commands,
}


def as_bytes(result: Any) -> bytes:
    if isinstance(result, bytes):
        return result
    if isinstance(result, list):
        return b"".join(map(as_bytes, result))
    if isinstance(result, pd.DataFrame):
        return result.to_csv(float_format="%.17g").encode()
    return repr(np.asarray(result).tolist()).encode()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        hashes = {
            f"{case}: {what}": hashlib.sha256(as_bytes(result)).hexdigest()[:16]
            for case, results in CASES.items()
            if given.only in case
            for what, result in results(given.threads)
        }
    if given.action == "record":
        given.file.write_text(json.dumps(hashes, indent=0))
        return 0
    recorded = json.loads(given.file.read_text())
    changed = [name for name in hashes if hashes[name] != recorded.get(name)]
    print(*changed, f"{len(changed)} of {len(hashes)} results changed.", sep="\n")
    return int(bool(changed))


if __name__ == "__main__":
    sys.exit(main())
