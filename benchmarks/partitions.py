"""Fit tables larger than a local cluster's memory, beside a forest on all rows at once.

python benchmarks/partitions.py rows    # the table exceeds the two workers together
python benchmarks/partitions.py codes   # even at a byte a cell, it exceeds one worker
python benchmarks/partitions.py seeds   # the stated seed noise, against refits
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import combinations
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import steadyforest as sf


class Size(NamedTuple):
    n_rows: int
    cell: str
    n_trees: int


SIZES = {"rows": Size(3_000_000, "float64", 64), "codes": Size(12_500_000, "float32", 32)}
FORESTS = {"classical": sf.RandomForestClassifier, "steady": sf.SteadyForestClassifier}
N_COLUMNS, FILE_BYTES, N_WORKERS, WORKER_BYTES = 50, 20e6, 2, 600e6
MIN_LEAF = 20


def rows(n_rows: int, seed: int, interaction: bool, cell: str = "float64") -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS), cell)
    # A product of two among fifty columns takes a tree very many rows to find.
    pair = X[:, 1] * X[:, 2] if interaction else X[:, 1] + np.abs(X[:, 2]) - 0.8
    signal = X[:, 0] + pair + np.sin(2 * X[:, 3]) + rng.normal(size=n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(label=(signal > 0).astype(int))


def write_files(folder: str, size: Size, interaction: bool) -> None:
    """Each file holds one class, as if the table were sorted by the target."""
    step = int(2 * FILE_BYTES / N_COLUMNS / np.dtype(size.cell).itemsize)
    for number, start in enumerate(range(0, size.n_rows, step)):
        table = rows(min(step, size.n_rows - start), 1 + number, interaction, size.cell)
        for label, own in table.groupby("label"):
            own.to_parquet(f"{folder}/{label}-{number:03}.parquet", index=False)


@contextmanager
def watched() -> Iterator[dict[str, float]]:
    """Measure the time, the CPU time of all our processes, and the most memory of any one."""
    me = psutil.Process()
    processes, done, found = [me, *me.children(recursive=True)], threading.Event(), {"GB": 0.0}

    def watch() -> None:
        while not done.wait(0.1):
            found["GB"] = max(found["GB"], *(one.memory_info().rss / 1e9 for one in processes))

    def clocks() -> np.ndarray:
        return np.array([time.monotonic(), sum(sum(one.cpu_times()[:2]) for one in processes)])

    began = clocks()
    threading.Thread(target=watch, daemon=True).start()
    yield found
    done.set()
    found["s"], found["CPU s"] = clocks() - began


def fitted(model: Any, table: Any, test: pd.DataFrame) -> dict[str, float]:
    with watched() as found:
        model.fit(table.drop(columns="label"), table["label"])
    return {"accuracy": 100 * model.score(test, test["label"]), **found}


def on_cluster(make: Callable[[], Any], folder: str, test: pd.DataFrame) -> dict[str, float]:
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    cluster = LocalCluster(n_workers=N_WORKERS, memory_limit=WORKER_BYTES, silence_logs=40, **local)
    with cluster, Client(cluster):
        model = make()
        found = fitted(model, dd.read_parquet(folder), test)
    return found | {"out of bag": 100 * sf.seed_noise(model).score}


def compare(size: Size, interaction: bool, forests: list[str]) -> None:
    cells = size.n_rows * N_COLUMNS
    print(
        f"With{'' if interaction else 'out'} an interaction: {size.n_rows:,} rows, "
        f"{cells * np.dtype(size.cell).itemsize / 1e9:.2f} GB, {cells / 1e9:.2f} GB as codes; "
        f"{N_WORKERS} workers of {WORKER_BYTES / 1e9} GB; {size.n_trees} trees",
        flush=True,
    )
    test, results = rows(200_000, 0, interaction, size.cell), {}

    def forest(name: str) -> Any:
        return FORESTS[name](
            size.n_trees, min_samples_leaf=MIN_LEAF, random_state=0, n_jobs=N_WORKERS
        )

    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, size, interaction)
        for name in forests:
            forest(name).set_params(n_estimators=2).fit(test[:9000], test["label"][:9000])
            results[name, "cluster"] = on_cluster(lambda name=name: forest(name), folder, test)
        table = pd.read_parquet(folder)
        for name in forests:
            results[name, "in memory"] = fitted(forest(name), table, test)
    print(pd.DataFrame(results).T.sort_index().round(2).to_string(na_rep=""), flush=True)


def check_seed_noise(n_seeds: int, forests: list[str]) -> None:
    """Parts are made small, so that the top trees are a large share of each tree."""
    dask.config.set({"scheduler": "sync", "steadyforest.part-size": "2MB"})
    dask.config.set({"dataframe.shuffle.method": "tasks"})
    columns = [*(f"x{j}" for j in range(10)), "label"]
    train, test = rows(60_000, 1, True)[columns], rows(10_000, 0, True)[columns]
    results = {}
    for name in forests:
        stated, same, other = [], [], []
        for seed in range(n_seeds):
            # A trace on one column changes no tree's view of the rows, but draws another sample.
            for table, labels in ((train, same), (train.eval(f"x9 = x9 + {seed + 1}e-12"), other)):
                parts = dd.from_pandas(table, 4)
                model = FORESTS[name](64, min_samples_leaf=5, random_state=seed)
                model.fit(parts.drop(columns="label"), parts["label"])
                labels.append(model.predict_proba(test)[:, 1])
                if labels is same:
                    new, inside = sf.seed_noise(model, test, test["label"]), sf.seed_noise(model)
                    se = np.sqrt(np.square(new.rows["seed_se"]).mean())
                    stated.append([new.churn, se, new.score_sd, inside.churn])
        churn, se, score_sd, out_of_bag = np.mean(stated, axis=0)
        results[name, "stated"] = {"churn": churn, "seed SE": se, "score SD": score_sd}
        results[name, "stated, out of bag"] = {"churn": out_of_bag}
        for what, shares in {"refits": same, "refits, other top trees": other}.items():
            labels = np.array(shares) > 0.5
            results[name, what] = {
                "churn": np.mean([(a != b).mean() for a, b in combinations(labels, 2)]),
                "seed SE": np.sqrt(np.var(shares, axis=0, ddof=1).mean()),
                "score SD": (labels == test["label"].to_numpy()).mean(axis=1).std(ddof=1),
            }
    print((100 * pd.DataFrame(results).T).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[*SIZES, "seeds"])
    parser.add_argument("--forest", choices=FORESTS, action="append")
    parser.add_argument("--interaction", choices=["no", "yes"], action="append")
    parser.add_argument("--trees", type=int)
    parser.add_argument("--seeds", type=int, default=12)
    given = parser.parse_args()
    forests = given.forest or [*FORESTS]
    if given.what == "seeds":
        check_seed_noise(given.seeds, forests)
    else:
        size = SIZES[given.what]
        for answer in given.interaction or ["no", "yes"]:
            compare(size._replace(n_trees=given.trees or size.n_trees), answer == "yes", forests)
