"""The public data sets that the benchmarks of quality share."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import steadyforest as sf

Data = tuple[pd.DataFrame, Any]


def table(path: Path, target: str | None = None) -> Data:
    with warnings.catch_warnings(action="ignore", category=sf.TableWarning):
        frame = sf.read_table(path)
    target = target or frame.columns[-1]
    frame = frame[frame[target].notna()]
    return frame.drop(columns=target), frame[target].to_numpy()


def standard_sets(data: Path) -> dict[str, Data]:
    """The SARF paper's 32 sets, without their ID columns."""
    return {path.stem: table(path) for path in sorted((data / "sarf32").glob("B*.arff"))}


def regression_sets(data: Path) -> dict[str, Data]:
    return {
        "california": table(data / "regression/california_housing.csv"),
        "ames": table(data / "regression/ames_housing.csv"),
    }


def mnist(data: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data / "mnist/mnist.npz") as file:
        return file["X"], file["y"]


def one_hot(X: pd.DataFrame) -> np.ndarray:
    """The table as scikit-learn's forests take it."""
    return pd.get_dummies(X).to_numpy(np.float64)
