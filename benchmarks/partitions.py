"""Fit a table larger than the workers' memory, and compare with a forest on all rows at once.

python benchmarks/partitions.py
"""

import tempfile
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import steadyforest as sf

N_FILES, ROWS_PER_FILE, N_COLUMNS, WORKER_BYTES = 80, 50_000, 50, 750_000_000


def rows(n_rows: int, seed: int, interaction: bool) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    # A product of two among fifty columns takes a tree very many rows to find.
    pair = X[:, 1] * X[:, 2] if interaction else X[:, 1] + np.abs(X[:, 2]) - 0.8
    signal = X[:, 0] + pair + np.sin(2 * X[:, 3]) + rng.normal(size=n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(label=(signal > 0).astype(int))


def compare(interaction: bool) -> None:
    train = rows(N_FILES * ROWS_PER_FILE, 0, interaction).sort_values("label")
    test = rows(50_000, 1, interaction)
    print(
        f"{train.memory_usage().sum() / 1e9:.2f} GB of rows, {2 * WORKER_BYTES / 1e9} GB of workers"
    )
    model = sf.RandomForestClassifier(N_FILES, min_samples_leaf=20, random_state=0, n_jobs=2)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, memory_limit=WORKER_BYTES, **local) as cluster,
    ):
        for number in range(N_FILES):
            part = train[number * ROWS_PER_FILE : (number + 1) * ROWS_PER_FILE]
            part.to_parquet(f"{folder}/{number:02}.parquet", index=False)
        with Client(cluster):
            for name, table in {"partitions": dd.read_parquet(folder), "in memory": train}.items():
                began = time.monotonic()
                model.fit(table.drop(columns="label"), table["label"])
                seconds = time.monotonic() - began
                print(f"{name}: accuracy {model.score(test, test['label']):.2%}, {seconds:.0f} s")


if __name__ == "__main__":
    for interaction in (False, True):
        print(f"With{'' if interaction else 'out'} an interaction")
        compare(interaction)
