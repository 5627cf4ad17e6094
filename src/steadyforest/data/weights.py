"""Weights of rows and of classes."""

from typing import Any

import numpy as np

from steadyforest.data.matrix import as_array, some_rows
from steadyforest.data.targets import Target
from steadyforest.kernels.arrays import Floats, Ints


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


def counted_rows(weights: Floats | None, n_rows: int) -> Ints:
    """Return the rows that have a say: all but those of weight 0."""
    return np.arange(n_rows) if weights is None else np.flatnonzero(weights)


def spread_over(n_rows: int, most: int) -> Ints:
    """Pick one row from each of equal stretches, at places that follow no period of a table."""
    if n_rows <= most:
        return np.arange(n_rows)
    return (_places(most) * (n_rows / most)).astype(np.int64)


def spread_by_weight(weights: Floats, most: int) -> tuple[Ints, Floats]:
    """Return at most so many rows that stand for all, and their weights, of which the most is 1.

    Of too many rows, one is picked from each of equal stretches of the total weight.
    """
    rows = np.flatnonzero(weights)
    shares = weights[rows] / weights.max()
    if len(rows) <= most:
        return rows, shares
    ends = shares.cumsum()
    picked = ends.searchsorted(_places(most) * (ends[-1] / most), "right")
    picked, counts = np.unique(picked, return_counts=True)
    return rows[picked], counts / counts.max()


def representative_rows(weights: Floats | None, n_rows: int, most: int) -> tuple[Ints, Floats]:
    """Do likewise, or without weights draw the rows at random."""
    if weights is not None:
        return spread_by_weight(weights, most)
    rows = some_rows(n_rows, most)
    return rows, np.ones(len(rows))


def _places(n_places: int) -> Floats:
    steps = np.arange(n_places)
    return steps + steps * 0.6180339887498949 % 1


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


def typical_rows(n_rows: int, weights: Floats | None, most: int) -> Ints:
    """Return rows that stand for the population as they are. A heavy one may come several times."""
    if weights is None or weights.min() == weights.max():
        return spread_over(n_rows, most)
    ends = (weights / weights.max()).cumsum()
    return ends.searchsorted(_places(most) * (ends[-1] / most), "right")


def effective_rows(rows: Ints) -> int:
    """Return how many rows of equal weight a list with repeats is worth (Kish, 1965)."""
    return round(len(rows) ** 2 / np.square(np.unique(rows, return_counts=True)[1]).sum())
