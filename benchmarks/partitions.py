"""Fit tables larger than a local cluster's memory, beside a forest on all rows at once.

python benchmarks/partitions.py rows    # the table exceeds the two workers together
python benchmarks/partitions.py codes   # even at a byte a cell, it exceeds one worker
python benchmarks/partitions.py seeds   # the stated seed noise, against refits

The fits in memory take up to 7 GB for `rows`, and 17 GB for `codes`.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from distributed import Client, LocalCluster

import steadyforest as sf


class Size(NamedTuple):
    n_rows: int
    cell: str


SIZES = {"rows": Size(3_600_000, "float64"), "codes": Size(14_100_000, "float32")}
# By name: local workers import this file, and would then load scikit-learn, which they never need.
FORESTS = {"classical": "RandomForestClassifier", "steady": "SteadyForestClassifier"}
N_TREES = 16  # Each further so many cost one more shuffle.
TARGETS = ["additive", "interaction"]
N_COLUMNS, FILE_BYTES, N_WORKERS, WORKER_BYTES = 50, 20e6, 2, 700e6
MIN_LEAF = 20


def forest(name: str, n_trees: int, **settings: Any) -> Any:
    return getattr(sf, FORESTS[name])(n_trees, **settings)


def rows(n_rows: int, seed: int, cell: str = "float64") -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((N_COLUMNS, n_rows), cell)
    rest = X[0] + np.sin(2 * X[3]) + rng.normal(size=n_rows)
    # A product of two among fifty columns takes a tree very many rows to find.
    pairs = X[1] + np.abs(X[2]) - 0.8, X[1] * X[2]
    labels = {
        name: (rest + pair > 0).astype(int) for name, pair in zip(TARGETS, pairs, strict=True)
    }
    return pd.DataFrame(X.T).add_prefix("x").assign(**labels)


def write_files(folder: Path, size: Size) -> None:
    """The files are nearly sorted by the targets, so that none is a fair sample."""
    step = int(4 * FILE_BYTES / N_COLUMNS / np.dtype(size.cell).itemsize)
    folder.mkdir(parents=True)
    for number, start in enumerate(range(0, size.n_rows, step)):
        table = rows(min(step, size.n_rows - start), 1 + number, size.cell).sort_values(TARGETS)
        for k, own in enumerate(np.array_split(np.arange(len(table)), 4)):
            name = folder / f"{k}-{number:03}.parquet"
            table.iloc[own].to_parquet(name, index=False, use_dictionary=False)


@contextmanager
def validate_and_check_drift() -> Iterator[dict[str, float]]:
    """Measure the time and our processes' memory, and count the workers that Dask restarts."""
    me, done = psutil.Process(), threading.Event()
    found, first = {"GB here": 0.0, "GB in a worker": 0.0}, set(me.children())

    def watch() -> None:
        while not done.wait(0.1):
            for one in (me, *me.children()):
                where = "GB here" if one is me else "GB in a worker"
                with suppress(psutil.NoSuchProcess):
                    found[where] = max(found[where], one.memory_info().rss / 1e9)

    began = time.monotonic()
    threading.Thread(target=watch, daemon=True).start()
    yield found
    done.set()
    found["s"], found["workers lost"] = time.monotonic() - began, len(first - set(me.children()))


def fitted(model: Any, table: Any, target: str, test: pd.DataFrame) -> dict[str, float]:
    with validate_and_check_drift() as found:
        model.fit(table.drop(columns=TARGETS), table[target])
    return {"accuracy": 100 * model.score(test, test[target]), **found}


def in_one_block(folder: Path) -> pd.DataFrame:
    """Read the table so that a fit need not copy its columns to make a matrix of them."""
    cells = pd.read_parquet(folder).drop(columns=TARGETS).to_numpy()
    pa.default_memory_pool().release_unused()
    labels = pd.read_parquet(folder, columns=TARGETS)
    return pd.DataFrame(cells, copy=False).add_prefix("x").assign(**labels)


def compare(size: Size, folder: Path, targets: list[str], forests: list[str]) -> None:
    cells = size.n_rows * N_COLUMNS
    print(
        f"{size.n_rows:,} rows, {cells * np.dtype(size.cell).itemsize / 1e9:.2f} GB, "
        f"{cells / 1e9:.2f} GB as codes; {N_WORKERS} workers of {WORKER_BYTES / 1e9} GB"
    )
    if not folder.exists():
        write_files(folder, size)
    test, cases = rows(400_000, 0, size.cell), list(product(targets, forests))
    settings = {"min_samples_leaf": MIN_LEAF, "random_state": 0, "n_jobs": N_WORKERS}

    def tell(case: tuple[str, str], where: str, found: dict[str, float]) -> None:
        figures = ", ".join(f"{name} {value:.2f}" for name, value in found.items())
        print(f"{case[0]:<12}{case[1]:<10}{where:<10}{figures}", flush=True)

    for name in forests:  # So that no one's time is spent on compiling.
        fitted(forest(name, 2, **settings), test[:9000], targets[0], test[:10])
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local |= {"n_workers": N_WORKERS, "memory_limit": WORKER_BYTES, "silence_logs": 40}
    for target, name in cases:
        with LocalCluster(**local) as cluster, Client(cluster):
            model = forest(name, N_TREES, **settings)
            tell((target, name), "cluster", fitted(model, dd.read_parquet(folder), target, test))
    table = in_one_block(folder)
    for target, name in cases:
        model = forest(name, N_TREES, **settings)
        tell((target, name), "in memory", fitted(model, table, target, test))


def check_seed_noise(n_seeds: int, forests: list[str]) -> None:
    """Parts are made small, so that the top trees are a large share of each tree."""
    dask.config.set({"scheduler": "sync", "steadyforest.part-size": "1MB"})
    dask.config.set({"dataframe.shuffle.method": "tasks"})
    columns = [*(f"x{j}" for j in range(10)), "label"]
    tables = rows(30_000, 1), rows(10_000, 0)
    train, test = (table.rename(columns={"interaction": "label"})[columns] for table in tables)
    results = {}
    for name in forests:
        stated, same, other = [], [], []
        for seed in range(n_seeds):
            # A trace on one column changes no tree's view of the rows, but draws another sample.
            for table, labels in ((train, same), (train.eval(f"x9 = x9 + {seed + 1}e-12"), other)):
                parts = dd.from_pandas(table, 4)
                model = forest(name, 32, min_samples_leaf=5, random_state=seed)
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
    parser.add_argument("--target", choices=TARGETS, action="append")
    parser.add_argument("--folder", type=Path, help="where to keep the files for another run")
    parser.add_argument("--seeds", type=int, default=8)
    given = parser.parse_args()
    forests = given.forest or [*FORESTS]
    if given.what == "seeds":
        check_seed_noise(given.seeds, forests)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (given.folder or Path(scratch)) / given.what
            compare(SIZES[given.what], folder, given.target or TARGETS, forests)
