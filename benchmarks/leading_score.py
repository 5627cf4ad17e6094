"""How often the leading score's 95% interval holds the truth, for a fit with no options.

python benchmarks/leading_score.py [DESIGN ...] [--repeats N] [--first SEED]

Each design draws a training table and the rows that the model would really meet: new people, later
days, or the population that a weighted sample stands for. The truth is the score on those rows.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

import steadyforest as sf

N_NEW = 10_000
Generator = np.random.Generator
Rows = tuple[pd.DataFrame, np.ndarray]


class Design(NamedTuple):
    metric: str  # the one that `steadyforest fit` leads with
    training: Rows
    new: Rows
    weights: np.ndarray | None = None


def _columns(rng: Generator, n_rows: int, n_columns: int = 6) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns)).round(3)).add_prefix("x")


def _signal(X: pd.DataFrame) -> np.ndarray:
    return (X.x0 + 0.6 * X.x1 - 0.5 * X.x2.abs() + 0.4 * X.x0 * X.x3).to_numpy()


def _labelled(rng: Generator, n_rows: int, shift: float = 0.4) -> Rows:
    X = _columns(rng, n_rows)
    return X, (_signal(X) + shift + rng.logistic(size=n_rows) > 0).astype(int)


def _measured(rng: Generator, n_rows: int) -> Rows:
    X = _columns(rng, n_rows)
    return X, _signal(X) + rng.normal(size=n_rows)


def _taken(rows: Rows, positions: np.ndarray) -> Rows:
    return rows[0].iloc[positions].reset_index(drop=True), rows[1][positions]


def _people(rng: Generator, n_people: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return shuffled visits, each one's person, and the mean of its target.

    Four columns and an unseen effect belong to the person, and two columns to the visit.
    """
    person = rng.permutation(np.repeat(np.arange(n_people), 1 + rng.poisson(3, n_people)))
    X = _columns(rng, n_people).iloc[person].reset_index(drop=True)
    X[["x1", "x5"]] = _columns(rng, len(X), 2).to_numpy()
    return X, person, _signal(X) + 1.5 * rng.normal(size=n_people)[person]


def _days(X: pd.DataFrame, y: np.ndarray, n_past: int, metric: str = "r2") -> Design:
    X = X.assign(day=pd.date_range("2020-01-01", periods=len(X)))
    return Design(metric, (X[:n_past], y[:n_past]), (X[n_past:], y[n_past:]))


def independent_classes(rng: Generator) -> Design:
    return Design("accuracy", _labelled(rng, 500), _labelled(rng, N_NEW))


def independent_numbers(rng: Generator) -> Design:
    return Design("r2", _measured(rng, 500), _measured(rng, N_NEW))


def rare_class(rng: Generator) -> Design:
    return Design("roc_auc", _labelled(rng, 1500, -3), _labelled(rng, N_NEW, -3))


def pure_noise(rng: Generator) -> Design:
    def draw(n_rows: int) -> Rows:
        return _columns(rng, n_rows), rng.integers(2, size=n_rows)

    return Design("accuracy", draw(300), draw(N_NEW))


def alike_by_chance(rng: Generator) -> Design:
    def draw(n_rows: int) -> Rows:
        X = (_columns(rng, n_rows, 5) > 0).astype(int)
        return X, (2 * _signal(X) - 1.3 + rng.logistic(size=n_rows) > 0).astype(int)

    return Design("accuracy", draw(600), draw(N_NEW))


def every_row_twice(rng: Generator) -> Design:
    twice = _taken(_labelled(rng, 400), rng.permutation(800) // 2)
    return Design("accuracy", twice, _labelled(rng, N_NEW))


def near_copies(rng: Generator) -> Design:
    X, y = _taken(_measured(rng, 250), rng.permutation(750) // 3)
    return Design("r2", (X + 0.02 * rng.normal(size=X.shape), y), _measured(rng, N_NEW))


def panel_with_id(rng: Generator) -> Design:
    def draw(n_people: int, first: int) -> Rows:
        X, person, mean = _people(rng, n_people)
        X = X.assign(customer=[f"C{first + number}" for number in person])
        return X, (mean + 0.4 + 0.5 * rng.logistic(size=len(X)) > 0).astype(int)

    return Design("accuracy", draw(200, 1000), draw(N_NEW // 2, 2000))


def panel_without_id(rng: Generator) -> Design:
    def draw(n_people: int) -> Rows:
        X, _, mean = _people(rng, n_people)
        return X, mean + 0.5 * rng.normal(size=len(X))

    return Design("r2", draw(200), draw(N_NEW // 2))


def panel_of_counts(rng: Generator) -> Design:
    def draw(n_people: int) -> Rows:
        X, _, mean = _people(rng, n_people)
        return X, rng.poisson(np.exp(0.5 + 0.4 * mean.clip(max=5))).astype(float)

    return Design("r2", draw(300), draw(N_NEW))


def row_number(rng: Generator) -> Design:
    X, y = _labelled(rng, 500)
    X, y = _taken((X, y), np.argsort(y, kind="stable"))
    new_X, new_y = _labelled(rng, N_NEW)
    new = new_X.assign(row=500 + np.arange(N_NEW)), new_y
    return Design("accuracy", (X.assign(row=np.arange(500)), y), new)


def random_walk(rng: Generator) -> Design:
    return _days(_columns(rng, 700), rng.normal(size=700).cumsum(), 600)


def series_with_signal(rng: Generator) -> Design:
    X = _columns(rng, 930)
    return _days(X, _signal(X) + lfilter([0.35], [1, -0.93], rng.normal(size=930)), 800)


def irrelevant_date(rng: Generator) -> Design:
    return _days(*_labelled(rng, 600 + N_NEW), 600, "accuracy")


def case_control_weights(rng: Generator) -> Design:
    X, y = _labelled(rng, 4000, -2.5)
    kept = np.flatnonzero((y == 1) | (rng.random(len(y)) < 0.1))
    weights = np.where(y[kept] == 1, 1.0, 10.0)
    return Design("roc_auc", _taken((X, y), kept), _labelled(rng, N_NEW, -2.5), weights)


def wide(rng: Generator) -> Design:
    def draw(n_rows: int) -> Rows:
        cells, y = rng.normal(size=(n_rows, 5000)), np.arange(n_rows) % 2
        cells[:, :10] += y[:, None]
        return pd.DataFrame(cells).add_prefix("x"), y

    return Design("accuracy", draw(100), draw(1000))


DESIGNS: dict[str, Callable[[Generator], Design]] = {
    design.__name__: design
    for design in (
        *(independent_classes, independent_numbers, rare_class, pure_noise, alike_by_chance),
        *(every_row_twice, near_copies, panel_with_id, panel_without_id, panel_of_counts),
        *(row_number, random_walk, series_with_signal, irrelevant_date),
        *(case_control_weights, wide),
    )
}


def true_score(model: Any, design: Design) -> float:
    X, y = design.new
    if design.metric == "roc_auc":
        return roc_auc_score(y, model.predict_proba(X)[:, 1])
    return {"accuracy": accuracy_score, "r2": r2_score}[design.metric](y, model.predict(X))


def trial(name: str, seed: int) -> dict[str, Any]:
    design = DESIGNS[name](np.random.default_rng(seed))
    kind = sf.BoostedForestRegressor if design.metric == "r2" else sf.BoostedForestClassifier
    model = kind(random_state=seed).fit(*design.training, sample_weight=design.weights)
    stated, truth = sf.evaluate(model).metrics.loc[design.metric], true_score(model, design)
    return {
        "stated": stated["value"],
        "true": truth,
        "width": stated["high"] - stated["low"],
        "held": stated["low"] <= truth <= stated["high"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    warnings.simplefilter("ignore")

    print(
        "| Design | Stated | True | Width of the interval | Holds the truth |\n" + "|---" * 5 + "|"
    )
    held = []
    for name in given.designs or DESIGNS:
        seeds = range(given.first, given.first + given.repeats)
        trials = pd.DataFrame([trial(name, seed) for seed in seeds])
        medians = " | ".join(f"{trials[key].median():.3f}" for key in ("stated", "true", "width"))
        print(f"| {name} | {medians} | {trials['held'].sum()} of {len(trials)} |", flush=True)
        held += trials["held"].tolist()
    print(f"\nThe figures are medians. In all, {np.mean(held):.1%} of {len(held)} intervals hold.")


if __name__ == "__main__":
    main()
