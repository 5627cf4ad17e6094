"""Weights of rows and of classes."""

from typing import Any

import numpy as np

from steadyforest.data.matrix import as_array
from steadyforest.data.targets import Target
from steadyforest.kernels.arrays import Floats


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
