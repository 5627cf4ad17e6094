"""Time `read_table` beside `pandas.read_csv` on generated CSV files of 30 columns."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import steadyforest as sf


def make_table(kind: str, n_rows: int) -> pa.Table:
    """Return 30 columns: floats, small integers, or a mixture with gaps, text and dates."""
    rng = np.random.default_rng(0)
    words = pa.array([f"level {i}" for i in range(12)])
    makers = {
        "f": lambda: rng.normal(size=n_rows).round(6),
        "i": lambda: rng.integers(1000, size=n_rows),
        "g": lambda: pa.array(rng.random(n_rows).round(2), mask=rng.random(n_rows) < 0.1),
        "t": lambda: words.take(rng.integers(12, size=n_rows)),
        "d": lambda: np.datetime64("2020-01-01") + rng.integers(2000, size=n_rows),
    }
    plans = {"floats": "f" * 30, "integers": "i" * 30}
    plan = plans.get(kind, "f" * 10 + "i" * 7 + "g" * 4 + "t" * 8 + "d")
    return pa.table({f"x{j}": makers[letter]() for j, letter in enumerate(plan)})


def write(kind: str, n_rows: int, path: Path) -> dict[str, str]:
    """Write a file, and return what pandas must be told of it."""
    style = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(make_table(kind, n_rows), path, style)
    if kind != "semicolons":
        return {}
    path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    return {"sep": ";", "decimal": ","}


def seconds(read: Callable[[], pd.DataFrame]) -> float:
    start = time.perf_counter()
    read()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("error", sf.TableWarning)
    print(f"{'file':<12}{'read_table s':>14}{'read_csv s':>12}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind in ("floats", "integers", "mixed", "semicolons"):
            hints = write(kind, arguments.rows, path)
            readers = [partial(sf.read_table, path), partial(pd.read_csv, path, **hints)]
            runs = [[seconds(read) for read in readers] for _ in range(arguments.repeats)]
            ours, theirs = np.min(runs, axis=0)
            print(f"{kind:<12}{ours:>14.3f}{theirs:>12.3f}{ours / theirs:>7.2f}", flush=True)


if __name__ == "__main__":
    main()
