"""Ridge regression, whose coefficients are directions along which the target changes."""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats

_PENALTIES = 10.0 ** np.arange(-9, 1.1, 0.25)  # for each row


def ridge(values: Floats, targets: Floats, weights: Floats, penalty: float) -> Floats:
    """Return columns by targets. Any axes in front stand for separate fits."""
    scaled, aims = _centred(values, weights), _centred(targets, weights)
    n_rows, n_columns = scaled.shape[-2:]
    across = np.swapaxes(scaled, -1, -2)
    if n_rows < n_columns:
        return across @ _solved(scaled @ across, penalty, aims)
    return _solved(across @ scaled, penalty, across @ aims)


def _solved(products: Floats, penalty: float, sides: Floats) -> Any:
    return np.linalg.solve(products + penalty * np.eye(products.shape[-1]), sides)


def chosen_penalty(values: Floats, targets: Floats, weights: Floats) -> float:
    """Average the penalties by how well each does in generalised cross-validation."""
    scaled, aims, n_rows = _centred(values, weights), _centred(targets, weights), len(values)
    spreads, axes = np.linalg.eigh(scaled.T @ scaled)
    spreads, total = np.maximum(spreads, 1e-9), np.square(aims).sum()
    explained = np.square(axes.T @ (scaled.T @ aims)).sum(axis=1) / spreads
    kept = spreads / (spreads + n_rows * _PENALTIES[:, None])
    left = np.maximum(total - (explained * kept * (2 - kept)).sum(axis=1), total * 1e-9 + 1e-300)
    errors = np.log(left) - 2 * np.log(np.maximum(n_rows - 1 - kept.sum(axis=1), 1e-9))
    merits = np.exp((errors.min() - errors) * n_rows / 2)
    return float(n_rows * np.exp(np.average(np.log(_PENALTIES), weights=merits)))


def _centred(values: Floats, weights: Floats) -> Floats:
    shares = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    centred = values - shares[..., None, :] @ values
    if (weights != 1).any():
        centred *= np.sqrt(weights)[..., None]
    return centred
