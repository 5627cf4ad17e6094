"""The coverage of 90% prediction intervals: in simulations, and on the real tables of numbers.

    python benchmarks/intervals.py --data DATA

Each simulation has quiet and noisy rows, and is scored on 20,000 new ones.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import has_classes, read_sets
from real import MOST_ROWS

import steadyforest as sf

STEMS, N_NEW, REPEATS = ("Boosted", "Steady", "Oblique"), 20_000, 3
CASES = ("two levels", "smooth", "skewed", "groups", "weights", "amounts")


def simulated(case: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, dict]:
    """Return X, y and further arguments of `fit`. The noisy rows have a second column above 0."""
    rng, more = np.random.default_rng(seed), {}
    X, errors = rng.normal(size=(n_rows, 6)), rng.normal(size=n_rows)
    if case == "groups":
        more["groups"] = who = np.arange(n_rows) // 5
        X, errors = X[5 * who] + 0.05 * X, 0.8 * errors[5 * who] + 0.6 * rng.normal(size=n_rows)
        X[:, 1] = X[5 * who, 1]
    if case == "weights":
        more["sample_weight"] = rng.lognormal(0, 0.7, n_rows)
    mean = 2 * X[:, 0] + np.sin(2 * X[:, 2])
    spread = np.exp(0.7 * X[:, 1]) if case == "smooth" else np.where(X[:, 1] > 0, 2.5, 0.5)
    if case == "amounts":
        return X, rng.gamma(1 / spread, spread * np.exp(mean / 4)), {"exposure": np.ones(n_rows)}
    return X, mean + spread * (rng.exponential(size=n_rows) if case == "skewed" else errors), more


def is_covered(model: object, X: object, y: object) -> np.ndarray:
    low, high = model.predict_interval(X, 0.9).T
    return np.asarray((low <= y) & (y <= high))


def simulations() -> Iterator[dict]:
    for case, n_rows, stem, seed in product(CASES, (1000, 5000), STEMS, range(REPEATS)):
        (X, y, more), (new, truth, _) = simulated(case, n_rows, seed), simulated(case, N_NEW, 99)
        model = getattr(sf, f"{stem}ForestRegressor")(random_state=seed, n_jobs=2)
        covered, noisy = is_covered(model.fit(X, y, **more), new, truth), new[:, 1] > 0
        shares = {"quiet": covered[~noisy].mean(), "noisy": covered[noisy].mean()}
        yield {"case": case, "rows": n_rows, "method": stem} | shares


def real_tables(data: Path) -> Iterator[dict]:
    for name, (X, y) in read_sets(data, "real").items():
        cut = min(2 * len(y) // 3, MOST_ROWS)
        for stem in () if has_classes(y) else STEMS[:2]:
            model = getattr(sf, f"{stem}ForestRegressor")(random_state=0, n_jobs=2)
            covered = is_covered(model.fit(X[:cut], y[:cut]), X[cut:], y[cut:])
            yield {"table": name, "method": stem, "covered": covered.mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    print(pd.DataFrame(real_tables(data)).pivot_table("covered", "table", "method").round(3))
    table = pd.DataFrame(simulations())
    print(table.pivot_table(["quiet", "noisy"], ["case", "rows"], "method").round(3))


if __name__ == "__main__":
    main()
