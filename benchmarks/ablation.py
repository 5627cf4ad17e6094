"""What each rule of the steady forest's pilot, and each path that is only for speed, earns.

    python benchmarks/ablation.py rules --data DATA
    python benchmarks/ablation.py paths

Each is switched off in turn. A figure is the ratio of the result without it to the result with it,
so a figure above 1 is what it earns. docs/benchmarks.md has the results.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import FLOORS, class_figures, folds, has_classes, read_sets, value_figures
from joblib import Parallel, delayed
from measure import median_seconds
from scipy import sparse

import steadyforest as sf

MOST_ROWS = 12_000
PILOT, SHARPNESS = "training.pilot", "training.sharpness"
# The task that a rule is for, the name that is replaced, and the value that switches the rule off.
RULES: dict[str, tuple[str, str, Any]] = {
    "other seeds": ("both", f"{PILOT}._FIRST_STREAM", 1 << 50),
    "price of seed noise": ("both", f"{PILOT}._PRICE_OF_NOISE", 0),
    "more rows for a rare class": ("classes", f"{PILOT}._LEAST_INFORMATION", 1),
    "surer where little is explained": ("both", f"{PILOT}._LEAST_DOUBT", 1),
    "large strengths are discounted": ("both", f"{PILOT}._LARGE_STRENGTH", np.inf),
    "no shrinking without errors": ("both", f"{PILOT}._FAULTLESS", 1e-12),
    "strength revised on all rows": (
        "both",
        "training.steady.strength_for_all_rows",
        lambda *a: a[1],
    ),
    "loss after stretching": ("both", "training.pilot_forest._MOST_STRETCH", 1),
    "typical rows are spared": ("numbers", "training.pilot_forest._TYPICAL_COST", 0),
    "sharpening": ("numbers", "training.steady.choose_sharpening", lambda *a: (0.0, ())),
    "prior on sharpness": ("numbers", f"{SHARPNESS}._USUAL", np.inf),
}


def read_splits(data: Path) -> dict[str, tuple]:
    """Return the first fold of each set of `accuracy`, and the split of each of `real`."""
    splits = {name: next(folds(*table)) for name, table in read_sets(data).items()}
    for name, (X, y) in read_sets(data, "real").items():
        cut = min(2 * len(y) // 3, MOST_ROWS)
        values = y.cat.codes.to_numpy() if has_classes(y) else y.to_numpy(float)
        splits[name] = X[:cut], values[:cut], X[cut:], values[cut:]
    return splits


def awkward_splits() -> dict[str, tuple]:
    """Return simulated tables, of the sorts that some rules are meant for."""
    random, splits = np.random.default_rng(0), {}
    for draw in range(4):
        X, noise = random.normal(size=(5000, 6)), random.normal(size=5000)
        signal = X[:, 0] + np.abs(X[:, 1])
        targets = {
            "an extreme target": (1000, np.append(1e4, (signal + noise / 3)[1:])),
            "separable classes": (300, (X[:, 0].round() > 0).astype(int)),
            "few rows": (60, signal + noise),
            "few rows of classes": (60, (signal + noise > 1).astype(int)),
            "exact steps": (1000, X[:, 0].round() * 1.0),
            "a weak signal": (1000, signal + 6 * noise),
        }
        for name, (cut, y) in targets.items():
            cells = X.round() if name in ("separable classes", "exact steps") else X
            splits[f"{name} {draw}"] = cells[:cut], y[:cut], cells[cut:], y[cut:]
    return splits


def figures(split: tuple, rule: str | None) -> dict[str, float]:
    X, y, X_test, y_test = split
    task, name, value = RULES[rule] if rule else ("both", "__version__", sf.__version__)
    is_classes = y.dtype.kind == "i"
    if task not in ("both", "classes" if is_classes else "numbers"):
        return {}
    kind = sf.SteadyForestClassifier if is_classes else sf.SteadyForestRegressor
    with patch(f"steadyforest.{name}", value), warnings.catch_warnings(action="ignore"):
        models = [kind(100, random_state=seed).fit(X, y, groups=False) for seed in (0, 1)]
        if is_classes:
            # The forecast is far less noisy than the labels on which two seeds differ.
            forecast = np.mean([sf.seed_noise(model, X_test).churn for model in models])
            return class_figures(models, X_test, y_test) | {"churn": forecast}
        typical = np.median(np.abs(models[0].predict(X_test) - y_test)) / y_test.std()
        return value_figures(models, X_test, y_test, y_test.var()) | {"median error": typical}


def ablate_rules(data: Path | None, rules: list[str]) -> None:
    splits, run = awkward_splits() | (read_splits(data) if data else {}), Parallel(-1)

    floors = pd.concat([FLOORS, pd.Series({"median error": 0.001})])

    def measured(rule: str | None) -> pd.DataFrame:
        rows = run(delayed(figures)(split, rule) for split in splits.values())
        return pd.DataFrame(rows, list(splits), floors.index) + floors

    usual, lines = measured(None), {}
    for rule in rules:
        ratios = measured(rule) / usual
        losses = ratios["brier"].fillna(ratios["loss"])
        lines[rule] = np.exp(np.log(ratios).mean()).to_dict() | {
            "worst set": losses.max(),
            "best set": losses.min(),
        }
    print(pd.DataFrame(lines).T.round(3).to_string(na_rep=""))


def mixed_table(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, 10))).add_prefix("x")
    levels = random.integers(12, size=(n_rows, 4))
    y = X["x0"] + X["x1"] * X["x2"] + levels[:, 0] % 2 + random.normal(size=n_rows) > 0
    for j, own in enumerate(levels.T):
        X[f"c{j}"] = pd.Categorical(own.astype(str))
    return X.mask(random.random(X.shape) < 0.05), y.to_numpy()


def word_counts() -> tuple[Any, np.ndarray]:
    random = np.random.default_rng(0)
    words = random.zipf(1.3, (4000, 40)) % 30_000
    X = sparse.csr_array((np.ones(words.size), (np.arange(4000).repeat(40), words.ravel())))
    return X, (words % 7 == 3).sum(axis=1) + random.normal(size=4000) > 5


def paths() -> dict[str, tuple[Callable[[], object], str, Any]]:
    """Return each path's own workload, the name that is replaced, and what switches it off."""
    (X, y), (words, topic) = mixed_table(20_000), word_counts()
    forest = partial(sf.RandomForestClassifier, 50, random_state=0)
    model, coarse = forest().fit(X, y), forest(min_samples_leaf=300).fit(X, y)
    worded = forest().fit(words, topic)
    pixels = np.random.default_rng(0).integers(256, size=(20_000, 400)).astype(float)
    pictured = forest().fit(pixels[:3000], pixels[:3000, :9].sum(axis=1) > 1150)
    return {
        "masked walk": (partial(model.predict, X), "model.traversal.NODES_PER_ROW", 0),
        "cells as bytes": (
            partial(pictured.predict, pixels),
            "model.traversal._MANY_CELLS",
            np.inf,
        ),
        "sparse walk": (
            partial(worded.predict, words),
            "model.traversal.walks_sparse",
            lambda _: False,
        ),
        "few rows": (partial(model.predict, X[:1]), "data.frames._MOST_ROWS", 0),
        "occupied columns": (
            partial(forest().fit, words, topic, groups=False),
            "kernels.workspace.room_for_notes",
            lambda *_: np.empty((0, 3), np.int64),
        ),
        "votes of alike rows": (
            partial(sf.SteadyForestClassifier(100, random_state=0).fit, X[:3000], y[:3000]),
            "model.leaf_refit.LeafRefitter._are_alike",
            lambda *_: False,
        ),
        "leaf index": (
            partial(sf.proximity, coarse, X, n_neighbors=10),
            "model.proximities._LARGE_LEAF",
            np.inf,
        ),
    }


def ablate_paths() -> None:
    for path, (workload, name, value) in paths().items():
        usual = median_seconds(workload, 1)
        with patch(f"steadyforest.{name}", value):
            print(f"{path:24}{median_seconds(workload, 1) / usual:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["rules", "paths"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.part == "rules":
        ablate_rules(options.data, options.rules)
    else:
        ablate_paths()


if __name__ == "__main__":
    main()
