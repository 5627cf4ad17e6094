"""Hold what one fit says of itself against new rows and real refits, on simulated loans.

python benchmarks/validation.py [groups|churn|intervals] [--method steady|forest] [--repeats N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import steadyforest as sf
from steadyforest.analysis.validation.evaluate import performance_in
from steadyforest.analysis.validation.scoring import score_tables
from steadyforest.model.evaluation import evaluation_of
from steadyforest.tasks.metrics import metric_for

KINDS = {"steady": sf.SteadyForestClassifier, "forest": sf.RandomForestClassifier}
SCORES = ["accuracy", "roc_auc"]


def loans(n_groups: int, seed: int, rate: float, size: int = 1) -> tuple[np.ndarray, ...]:
    """Return X, y and groups. A group's rows, `size` on average, share columns and most luck."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups), 1 + rng.poisson(size - 1, n_groups))
    X, luck = rng.normal(size=(n_groups, 8))[groups], rng.logistic(size=n_groups)[groups]
    if size > 1:
        X += 0.2 * rng.normal(size=X.shape)
        luck += 0.3 * rng.normal(size=len(luck))
    risk = X[:, 0] + 0.6 * X[:, 1] - 0.5 * np.abs(X[:, 2]) + 0.4 * X[:, 0] * X[:, 3] + luck
    return X, (risk > {0.04: 3.45, 0.4: 0.1}[rate]).astype(int), groups


def scores(model, *rows, **more) -> pd.DataFrame:
    """Return `sf.evaluate(...).metrics` for two scores only, in a fifth of the time."""
    evaluation = evaluation_of(model, *rows, **more)
    metrics = [metric_for(evaluation.model.target, name) for name in SCORES]
    if evaluation.out_of_bag:
        return performance_in(
            evaluation, evaluation.accumulator(), metrics, thresholds=False
        ).metrics
    return score_tables(evaluation.scored(evaluation.accumulator())[1], metrics, [])[
        0
    ]  # No seed SDs.


def true_scores(model, seed: int, rate: float, size: int) -> np.ndarray:
    X, y, _ = loans(20_000 // size, 10**6 + seed, rate, size)
    risks = model.predict_proba(X)[:, 1]
    return np.array([np.mean((risks > 0.5) == y), roc_auc_score(y, risks)])


def groups(kind: type, repeats: int) -> None:
    """Mean scores on panels: out of bag without and with groups, and on new groups."""
    for rate, n_groups in ((0.4, 300), (0.04, 1500)):
        found = []
        for seed in range(repeats):
            X, y, who = loans(n_groups, seed, rate, 6)
            models = [kind(200, random_state=seed).fit(X, y, groups=g) for g in (False, who)]
            said = [scores(model)["value"] for model in models]
            found.append([*said, true_scores(models[1], seed, rate, 6)])
        table = pd.DataFrame(np.mean(found, axis=0), ["no groups", "groups", "new groups"], SCORES)
        print(f"{n_groups} groups of 6 rows, {rate:.0%} positive\n{table.round(4)}")


def churn(kind: type, repeats: int) -> None:
    """Churn at a threshold of 5%, with 4% positives: forecast, and between refits."""
    X_new = loans(20_000, 10**6, 0.04)[0]
    sizes = [{"n_estimators": 100}, {"n_estimators": 500}]
    sizes += [{"n_estimators": "auto"}] * (kind is not KINDS["forest"])
    for size in sizes:
        for table in range(repeats):
            X, y, _ = loans(5000, table, 0.04)
            models = [kind(threshold=0.05, random_state=s, **size).fit(X, y) for s in range(4)]
            labels = [model.predict(X_new) for model in models]
            seen = np.mean([a != b for k, a in enumerate(labels) for b in labels[:k]])
            own = np.mean([sf.seed_noise(model).churn for model in models])
            new = sf.seed_noise(models[0], X_new).churn
            print(
                f"{size['n_estimators']}: {len(models[0])} trees, refits {seen:.2%}, forecast "
                f"out of bag {own:.2%} ({own / seen:.2f}), new rows {new:.2%} ({new / seen:.2f})"
            )


def intervals(kind: type, repeats: int) -> None:
    """How often a 95% interval holds the fitted model's score on 20,000 new rows."""
    for rate, n_groups, size in ((0.4, 500, 1), (0.04, 1500, 1), (0.4, 150, 5)):
        held, misses = [], []
        for seed in range(1000, 1000 + repeats):  # The widening was fitted on lower seeds.
            X, y, who = loans(n_groups, seed, rate, size)
            model = kind(100, random_state=seed).fit(X, y, groups=who if size > 1 else None)
            X, y, who = loans(n_groups, 10**5 + seed, rate, size)
            both = scores(model), scores(model, X, y, groups=who)
            truth, tables = true_scores(model, seed, rate, size), both
            held.append([(t["low"] <= truth) & (truth <= t["high"]) for t in tables])
            misses.append([((t["low"] + t["high"]) / 2 - truth) / t["sampling_se"] for t in tables])
        figures = {"held": np.mean(held, 0), "bias": np.mean(misses, 0), "SD": np.std(misses, 0)}
        index = pd.MultiIndex.from_product([["out of bag", "test rows"], SCORES])
        table = pd.DataFrame({name: values.ravel() for name, values in figures.items()}, index)
        print(f"{n_groups} groups of {size}, {rate:.0%} positive; misses in SEs\n{table.round(3)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["groups", "churn", "intervals"])
    parser.add_argument("--method", choices=list(KINDS), default="steady")
    parser.add_argument("--repeats", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    usual = {"groups": 10, "churn": 2, "intervals": 200}[given.study]
    globals()[given.study](KINDS[given.method], given.repeats or usual)
