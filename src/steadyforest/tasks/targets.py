"""Checking what the user passes as y, and reading it as labels or numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from steadyforest._utils.checks import WrongType
from steadyforest.data.matrix import as_array, is_sparse
from steadyforest.kernels.arrays import Floats

MOST_NUMBERED_CLASSES = 20


def require_target(y: Any) -> None:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")


def read_outputs(y: Any, n_rows: int) -> tuple[NDArray[Any], str | None, str]:
    """Return (n_outputs, n_rows), the target's name, and what a message calls it."""
    require_target(y)
    if is_sparse(y):
        raise WrongType("A sparse y is not supported. Pass y.toarray().")
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else None
    said = f"The target {name!r}" if name else "The target y"
    values = as_array(y)
    if isinstance(y, list | tuple) and infer_dtype(values.ravel(), skipna=False) == "string":
        values = values.astype(str)
    if values.ndim not in (1, 2) or len(values) != n_rows or values.size == 0:
        raise ValueError(f"{said} has shape {values.shape}, but X has {n_rows} rows.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {said} must hold real numbers.")
    _refuse_missing(values, said)
    return values.reshape(len(values), -1).T, name, said


def _refuse_missing(values: NDArray[Any], said: str) -> None:
    missing = np.flatnonzero(pd.isna(values).reshape(len(values), -1).any(axis=1))
    if missing.size:
        raise ValueError(
            f"{said} is missing (NaN) at index {missing[0]} ({missing.size} in all). Fill in or "
            "drop those rows."
        )


def encode_values(outputs: NDArray[Any], said: str) -> Floats:
    try:
        if outputs.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        values = np.array(outputs, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{said} must hold numbers for regression: {error}.") from None
    if np.isinf(values).any():
        raise ValueError(f"{said} contains infinity. Correct or drop those rows.")
    return values


def encode_classes(labels: NDArray[Any], said: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if labels.dtype == object:
        codes, classes = pd.factorize(labels, sort=True)
        n_texts = sum(isinstance(label, str) for label in classes)
        if 0 < n_texts < len(classes):
            raise ValueError(f"Unknown label type: {said} mixes text with other values.")
        if not n_texts:
            classes = np.array(classes.tolist())
    else:
        classes, codes = np.unique(labels, return_inverse=True)
    if classes.dtype.kind == "f" and (encode_values(classes, said) % 1).any():
        raise ValueError(
            f"Unknown label type: continuous. {said} holds fractions, which are not classes. "
            "Use a regressor, or turn the labels into text."
        )
    return classes, codes


def are_class_codes(values: pd.Series) -> bool:
    """Tell whether numbers stand for classes: they are whole and few, and are no counts."""
    counts = values.value_counts().sort_index()
    most = max(2, min(MOST_NUMBERED_CLASSES, len(values) // 3))
    return len(counts) <= most and not (counts.index % 1).any() and not _are_counts(counts)


def _are_counts(counts: pd.Series) -> bool:
    """Counts thin out from their commonest value, until their greatest is hardly met."""
    values, sizes = counts.index.to_numpy(), counts.to_numpy()
    if len(sizes) < 3 or values[0] < 0 or (values[0] > 1 and len(sizes) < 9):
        return False
    tail = sizes[sizes.argmax() :]
    head = sizes[: sizes.argmax() + 1]
    if (np.diff(head) < -3 * np.sqrt(head[:-1])).any() and sizes.argmax():
        return False
    thins_out = (np.diff(tail) <= 3 * np.sqrt(tail[:-1] + 1)).all() and tail[-1] < tail[0] / 4
    return bool(thins_out and tail[-1] <= max(5, sizes.sum() / 100) and np.diff(values).min() == 1)
