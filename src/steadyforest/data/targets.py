"""Targets and row weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from steadyforest.data.limits import MAX_SLOTS
from steadyforest.data.matrix import as_array, is_sparse
from steadyforest.kernels.arrays import Floats


@dataclass(frozen=True)
class Target:
    """What a model predicts. Its *slots* are the classes of all outputs, or the outputs."""

    n_outputs: int
    classes: tuple[NDArray[Any], ...] | None = None  # of each output, sorted; None in regression
    name: str | None = None

    @property
    def slot_bounds(self) -> list[int]:
        """Each output's first slot, then the number of slots."""
        sizes = [len(c) for c in self.classes] if self.classes else [1] * self.n_outputs
        return [0, *np.cumsum(sizes).tolist()]

    @property
    def n_slots(self) -> int:
        return sum(map(len, self.classes)) if self.classes else self.n_outputs

    def by_output(self, outputs: Floats) -> Any:
        """Split rows by slots into one array for each output, or return it if there is one."""
        return outputs if self.n_outputs == 1 else np.split(outputs, self.slot_bounds[1:-1], axis=1)

    def decide(self, outputs: Floats) -> NDArray[Any]:
        """Turn rows by slots into predictions: the likeliest class, or the value."""
        if self.classes is None:
            return outputs[:, 0] if self.n_outputs == 1 else outputs
        if self.n_outputs == 1:
            return self.classes[0][outputs.argmax(axis=1)]
        pairs = zip(self.classes, self.by_output(outputs), strict=True)
        return np.column_stack([classes[shares.argmax(axis=1)] for classes, shares in pairs])

    def restore(self, y: Floats) -> NDArray[Any]:
        """Turn what `encode_target` gave back into labels or values."""
        restored = np.concatenate(self.classes)[y.astype(np.intp)] if self.classes else y
        return restored[0] if self.n_outputs == 1 else restored.T


def encode_target(y: Any, n_rows: int, classifying: bool) -> tuple[Target, Floats]:
    """Return the target's description, and outputs by rows of slots or of values."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if is_sparse(y):
        raise ValueError("A sparse y is not supported. Pass y.toarray().")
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
    outputs = values.reshape(n_rows, -1).T
    if classifying:
        classes, codes = zip(*(_encode_classes(output, said) for output in outputs), strict=True)
        target = Target(len(outputs), classes, name)
        encoded = np.array(codes, np.float64) + np.array(target.slot_bounds[:-1])[:, None]
    else:
        target, encoded = Target(len(outputs), None, name), _encode_values(outputs, said)
    if target.n_slots > MAX_SLOTS:
        raise ValueError(
            f"{said} has {target.n_slots:,} classes or outputs, and the limit is {MAX_SLOTS:,}. "
            "Merge rare classes or, if these are amounts, use a regressor."
        )
    return target, encoded


def encode_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    try:
        weights = as_array(sample_weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite, and negative values are not allowed.")
    if not weights.any():
        raise ValueError("sample_weight must hold a weight above zero, but all weights are zero.")
    return weights


def class_weights(class_weight: Any, target: Target, y: Floats, weights: Floats | None) -> Floats:
    """Return each row's factor from "balanced", a dict, or one dict for each output."""
    assert target.classes is not None
    slots = y.astype(np.intp)
    if class_weight == "balanced":
        factors = []
        for output, first, stop in zip(
            slots, target.slot_bounds, target.slot_bounds[1:], strict=False
        ):
            totals = np.bincount(output, weights, minlength=stop)[first:]
            factors.append(totals.mean() / np.where(totals > 0, totals, np.inf))
        return np.concatenate(factors)[slots].prod(axis=0)
    tables = [class_weight] if isinstance(class_weight, dict) else class_weight
    if not (
        isinstance(tables, list)
        and len(tables) == target.n_outputs
        and all(isinstance(table, dict) for table in tables)
    ):
        raise ValueError(
            "class_weight must be None, 'balanced', 'balanced_subsample', a dict, or one dict for "
            f"each output, not {class_weight!r}."
        )
    by_slot: list[float] = []
    for table, classes in zip(tables, target.classes, strict=True):
        labels = classes.tolist()
        # A fold may lack a rare class, so a spare key is a mistake only if a class has none.
        if set(table) - set(labels) and set(labels) - set(table):
            raise ValueError(f"class_weight names {list(table)}, but the classes are {labels}.")
        by_slot += [table.get(label, 1.0) for label in labels]
    if not all(0 <= factor < np.inf for factor in by_slot):
        raise ValueError(f"class_weight must be finite and 0 or more, not {class_weight!r}.")
    return np.array(by_slot, np.float64)[slots].prod(axis=0)


def _refuse_missing(values: NDArray[Any], said: str) -> None:
    missing = np.flatnonzero(pd.isna(values).reshape(len(values), -1).any(axis=1))
    if missing.size:
        raise ValueError(
            f"{said} is missing (NaN) at index {missing[0]} ({missing.size} in all). Fill in or "
            "drop those rows."
        )


def _encode_values(outputs: NDArray[Any], said: str) -> Floats:
    try:
        if outputs.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        values = np.array(outputs, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{said} must hold numbers for regression: {error}.") from None
    if np.isinf(values).any():
        raise ValueError(f"{said} contains infinity. Correct or drop those rows.")
    return values


def _encode_classes(labels: NDArray[Any], said: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if labels.dtype == object:
        codes, classes = pd.factorize(labels, sort=True)
        n_texts = sum(isinstance(label, str) for label in classes)
        if 0 < n_texts < len(classes):
            raise ValueError(f"Unknown label type: {said} mixes text with other values.")
        if not n_texts:
            classes = np.array(classes.tolist())
    else:
        classes, codes = np.unique(labels, return_inverse=True)
    if classes.dtype.kind == "f" and (_encode_values(classes, said) % 1).any():
        raise ValueError(
            f"Unknown label type: continuous. {said} holds fractions, which are not classes. "
            "Use a regressor, or turn the labels into text."
        )
    return classes, codes
