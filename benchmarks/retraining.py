"""Hold update, compare and the drift notices against test rows and real refits.

python benchmarks/retraining.py DATA once|window|chain|concept|seeds|drift [--method M] [--trees N]

DATA is a folder of Parquet tables with shuffled rows and a column `target`. The last third of each
is held out.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import steadyforest as sf

STEMS = {"steady": "SteadyForest", "oblique": "ObliqueForest", "forest": "RandomForest"}


def tables(given: argparse.Namespace) -> Iterator[tuple]:
    """Yield each set's name, training rows and test rows."""
    found = []
    for path in sorted(given.data.glob("*.parquet")):
        X = pd.read_parquet(path)
        y = X.pop("target")
        if (y.dtype.kind in "iuf") == given.regression:
            cut = 2 * len(X) // 3
            found.append((path.stem, X[:cut], y[:cut].to_numpy(), X[cut:], y[cut:].to_numpy()))
    yield from found[:: given.every]


def estimator(given: argparse.Namespace, seed: int = 0):
    kind = getattr(sf, STEMS[given.method] + ("Regressor" if given.regression else "Classifier"))
    return kind(given.trees or "auto", random_state=seed)


def churn(first, second, X, y) -> float:
    a, b = first.predict(X), second.predict(X)
    return np.sqrt(np.mean((a - b) ** 2)) / y.std() if y.dtype.kind == "f" else np.mean(a != b)


def size(model) -> int:
    return sum(tree.tree_.node_count for tree in model.estimators_)


def once(given: argparse.Namespace, window: bool = False) -> Iterator[dict]:
    """One update with 10% more rows. In a window, as many of the oldest go."""
    for name, X, y, test, truth in tables(given):
        n = round(len(X) / 1.1)
        old = estimator(given).fit(X[:n], y[:n])
        X, y = (it[(len(X) - n) * window :] for it in (X, y))
        order = np.random.default_rng(0).permutation(len(X))
        new = sf.update(old, X.iloc[order], y[order], given.budget)
        fresh = estimator(given, 1).fit(X, y)
        yield {
            "set": name,
            "replaced": new.update_["trees_replaced"] / len(new),
            "forecast": new.update_["churn"],
            "churn": churn(old, new, test, truth),
            "fresh_churn": churn(old, fresh, test, truth),
            "old": old.score(test, truth),
            "updated": new.score(test, truth),
            "fresh": fresh.score(test, truth),
            "warned": new.update_["held_back"],
        }


def window(given: argparse.Namespace) -> Iterator[dict]:
    return once(given, window=True)


def chain(given: argparse.Namespace) -> Iterator[dict]:
    """Six updates from half of the rows to all."""
    for name, X, y, test, truth in tables(given):
        half, *ends = np.linspace(len(X) / 2, len(X), 7).astype(int)
        models = [estimator(given).fit(X[:half], y[:half])]
        for end in ends:
            models.append(sf.update(models[-1], X[:end], y[:end], given.budget))
        start, fresh = models[0].score(test, truth), estimator(given, 1).fit(X, y)
        yield {
            "set": name,
            "churn": np.mean([churn(*models[k : k + 2], test, truth) for k in range(6)]),
            "gain": models[-1].score(test, truth) - start,
            "fresh_gain": fresh.score(test, truth) - start,
            "nodes": size(models[-1]) / size(models[0]),
            "warned": np.mean([model.update_["held_back"] for model in models[1:]]),
        }


def concept(given: argparse.Namespace) -> Iterator[dict]:
    """One of three causes reverses its effect. Today's table has a share of rows from since."""

    def rows(n: int, sign: int) -> tuple[np.ndarray, np.ndarray]:
        X = rng.normal(size=(n, 6))
        return X, X[:, 0] + sign * X[:, 1] + 0.5 * X[:, 2] + 0.4 * rng.normal(size=n) > 0

    for share in (0.25, 0.5, 1.0):
        rng, n = np.random.default_rng(0), int(2000 * share)
        before, since, (test, truth) = rows(2000, 1), rows(n, -1), rows(5000, -1)
        X, y = (np.concatenate([a[n:], b]) for a, b in zip(before, since, strict=True))
        old = estimator(given).fit(*before)
        held, free = sf.update(old, X, y, given.budget), sf.update(old, X, y, 1.0)
        yield {
            "set": f"{share:.0%} new",
            "warned": held.update_["held_back"],
            "churn": churn(old, held, test, truth),
            "held": held.score(test, truth),
            "free": free.score(test, truth),
            "fresh": estimator(given, 1).fit(X, y).score(test, truth),
        }


def seeds(given: argparse.Namespace) -> Iterator[dict]:
    """`seed_churn` between fits on n and 1.1 n rows, and the churn among four seeds of each."""
    for name, X, y, test, truth in tables(given):
        firsts, real = [], []
        for k, n in enumerate((round(len(X) / 1.1), len(X))):
            models = [estimator(given, 4 * k).fit(X[:n], y[:n])]
            # These choices do not depend on the seed, and take most of the time.
            names = ["mixture", "strength", "sharpness"] * (given.method != "forest")
            chosen = {key: getattr(models[0], f"{key}_") for key in names}
            for seed in range(4 * k + 1, 4 * k + 4):
                models.append(estimator(given, seed).set_params(**chosen).fit(X[:n], y[:n]))
            real += [churn(*pair, test, truth) for pair in combinations(models, 2)]
            firsts.append(models[0])
        said = sf.compare(*firsts, test, truth)
        yield {"set": name, "churn": said.churn, "said": said.seed_churn, "refits": np.mean(real)}


def drift(given: argparse.Namespace) -> Iterator[dict]:
    """The share of batches with a notice: as they are, and with the leading column spoiled."""

    def notices(model, batch: pd.DataFrame) -> bool:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.predict(batch)
        return any(one.category is sf.DriftWarning for one in caught)

    for name, X, y, test, _ in tables(given):
        model, line = estimator(given).fit(X, y), {"set": name}
        lead = X.columns[model.feature_importances_.argmax()]
        # No set has 50,000 rows to spare. Drawing with replacement only makes a notice likelier.
        for n, repeats in ((50, 100), (50_000, 2)):
            batches = [test.sample(n, replace=n > 50, random_state=k) for k in range(repeats)]
            spoiled = {"as is": lambda it: it, "blank": lambda it: it.assign(**{lead: np.nan})}  # noqa: B023
            if X[lead].dtype.kind in "iuf":
                spoiled["x12"] = lambda it: it.assign(**{lead: it[lead] * 12.0})  # noqa: B023
            for fault, spoil in spoiled.items():
                line[f"{fault}, {n}"] = np.mean([notices(model, spoil(it)) for it in batches])
        yield line


def main() -> None:
    studies = {study.__name__: study for study in (once, window, chain, concept, seeds, drift)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--method", choices=STEMS, default="steady")
    parser.add_argument("--trees", type=int, default=200, help="0 is auto")
    parser.add_argument("--budget", type=float, default=0.01)
    parser.add_argument("--every", type=int, default=1, help="take every n-th set")
    parser.add_argument("--regression", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    table = pd.DataFrame(studies[given.study](given)).set_index("set").astype(float)
    table.loc["mean"] = table.mean()
    print(table.to_string(float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
