"""Random tables with the kinds of column that take different paths through the grower."""

import numpy as np
import pandas as pd

FEW_VALUES = ("small integers", "rounded", "mostly zero integers", "flag", "constant")
NUMBERS = (*FEW_VALUES, "normal", "mostly zero", "timestamps", "wide integers")
KINDS = (*NUMBERS, "few levels")
CLASS_CRITERIA = ("gini", "entropy", "gain_ratio")
CRITERIA = (*CLASS_CRITERIA, "squared_error", "poisson")

_MAKERS = {
    "small integers": lambda rng, n: rng.integers(rng.choice([3, 12, 255]), size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "mostly zero integers": lambda rng, n: rng.integers(200, size=n) * (rng.random(n) < 0.2),
    "flag": lambda rng, n: rng.random(n) < rng.choice([0.03, 0.5, 0.9]),
    "constant": lambda rng, n: np.full(n, 2.5),
    "normal": lambda rng, n: rng.normal(size=n),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "timestamps": lambda rng, n: 1.7e9 + rng.integers(n, size=n) / 1024,
    "wide integers": lambda rng, n: rng.integers(-300, 300, size=n),
    "few levels": lambda rng, n: rng.integers(rng.integers(2, 8), size=n),
    "some levels": lambda rng, n: rng.integers(60, size=n),
    "255 levels": lambda rng, n: rng.permutation(n) % 255,
    "256 levels": lambda rng, n: rng.permutation(n) % 256,
    "many levels": lambda rng, n: rng.integers(700, size=n),
    "every byte": lambda rng, n: rng.permutation(n) % 256,
}


def random_table(rng, n_rows, kinds, missing=0.0):
    """Return an array, or a frame if a column holds categories, and a signal for each row."""
    columns, signal = {}, rng.normal(size=n_rows)
    for position, kind in enumerate(kinds):
        values = _MAKERS[kind](rng, n_rows).astype(float)
        if rng.random() < 0.7:
            values[rng.random(n_rows) < missing] = np.nan
        ranks = np.unique(values, return_inverse=True)[1]
        if kind.endswith("levels"):
            signal += rng.normal(size=ranks.max() + 1)[ranks]
            values = pd.Categorical(values)
        else:
            signal += np.sin(ranks / (1 + ranks.max()) * rng.uniform(1, 9))
        columns[f"c{position}"] = values
    frame = pd.DataFrame(columns)
    return (frame if categorical_columns(kinds) else frame.to_numpy().copy()), signal


def categorical_columns(kinds):
    return {position for position, kind in enumerate(kinds) if kind.endswith("levels")}


def random_target(rng, signal, criterion, n_classes=2, n_outputs=1):
    noisy = signal[:, None] + rng.normal(size=(len(signal), n_outputs)) * np.arange(n_outputs)
    if criterion in CLASS_CRITERIA:
        y = noisy.argsort(axis=0).argsort(axis=0) * n_classes // len(signal)
        y = rng.permutation(n_classes)[y]
    elif criterion == "poisson":
        y = rng.poisson(np.exp(noisy / 2))
        y[0] += 1
    else:
        y = noisy.round(rng.choice([0, 9]))
    return y[:, 0] if n_outputs == 1 else y


def random_weights(rng, n_rows):
    """Return weights of which some are zero, and no two sums are equal."""
    weights = rng.uniform(0.2, 3, n_rows) * (rng.random(n_rows) < 0.9)
    weights[0] = 1.0
    return weights
