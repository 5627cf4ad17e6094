"""The stated chance that another seed names a reason, against real refits.

    python benchmarks/reasons.py --data DATA

Each forest is fitted with several seeds. A reason's real odds are the share of the other seeds that
name it for the same row. Reasons are sorted by their stated odds into five bins of equal size.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sets import Data, table

import steadyforest as sf

N_ROWS, N_TRAINING, N_BINS = 64, 2000, 5


def simulated(n_rows: int, n_columns: int, effects: Any, intercept: float = 0.0) -> Data:
    generator = np.random.default_rng(7)
    X = generator.normal(size=(n_rows + N_ROWS, n_columns))
    risk = expit(intercept + X[:, : len(effects)] @ np.array(effects, float))
    return pd.DataFrame(X), (generator.random(len(X)) < risk).astype(int)


def data_sets(data: Path) -> dict[str, Data]:
    return {
        "4% positive": simulated(N_TRAINING, 15, np.linspace(0.9, 0.2, 8), -4.3),
        "pure noise": simulated(500, 15, []),
        "100 x 2,000": simulated(100, 2000, [1] * 10),
        "adult": table(data / "classification/adult.csv.gz"),
        "spam": table(data / "spam/spam.csv"),
        "yeast": table(data / "sarf32/B31-yeast.arff"),
        "ames": table(data / "regression/ames_housing.csv"),
    }


def measure(kind: Any, X: pd.DataFrame, y: Any, n_trees: int, n_seeds: int) -> dict[str, float]:
    order = np.random.default_rng(0).permutation(len(X))
    new, training = order[:N_ROWS], order[N_ROWS : N_ROWS + N_TRAINING]
    found, seconds = [], 0.0
    for seed in range(n_seeds):
        model = kind(n_trees, random_state=seed).fit(X.iloc[training], y[training])
        began = time.process_time()
        found.append(sf.reasons(model, X.iloc[new]).reset_index(names="row"))
        seconds += time.process_time() - began
    reasons = pd.concat(found, ignore_index=True)
    stated = reasons["repeat_probability"]
    real = (reasons.groupby(["row", "column", "toward"]).transform("size") - 1) / (n_seeds - 1)
    bins = pd.qcut(stated.rank(method="first"), N_BINS)
    return {
        "stated": stated.mean(),
        "real": real.mean(),
        "worst bin": (stated - real).groupby(bins, observed=True).mean().abs().max(),
        "one reason": (stated - real).abs().mean(),
        "ms a row": 1000 * seconds / n_seeds / N_ROWS,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--forests", nargs="+", default=["SteadyForest", "RandomForest"])
    parser.add_argument("--trees", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=16)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = {}
    for name, (X, y) in data_sets(options.data).items():
        for forest in options.forests:
            kind = getattr(sf, forest + ("Regressor" if name == "ames" else "Classifier"))
            results[name, forest] = measure(kind, X, y, options.trees, options.seeds)
    print(pd.DataFrame(results).T.round(3).to_string())


if __name__ == "__main__":
    main()
